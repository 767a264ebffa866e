"""A real server and a real Chromium, for the tests and for benchmarks/dashboard.py."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
from playwright.sync_api import expect, sync_playwright

from redlesion.paths import ROOT
from redlesion.services import access
from redlesion.storage.store import Store

TIMEOUT_SECONDS = 240  # seconds for a cold server to start on a busy machine; other waits use half of it
REDLESION = (sys.executable, "-m", "redlesion")
STREAMLIT = (sys.executable, "-m", "streamlit", "run", ROOT / "app.py", "--server.port=0")
OFFLINE = Path(__file__).parent / "offline"
MENU_PAGES = ("Cameras", "Model", "Outbox", "Administration", "Account")
expect.set_options(timeout=TIMEOUT_SECONDS * 500)
_servers, _pages = [], []  # every listed page holds the link cookie of every listed server


class Server:
    """Runs the dashboard in a subprocess, on a free loopback port.

    `link` is the address that it printed, and `url` is that address without the token.
    """

    def __init__(self, home, command=(*REDLESION, "serve", "--port", "0"), cwd=None):
        self.home = Path(home)
        self._directory = tempfile.TemporaryDirectory()
        self._log = Path(self._directory.name, "log")
        environment = {key: value for key, value in os.environ.items() if key != "REDLESION_DATABASE_URL"}
        environment |= {
            "REDLESION_HOME": str(home),
            "PYTHONPATH": os.pathsep.join(map(str, (OFFLINE, ROOT))),  # this checkout, whichever is installed
            "HF_HUB_OFFLINE": "1",
        }
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                command,
                env=environment,
                cwd=cwd or self._directory.name,
                stdout=log,
                stderr=log,
            )

    @property
    def log(self):
        return self._log.read_text(encoding="utf-8")

    @contextmanager
    def open_store(self):
        """Open the server's store and yield an actor with every permission."""
        with Store(self.home) as store:
            yield access.create_operator_actor(store)

    def create_client(self, **options):
        """An HTTP client that has followed the link."""
        client = httpx.Client(base_url=self.url, trust_env=False, timeout=TIMEOUT_SECONDS, **options)
        client.get(self.link)
        return client

    def authorize_page(self, page):
        """Set the link's cookie in the page's browser context."""
        if self.link != self.url and not page.is_closed():
            page.request.get(self.link, max_redirects=0, timeout=TIMEOUT_SECONDS * 1000)

    def __enter__(self):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not (address := re.search(r"is at (https?://\S+)\s", self.log)):
            if self.process.poll() is not None or time.monotonic() > deadline:
                log = self.log
                self.__exit__()
                raise RuntimeError(f"the server did not start:\n{log}")
            time.sleep(0.1)
        self.link, self.url = address[1], address[1].partition("/?")[0]
        _servers.append(self)
        for page in _pages:
            self.authorize_page(page)
        return self

    def __exit__(self, *_):
        _servers[:] = [other for other in _servers if other is not self]
        self.process.terminate()
        try:
            self.process.wait(TIMEOUT_SECONDS / 2)
        finally:
            self.process.kill()
            log = self.log
            self._directory.cleanup()
        assert "OUTSIDE CONTACT" not in log, log


@contextmanager
def launch_chromium():
    """The system's Chromium, or else the one that `playwright install chromium` fetched."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), timeout=TIMEOUT_SECONDS * 1000
        )
        yield browser
        browser.close()
        _pages[:] = [page for page in _pages if page.context.browser is not browser]


def create_page(browser, *, has_links=True, **options):
    """Open a 1366×768 page in a new context. With `has_links`, it gets every server's link cookie."""
    context = browser.new_context(**{"viewport": {"width": 1366, "height": 768}} | options)
    context.set_default_timeout(TIMEOUT_SECONDS * 500)
    page = context.new_page()
    if has_links:
        _pages.append(page)
        for server in _servers:
            server.authorize_page(page)
    return page


def get_button(page, name):
    """Locate a visible button by a substring of its name, which may include a shortcut or icon."""
    return page.get_by_role("button", name=name).locator("visible=true")


