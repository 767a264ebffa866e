"""The Referrals tab, and the dialog that records a referral's steps."""

from datetime import date

import streamlit as st

from redlesion.domain.care import PatientStatus
from redlesion.domain.follow_up import Referral, ReferralState
from redlesion.domain.outcomes import Plan
from redlesion.services.follow_up import referrals
from redlesion.services.follow_up.referrals import ListedReferral
from redlesion.storage.errors import RecordsError
from redlesion.web import formatting
from redlesion.web.components import forms
from redlesion.web.components.components import Cell, show_table
from redlesion.web.components.context import (
    finish_action,
    get_request_context,
    go_to_page,
    show_errors_inline,
)
from redlesion.web.follow_up import letters, lists

COLUMNS = ("To be seen by", "Patient", "Outcome", "Visit", "State")
_POSTPONE = "Postpone"
_OPEN_REFERRAL_KEY, _PRINT_RESULT_KEY = "open referral", "open referral's printing"
_STATE_COLOURS = {
    ReferralState.TO_SEND: "orange",
    ReferralState.DID_NOT_ATTEND: "red",
    ReferralState.TO_CANCEL: "orange",
    ReferralState.SEEN: "green",
}
_FIELD_LABELS = {
    ReferralState.BOOKED: ("Appointment", "Note"),
    ReferralState.DID_NOT_ATTEND: ("Appointment missed", "Note"),
    ReferralState.SEEN: ("Seen on", "The eye clinic's finding"),
    ReferralState.CANCELLED: ("Date", "Why it is cancelled"),
}


def render_tab() -> None:
    actor = get_request_context().actor
    counts = referrals.count_referrals(actor)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        for label, count in (("Open", counts.open), ("Late", counts.late), ("To send", counts.to_send)):
            st.metric(lists.label_statistic(label), lists.format_capped_count(count), width=160)
        st.space("stretch")
        state = st.selectbox(
            "State",
            list(ReferralState),
            None,
            lambda each: each.label,
            placeholder="Any that is open",
            width=220,
        )
        lists.render_export_link("Referrals as CSV", "referrals")
    referral_id = lists.render_paged_table(
        "Referrals",
        COLUMNS,
        lambda offset: referrals.list_referrals(actor, state, offset=offset),
        build_row,
        item_name="referral",
        empty_message="No referral is in that state." if state else "No referral is open.",
        filters=state,
    )
    if counts.unsettled:
        st.caption(
            f"Visits that await a second reading: {lists.format_capped_count(counts.unsettled)}. "
            "Unless it is urgent, a new referral among them appears here after that reading."
        )
    if referral_id:
        open_dialog(referral_id)


def build_row(listed: ListedReferral) -> tuple[int, list[Cell]]:
    referral = listed.referral
    deadline: list[Cell] = [formatting.format_date(referral.plan.due)]
    if listed.days_late:
        lateness = f"{formatting.format_count(listed.days_late, 'day')} late"
        deadline.append(formatting.make_chip(lateness, "red" if referral.is_open else "gray"))
    state: list[Cell] = [
        formatting.make_chip(referral.state.label, _STATE_COLOURS.get(referral.state, "gray"))
    ]
    if (step := referral.last_transition) and step.state is referral.state:
        state.append(formatting.format_date(step.day))
        if step.state is ReferralState.BOOKED and step.day < date.today():
            state.append(formatting.make_chip("Did they attend?", "orange"))
    if referral.can_postpone:
        state.append(formatting.make_chip("Reading is now less urgent", "gray"))
    if referral.is_open and listed.patient_status is PatientStatus.DEAD:
        state.append(formatting.make_chip("Recorded as dead", "orange"))
    return referral.id, [
        deadline,
        lists.make_patient_cell(listed.patient),
        lists.make_outcome_chip(referral.plan.outcome),
        formatting.format_date(referral.visit_day),
        state,
    ]


def describe_plan(plan: Plan) -> str:
    return f"{plan.outcome.label}, to be seen by {formatting.format_date(plan.due)}"


def open_dialog(referral_id: int) -> None:
    with show_errors_inline():
        st.session_state[_OPEN_REFERRAL_KEY] = referrals.open_referral(
            get_request_context().actor, referral_id
        )
        st.session_state[_PRINT_RESULT_KEY] = None
        _render_dialog()


