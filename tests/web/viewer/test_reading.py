"""Every finding can be recorded, and none is lost or signed without being displayed."""

import re
from datetime import timedelta

import pytest
from playwright.sync_api import expect

from redlesion.domain.analysis import Analysis
from redlesion.domain.findings import Laser, Sign
from redlesion.domain.grades import Eye, Grade, Status
from redlesion.domain.lesions import Settings
from redlesion.domain.outcomes import Outcome, Plan
from redlesion.domain.patient import PatientDetails
from redlesion.domain.scene import CameraSettings, NetworkEvidence, Region
from redlesion.services import access
from redlesion.services.intake import filing
from redlesion.storage.store import Store
from tests import stores
from tests.web.driver import (
    count_marks,
    drag_mouse,
    get_button,
    get_grade_heading,
    get_table_rows,
    open_case,
    override_grade,
    pick_choice,
    show_next_photograph,
    sign_case,
    to_screen_point,
    wait_for_viewer,
)
from tests.web.viewer.cases import DAY, add_visit, load_visit, make_photograph


@pytest.fixture(scope="module")
def analysed(tmp_path_factory):
    home = tmp_path_factory.mktemp("cases")
    with Store(home) as store:
        actor = access.create_operator_actor(store)
        healthy = make_photograph(Eye.LEFT, sick=False)
        blemish = Region(*healthy[1].lesions.points[0].tolist(), 9)
        special = {
            "detached": [
                make_photograph(
                    Eye.RIGHT, sick=False, evidence=NetworkEvidence(other_disease=(Region(500, 400, 200),))
                ),
                healthy,
            ],
            "suspected": [make_photograph(Eye.RIGHT, assessment={"grade": Grade.PROLIFERATIVE})],
            "one eye": [make_photograph(Eye.RIGHT)],
            "hazy": [make_photograph(Eye.RIGHT, sick=False)],
            "doubts": [make_photograph(Eye.LEFT, sick=False, camera=CameraSettings((blemish,)))],
            "lost": [make_photograph(Eye.LEFT, sick=False, eye=None, fovea=None)],
        }
        ids = {name: add_visit(actor, name, *shots) for name, shots in special.items()}
        ids |= {
            name: add_visit(actor, name)
            for name in ("contradiction", "fovea", "draft", "date", "keys", "slider", "withdrawn")
        }
        add_visit(actor, "detached", make_photograph(Eye.RIGHT), day=DAY - timedelta(365))
        data, retina = make_photograph(Eye.LEFT, sick=False)
        rejected = Analysis(
            Status.REJECTED, "no retina", retina.width, retina.height, "", "made-up", Settings()
        )
        ids["rejected"] = stores.add_analysed_photograph(
            actor, None, "rejected", None, analysis=rejected, data=data
        ).id
    return home, ids


def get_outcome_select(page):
    return page.get_by_label("Outcome", exact=True)


def test_a_detached_retina_is_referred_the_same_day_with_no_false_grade(server, visits, page):
    open_case(page, server, visits["detached"])
    expect(page.locator("#notices")).to_contain_text("does not look healthy")
    expect(page.locator(".eye").first).to_contain_text("Moderate, unsigned")  # at the last visit
    expect(page.locator(".thumbnail img").first).not_to_have_js_property("naturalWidth", 0)
    page.get_by_label("Another disease, in words").press_sequentially("Macula on")
    page.get_by_label("Other disease", exact=True).select_option(label="Cataract")
    page.get_by_label("Other disease", exact=True).select_option(label="Retinal detachment or tear")
    get_button(page, "Remove: Cataract").click()
    expect(get_outcome_select(page)).to_have_value("same_day")
    show_next_photograph(page)
    due, same_day = page.get_by_label("Due date"), page.get_by_label("Due date").input_value()
    due.fill((DAY + timedelta(90)).isoformat())
    expect(page.locator("#blocker")).to_contain_text("Enter a date from")
    expect(get_button(page, "Sign and next")).to_be_disabled()
    get_button(page, "Back to the propos").click()
    expect(due).to_have_value(same_day)
    sign_case(page)

    visit = load_visit(server, visits["detached"])
    right = visit.findings[Eye.RIGHT]
    assert re.fullmatch(r"Retinal detachment or tear\W+Macula on", right.other_disease)
    assert (right.grade, visit.plan.outcome) == (Grade.NONE, Outcome.SAME_DAY)
    page.goto(f"{server.url}/patients?patient={visit.patient.id}")
    expect(get_table_rows(page, "Visits").first).to_contain_text(
        re.compile("Retinal detachment.*Same-day referral")
    )
    expect(get_table_rows(page, "Visits").last).to_contain_text("the machine's proposal")


