"""The Outcomes form, open in two browser tabs."""

from playwright.sync_api import expect

from redlesion.domain.outcomes import Outcome, OutcomeRule, OutcomeTable, Situation
from redlesion.services import preferences
from tests.web import driver
from tests.web.driver import Server, get_button


def test_stale_outcomes_form_is_refused_and_reloaded(tmp_path, new_page):
    with Server(tmp_path) as server:
        first, second = new_page(), new_page()
        for page, row, outcome in ((first, "Moderate", "Early recall"), (second, "Mild", "Routine recall")):
            page.goto(f"{server.url}/administration?tab=outcomes")
            driver.select_option(page, row, outcome)
        get_button(first, "Save the outcomes").click()
        expect(first.locator("#news")).to_contain_text("outcomes are saved")
        get_button(second, "Save the outcomes").click()
        expect(second.get_by_role("alert")).to_contain_text("nothing was saved")
        moderate = {Situation.MODERATE: OutcomeRule(Outcome.EARLY_RECALL, 3)}
        with server.open_store() as actor:
            assert preferences.get_outcome_table(actor) == OutcomeTable(moderate)

            driver.select_option(second, "Mild", "Routine recall")
            get_button(second, "Save the outcomes").click()
            expect(second.locator("#news")).to_contain_text("outcomes are saved")
            mild = {Situation.MILD: OutcomeRule(Outcome.ROUTINE_RECALL, 6)}
            assert preferences.get_outcome_table(actor) == OutcomeTable(moderate | mild)
