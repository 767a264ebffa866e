"""Browser tests of the Upload page and the refiling dialogs."""

from datetime import date

import pytest
from playwright.sync_api import expect

from redlesion.domain.grades import Eye
from redlesion.domain.patient import PatientDetails
from redlesion.imaging import simulate
from redlesion.services import patients
from tests.services.intake.channels import make_zip
from tests.stores import upload_photograph
from tests.web.driver import (
    Server,
    get_button,
    get_table_rows,
    select_option,
    submit_upload,
    upload_files,
    wait_for_viewer,
    wait_until_idle,
)

PEOPLE = {"00123": "Łukasz Wałęsa", "00456": "Małgorzata Wiśniewska"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("records")) as running:
        yield running


def get_visits(server, code):
    with server.open_store() as actor:
        return patients.get_history(actor, patients.search_patients(actor, code)[0].id).visits


def expect_alert(page, text):
    return expect(page.get_by_role("alert").filter(has_text=text))


def type_into(page, label, text):
    page.get_by_label(label).fill(text)
    page.get_by_label(label).blur()


def drag_and_drop(page, *paths):
    """Drop files and directories on the drop box, as a file manager does."""
    wait_until_idle(page)
    box = page.get_by_test_id("stFileUploaderDropzone").bounding_box()
    event = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
    event["data"] = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    session = page.context.new_cdp_session(page)
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, **event})


def test_dropped_directory_and_patient_list_are_filed_with_one_confirmation(server, page, tmp_path):
    for seed, code in enumerate(PEOPLE):
        (directory := tmp_path / "camera" / code).mkdir(parents=True)
        for eye, letters in ((Eye.RIGHT, "OD"), (Eye.LEFT, "OS")):
            (directory / f"2025-03-24_{letters}_1.jpg").write_bytes(
                simulate.simulate_grade(2, seed, eye=eye).jpeg()
            )
    lines = [f"{row};{code};{name};25.03.196{row};555" for row, (code, name) in enumerate(PEOPLE.items(), 1)]
    (tmp_path / "patients.csv").write_bytes(
        "\n".join(["ID;Chart No;Name;DOB;Phone", *lines]).encode("cp1250")
    )
    page.goto(f"{server.url}/upload")
    expect(page.locator("input[type=file]")).to_have_count(1)
    drag_and_drop(page, tmp_path / "camera", tmp_path / "patients.csv")
    expect_alert(page, "does not record its character set").to_be_visible()
    expect(get_button(page, "Analyse")).to_be_disabled()
    page.get_by_role("radiogroup", name="Which spelling").get_by_text("Łukasz").click()

    expect(page.get_by_text("4 files as 2 visits of 2 patients (2 new)")).to_be_visible()
    expect(page.get_by_text("Also kept")).to_contain_text("ID, Phone")
    expect(get_table_rows(page, "To be filed").first).to_contain_text("Łukasz Wałęsa")
    with server.open_store() as actor:
        assert patients.search_patients(actor, "00123") == []
    get_button(page, "Analyse 4 files").click()

    expect(get_table_rows(page, "Files")).to_have_count(4)
    expect(page.get_by_role("progressbar")).to_have_count(0)
    expect(get_table_rows(page, "Files").filter(has_text="Waiting")).to_have_count(0)
    for code, name in PEOPLE.items():
        (visit,) = get_visits(server, code)
        assert (visit.patient.name, visit.patient.birth_date.day, visit.day) == (name, 25, date(2025, 3, 24))
        assert sorted((photo.stated_eye, photo.state) for photo in visit.photographs) == [
            ("left", "graded"),
            ("right", "graded"),
        ]


def test_ambiguous_manifest_prompts_for_the_id_column_and_date_order(server, page):
    page.goto(f"{server.url}/upload")
    manifest = b"ID,Akte,File,Date\n1,M77,a.jpg,01/02/2025\n"
    upload_files(page, ("a.jpg", simulate.photograph(5).jpeg()), ("list.csv", manifest))
    expect_alert(page, "counts the rows").to_be_visible()
    expect(get_button(page, "Analyse")).to_be_disabled()
    select_option(page, "id is in the column", "Akte")
    expect_alert(page, "could be 2 January 2025 or 1 February 2025").to_be_visible()
    page.get_by_text("Day first").click()
    get_button(page, "Analyse 1 file").click()
    expect(get_table_rows(page, "Files")).to_contain_text("M77")
    assert get_visits(server, "M77")[0].day == date(2025, 2, 1)


def test_missing_or_invalid_date_blocks_the_upload_and_a_retake_joins_its_visit(server, page):
    page.goto(f"{server.url}/upload")
    upload_files(page, ("first.jpg", simulate.photograph(6).jpeg()))
    page.get_by_label("Patient id").press_sequentially("R1")
    expect(page.get_by_text("Say when they were taken")).to_be_visible()
    expect(get_button(page, "Analyse")).to_be_disabled()
    page.get_by_role("radio", name="Another day").click()
    for label, invalid, message, valid in (
        ("Birth date", "1960-02-31", "is not a date", "12 Mar 1960"),
        ("Visit date", "2999-01-01", "between 1950 and today", "2025-03-24"),
    ):
        type_into(page, label, invalid)
        expect_alert(page, message).to_be_visible()
        expect(get_button(page, "Analyse")).to_be_disabled()
        type_into(page, label, valid)
    get_button(page, "Analyse 1 file").click()
    get_button(page, "Add more for this patient").click()
    expect(page.get_by_text("For R1")).to_be_visible()
    wait_until_idle(page)
    upload_files(page, ("retake.jpg", simulate.photograph(7).jpeg()))
    expect(page.get_by_label("Visit date")).to_have_value("2025-03-24")
    get_button(page, "Analyse 1 file").click()
    expect(get_table_rows(page, "Files")).to_contain_text("retake.jpg")
    (visit,) = get_visits(server, "R1")
    assert (len(visit.photographs), visit.patient.birth_date) == (2, date(1960, 3, 12))


