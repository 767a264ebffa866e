"""Time the dashboard through a real Chromium, on the browser's own clock.

python -m benchmarks.dashboard [--photographs DIR] [--cases 10] [--small 1000] [--large 100000]
    [--fast-lane-only]

Each time runs from the user's action to the first frame after the result is on the page; the
other pages are timed from outside, until their script ends. Without
`--photographs`, the cases are simulated photographs enlarged to 12 megapixels.
"""

import argparse
import itertools
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cv2
from playwright.sync_api import Browser, Page

from redlesion.domain.grades import Eye, Grade
from redlesion.imaging import simulate, sources
from redlesion.imaging.loader import load_photograph
from redlesion.services import access
from redlesion.services.intake import receiving
from redlesion.services.intake.labels import Label
from redlesion.services.jobs.worker import Worker
from redlesion.storage.store import Store
from tests.filler import create_analysis, populate_store
from tests.stores import add_analysed_photograph
from tests.web import driver

VIEWING_TIME_MS = 1500  # milliseconds on each case before it is signed
LANE_VIEWING_TIME_MS = 3000  # on each visit of four photographs
PAGES = ("Upload", "Patients", "Follow-up", "Trade-offs", "Overview", "Model", "Administration")
SEARCHES = ("SIM000123", "ba", "nobody", "SIM0002", "ko", "SIM000045", "mi")

_STOPWATCH = """([event, selector, property]) => {
  const read = () => {
    const hosts = [...document.querySelectorAll("[data-testid^=stBidiComponent]")]
    const found = hosts.map(host => host.shadowRoot?.querySelector(selector)).find(Boolean)
    return found ? (found.getAttribute(property) ?? found[property]) : "nothing"
  }
  const before = read()
  const frame = () => new Promise(requestAnimationFrame)
  const acted = new Promise(resolve => addEventListener(event, resolve, { capture: true, once: true }))
  window.elapsed = acted.then(async ({ timeStamp }) => {
    do await frame()
    while ([before, "", selector.startsWith("#") && "nothing"].includes(read()))
    await frame()
    return performance.now() - timeStamp
  })
}"""


def start_stopwatch(page: Page, event: str, selector: str, attribute: str) -> None:
    """Start timing at the next such event, until that part of a component has changed."""
    page.evaluate(_STOPWATCH, [event, selector, attribute])


def read_stopwatch(page: Page) -> float:
    return page.evaluate("window.elapsed")


def generate_cases(directory: Path | None) -> Iterator[sources.Source]:
    if directory:
        yield from sources.iterate_files([directory])
        return
    for seed in itertools.count():
        pixels = cv2.resize(simulate.simulate_grade(2 + seed % 2, seed).pixels, (3464, 3464))
        yield f"simulated-{seed}.jpg", simulate.SimulatedPhotograph(pixels, []).jpeg()


def time_viewer(browser: Browser, home: Path, directory: Path | None, count: int) -> dict[str, list[float]]:
    with Store(home) as store, Worker(store) as worker:
        files = [(source, Label()) for source in itertools.islice(generate_cases(directory), count + 1)]
        receiving.import_files(access.create_operator_actor(store), files)
        worker.drain_queue()
    times: dict[str, list[float]] = {
        "θ to overlay": [],
        "θ to 0, every candidate drawn": [],
        "NMS to overlay, at θ = 0": [],
        "sign to next case": [],
    }
    with driver.Server(home) as server:
        page = driver.create_page(browser)
        page.goto(server.url)
        driver.get_button(page, "Start reading").click()
        for _ in files[1:]:
            driver.wait_for_viewer(page)
            page.wait_for_timeout(VIEWING_TIME_MS)
            for name, theta in zip(times, ("20", "0"), strict=False):
                # The label changes in the same task that redraws the marks, even if no mark changes.
                start_stopwatch(page, "input", ".slider span", "textContent")
                page.get_by_label("Threshold θ").fill(theta)
                times[name].append(read_stopwatch(page))
                driver.wait_for_viewer(page)
            start_stopwatch(page, "input", "#viewer", "data-marks")
            page.get_by_label("NMS overlap").press("End")
            times["NMS to overlay, at θ = 0"].append(read_stopwatch(page))
            driver.wait_for_viewer(page)
            driver.get_button(page, "Reset").click()
            driver.wait_for_viewer(page)
            start_stopwatch(page, "keydown", "#viewer", "data-shown")
            page.keyboard.press("s")
            times["sign to next case"].append(read_stopwatch(page))
        page.close()
    return times