@st.dialog("Referral", width="medium", on_dismiss="rerun")  # the rerun discards unsaved input
def _render_dialog() -> None:
    """The referral is in the session state, not an argument, because printing changes it while open."""
    listed = st.session_state[_OPEN_REFERRAL_KEY]
    referral, patient = listed.referral, listed.patient
    identity = f"{patient.name} · {formatting.format_identity(patient)}" if patient else "Unassigned"
    st.text(identity.removeprefix(" · "))
    st.caption(f"{describe_plan(referral.plan)}.")
    if referral.is_open and listed.patient_status is PatientStatus.DEAD:
        st.warning("The patient is recorded as dead. Cancel this referral, or correct their status.")
    if referral.state is ReferralState.TO_CANCEL:
        st.warning(
            "The reading no longer refers this patient. If it was sent, tell the eye clinic. Then cancel it."
        )
    if referral.steps:
        rows = [
            (None, [formatting.format_date(s.day), s.label, s.note, s.recorded_by]) for s in referral.steps
        ]
        show_table("Steps", ("Date", "State", "Note", "Recorded by"), rows)
    choices = {state.label: state for state in ReferralState if _can_record(referral, state)}
    key = f"referral {referral.id} {len(referral.steps)}"
    choice = st.pills("What has happened?", [*choices, *[_POSTPONE] * referral.can_postpone], key=key)
    if choice == _POSTPONE:
        _render_postponement_form(referral, f"{key} {choice}")
    elif choice:
        _render_step_form(referral, choices[choice], f"{key} {choice}")
    elif referral.visit_id:
        _render_visit_actions(listed, referral.visit_id)


def _can_record(referral: Referral, state: ReferralState) -> bool:
    if referral.state is ReferralState.TO_CANCEL:
        return state.is_closed
    return state is not ReferralState.TO_CANCEL and not (state is ReferralState.TO_SEND and referral.is_open)


def _render_visit_actions(listed: ListedReferral, visit_id: int) -> None:
    with st.container(horizontal=True):
        if st.button("Open the case"):
            go_to_page("case", visit=visit_id)
        result = letters.render_print_buttons(visit_id) if listed.patient else None
    if result:
        st.session_state[_OPEN_REFERRAL_KEY] = referrals.open_referral(
            get_request_context().actor, listed.referral.id
        )
        st.session_state[_PRINT_RESULT_KEY] = result
        st.rerun(scope="fragment")
    if result := st.session_state[_PRINT_RESULT_KEY]:
        letters.render_result(result)


def _render_postponement_form(referral: Referral, key: str) -> None:
    with st.form(key, border=False), show_errors_inline():
        st.text(f"The corrected reading says: {describe_plan(referral.signed_plan or referral.plan)}.")
        note = st.text_area("Why it is postponed", height=68)
        if st.form_submit_button("Record", type="primary"):
            referrals.postpone_referral(get_request_context().actor, referral, note)
            finish_action("Recorded: postponed.")


def _render_step_form(referral: Referral, state: ReferralState, key: str) -> None:
    day_label, note_label = _FIELD_LABELS.get(state, ("Date", "Note"))
    with st.form(key, border=False), show_errors_inline():
        with st.container(horizontal=True):
            day_input = forms.show_date_input(day_label, _get_default_day(referral, state))
            recall_input = forms.show_date_input("Screen again by", None) if state.is_closed else None
        if recall_input:
            st.caption(
                f"Leave the second date empty to screen again {state.recall_months} months after the first."
            )
        note = st.text_area(note_label, height=68)
        stays = state is ReferralState.SEEN and st.checkbox("Stays under hospital care, so is not recalled")
        if st.form_submit_button("Record", type="primary"):
            if (day := day_input.parse()) is None:
                raise RecordsError(f"{day_label}: give a date.")
            recall_on = recall_input.parse() if recall_input else None
            actor = get_request_context().actor
            referrals.record_step(
                actor, referral, state, day, note=note, recall_on=recall_on, hospital_care=stays
            )
            finish_action(f"Recorded: {state.label.lower()}.")


def _get_default_day(referral: Referral, state: ReferralState) -> date | None:
    """Attendance defaults to the booked appointment, if that has passed. A booking has no default."""
    step = referral.last_transition
    if (
        state in (ReferralState.SEEN, ReferralState.DID_NOT_ATTEND)
        and step
        and step.state is ReferralState.BOOKED
    ):
        return min(step.day, date.today())
    return None if state is ReferralState.BOOKED else date.today()
