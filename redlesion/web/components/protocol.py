"""An administrator's forms for the outcome table and the reading policy."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import streamlit as st

from redlesion.domain.outcomes import Outcome, OutcomeRule, OutcomeTable, Situation
from redlesion.domain.workflow import ReadingPolicy
from redlesion.services import preferences
from redlesion.storage.errors import ConflictError, RecordsError
from redlesion.web.components.context import finish_action, get_request_context, show_errors_inline

SettingsT = TypeVar("SettingsT")


def show_outcomes_form() -> None:
    actor = get_request_context().actor
    with _open_settings_form("outcomes", preferences.get_outcome_table(actor)) as (shown, key):
        st.caption(
            "What is proposed for each finding, and how soon after the visit. The most urgent row that "
            "applies counts. A change reaches the visits that await a signature; what is signed stays."
        )
        with st.grid(2):
            rules = {row: _show_rule_inputs(row, rule, key) for row, rule in shown.rules.items()}
        if st.form_submit_button("Save the outcomes", type="primary", key="outcomes submitted"):
            try:
                table = OutcomeTable(rules)
            except ValueError as error:
                raise RecordsError(str(error)) from None
            preferences.set_outcome_table(actor, table, expected=shown)
            finish_action("The outcomes are saved.")


def show_second_reading_form() -> None:
    actor = get_request_context().actor
    with _open_settings_form("policy", preferences.get_reading_policy(actor)) as (shown, key):
        st.caption(
            "Visits go to a second reader by themselves, and to a third if the two disagree. Their "
            "referrals and letters wait for that, unless they are urgent. "
            "It takes three readers with accounts."
        )
        all_disease = st.toggle(
            "Send all disease to a second reading", shown.all_disease, key=f"{key} disease"
        )
        percent = st.number_input(
            "Per cent of the other visits to send",
            0,
            100,
            round(100 * shown.share_of_normals),
            key=f"{key} percent",
            width=300,
        )
        hide_from_first = st.toggle(
            "Hide the machine's opinion from the first reader",
            shown.hide_machine_from_first,
            key=f"{key} first",
            help="Until a visit is signed, only an urgent proposal and the need for a retake are shown.",
        )
        hide_from_second = st.toggle(
            "Hide the machine's opinion from the second reader", shown.hide_machine, key=f"{key} second"
        )
        if st.form_submit_button("Save", type="primary", key="policy submitted"):
            policy = ReadingPolicy(all_disease, percent / 100, hide_from_second, hide_from_first)
            preferences.set_reading_policy(actor, policy, expected=shown)
            finish_action("The second reading is saved.")


@contextmanager
def _open_settings_form(name: str, stored: SettingsT) -> Iterator[tuple[SettingsT, str]]:
    """Yield the settings that the user is editing, and a prefix for the keys of the form's widgets.

    In the run that submits (by a button with the key f"{name} submitted"), these are the settings that were
    on screen, not `stored`. The prefix changes with them, so no widget keeps a value from other settings.
    """
    state = st.session_state
    if not state.get(f"{name} submitted"):
        state[f"{name} shown"] = stored
    shown = state[f"{name} shown"]
    with st.form(name), show_errors_inline():
        try:
            yield shown, f"{name} {hash(repr(shown))}"
        except ConflictError as error:
            state[f"{name} conflict"] = error
            st.rerun()
        if conflict := state.pop(f"{name} conflict", None):
            raise conflict


def _show_rule_inputs(situation: Situation, rule: OutcomeRule, key_prefix: str) -> OutcomeRule:
    key = f"{key_prefix} {situation}"
    with st.container(horizontal=True):
        outcome = st.selectbox(
            situation.label, list(Outcome), rule.outcome.rank, lambda each: each.label, key=f"{key} outcome"
        )
        months = st.number_input("Months", 0, 60, rule.months, key=f"{key} months", width=130)
        days = st.number_input("Days", 0, max(365, rule.days), rule.days, key=f"{key} days", width=130)
    return OutcomeRule(outcome or rule.outcome, months, days)