def time_fast_lane(browser: Browser, home: Path, directory: Path | None, count: int) -> list[float]:
    """Time S to the next visit's four photographs being drawn, at one visit every LANE_VIEWING_TIME_MS.

    The visits are stored with a synthetic normal result, so the time does not depend on the models.
    """
    cases = itertools.islice(generate_cases(directory), 4)
    files = [case[1] if isinstance(case, tuple) else Path(case).read_bytes() for case in cases]
    with Store(home) as store:
        actor = access.create_operator_actor(store)
        for number, (data, eye) in itertools.product(
            range(count + 1), list(zip(files, [*Eye, *Eye], strict=True))
        ):
            photograph = load_photograph(data, min_side=100)
            analysis = replace(
                create_analysis(Grade.NONE, eye), width=photograph.width, height=photograph.height
            )
            unique = data + f"{number}".encode()  # a distinct digest defeats the server's image cache
            add_analysed_photograph(actor, None, f"P{number}", eye, analysis=analysis, data=unique)
    times = []
    with driver.Server(home) as server:
        page = driver.create_page(browser)
        page.goto(f"{server.url}/fast_lane")
        for _ in range(count):
            page.locator("#lane[data-shown]:not([data-shown=''])").wait_for()
            page.wait_for_timeout(LANE_VIEWING_TIME_MS)
            start_stopwatch(page, "keydown", "#lane", "data-shown")
            page.keyboard.press("s")
            times.append(read_stopwatch(page))
        page.close()
    return times


def time_lists(browser: Browser, home: Path, photographs: int) -> dict[str, list[float]]:
    with Store(home) as store:
        populate_store(store, photographs)
        store.refresh_stale_visits()
    times: dict[str, list[float]] = {"worklist": [], "search": []}
    with driver.Server(home) as server:
        page = driver.create_page(browser)
        page.goto(server.url)
        for query in SEARCHES:
            driver.visit_page(page, "Account")
            page.get_by_role("table").wait_for(state="detached")
            start_stopwatch(page, "click", "table", "textContent")
            driver.visit_page(page, "Worklist")
            times["worklist"].append(read_stopwatch(page))
            page.get_by_role("radio", name="All").click()
            page.wait_for_url("**/?view=all")

            search = page.get_by_label("Search")
            for text in (query, ""):
                driver.wait_until_idle(page)
                start_stopwatch(page, "input", "table", "textContent")
                search.fill(text)
                search.press("Enter")  # or the pause that live search waits would flatter the ratio
                elapsed = read_stopwatch(page)
                times["search"] += [elapsed] if text else []
        for title in PAGES * 3:
            started = time.perf_counter()
            driver.visit_page(page, title)
            driver.wait_until_idle(page)
            times.setdefault(f"{title} page", []).append(1000 * (time.perf_counter() - started))
        page.close()
    return times


def print_times(name: str, times: list[float]) -> None:
    print(f"{name:30} median {statistics.median(times):5.0f} ms, worst {max(times):5.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--photographs", type=Path)
    parser.add_argument("--cases", type=int, default=10)
    parser.add_argument("--small", type=int, default=1000)
    parser.add_argument("--large", type=int, default=100_000)
    parser.add_argument("--fast-lane-only", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, driver.launch_chromium() as browser:
        times = time_fast_lane(browser, Path(directory, "lane"), arguments.photographs, arguments.cases)
        print_times("fast lane: sign to next visit", times)
        print(f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
        if arguments.fast_lane_only:
            return
        viewer = time_viewer(browser, Path(directory, "viewer"), arguments.photographs, arguments.cases)
        for name, times in viewer.items():
            print_times(name, times)
        sizes = arguments.small, arguments.large
        small, large = (time_lists(browser, Path(directory, str(size)), size) for size in sizes)
    for name in small:
        few, many = statistics.median(small[name]), statistics.median(large[name])
        print(f"{name:30} {few:.0f} ms at {sizes[0]:,}; {many:.0f} ms at {sizes[1]:,}: {many / few:.2f}×")


if __name__ == "__main__":
    main()
