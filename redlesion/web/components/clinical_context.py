"""The dialog in which a visit's clinical context is entered."""

from dataclasses import replace

import streamlit as st

from redlesion.domain.clinical_context import (
    AcuityError,
    AcuityNotation,
    ClinicalContext,
    VisualAcuity,
    parse_visual_acuity,
)
from redlesion.domain.grades import Eye
from redlesion.domain.patient import Patient
from redlesion.services import clinical_context
from redlesion.services.access import Actor
from redlesion.storage.errors import RecordsError
from redlesion.web.components.context import finish_action, show_errors_inline
from redlesion.web.formatting import escape_markdown, format_identity

_ANSWERS = {"Yes": True, "No": False, "Not recorded": None}


def show_context_dialog(actor: Actor, visit_id: int) -> None:
    """Open the dialog. Saving reruns the page."""
    _show_dialog(actor, visit_id, *clinical_context.get_context(actor, visit_id))


@st.dialog("Clinical details", width="medium")
def _show_dialog(actor: Actor, visit_id: int, patient: Patient | None, original: ClinicalContext) -> None:
    identity = f"{patient.name} · {format_identity(patient)}".lstrip(" ·") if patient else "Unassigned"
    st.markdown(f"**{escape_markdown(identity)}**")
    with st.form(f"clinical context {visit_id}", border=False):
        typed = {}
        for column, eye in zip(st.columns(2), (Eye.RIGHT, Eye.LEFT), strict=True):
            stored = original.get_acuity(eye)
            typed[eye] = column.text_input(
                f"Visual acuity, {eye} eye",
                stored.text if stored else "",
                max_chars=30,
                placeholder="6/9, 20/30, CF, HM, PL, NPL",
                autocomplete="off",
            )
        # It has no memory: a notation left over from another patient would misread a number silently.
        notation = st.radio("Notation", [each.value for each in AcuityNotation], horizontal=True)
        dilated = _show_answer_input("Pupils dilated", original.dilated)
        pregnant = _show_answer_input("Pregnant", original.pregnant)
        note = st.text_area("Clinical note", original.note, max_chars=clinical_context.MAX_NOTE_LENGTH)
        for name, value in original.patient_attributes:
            st.caption(escape_markdown(f"{name}: {value}"))
        if st.form_submit_button("Save the details", type="primary"):
            with show_errors_inline():
                right, left = (_parse_acuity(eye, typed[eye], AcuityNotation(notation)) for eye in typed)
                edited = replace(
                    original,
                    right_acuity=right,
                    left_acuity=left,
                    dilated=dilated,
                    pregnant=pregnant,
                    note=note,
                )
                clinical_context.update_context(actor, visit_id, original, edited)
                finish_action("The clinical details are saved.")


def _show_answer_input(label: str, stored: bool | None) -> bool | None:
    return _ANSWERS[st.radio(label, list(_ANSWERS), list(_ANSWERS.values()).index(stored), horizontal=True)]


def _parse_acuity(eye: Eye, typed: str, notation: AcuityNotation) -> VisualAcuity | None:
    try:
        return parse_visual_acuity(typed.strip(), notation) if typed.strip() else None
    except AcuityError as error:
        raise RecordsError(f"{eye.capitalize()} eye: {error}") from None
