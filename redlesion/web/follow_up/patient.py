"""The Follow-up tab of a patient's page."""

from datetime import date

import streamlit as st

from redlesion.domain.care import PatientStatus
from redlesion.domain.patient import Patient
from redlesion.services.follow_up import checks, letters, recall, referrals
from redlesion.storage.errors import RecordsError
from redlesion.web import formatting
from redlesion.web.components import forms
from redlesion.web.components.components import show_table
from redlesion.web.components.context import finish_action, get_request_context, show_errors_inline
from redlesion.web.follow_up import letters as letter_views
from redlesion.web.follow_up import referrals as referral_views
from redlesion.web.follow_up.recall import make_care_chips


def format_care_badges(patient: Patient) -> str:
    """Return the patient's state and next date as Markdown badges."""
    care = recall.get_care_summary(get_request_context().actor, patient.id)
    return " ".join(map(formatting.format_badge, make_care_chips(care)))


def render_tab(patient: Patient) -> None:
    actor = get_request_context().actor
    for alert in checks.list_patient_alerts(actor, patient.id):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.warning(formatting.escape_markdown(alert.message))
            if st.button("Mark as reviewed", key=f"alert {alert.id}"):
                checks.dismiss_alert(actor, alert)
                finish_action("Marked as reviewed.")
    _render_status_form(patient)
    rows = [referral_views.build_row(each) for each in referrals.list_patient_referrals(actor, patient.id)]
    if rows and (referral_id := show_table("Their referrals", referral_views.COLUMNS, rows)):
        referral_views.open_dialog(referral_id)
    rows = [letter_views.build_row(each) for each in letters.list_patient_letters(actor, patient.id)]
    if rows and (visit_id := show_table("Their letters", letter_views.COLUMNS, rows)):
        letter_views.open_dialog(visit_id)


def _render_status_form(patient: Patient) -> None:
    actor = get_request_context().actor
    current = recall.get_care_summary(actor, patient.id).status
    with st.form(f"status {patient.id} {current}", border=False), show_errors_inline():
        with st.container(horizontal=True, vertical_alignment="bottom"):
            status = st.segmented_control(
                "Status",
                list(PatientStatus),
                default=current,
                format_func=lambda each: each.label,
                required=True,
            )
            since_input = forms.show_date_input("Since", date.today(), width=150)
            is_submitted = st.form_submit_button("Save the status")
        if is_submitted:
            if (since := since_input.parse()) is None:
                raise RecordsError("Since: give a date.")
            recall.set_status(actor, patient.id, status, since)
            finish_action("The status is saved.")
    st.caption(
        "Only a patient in screening is recalled, and one who is photographed again is back in screening. "
        "No status closes a referral."
    )
