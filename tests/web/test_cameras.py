"""A clinic fits the product to its camera: dust, a threshold, and the misses behind the figures."""

import re

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from redlesion.domain.grades import Grade
from redlesion.imaging import simulate
from redlesion.services import access
from redlesion.services.cameras import thresholds
from redlesion.storage.store import Store
from tests.cameras import DUST_POINTS, create_camera_analysis
from tests.stores import add_analysed_photograph, sign_visit
from tests.web.conftest import MARKUP
from tests.web.driver import get_button, wait_for_viewer


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A dusty camera's signed visits: 17 sick and caught, 2 well and cleared, and 1 well and referred."""
    home, jpeg = tmp_path_factory.mktemp("camera"), simulate.simulate_grade(0, 1).jpeg()
    with Store(home) as store:
        actor = access.create_operator_actor(store)
        thresholds.set_targets(actor, thresholds.CalibrationTargets(0.8, 6))
        cases = [(30, Grade.MODERATE)] * 17 + [(0, Grade.NONE)] * 2 + [(250, Grade.NONE)]
        for n, (haemorrhages, grade) in enumerate(cases):
            result = create_camera_analysis(DUST_POINTS, haemorrhages)
            sign_visit(
                actor,
                add_analysed_photograph(actor, patient=f"P{n}", analysis=result, data=jpeg + bytes(n)).id,
                grade,
            )
    return home


def metric(page, label):
    return page.get_by_test_id("stMetric").filter(has_text=label).get_by_test_id("stMetricValue")


def pictures(page):
    return page.locator("[data-testid=stImage] img[src^='data:image/jpeg']")


def test_a_camera_is_named_and_cleaned(server, page):
    page.goto(f"{server.url}/cameras")
    expect(metric(page, "Blemishes")).to_have_text("4")
    get_button(page, "Name").click()
    page.get_by_label("The camera's name").fill(MARKUP[:60])
    get_button(page, "Save the name").click()
    expect(page.get_by_test_id("stAlert")).to_contain_text("Clean the camera (*Zoë* ![x](/leak)")
    get_button(page, "It has been cleaned").click()
    expect(page.get_by_text("Last cleaned")).to_be_visible()
    expect(page.get_by_test_id("stAlert")).to_have_count(0)


def test_a_threshold_is_measured_on_signed_readings_adopted_and_undone(server, page):
    page.goto(f"{server.url}/cameras")
    get_button(page, "Measure it").click()
    expect(metric(page, "Sensitivity")).to_have_text("17 of 17")
    expect(metric(page, "Missed")).to_have_text("0 (0–169)")
    expect(metric(page, "Machine found nothing")).to_have_text("100 (12–317)")
    expect(metric(page, "Hours saved, at most")).to_have_text("10 (1–32)")

    page.get_by_role("slider", name="Referral threshold").press("ArrowLeft")
    get_button(page, "Adopt").click()
    expect(page.locator("#news")).to_contain_text("now grades this camera")
    expect(get_button(page, "Adopt")).to_be_disabled()
    get_button(page, "Undo").click()
    expect(page.locator("#news")).to_contain_text("is undone")

    page.get_by_text("Wrongly referred: 1").click()
    expect(pictures(page)).to_have_count(1)
    get_button(page, "Open the visit").click()
    wait_for_viewer(page)
    expect(page.get_by_text("P19").first).to_be_visible()


def test_a_folder_names_what_it_skipped_and_opens_its_misses(server, page, tmp_path):
    for folder in ("images", "masks/HE"):
        (tmp_path / folder).mkdir(parents=True)
    for name, grade in (("caught", 3), ("missed", 0)):
        (tmp_path / f"images/{name}.jpg").write_bytes((eye := simulate.simulate_grade(grade, 50)).jpeg())
    (tmp_path / "images/broken.jpg").touch()
    (tmp_path / "labels.csv").write_text("file,grade\ncaught,3\nmissed,2\nbroken,2\n")
    mask = cv2.circle(np.zeros(eye.pixels.shape[:2], np.uint8), (700, 300), 8, 255, -1)
    cv2.imwrite(tmp_path / "masks/HE/missed_HE.png", mask)

    page.goto(f"{server.url}/tradeoffs")
    page.get_by_text("Our labelled folder").click()
    page.get_by_label("A labelled folder on the server").fill(str(tmp_path))
    get_button(page, "Measure").click()
    expect(page.get_by_text("2 of the 3 photographs")).to_be_visible()
    page.get_by_text("Which, and why").click()
    expect(page.get_by_text("broken.jpg: the file is empty")).to_be_visible()
    expect(metric(page, "Sensitivity")).to_have_text("1 of 2")
    expect(get_button(page, "Adopt")).to_be_disabled()
    page.get_by_text("Wrongly cleared: 1").click()
    expect(page.get_by_alt_text("missed.jpg. Graded: Moderate")).to_be_visible()

    page.get_by_text("θ and NMS", exact=True).click()
    expect(page.get_by_text("Every graded eye here is referable")).to_be_visible()
    page.get_by_text("Missed lesions: 1").click()
    expect(page.get_by_alt_text(re.compile(r"^missed\.jpg\.\s*$"))).to_be_visible()
    (tmp_path / "images/caught.jpg").unlink()
    page.get_by_text("False marks").click()
    expect(page.get_by_text("This photograph is no longer in").first).to_be_visible()
