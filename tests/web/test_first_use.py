"""From an empty dashboard to a patient's history."""

from playwright.sync_api import expect

from redlesion.domain.grades import Eye
from redlesion.imaging import simulate
from tests.web.driver import (
    STREAMLIT,
    Server,
    count_marks,
    get_button,
    get_grade_heading,
    get_table_rows,
    submit_upload,
    upload_files,
    visit_page,
    wait_for_viewer,
)


def capture_overlay(page):
    return page.locator("#stage > canvas").nth(1).evaluate("canvas => canvas.toDataURL()")


def test_real_photograph_is_graded_responds_to_sliders_and_survives_restart(data, page, tmp_path):
    with Server(tmp_path) as server:
        page.goto(server.url)
        get_button(page, "Upload photographs").click()
        page.get_by_role("heading", name="Upload", exact=True).wait_for()
        upload_files(page, data / "idrid-lesions" / "test" / "images" / "IDRiD_55.jpg")
        page.get_by_label("Patient id").fill("00417")
        page.get_by_label("Name", exact=True).fill("Test Patient")
        submit_upload(page, 1)
        get_button(page, "Open the case").click()
        wait_for_viewer(page)
        stored, found, drawn = get_grade_heading(page).inner_text(), count_marks(page), capture_overlay(page)
        assert stored in ("Moderate", "Severe", "Proliferative suspected")
        assert found > 10
        expect(page.locator(".crop").first).to_be_visible()
        counted = sum(map(int, page.locator("#legend .count").all_text_contents()))
        assert 1 < counted <= found  # doubtful marks are drawn, but the history does not count them

        theta_slider = page.get_by_label("Threshold θ")
        theta_slider.fill(str(int(theta_slider.input_value()) // 3))
        lowered = count_marks(page)
        assert lowered > found
        assert capture_overlay(page) != drawn
        page.get_by_label("NMS overlap").press("End")
        assert count_marks(page) > lowered
        expect(page.locator("#what-if")).to_contain_text("What-if")
        page.goto("about:blank")

    with Server(tmp_path, STREAMLIT) as server:
        page.goto(server.url)
        visit_page(page, "Patients")
        get_table_rows(page, "Patients").filter(has_text="00417").click()
        expect(get_table_rows(page, "Visits")).to_contain_text(f"{stored} {counted} marks")


def test_each_file_gets_its_outcome_with_retake_prompts_and_warnings(server, page):
    left = simulate.simulate_grade(2, 40, eye=Eye.LEFT).jpeg()
    hazy = simulate.photograph(41, cataract=True).jpeg()
    page.goto(f"{server.url}/upload")
    unreadable = ("empty.jpg", b""), ("cut.jpg", left[:20000]), ("notes.txt", b"not a photograph")
    upload_files(page, *unreadable, ("b.jpg", left), ("hazy.jpg", hazy))
    page.get_by_label("Patient id").fill("010")
    get_button(page, "Say which eye").click()
    page.get_by_role("radiogroup", name="b.jpg").get_by_text("Right eye").click()
    page.keyboard.press("Escape")
    submit_upload(page, 5)

    expect(get_button(page, "Add more for this patient")).to_be_visible()
    files = get_table_rows(page, "Files")
    expect(files).to_have_count(5)
    for name, outcome in (("empty.jpg", "is empty"), ("cut.jpg", "cut off"), ("notes.txt", "not an image")):
        expect(files.filter(has_text=name)).to_contain_text(outcome)
    expect(files.filter(has_text="b.jpg")).to_contain_text("looks like a left eye")
    expect(files.filter(has_text="hazy.jpg")).to_contain_text("Retake")
    expect(page.get_by_role("alert").filter(has_text="while the patient is here")).to_be_visible()

    upload_files(page, ("again.jpg", left))
    expect(page.get_by_label("Patient id")).to_have_value("")  # the next files do not go to this patient
    page.get_by_text("Known patient").click()
    page.get_by_label("Find the patient").fill("001")
    expect(page.get_by_role("combobox", name="Patient")).to_have_value("Simulated Anna · 001")
    submit_upload(page, 1)
    expect(files.filter(has_text="again.jpg")).to_contain_text("also filed under another patient")
