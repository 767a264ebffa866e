"""Find a patient, and follow their eyes over time."""

import uuid
from functools import partial

import streamlit as st

from redlesion.domain.patient import Patient
from redlesion.services import patients
from redlesion.services.patients import PatientHistory
from redlesion.storage.accounts import Role
from redlesion.web import formatting
from redlesion.web.components import forms, tabs
from redlesion.web.components.components import show_table
from redlesion.web.components.context import (
    finish_action,
    get_page_cache,
    get_query_id,
    get_request_context,
    go_to_page,
    load_or_compute,
    show_errors_inline,
)
from redlesion.web.follow_up import patient as follow_up
from redlesion.web.formatting import escape_markdown
from redlesion.web.viewer import comparison, history

MAX_RESULTS = 25
context = get_request_context()


def render_search() -> None:
    get_page_cache().clear()  # so that each view of a history is reloaded and audited
    st.title("Patients")
    query = forms.show_search_input()
    matches = patients.search_patients(context.actor, query, limit=MAX_RESULTS)
    rows = [
        (each.id, [each.full_code, each.name, formatting.format_date(each.birth_date)]) for each in matches
    ]
    if not matches:
        st.info(
            "Nobody matches. Try fewer letters."
            if query
            else "No patients yet. Add one, or the practice's list, on the Upload page."
        )
    elif opened := show_table("Patients", ("Id", "Name", "Birth date"), rows):
        go_to_page("patients", patient=opened)
    if len(matches) == MAX_RESULTS:
        st.caption(f"These are the newest {MAX_RESULTS}. Search to find anyone else.")


@st.dialog("Correct the patient's details", width="medium")
def open_edit_dialog(patient: Patient, key: str) -> None:
    inputs = forms.show_details_inputs(key, patient)
    if st.button("Save", type="primary"):
        with show_errors_inline():
            patients.correct_details(context.actor, patient, inputs.parse())
            finish_action("The details are corrected.")
    if context.has_role(Role.ADMINISTRATOR):
        with st.expander("Merge with another record"):
            forms.show_merge_form(patient, key)
        with st.expander("Erase this patient"):
            forms.show_erase_form(patient)


def render_header(patient_history: PatientHistory) -> None:
    patient = patient_history.patient
    with st.container(horizontal=True, vertical_alignment="center"):
        st.title(escape_markdown(patient.name or patient.code), anchor="patient", width="content")
        identity = escape_markdown(formatting.format_identity(patient))
        st.markdown(f"{identity} &ensp; {follow_up.format_care_badges(patient)}", width="stretch")
        if st.button("Add photographs", icon=":material/upload:"):
            st.session_state["upload for"] = patient
            go_to_page("upload")
        if st.button("Edit", icon=":material/edit:"):
            open_edit_dialog(patient, uuid.uuid4().hex)  # new widget keys discard a cancelled edit


patient_id = get_query_id("patient")
if not patient_id:
    render_search()
else:
    patient_history = load_or_compute(patient_id, lambda: patients.get_history(context.actor, patient_id))
    render_header(patient_history)
    if patient_history.visits:
        sections = {
            "Over time": partial(history.show_history, patient_history),
            "Compare two visits": partial(comparison.show_comparison, context, patient_history),
            "Follow-up": partial(follow_up.render_tab, patient_history.patient),
        }
        tabs.show_tabs(sections)
    else:
        st.info("This patient has no photographs. Add some with the button above.")
        follow_up.render_tab(patient_history.patient)
