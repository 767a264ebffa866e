"""The lists of patients by care state: the Recall tab, and the tab for the other states."""

from datetime import date, timedelta

import streamlit as st

from redlesion.domain.care import CareState, CareSummary
from redlesion.services.follow_up import checks, recall
from redlesion.services.follow_up.checks import CareAlert
from redlesion.services.follow_up.recall import ListedPatient
from redlesion.web import formatting
from redlesion.web.components.address import bind_to_url
from redlesion.web.components.components import Cell
from redlesion.web.components.context import get_request_context, go_to_page
from redlesion.web.follow_up import lists
from redlesion.web.follow_up.referrals import describe_plan

_DEFAULT_HORIZON = timedelta(days=60)
_OTHER_STATES = [state for state in CareState if state not in (CareState.REFERRED, CareState.DUE_FOR_RECALL)]


def render_tab() -> None:
    actor = get_request_context().actor
    with st.container(horizontal=True, vertical_alignment="bottom"):
        since, until = lists.render_period_fields("due", None, date.today() + _DEFAULT_HORIZON, "Due from")
        st.space("stretch")
        lists.render_export_link("Due dates as CSV", "due", since, until)
    patient_id = lists.render_paged_table(
        "Due for screening",
        ("Due", "Patient", "Address", "Last visit", "Its outcome"),
        lambda offset: recall.list_patients(actor, CareState.DUE_FOR_RECALL, since, until, offset=offset),
        _build_due_row,
        item_name="patient",
        empty_message="Nobody is due in this period.",
        filters=(since, until),
    )
    st.caption(
        "A referred patient joins this list when their referral closes. Open a patient to take them off it."
    )
    _open_patient(patient_id)


def render_other_states_tab() -> None:
    actor = get_request_context().actor
    key = bind_to_url("state", _OTHER_STATES)
    chosen = st.segmented_control(
        "State", _OTHER_STATES, key=key, format_func=lambda each: each.label, required=True
    )
    state = chosen or _OTHER_STATES[0]
    patient_id = lists.render_paged_table(
        state.label,
        ("Patient", "Address", "Last visit", "State"),
        lambda offset: recall.list_patients(actor, state, offset=offset),
        lambda listed: (listed.patient.id, [*_build_patient_cells(listed), make_care_chips(listed.care)]),
        item_name="patient",
        empty_message="Nobody is in this state.",
    )
    _open_patient(patient_id)


def render_alerts() -> None:
    """List the patients whom an upgrade flagged, if any remain."""
    actor = get_request_context().actor
    if not checks.list_alerts(actor).total:
        return
    with st.expander("The upgrade found patients whose follow-up needs review", expanded=True):
        patient_id = lists.render_paged_table(
            "To review",
            ("Patient", "What happened"),
            lambda offset: checks.list_alerts(actor, offset=offset),
            _build_alert_row,
            item_name="record",
            empty_message="",
        )
    _open_patient(patient_id)


def make_care_chips(care: CareSummary) -> list[dict[str, str]]:
    """Describe the patient's state: one chip for each open referral, most urgent first, then the status."""
    today, chips = date.today(), []
    for referral in care.open_referrals:
        days_late = referral.count_days_late(today)
        lateness = f", {formatting.format_count(days_late, 'day')} late" if days_late else ""
        colour = "red" if days_late or referral.plan.outcome.is_urgent else "yellow"
        chips.append(formatting.make_chip(describe_plan(referral.plan) + lateness, colour))
    colour = "red" if care.is_overdue(today) else "blue"
    if care.since:
        chips.append(
            formatting.make_chip(f"{care.status.label} since {formatting.format_date(care.since)}", "gray")
        )
    elif care.state is CareState.DUE_FOR_RECALL:
        prefix = "Overdue since" if care.is_overdue(today) else "Due by"
        chips.append(formatting.make_chip(f"{prefix} {formatting.format_date(care.next_date)}", colour))
    elif not chips:
        chips.append(formatting.make_chip(care.state.label, colour))
    return chips


def _open_patient(patient_id: int | None) -> None:
    if patient_id:
        go_to_page("patients", patient=patient_id, tab="follow-up")


def _build_patient_cells(listed: ListedPatient) -> list[Cell]:
    patient, visit = listed.patient, listed.care.last_visit
    address = ", ".join(patient.address.splitlines())
    return [
        formatting.make_patient_cell(patient),
        address,
        formatting.format_date(visit.day if visit else None),
    ]


def _build_due_row(listed: ListedPatient) -> tuple[int, list[Cell]]:
    care, visit = listed.care, listed.care.last_visit
    overdue = [formatting.make_chip("Overdue", "red")] * care.is_overdue(date.today())
    outcome = lists.make_outcome_chip(visit.outcome) if visit and visit.outcome else ""
    return listed.patient.id, [
        [formatting.format_date(care.next_date), *overdue],
        *_build_patient_cells(listed),
        outcome,
    ]


def _build_alert_row(alert: CareAlert) -> tuple[int, list[Cell]]:
    return alert.patient.id, [formatting.make_patient_cell(alert.patient), alert.message]
