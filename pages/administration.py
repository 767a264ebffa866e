"""The Administration page: accounts, clinic settings, the audit trail and erasure."""

import streamlit as st

from redlesion.services import preferences
from redlesion.web.components import accounts, audit_trail, forms, protocol, tabs
from redlesion.web.components.context import finish_action, get_request_context
from redlesion.web.follow_up import stationery

actor = get_request_context().actor


def render_idle_timeout() -> None:
    with st.form("idle"):
        minutes = st.number_input(
            "Minutes without keyboard or mouse", 1, 480, preferences.get_idle_minutes(actor), width=260
        )
        if st.form_submit_button("Save the time-out"):
            preferences.set_idle_minutes(actor, minutes)
            finish_action("The time-out is saved.")


def render_erasure() -> None:
    if patient := forms.show_patient_picker("erasure"):
        forms.show_erase_form(patient)
    else:
        st.caption("Choose a patient to erase. To erase one photograph, open its visit and choose Refile.")


st.title("Administration")
tabs.show_tabs(
    {
        "Accounts": accounts.render_accounts,
        "Outcomes": protocol.show_outcomes_form,
        "Second reading": protocol.show_second_reading_form,
        "Letters": stationery.render_tab,
        "Time-out": render_idle_timeout,
        "Audit trail": audit_trail.render_audit_trail,
        "Erasure": render_erasure,
    }
)