def test_signs_set_the_grade_and_an_eye_can_be_absent_or_impossible_to_photograph(server, visits, page):
    open_case(page, server, visits["one eye"])
    pick_choice(page, "Signs", "IRMA")
    expect(get_grade_heading(page)).to_have_text("Severe")
    pick_choice(page, "Signs", "Preretinal haemorrhage")
    pick_choice(page, "Earlier laser", "Laser, active")
    expect(get_outcome_select(page)).to_have_value("refer_urgently")
    get_button(page, "Left eye").click()
    page.get_by_label("Cannot be photographed").check()
    sign_case(page)
    found = load_visit(server, visits["one eye"]).findings
    assert (found[Eye.RIGHT].grade, found[Eye.RIGHT].laser) == (Grade.PROLIFERATIVE, Laser.ACTIVE)
    assert (
        found[Eye.RIGHT].signs == {Sign.IRMA, Sign.PRERETINAL_HAEMORRHAGE}
        and found[Eye.LEFT].cannot_photograph
    )

    open_case(page, server, visits["one eye"])
    get_button(page, "Left eye").click()
    page.get_by_label("This eye is absent").click()
    expect(page.locator(".eye").last).to_contain_text("Absent")
    assert load_visit(server, visits["one eye"]).absent == {Eye.LEFT}


def test_disease_that_shows_through_a_poor_photograph_is_referred(server, visits, page):
    open_case(page, server, visits["hazy"])
    override_grade(page, "Ungradable", "Too poor to judge")
    expect(get_outcome_select(page)).to_have_value("retake")
    page.get_by_label("shows through").check()
    sign_case(page)
    assert load_visit(server, visits["hazy"]).plan.outcome is Outcome.REFER


def test_one_key_resolves_grade_and_mark_conflict(server, visits, page):
    open_case(page, server, visits["contradiction"])
    found = count_marks(page)
    pick_choice(page, "Your grade", "No DR")
    show_next_photograph(page)
    expect(page.locator("#conflict")).to_contain_text("hard exudates")
    expect(get_button(page, "Sign and next")).to_be_disabled()
    get_button(page, "Follow the marks").click()
    show_next_photograph(page)
    assert (get_grade_heading(page).inner_text(), count_marks(page)) == ("Moderate", found)

    pick_choice(page, "Your grade", "No DR")
    wait_for_viewer(page)
    page.keyboard.press("k")
    sign_case(page)
    visit = load_visit(server, visits["contradiction"])
    assert (visit.get_grade(Eye.RIGHT), len(visit.photographs[0].lesions)) == (Grade.NONE, 0)


def test_dragging_the_fovea_changes_the_macular_risk_and_can_be_undone(server, visits, page):
    open_case(page, server, visits["fovea"])
    within = page.get_by_role("radio", name="Within 1 DD")
    for undo in (True, False):
        expect(within).to_be_checked()
        drag_mouse(page, to_screen_point(page, 705, 700), to_screen_point(page, 1150, 700))
        expect(within).not_to_be_checked()
        if undo:
            page.keyboard.press("z")
    show_next_photograph(page)
    sign_case(page)
    assert load_visit(server, visits["fovea"]).photographs[0].scene.fovea.x == pytest.approx(1150, abs=25)


def test_doubtful_marks_and_blemishes_count_only_once_confirmed(server, visits, page):
    open_case(page, server, visits["doubts"])
    expect(page.locator("#uncounted")).to_contain_text("2 doubtful, 1 on a camera blemish")
    expect(page.locator("#legend .count").first).to_have_text("0")
    page.keyboard.press("ArrowDown")
    expect(page.locator("#menu")).to_contain_text("on a camera blemish")
    page.keyboard.press("c")
    expect(get_grade_heading(page)).not_to_have_text("No DR")
    sign_case(page)
    assert load_visit(server, visits["doubts"]).photographs[0].lesions.confirmed.sum() == 1


def test_unknown_side_and_missing_macula_are_reported_and_correctable(server, visits, page):
    open_case(page, server, visits["lost"])
    expect(page.locator("#notices")).to_contain_text(re.compile("macula is out of view.*side is in doubt"))
    expect(get_grade_heading(page)).to_have_text("No DR; macula not assessed")
    page.locator("#side").get_by_text("Left").click()
    expect(page.locator(".eye")).to_have_count(2)
    wait_for_viewer(page)
    page.keyboard.press("f")
    page.mouse.click(*to_screen_point(page, 705, 700))
    expect(page.get_by_role("radio", name="Not assessed")).not_to_be_checked()
    assert load_visit(server, visits["lost"]).photographs[0].eye is Eye.LEFT


def test_draft_survives_reload_and_can_be_discarded_or_signed(server, visits, page):
    open_case(page, server, visits["draft"])
    show_next_photograph(page)
    sign_case(page)
    due, note = (DAY + timedelta(9)).isoformat(), page.get_by_label("Note")
    for keep in (False, True):
        open_case(page, server, visits["draft"])
        expect(page.get_by_text("Signed", exact=True)).to_be_visible()
        page.get_by_label("Due date").fill(due)
        note.press_sequentially("Phone first")
        wait_for_viewer(page)
        page.reload()
        expect(note).to_have_value("Phone first")
        expect(page.get_by_label("Due date")).to_have_value(due)
        expect(page.get_by_text("Signed", exact=True)).to_have_count(0)
        if not keep:
            get_button(page, "Report").click()
            expect(page.get_by_text("leaves out your unsigned changes")).to_be_visible()
            page.keyboard.press("Escape")
            get_button(page, "Unsigned changes").click()
            get_button(page, "Discard my changes").click()
            expect(note.first).to_have_value("")
    wait_for_viewer(page)
    show_next_photograph(page)
    sign_case(page)
    open_case(page, server, visits["draft"])
    expect(page.locator("#readings details")).to_have_text(
        [re.compile("Correction.*Phone first"), re.compile("First reading.*no longer stands")]
    )


