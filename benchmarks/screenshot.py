"""Retake the manual's screenshots, which show simulated data. Run it when the weights or the layout change.

python -m benchmarks.screenshot [readme] [tutorial]
"""

import sys
import tempfile

from playwright.sync_api import Browser, Page

from redlesion.domain.grades import Eye
from redlesion.paths import ROOT
from redlesion.services.demo.eyes import render_photograph
from tests.web import driver

DEMO = (*driver.REDLESION, "demo", "--port", "0")
DOCS = ROOT / "docs"
TUTORIAL_SCALE = 0.75


def take_readme_screenshot(browser: Browser, home: str) -> None:
    with driver.Server(home, DEMO) as server:
        page = driver.create_page(browser)
        page.goto(server.url)
        driver.get_table_rows(page, "Visits").filter(has_text="SIM-001").first.click()
        save_screenshot(page, "demo.jpg", quality=88)


def take_tutorial_screenshots(browser: Browser, home: str) -> None:
    with driver.Server(home) as server:
        page = driver.create_page(browser, device_scale_factor=TUTORIAL_SCALE)
        page.goto(f"{server.url}/account")
        page.get_by_label("Sign reports as").fill("Simulated Reader")
        driver.get_button(page, "Save").click()
        page.get_by_text("You sign as Simulated Reader").wait_for()
        page.goto(server.url)
        driver.get_button(page, "Try the demo").wait_for()
        driver.wait_until_idle(page)
        page.screenshot(
            path=DOCS / "tutorial-1.jpg", quality=80, clip={"x": 0, "y": 0, "width": 1366, "height": 560}
        )
        driver.upload_files(page, ("simulated.jpg", render_photograph("orange, moderate", Eye.RIGHT)))
        save_screenshot(page, "tutorial-2.jpg", quality=80)
        driver.save_dropped_photograph(page, "SIM-001", "Simulated Patient")
        page.locator("#sign:enabled").wait_for()
        page.locator("#probabilities > div").first.wait_for()
        page.locator("#news").wait_for(state="hidden")
        save_screenshot(page, "tutorial-3.jpg", quality=80)


def save_screenshot(page: Page, name: str, *, quality: int) -> None:
    """Save the viewer as docs/`name`, once its outlines are drawn."""
    page.locator("#viewer[data-outlines]:not([data-outlines=''])").wait_for()
    page.mouse.move(0, 0)
    page.wait_for_timeout(2000)  # for the thumbnails, and the crops at full resolution
    driver.wait_for_viewer(page)
    page.screenshot(path=DOCS / name, quality=quality)


def main() -> None:
    tasks = {"readme": take_readme_screenshot, "tutorial": take_tutorial_screenshots}
    with driver.launch_chromium() as browser:
        for name in sys.argv[1:] or tasks:
            with tempfile.TemporaryDirectory() as home:
                tasks[name](browser, home)


if __name__ == "__main__":
    main()
