"""From upload until the patient is seen or due again, and the pages that run the programme."""

import csv
import re
from datetime import timedelta

from playwright.sync_api import expect

from redlesion.domain.grades import Grade
from redlesion.domain.outcomes import Outcome, OutcomeRule
from redlesion.domain.patient import PatientDetails
from tests import stores
from tests.programme import TODAY, add_photographed_visit, days_ago, extract_page_texts, set_letterhead
from tests.web import driver
from tests.web.conftest import MARKUP
from tests.web.driver import Server, get_button, get_table_rows, visit_page, wait_until_idle


def open_tab(page, name):
    page.get_by_role("tab", name=name, exact=True).click()
    wait_until_idle(page)


def download_file(page, name):
    with page.expect_download() as started:
        page.get_by_role("link", name=name).click()
    return started.value.path()


def add_signed_visit(server, details, grade, age_days):
    with server.open_store() as actor:
        return stores.sign_visit(actor, add_photographed_visit(actor, grade, details, age_days).id)


def record_step(page, state, fields=()):
    get_table_rows(page, "Referrals").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_role("radiogroup").get_by_text(state, exact=True).click()
    for label, text in dict(fields).items():
        dialog.get_by_label(label, exact=True).fill(str(text))
    get_button(dialog, "Record").click()
    return dialog


def test_one_patient_is_followed_until_seen_and_another_is_due_next_year(page, tmp_path):
    with Server(tmp_path) as server:
        page.goto(f"{server.url}/administration")
        open_tab(page, "Letters")
        page.get_by_label("The clinic's name").fill("North Screening")
        page.get_by_label("Its address and telephone").fill("Tel 0123")
        page.get_by_label("Where referrals go").fill("Eye Unit")
        get_button(page, "Save the letterhead").click()
        expect(page.locator("#news")).to_contain_text("saved")
        add_signed_visit(server, PatientDetails("001", MARKUP, address="1 Road"), Grade.SEVERE, 100)
        add_signed_visit(server, PatientDetails("002", "Simulated Bea", address="2 Road"), Grade.NONE, 0)

        page.goto(f"{server.url}/follow_up")
        expect(get_table_rows(page, "Referrals")).to_have_count(1)
        for expected in (MARKUP, "To send", "days late"):
            expect(get_table_rows(page, "Referrals")).to_contain_text(expected)
        open_tab(page, "Letters")
        expect(get_table_rows(page, "Unsent letters")).to_have_count(3)
        get_button(page, "Print all unsent").click()
        result, referral, routine = extract_page_texts(download_file(page, "Download the PDF").read_bytes())
        assert "referring you" in result and "Dear colleague" in referral and "Dear Simulated Bea" in routine
        page.keyboard.press("Escape")
        expect(page.get_by_text("No letter is unsent")).to_be_visible()

        open_tab(page, "Referrals")
        expect(get_table_rows(page, "Referrals")).to_contain_text("Sent")
        dialog = record_step(page, "Booked", {"Appointment": "31 February 2030", "Note": "Abandoned"})
        expect(dialog.get_by_role("alert")).to_contain_text("is not a date")
        page.keyboard.press("Escape")
        expect(dialog).to_have_count(0)
        for state, fields in (("Booked", {"Appointment": days_ago(30)}), ("Did not attend", {})):
            expect(record_step(page, state, fields)).to_have_count(0)
            expect(get_table_rows(page, "Referrals")).to_contain_text(f"{state} {days_ago(30).day} ")
        record_step(page, "Seen", {"The eye clinic's finding": "Laser given."})
        expect(page.get_by_text("No referral is open")).to_be_visible()
        with download_file(page, "Referrals as CSV").open(encoding="utf-8-sig") as table:
            [row] = csv.DictReader(table)
        assert (row["state"], row["finding"], row["missed_appointments"]) == ("seen", "Laser given.", "1")

        open_tab(page, "Recall")
        expect(page.get_by_text("Nobody is due")).to_be_visible()
        next_year = OutcomeRule(Outcome.ROUTINE_RECALL, 12).compute_plan(TODAY).due
        for label, day in (("Until", next_year + timedelta(7)), ("Due from", next_year - timedelta(7))):
            page.get_by_label(label).fill(str(day))
            page.keyboard.press("Enter")
            expect(page.get_by_role("link", name="Due dates")).to_have_attribute("href", re.compile(str(day)))
        wait_until_idle(page)
        expect(get_table_rows(page, "Due for screening")).to_have_count(2)
        get_table_rows(page, "Due for screening").filter(has_text="Simulated Bea").click()
        page.get_by_text("Opted out").click()
        get_button(page, "Save the status").click()
        expect(page.get_by_text("Opted out since")).to_be_visible()

        page.goto(f"{server.url}/follow_up?tab=other-patients&state=out_of_screening")
        expect(get_table_rows(page, "Out of screening")).to_contain_text("Simulated Bea")

        visit_page(page, "Overview")
        expect(page.get_by_test_id("stMetric").filter(has_text="Referred")).to_contain_text("50%")
        assert "Error" not in server.log