def test_chosen_date_can_be_cleared_and_resets_on_worse_grade(server, visits, page):
    open_case(page, server, visits["date"])
    due = page.get_by_label("Due date")
    proposed, chosen = due.input_value(), (DAY + timedelta(25)).isoformat()
    due.fill(chosen)
    get_button(page, "Back to the proposal").click()
    expect(due).to_have_value(proposed)
    show_next_photograph(page)
    due.press("Backspace")
    expect(get_button(page, "Sign and next")).to_be_disabled()  # half a date is not quietly dropped
    due.fill(chosen)
    show_next_photograph(page)
    pick_choice(page, "Your grade", "Proliferative")
    page.get_by_label("Reason for the grade").fill("Seen in red-free")
    sign_case(page)
    assert load_visit(server, visits["date"]).plan == Plan(Outcome.REFER_URGENTLY, DAY + timedelta(14))


def test_date_typed_key_by_key_is_the_one_signed(server, visits, page):
    expected = (DAY.replace(day=1) + timedelta(45)).replace(day=15)
    open_case(page, server, visits["keys"])
    show_next_photograph(page)
    get_outcome_select(page).select_option("early_recall")
    get_button(page, "Already under eye care").click()
    wait_for_viewer(page)
    page.get_by_label("Due date").focus()
    for digit in f"{expected:%m%d%Y}":
        page.keyboard.press(digit)
        wait_for_viewer(page)  # the server answers between two keys
    expect(page.get_by_label("Due date")).to_have_value(expected.isoformat())
    sign_case(page)
    (reading,) = load_visit(server, visits["keys"]).readings
    assert (reading.plan, reading.reason) == (Plan(Outcome.EARLY_RECALL, expected), "Already under eye care")


def test_proliferative_disease_is_confirmed_once_and_an_unchanged_visit_files_nothing(server, visits, page):
    open_case(page, server, visits["suspected"])
    expect(get_grade_heading(page)).to_have_text("Proliferative suspected")
    expect(get_button(page, "Sign and next")).to_be_disabled()
    get_button(page, "Confirm proliferative disease").click()
    expect(get_grade_heading(page)).to_have_text("Proliferative")
    sign_case(page)

    open_case(page, server, visits["suspected"])
    get_button(page, "Keep and next").click()
    expect(page.locator("#news")).to_contain_text("unchanged")
    assert len(load_visit(server, visits["suspected"]).readings) == 1

    open_case(page, server, visits["suspected"])
    pick_choice(page, "Your grade", "Severe")
    get_button(page, "I grade it differently").click()
    expect(get_button(page, "Correct and next")).to_be_disabled()  # a milder referral needs its own reason
    get_button(page, "The earlier reading was wrong").click()
    sign_case(page)
    correction = load_visit(server, visits["suspected"]).readings[-1]
    assert correction.eyes[Eye.RIGHT].reason == "I grade it differently"
    assert correction.reason == "The earlier reading was wrong"


def test_lowering_grade_by_slider_requires_reason_and_reset_clears_it(server, visits, page):
    open_case(page, server, visits["slider"])
    show_next_photograph(page)
    show_next_photograph(page)
    page.get_by_label("Threshold θ").press("End")
    expect(get_grade_heading(page)).to_have_text("No DR")
    expect(get_button(page, "Sign and next")).to_be_disabled()
    page.get_by_label("Reason for the grade").fill("Reflections")
    expect(get_button(page, "Sign and next")).to_be_enabled()
    get_button(page, "Reset").click()
    expect(get_grade_heading(page)).to_have_text("Moderate")
    expect(get_button(page, "Unsigned changes")).to_have_count(0)


def test_a_picture_of_no_retina_is_shown_and_signed_for_a_retake(server, visits, page):
    open_case(page, server, visits["rejected"])
    expect(page.locator("#notices")).to_contain_text("No retina")
    sign_case(page)
    assert load_visit(server, visits["rejected"]).signed_plan.outcome is Outcome.RETAKE


def test_a_visit_whose_photographs_were_refiled_still_shows_its_signature(server, visits, page):
    with server.open_store() as actor:
        stores.sign_visit(actor, visits["withdrawn"], note="Said of the wrong eyes")
        visit = load_visit(server, visits["withdrawn"])
        filing.refile_photographs(
            actor, [(visit, photo) for photo in visit.photographs], PatientDetails("rightful")
        )
    page.goto(f"{server.url}/case?visit={visit.id}")
    expect(page.locator("#readings")).to_contain_text(re.compile("no longer stands.*wrong eyes"))
    expect(get_button(page, "and next")).to_be_disabled()
