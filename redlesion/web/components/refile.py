"""Dialogs that change the patient, date and eye of stored photographs."""

import uuid

import streamlit as st

from redlesion.domain.grades import Eye
from redlesion.domain.patient import PatientDetails
from redlesion.domain.photos import VisitPhotograph
from redlesion.domain.visits import Visit
from redlesion.domain.wording import format_eye
from redlesion.domain.workflow import ReviewStatus
from redlesion.services.intake import filing, unassigned
from redlesion.storage.accounts import Role
from redlesion.storage.errors import RecordsError
from redlesion.web import formatting
from redlesion.web.components import forms
from redlesion.web.components.context import (
    finish_action,
    get_request_context,
    go_to_page,
    queue_announcement,
    show_errors_inline,
)
from redlesion.web.formatting import escape_markdown, format_count

UNASSIGNED_OPTION = "Nobody yet"
PAGE_SIZE = 20


def open_refile_dialog(visit: Visit, photo: VisitPhotograph) -> None:
    _show_refile_dialog(visit, photo, uuid.uuid4().hex)  # fresh widget keys discard a cancelled edit


def open_unassigned_dialog(search: str = "") -> None:
    _show_unassigned_dialog(uuid.uuid4().hex, search)


@st.dialog("Refile", width="medium")
def _show_refile_dialog(visit: Visit, photo: VisitPhotograph, key: str) -> None:
    context, whole_visit = get_request_context(), False
    if len(visit.photographs) > 1:
        scopes = {
            False: f"Only {escape_markdown(photo.file)}",
            True: f"The whole visit: {len(visit.photographs)} photographs",
        }
        whole_visit = st.radio(
            "What is misfiled?", scopes, format_func=scopes.__getitem__, key=f"{key} scope"
        )
    else:
        st.text(photo.file)
    selection = forms.show_patient_choice(key, visit.patient, forms.KNOWN_PATIENT, UNASSIGNED_OPTION)
    with st.container(horizontal=True):
        date_input = forms.show_date_input("Visit date", visit.day, key=f"{key} day")
        eye = st.segmented_control(
            "Eye",
            (Eye.RIGHT, Eye.LEFT),
            default=photo.eye,
            format_func=format_eye,
            key=f"{key} eye",
            disabled=whole_visit,
        )
    if visit.patient and visit.review is not ReviewStatus.UNSIGNED:
        st.caption("After a change it must be signed again. No reading follows it to another patient.")
    if st.button("Save", type="primary", key=f"{key} save"):
        with show_errors_inline():
            eyes = {} if whole_visit or eye == photo.eye else {photo.id: eye}
            # An unassigned photograph may be given its eye or date, and stay unassigned.
            patient = None if eyes and not visit.patient and selection.is_blank else selection.parse()
            if (day := date_input.parse()) is None:
                raise RecordsError("Give the visit's date.")
            moved = [(visit, each) for each in visit.photographs if whole_visit or each.id == photo.id]
            visit_ids = filing.refile_photographs(context.actor, moved, patient, day, eyes)
            queue_announcement(_format_confirmation(len(moved), patient))
            go_to_page("case", visit=visit_ids[photo.id])
    if context.has_role(Role.ADMINISTRATOR):
        with st.expander("Erase this photograph"), show_errors_inline():
            st.write("The file and its results go for good, and a visit's readings with its last photograph.")
            if st.button("Erase for good"):
                filing.erase_photograph(context.actor, photo.id)
                queue_announcement("The photograph is erased.")
                go_to_page("worklist")


@st.dialog("File unassigned photographs", width="large", on_dismiss="rerun")
def _show_unassigned_dialog(key: str, initial_search: str) -> None:
    context = get_request_context()
    if message := st.session_state.pop(f"{key} filed", None):
        st.success(escape_markdown(message))
    key, dialog_key = f"{key} {st.session_state.get(key, 0)}", key
    choice, destination = st.columns(2, gap="large")
    with choice:
        search = st.text_input(
            "Path contains", initial_search, key=f"{key} path", autocomplete="off", live=True
        )
        found, total = unassigned.find_unassigned(context.actor, search, limit=PAGE_SIZE)
        # The key holds the ids, so that "all" never selects a file that arrives later.
        ids = [each.photo.id for each in found]
        select_all = st.checkbox(f"All {len(found)} shown", key=f"{key} all {ids}", disabled=not found)
        with st.container(height=330, gap=None):
            selected = [
                each for each in found if _render_checkbox(each, f"{key} {select_all and ids}", select_all)
            ]
        st.caption(f"{total:,} unassigned{', of which these are the first' if total > len(found) else ''}.")
    with destination:
        selection = forms.show_patient_choice(key, None, forms.KNOWN_PATIENT)
        date_input = forms.show_date_input("Visit date, if not each one's own", None, key=f"{key} day")
        if st.button(
            f"File {format_count(len(selected), 'photograph')}", type="primary", disabled=not selected
        ):
            with show_errors_inline():
                moved, patient = [(each.visit, each.photo) for each in selected], selection.parse()
                filing.refile_photographs(context.actor, moved, patient, date_input.parse())
                if not unassigned.find_unassigned(context.actor, limit=1)[1]:
                    finish_action(_format_confirmation(len(moved), patient))
                st.session_state.pop("memory", None)
                st.session_state[f"{dialog_key} filed"] = _format_confirmation(len(moved), patient)
                st.session_state[dialog_key] = st.session_state.get(dialog_key, 0) + 1  # reset the form
                st.rerun(scope="fragment")


def _render_checkbox(item: unassigned.UnassignedPhotograph, key: str, selected: bool) -> bool:
    photo = item.photo
    facts = [formatting.format_date(item.visit.day), format_eye(photo.eye), *filter(None, [photo.caution])]
    label = f"{escape_markdown(item.path)} :gray[· {escape_markdown(' · '.join(facts))}]"
    return st.checkbox(label, selected, key=f"{key} {photo.id}", wrap=True)


def _format_confirmation(count: int, patient: PatientDetails | None) -> str:
    under = f"under {patient.name or patient.full_code}" if patient else "as unassigned"
    return f"Filed {format_count(count, 'photograph')} {under}."
