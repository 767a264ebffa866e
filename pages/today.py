"""The photographer's page: today's patients, a tick for each eye, and what to do before they leave."""

from typing import Any

import streamlit as st

from redlesion.domain.capture import CaptureState, EyeCapture
from redlesion.services import today
from redlesion.services.cameras import registry
from redlesion.services.today import TodayVisit
from redlesion.storage.accounts import Role
from redlesion.web import formatting
from redlesion.web.components.clinical_context import show_context_dialog
from redlesion.web.components.components import load_component
from redlesion.web.components.context import get_request_context, go_to_page

PAGE_SIZE = 20
REFRESH_SECONDS = 2
TONES = {CaptureState.DONE: "green", CaptureState.RETAKE: formatting.UNGRADABLE_TONE}
context = get_request_context()


def build_advice(visit: TodayVisit) -> list[dict[str, str]]:
    patient = visit.patient
    name = (patient.name or f"patient {patient.full_code}") if patient else "the unassigned patient"
    advice = [("Ask a grader before the patient leaves.", "red")] * visit.needs_grader
    is_complete = all(
        each.state in (CaptureState.DONE, CaptureState.ABSENT) for each in visit.eyes if each.eye
    )
    for capture in visit.eyes:
        if capture.state is CaptureState.RETAKE and not is_complete:
            subject = f"the {capture.eye} eye" if capture.eye else "the photograph of unknown side"
            reason = formatting.format_sentence(capture.retake_reason)
            advice.append((f"Retake {subject} of {name}. {reason}", formatting.UNGRADABLE_TONE))
    if patient is None:
        advice.append(("This photograph has no patient. Ask a grader to file it.", "orange"))
    advice += [(caution, "orange") for caution in visit.cautions]
    return [{"text": text, "tone": tone} for text, tone in advice]


def build_eye(capture: EyeCapture) -> dict[str, Any]:
    label = f"✓ {capture.state}" if capture.state is CaptureState.DONE else capture.state.value
    return {
        "name": f"{capture.eye.capitalize()} eye" if capture.eye else "Side unknown",
        "state": formatting.make_chip(label, TONES.get(capture.state, "gray")),
        "thumbnails": [context.build_file_url(f"today/{id}") for id in capture.photograph_ids],
    }


def build_row(visit: TodayVisit) -> dict[str, Any]:
    acuity = dict(visit.context.format_lines()).get("Visual acuity")
    return {
        "id": visit.id,
        "patient": formatting.make_patient_cell(visit.patient) if visit.patient else {"text": "Unassigned"},
        "acuity": f"Visual acuity: {acuity or 'not recorded'}",
        "eyes": [build_eye(capture) for capture in visit.eyes if visit.patient or capture.photograph_ids],
        "advice": build_advice(visit),
    }


@st.fragment(run_every=REFRESH_SECONDS)
def show_visits() -> None:
    actor = get_request_context().actor
    offset = (st.session_state.get("today page", 1) - 1) * PAGE_SIZE
    visits, visit_count = today.list_visits(actor, offset=offset, limit=PAGE_SIZE)
    with st.container():  # always present, so that the component below keeps its position
        if message := context.workspace.worker.error_message:
            st.error(formatting.escape_markdown(message))
        if not visit_count:
            st.info("No patient has been photographed today. Photographs appear here as they arrive.")
    data = {"visits": [build_row(visit) for visit in visits], "canOpen": context.has_role(Role.GRADER)}
    result = load_component("today")(
        key="today", data=data, on_opened_change=lambda: None, on_edited_change=lambda: None
    )
    if visit_count > PAGE_SIZE or offset:
        st.pagination(max(1, -(-visit_count // PAGE_SIZE)), key="today page")
    if result.opened:
        go_to_page("case", visit=result.opened)
    if result.edited:  # a dialog that this fragment opened would close at its next refresh
        st.session_state["edited visit"] = result.edited
        st.rerun()


st.title("Today")
for cleaning_advice in registry.list_cleaning_advice(context.actor):
    st.warning(formatting.escape_markdown(cleaning_advice))
show_visits()
if visit_id := st.session_state.pop("edited visit", None):
    show_context_dialog(context.actor, visit_id)