def visit_page(page, title):
    """Follow a link in the top bar or in its menu."""
    if title in MENU_PAGES:
        get_button(page.locator(".st-key-top-bar"), "Menu").click()
    page.get_by_role("link", name=title, exact=True).first.click()
    page.get_by_role("heading", name=title, exact=True).wait_for()


def wait_until_idle(page):
    page.locator("[data-test-script-state=notRunning]").wait_for()


def wait_for_viewer(page):
    """Wait until the photograph is drawn and the server has acknowledged every action."""
    page.locator("#viewer[data-shown]:not([data-shown=''])").first.wait_for()
    page.locator("#viewer[aria-busy=false]").first.wait_for()
    wait_until_idle(page)
    expect(page.locator("#viewer")).to_have_count(1)  # between two cases there are two for a moment


def get_shown_photograph_id(page):
    """Return the id of the displayed photograph."""
    return page.locator("#viewer").get_attribute("data-shown")


def count_marks(page):
    return int(page.locator("#viewer").get_attribute("data-marks"))


def get_grade_heading(page):
    return page.locator("#grade")


def get_table_rows(page, table):
    return page.get_by_role("table", name=table).locator("tbody tr")


def open_case(page, server, visit_id):
    page.goto(f"{server.url}/case?visit={visit_id}")
    wait_for_viewer(page)


def select_option(page, label, option):
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option).click()


def show_next_photograph(page):
    page.locator("#stage").focus()
    page.keyboard.press("ArrowRight")
    wait_for_viewer(page)


def capture_canvas(page):
    return page.locator("#stage > canvas").first.evaluate("canvas => canvas.toDataURL()")


def to_screen_point(page, x, y):
    """Convert a simulated photograph's pixel to approximate page coordinates, at zoom 1."""
    box = page.locator("#stage").bounding_box()
    scale = 0.97 * min(box["width"], box["height"]) / 1380
    return box["x"] + box["width"] / 2 + (x - 705) * scale, box["y"] + box["height"] / 2 + (y - 705) * scale


def drag_mouse(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=5)
    page.mouse.up()


def pick_choice(page, group, choice):
    """Click `choice` in the button group labelled `group`."""
    page.get_by_label(group, exact=True).get_by_text(choice, exact=True).click()


def override_grade(page, new_grade, reason):
    pick_choice(page, "Your grade", new_grade)
    page.get_by_label("Reason for the grade").fill(reason)
    page.keyboard.press("Enter")


def sign_case(page):
    page.locator("#viewer[aria-busy=false]").wait_for()
    expect(get_button(page, "and next")).to_be_enabled()
    get_button(page, "and next").click()
    expect(page.locator("#news")).to_contain_text(re.compile("Signed|Readings differ"))


def upload_files(page, *files):
    """Add `files`, which are paths or `(name, bytes)`, to the page's drop box."""
    payload = [
        {"name": file[0], "mimeType": "application/octet-stream", "buffer": file[1]}
        if isinstance(file, tuple)
        else file
        for file in files
    ]
    expect(page.locator("input[type=file]")).to_have_count(1)  # the previous form lingers for a moment
    page.locator("input[type=file]").set_input_files(payload)


def save_dropped_photograph(page, code, name):
    """Save the previewed photograph to a new patient, as taken today, and wait for its case."""
    get_button(page, "Save to a patient").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Patient id").fill(code)
    dialog.get_by_label("Name", exact=True).fill(name)
    dialog.get_by_role("radio", name="Today").click()
    save = dialog.get_by_role("button", name="Save", exact=True)
    expect(save).to_be_enabled()
    wait_until_idle(page)
    save.click()
    page.wait_for_url("**/case?*")


def submit_upload(page, file_count, day=None):
    """Answer the date question with `day` or today, and confirm the preview."""
    page.get_by_role("radio", name="Another day" if day else "Today").click()
    if day:
        page.get_by_label("Visit date").fill(str(day))
        page.keyboard.press("Enter")
    expect(get_button(page, f"Analyse {file_count} file")).to_be_enabled()
    wait_until_idle(page)
    get_button(page, f"Analyse {file_count} file").click()
