"""In a browser: dismissing a blemish, separating two cameras, and comparing a threshold before adoption."""

import time

import pytest
from playwright.sync_api import expect

from redlesion.domain.grades import Grade
from redlesion.imaging import simulate
from redlesion.services import access
from redlesion.services.cameras import thresholds
from redlesion.storage.store import Store
from tests.cameras import DUST_POINTS, create_camera_analysis, create_separable_sample
from tests.stores import add_analysed_photograph, get_photograph_visit, sign_visit
from tests.web.driver import get_button

REGRADE_TIMEOUT_SECONDS = 60
DUSTY_ID, BORDERLINE_ID = 21, 22
"""The two unsigned photographs, both from the second room."""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """One dusty camera at a threshold of 0.01, with 20 signed visits and 2 unsigned ones."""
    home, jpeg = tmp_path_factory.mktemp("camera"), simulate.simulate_grade(0, 1).jpeg()
    cases = [(250, Grade.MODERATE)] * 17 + [(2, Grade.NONE)] * 3 + [(0, None), (1, None)]
    with Store(home) as store:
        actor = access.create_operator_actor(store)
        thresholds.set_targets(actor, thresholds.CalibrationTargets(0.8))
        thresholds.adopt_threshold(actor, create_separable_sample(), 0.01)
        for index, (haemorrhages, grade) in enumerate(cases):
            visit = add_analysed_photograph(
                actor,
                patient=f"P{index}",
                analysis=create_camera_analysis(DUST_POINTS[:1], haemorrhages),
                data=jpeg + bytes(index),
                name=f"room{1 + (grade is None)}/{index}.jpg",
            )
            if grade is not None:
                sign_visit(actor, visit.id, grade)
    return home


def wait_for_analysis(server, photograph_id, predicate):
    """Wait until the server's worker has stored a result that satisfies `predicate`."""
    deadline = time.monotonic() + REGRADE_TIMEOUT_SECONDS
    with server.open_store() as actor:
        while not predicate(get_photograph_visit(actor, photograph_id).photographs[0].analysis):
            assert time.monotonic() < deadline, f"photograph {photograph_id} was not regraded"
            time.sleep(0.2)


def test_blemish_is_opened_dismissed_and_restored(server, page):
    page.goto(f"{server.url}/cameras")
    page.get_by_role("combobox", name="Open a blemish").click()
    page.get_by_role("option", name="Blemish 1").click()
    expect(page.get_by_alt_text("The blemish in one photograph")).to_have_count(6)
    get_button(page, "Dismiss: it is no blemish").click()
    wait_for_analysis(server, DUSTY_ID, lambda analysis: analysis.grade is Grade.MILD)
    get_button(page, "Restore the blemish").click()
    wait_for_analysis(server, DUSTY_ID, lambda analysis: analysis.grade is Grade.NONE)


def test_two_cameras_are_separated_and_joined(server, page):
    page.goto(f"{server.url}/cameras")
    get_button(page, "Two cameras?").click()
    page.get_by_label("The other camera's name").fill("Room 2")
    page.get_by_label("Its files' paths contain").fill("room3")
    get_button(page, "Separate them").click()
    expect(page.get_by_text("That fits none of this camera's photographs")).to_be_visible()
    page.get_by_label("Its files' paths contain").fill("room2")
    get_button(page, "Separate them").click()
    expect(page.get_by_text("paths with “room2” · 2 photographs")).to_be_visible()
    wait_for_analysis(server, BORDERLINE_ID, lambda analysis: analysis.scene.camera.threshold is None)

    page.reload()
    get_button(page, "One camera?").click()
    get_button(page, "Join them again").click()
    expect(page.get_by_text("22 photographs")).to_be_visible()
    wait_for_analysis(server, BORDERLINE_ID, lambda analysis: analysis.scene.camera.threshold == 0.01)


def test_proposal_is_compared_with_the_threshold_in_force_and_adopted(server, page):
    page.goto(f"{server.url}/cameras")
    get_button(page, "Measure it").click()
    table = page.get_by_test_id("stTable").filter(has_text="In force: 0.01")
    expect(table).to_contain_text("Proposed:")
    expect(table.get_by_role("row").filter(has_text="Specificity")).to_contain_text("0 of 3")
    expect(table.get_by_role("row").filter(has_text="Specificity")).to_contain_text("3 of 3")
    expect(page.get_by_text("0 more referred, 1 no longer referred")).to_be_visible()
    expect(get_button(page, f"Visit {BORDERLINE_ID}")).to_be_visible()
    get_button(page, "Adopt").click()
    expect(page.get_by_text("No threshold is proposed")).to_be_visible()
    wait_for_analysis(server, BORDERLINE_ID, lambda analysis: not analysis.refer)
