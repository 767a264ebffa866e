"""Reading workflows on visits analysed by the shipped models."""

import re

import pytest
from playwright.sync_api import expect

from redlesion import detectors
from redlesion.domain.grades import Eye, Grade
from redlesion.domain.lesions import KINDS, LesionKind, Settings
from redlesion.domain.wording import format_eye
from redlesion.grading.selection import select
from redlesion.imaging import simulate
from redlesion.services import patients
from redlesion.services.intake import receiving
from redlesion.services.intake.labels import Label
from tests.web.conftest import MARKUP
from tests.web.driver import (
    capture_canvas,
    count_marks,
    get_button,
    get_grade_heading,
    get_shown_photograph_id,
    get_table_rows,
    open_case,
    override_grade,
    sign_case,
    visit_page,
    wait_for_viewer,
)
from tests.web.viewer.cases import load_visit


def show_photograph(page, photo):
    """Display `photo`. The photograph that a case opens on depends on the model's borderline flags."""
    get_button(page, format_eye(photo.eye)).click()
    expect(page.locator("#viewer")).to_have_attribute("data-shown", str(photo.id))
    wait_for_viewer(page)


def test_browser_selection_matches_server_and_viewport_is_preserved(server, visits, page):
    analysis = load_visit(server, visits["earlier"]).photographs[0].analysis
    open_case(page, server, visits["earlier"])
    whole = capture_canvas(page)
    page.locator("#stage").hover(position={"x": 200, "y": 200})
    page.mouse.wheel(0, -200)
    expect(page.locator("#fit")).to_have_text("1.6×")
    zoomed, figures = capture_canvas(page), page.locator("#figures").inner_text()
    assert zoomed != whole

    for theta, nms in ((5, "Home"), (5, "End"), (80, "End"), (0, "Home")):
        page.get_by_label("Threshold θ").fill(str(theta))
        page.get_by_label("NMS overlap").press(nms)
        values = page.locator("#per-kind .slider span").all_text_contents()
        overlap = float(nms == "End")
        settings = Settings(dict(zip(KINDS, map(float, values), strict=False)), overlap, overlap)
        assert count_marks(page) == len(select(analysis.candidates, settings, analysis.scene.field_diameter))
    wait_for_viewer(page)
    assert page.locator("#figures").inner_text() != figures
    assert capture_canvas(page) == zoomed

    views = {zoomed}
    for view in ("Red-free", "Equalised"):
        get_button(page, view).click()
        wait_for_viewer(page)
        views.add(capture_canvas(page))
    assert len(views) == 3
    get_button(page, "Reset").click()
    assert count_marks(page) == len(analysis.lesions)
    wait_for_viewer(page)


def test_edit_override_and_sign_opens_next_case(server, visits, page):
    right, left = load_visit(server, visits["both eyes"]).photographs
    page.goto(server.url)
    get_table_rows(page, "Visits").filter(has_text="Simulated Anna").click()
    wait_for_viewer(page)
    expect(get_button(page, "Sign and next")).to_be_disabled()  # one eye has not been seen
    show_photograph(page, right)

    marks = list(right.analysis.lesions)  # counted and doubtful, by descending score
    best, second = marks[:2]
    other_kind = LesionKind.SOFT_EXUDATE if second.kind is LesionKind.HAEMORRHAGE else LesionKind.HAEMORRHAGE
    page.locator(".crop").first.click()
    page.locator("#stage").click()  # the viewer has centred that mark
    get_button(page, "Reject (X)").click()
    page.keyboard.press("ArrowDown")
    get_button(page, f"Make it: {other_kind.label}").click()
    wait_for_viewer(page)
    page.reload()  # the draft is restored
    show_photograph(page, right)
    assert count_marks(page) == len(marks) - 1
    if get_grade_heading(page).inner_text() == "Proliferative suspected":  # one grade above the simulated one
        get_button(page, "Confirm proliferative disease").click()

    page.keyboard.press("ArrowRight")
    expect(page.locator("#viewer")).to_have_attribute("data-shown", str(left.id))
    page.keyboard.press("Shift+X")
    expect(get_grade_heading(page)).to_have_text("No DR")
    page.keyboard.press("1")
    page.locator("#stage").click(position={"x": 300, "y": 200})
    expect(get_grade_heading(page)).to_have_text("Mild")
    override_grade(page, "Severe", "Lesions were missed")
    page.get_by_label("Note").fill("Phone the patient.")
    page.get_by_label("Note").press("Enter")
    sign_case(page)
    wait_for_viewer(page)
    assert int(get_shown_photograph_id(page)) not in (right.id, left.id)

    visit = load_visit(server, visits["both eyes"])
    signed_right, signed_left = visit.photographs
    assert visit.signed
    assert visit.readings[-1].note == "Phone the patient."
    retyped, *rest = signed_right.lesions
    assert (retyped.kind, retyped.box) == (other_kind, second.box)
    assert rest == [lesion for lesion in right.lesions if lesion not in (best, second)]
    assert [lesion.kind for lesion in signed_left.lesions] == [LesionKind.MICROANEURYSM]
    assert (visit.get_grade(Eye.LEFT), visit.findings[Eye.LEFT].reason) == (
        Grade.SEVERE,
        "Lesions were missed",
    )
    assert signed_left.result.verdict == left.result.verdict

    page.go_back()
    expect(get_button(page, "Keep and next")).to_be_visible()
    show_photograph(page, right)
    assert count_marks(page) == len(marks) - 1
    get_button(page, "Report").click()
    with page.expect_download() as report:
        page.get_by_role("link", name="PDF report").click()
    assert report.value.path().read_bytes().startswith(b"%PDF")
    assert "Anna" not in report.value.suggested_filename