def test_step_can_follow_printing_in_one_dialog_and_the_header_shows_every_referral(page, tmp_path):
    with Server(tmp_path) as server:
        details = PatientDetails("001", "Simulated Ann")
        visit = add_signed_visit(server, details, Grade.MODERATE, 200)
        with server.open_store() as actor:
            set_letterhead(actor)
        page.goto(f"{server.url}/follow_up")
        get_table_rows(page, "Referrals").click()
        dialog = page.get_by_role("dialog")
        get_button(dialog, "Print its letters").click()
        expect(dialog.get_by_role("alert")).to_contain_text("No address: 1 not printed")
        expect(get_table_rows(dialog, "Steps")).to_contain_text("Letter printed.")
        dialog.get_by_role("radiogroup").get_by_text("Booked", exact=True).click()
        dialog.get_by_label("Appointment", exact=True).press_sequentially(str(days_ago(-7)))
        get_button(dialog, "Record").click()
        expect(get_table_rows(page, "Referrals")).to_contain_text("Booked")

        add_signed_visit(server, details, Grade.PROLIFERATIVE, 1)
        page.goto(f"{server.url}/patients?patient={visit.patient.id}&tab=follow-up")
        expect(page.get_by_text(re.compile("^Refer urgently, to be seen by"))).to_be_visible()
        expect(page.get_by_text(re.compile("^Refer, to be seen by .* days late"))).to_be_visible()
        assert "Error" not in server.log


def test_the_overview_counts_any_period_and_exports(server, page):
    page.goto(f"{server.url}/overview")
    visits = page.get_by_test_id("stMetricValue").first
    expect(visits).to_have_text("5")
    page.get_by_role("radiogroup", name="Period").get_by_text("Dates").click()
    expect(visits).to_have_text("4")
    page.get_by_label("Until").fill(str(days_ago(2)))
    page.keyboard.press("Enter")
    expect(visits).to_have_text("2")

    get_button(page, "Export").click()
    text = download_file(page, "De-identified results").read_text(encoding="utf-8-sig")
    assert len(list(csv.DictReader(text.splitlines()))) == 6 and "Anna" not in text


def test_an_administrator_sets_the_protocol_erases_and_searches_the_trail(server, page):
    page.goto(f"{server.url}/administration")
    open_tab(page, "Outcomes")
    driver.select_option(page, "Proliferative", "Early recall")
    get_button(page, "Save the outcomes").click()
    expect(page.get_by_role("alert")).to_contain_text("milder outcome")
    driver.select_option(page, "Proliferative", "Refer urgently")
    driver.select_option(page, "Moderate", "Early recall")
    get_button(page, "Save the outcomes").click()
    expect(page.locator("#news")).to_contain_text("outcomes are saved")
    open_tab(page, "Second reading")
    page.get_by_text("Send all disease").click()
    get_button(page, "Save").click()
    expect(page.locator("#news")).to_contain_text("second reading is saved")

    open_tab(page, "Audit trail")
    trail = get_table_rows(page, "Audit trail")
    expect(trail.nth(0)).to_contain_text("second reading: all disease")
    expect(trail.nth(1)).to_contain_text("outcomes: moderate: early recall within 3 months")
    page.get_by_label("Patient", exact=True).fill("nobody")
    expect(page.get_by_text("No patient on record matches")).to_be_visible()
    expect(trail).to_have_count(0)

    open_tab(page, "Erasure")
    page.get_by_label("Find the patient").fill("001")
    expect(get_button(page, "Erase for good")).to_be_disabled()
    page.get_by_label("Type the patient's id").fill("001")
    get_button(page, "Erase for good").click()
    expect(get_table_rows(page, "Patients")).to_have_count(2)
    visit_page(page, "Administration")
    open_tab(page, "Audit trail")
    page.get_by_role("spinbutton", name="or patient no.").fill("1")
    page.keyboard.press("Enter")
    expect(trail.first).to_contain_text("erased")
    expect(trail.last).to_contain_text("addedpatient")