def test_unassigned_photographs_are_filed_together_and_their_visit_refiled_whole(server, page):
    with server.open_store() as actor:
        upload_photograph(actor, PatientDetails("U2", "Rightful Owner"), data=simulate.photograph(8).jpeg())
    page.goto(f"{server.url}/upload")
    upload_files(
        page,
        *((f"{name}.jpg", simulate.photograph(9 + n).jpeg()) for n, name in enumerate(("xa", "xb", "other"))),
    )
    submit_upload(page, 3)
    get_button(page, "File the unassigned").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Path contains").fill("x")
    dialog.get_by_text("All 2 shown").click()
    dialog.get_by_text("New patient").click()
    dialog.get_by_label("Patient id").fill("U1")
    expect(get_button(page, "File 2 photographs")).to_be_enabled()
    get_button(page, "File 2 photographs").click()
    expect(dialog).to_contain_text("Filed 2 photographs under U1")
    expect(dialog).to_contain_text("1 unassigned")

    (visit,) = get_visits(server, "U1")
    page.goto(f"{server.url}/case?visit={visit.id}")
    wait_for_viewer(page)
    get_button(page, "Refile").click()
    dialog.get_by_text("The whole visit").click()
    dialog.get_by_label("Find the patient").fill("U2")
    expect(dialog.get_by_role("combobox", name="Patient")).to_have_value("Rightful Owner · U2")
    type_into(page, "Visit date", "2025-13-01")
    dialog.get_by_role("button", name="Save", exact=True).click()
    expect_alert(page, "is not a date").to_be_visible()
    type_into(page, "Visit date", "2025-03-01")
    dialog.get_by_role("button", name="Save", exact=True).click()
    expect(dialog).to_have_count(0)
    wait_until_idle(page)
    assert [(str(each.day), len(each.photographs)) for each in get_visits(server, "U2")] == [
        ("2025-01-31", 1),
        ("2025-03-01", 2),
    ]


def test_zip_of_two_patients_asks_about_each_directory(server, page):
    files = {f"DCIM/P000{n}/IM000{n}EY.JPG": simulate.photograph(20 + n).jpeg() for n in (1, 2)}
    page.goto(f"{server.url}/upload")
    upload_files(page, ("card.zip", make_zip(files)))
    expect(page.get_by_label("Patient id")).to_have_count(2)
    page.get_by_label("Patient id").first.fill("Z1")
    expect(page.get_by_text("1 file as 1 visit of 1 patient (1 new), 1 unassigned")).to_be_visible()
    page.get_by_label("Patient id").last.fill("Z2")
    expect(page.get_by_text("2 files as 2 visits of 2 patients")).to_be_visible()
    submit_upload(page, 2)
    expect(get_table_rows(page, "Files")).to_have_count(2)
    assert [get_visits(server, code)[0].photographs[0].file for code in ("Z1", "Z2")] == [
        "IM0001EY.JPG",
        "IM0002EY.JPG",
    ]


def test_id_conflict_holds_a_photograph_until_a_grader_settles_it(server, page):
    with server.open_store() as actor:
        patients.register_patient(actor, PatientDetails("6120", "Tom Baker"))
    page.goto(f"{server.url}/upload")
    upload_files(page, ("list.csv", b"id,name\n6120,Li Chen\n"))
    get_button(page, "Load 1 patient").click()
    expect(page.get_by_text("1 patient id may belong to two people")).to_be_visible()

    page.reload()
    upload_files(page, ("6120_R.jpg", simulate.photograph(23).jpeg()))
    expect(get_table_rows(page, "To be filed")).to_contain_text("two people may have that patient id")
    submit_upload(page, 1)
    expect(get_table_rows(page, "Files")).to_contain_text("Unassigned")
    expect(page.get_by_role("progressbar")).to_have_count(0)

    page.get_by_text("1 patient id may belong to two people").click()
    page.get_by_text("Two people: register the second").click()
    type_into(page, "Their own id", "6121")
    get_button(page, "Settle").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_text("All 1 shown").click()
    dialog.get_by_label("Find the patient").fill("6121")
    expect(dialog.get_by_role("combobox", name="Patient")).to_have_value("Li Chen · 6121")
    get_button(page, "File 1 photograph").click()
    expect(page.get_by_text("Filed 1 photograph under Li Chen").first).to_be_visible()
    expect(page.get_by_text("may belong to two people")).to_have_count(0)
    assert (len(get_visits(server, "6120")), len(get_visits(server, "6121"))) == (0, 1)