def test_user_input_is_rendered_as_text(server, visits, page):
    def plain(selector):
        return page.locator(selector).inner_text().replace("\u2060", "")

    open_case(page, server, visits["markup"])
    page.get_by_label("Note").fill(MARKUP)
    page.get_by_label("Note").press("Enter")
    sign_case(page)
    assert MARKUP in plain("#news")
    open_case(page, server, visits["markup"])
    page.locator("#readings summary").click()
    assert MARKUP in plain("#readings")
    assert MARKUP in plain("[data-testid=stMain]")
    expect(
        page.locator("[data-testid=stMarkdownContainer]").locator("a, img, em, code, .katex")
    ).to_have_count(0)
    get_button(page, "History").click()
    expect(get_table_rows(page, "Visits")).to_contain_text(MARKUP)
    assert plain("h1") == MARKUP


def test_search_filters_and_empty_lists(server, page):
    page.goto(server.url)
    page.get_by_label("Search").fill("carl")
    expect(get_table_rows(page, "Visits")).to_have_count(2)
    page.get_by_role("radio", name="Third reading").click()
    get_button(page, "Look in all visits").click()
    expect(get_table_rows(page, "Visits")).to_have_count(2)
    get_button(page, "Filters").click()
    get_button(page, "Routine recall").click()
    expect(page.get_by_text("No visit here matches")).to_be_visible()
    assert "carl" not in page.url


def test_the_list_keeps_its_view_while_its_counts_change(server, page):
    page.goto(server.url)
    chosen = page.get_by_role("radio", name="All")
    chosen.click()
    expect(chosen).to_contain_text("5")
    with server.open_store() as actor:
        receiving.import_files(actor, [(("extra.jpg", simulate.photograph(60).jpeg()), Label())])
    expect(chosen).to_contain_text("6")
    page.get_by_label("Search").fill("extra")
    expect(get_table_rows(page, "Visits")).to_have_count(1)
    expect(chosen).to_be_checked()

    get_table_rows(page, "Visits").click()  # it may still be waiting; its grade arrives by itself
    expect(get_grade_heading(page)).to_be_visible()
    page.go_back()
    expect(chosen).to_be_checked()
    expect(page.get_by_label("Search")).to_have_value("extra")


def test_an_unassigned_photograph_is_saved_to_a_patient_whose_details_are_corrected(server, visits, page):
    open_case(page, server, visits["unassigned"])
    get_button(page, "Save to a patient").click()
    page.get_by_text("New patient").click()
    page.get_by_label("Name", exact=True).fill("Simulated Dorra")
    page.get_by_label("Patient id").fill("004")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.get_by_text("Simulated Dorra").first).to_be_visible()
    wait_for_viewer(page)
    get_button(page, "History").click()
    get_button(page, "Edit").click()
    page.get_by_label("Name", exact=True).fill("Simulated Dora")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_role("heading", name="Simulated Dora")).to_be_visible()
    with server.open_store() as actor:
        (visit,) = patients.get_history(actor, patients.search_patients(actor, "dora")[0].id).visits
    assert visit.photographs[0].file == "unassigned right.jpg"

    get_button(page, "Add photographs").click()
    expect(page.get_by_text("For Simulated Dora · 004")).to_be_visible()
    visit_page(page, "Model")
    visit_page(page, "Upload")
    expect(page.get_by_text("Simulated Dora")).to_have_count(0)


def test_alignment_failure_is_reported(server, page):
    page.goto(server.url)
    visit_page(page, "Patients")
    get_table_rows(page, "Patients").filter(has_text="Carl").click()
    page.get_by_role("tab", name="Compare two visits").click()
    expect(page.get_by_text("no lesion is called new or vanished")).to_be_visible()
    expect(page.locator(".stage[data-shown=true]")).to_have_count(2)


@pytest.mark.skipif(
    "texture-svm" not in detectors.list_detectors(), reason="needs a published detector's weights"
)
def test_a_second_opinion_is_drawn_and_changes_nothing(server, visits, page):
    open_case(page, server, visits["earlier"])
    before = get_grade_heading(page).inner_text(), count_marks(page)
    page.get_by_text("Advanced").click()
    page.get_by_label("Second opinion").select_option("texture-svm")
    expect(page.locator("#message")).to_contain_text("dashed marks")
    assert (get_grade_heading(page).inner_text(), count_marks(page)) == before


@pytest.mark.skipif(
    "two-stream" not in detectors.list_detectors(), reason="needs a published detector's weights"
)
def test_vessel_layer_is_drawn_or_reports_missing_weights(server, visits, page):
    open_case(page, server, visits["earlier"])
    plain = capture_canvas(page)
    with page.expect_response(re.compile("/vessels")) as answer:
        get_button(page, "Vessels").click()
    if answer.value.ok:
        expect(page.locator("#message")).to_have_text("")
        assert capture_canvas(page) != plain
    else:  # offline, without the backbone
        assert answer.value.status == 422
        expect(page.locator("#message")).to_have_text(answer.value.text())
