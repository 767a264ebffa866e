"""The Audit trail tab of the Administration page."""

import streamlit as st

from redlesion.services import audit_trail, patients
from redlesion.storage.audit import Action
from redlesion.web import formatting
from redlesion.web.components.components import show_table
from redlesion.web.components.context import get_page_cache, get_request_context

_PAGE_SIZE = 50
_COLUMNS = ("When", "Who", "Did", "What", "Patient no.", "Visit no.", "Photograph no.")


def render_audit_trail() -> None:
    actor = get_request_context().actor
    with st.container(horizontal=True):
        who = st.selectbox("Who", audit_trail.list_usernames(actor), index=None, placeholder="Anyone")
        action = st.selectbox("Did what", list(Action), index=None, placeholder="Anything")
        search_text = st.text_input(
            "Patient",
            placeholder="Id, name or birth date",
            autocomplete="off",
            live=True,
        ).strip()
        patient_id = st.number_input(
            "or patient no.",
            1,
            2**31 - 1,
            None,
            disabled=bool(search_text),
            help="The number in the trail. It is all that is left of an erased patient.",
        )
    if search_text and not (patient_id := _select_patient_id(search_text)):
        return

    page_cursors = get_page_cache().setdefault((who, action, patient_id), [None])
    events = audit_trail.list_events(
        actor, who=who, action=action, patient_id=patient_id, before=page_cursors[-1], limit=_PAGE_SIZE
    )
    rows = [
        (
            None,
            [
                formatting.format_timestamp(e.at),
                e.who,
                e.action,
                e.detail,
                e.patient_id,
                e.visit_id,
                e.photograph_id,
            ],
        )
        for e in events
    ]
    if rows:
        show_table("Audit trail", _COLUMNS, rows)
    else:
        st.info("Nothing of that kind has been recorded. Clear a filter to see more.")
    with st.container(horizontal=True):
        st.button("Newer", on_click=page_cursors.pop, disabled=len(page_cursors) == 1)
        st.button(
            "Older", on_click=lambda: page_cursors.append(events[-1].id), disabled=len(events) < _PAGE_SIZE
        )


def _select_patient_id(search_text: str) -> int | None:
    """Let the user choose among the patients that match `search_text`. Return the id, or None."""
    matches = {
        patient.id: patient for patient in patients.search_patients(get_request_context().actor, search_text)
    }
    if not matches:
        st.info("No patient on record matches. Find an erased patient by their number.")
        return None
    return st.selectbox(
        "Which patient",
        matches,
        index=0 if len(matches) == 1 else None,
        format_func=lambda id: f"{matches[id].name} · {formatting.format_identity(matches[id])}".removeprefix(
            " · "
        ),
        key=f"trail patient {search_text}",
        placeholder="Choose",
    )
