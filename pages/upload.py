"""Upload photographs and lists through one drop box, and show the outcome of each file."""

from datetime import date
from functools import partial

import streamlit as st

from redlesion.domain.patient import Patient
from redlesion.services.cameras import registry
from redlesion.services.intake import uploads
from redlesion.services.intake.uploads import Upload
from redlesion.storage.errors import RecordsError
from redlesion.web.background import BackgroundTask
from redlesion.web.components import batch_results, delivery, forms, id_conflicts, plan_preview
from redlesion.web.components.context import get_page_cache, get_request_context
from redlesion.web.formatting import escape_markdown, format_count, format_identity

context, state = get_request_context(), st.session_state


def reset_form(patient: Patient | None = None, day: date | None = None) -> None:
    """Empty the form, so that the next photographs cannot go to the previous patient by oversight."""
    state["form number"] = state.get("form number", 0) + 1
    delivery.discard_form()
    state.pop("forwarded files", None)
    get_page_cache()["defaults"] = delivery.FormDefaults(patient, day)


def show_drop_box(key: str, *, disabled: bool) -> list[Upload]:
    """A browser's file chooser takes either files or a directory, so a toggle selects which."""
    dropped = st.file_uploader(
        "Drop photographs, a folder, a ZIP file, DICOM files, or a list of patients",
        accept_multiple_files="directory" if state.get(f"{key} directory") else True,
        key=f"{key} files",
        disabled=disabled,
    )
    forwarded = state.get("forwarded files", [])
    with st.container(horizontal=True, vertical_alignment="center"):
        st.toggle("Browse for a folder", key=f"{key} directory", disabled=disabled)
        if forwarded:
            st.caption(f"With {format_count(len(forwarded), 'file')} from the first page.", width="content")
        if dropped or forwarded:
            st.button("Start again", type="tertiary", on_click=reset_form, disabled=disabled)
    return [*forwarded, *((file.name, file.getvalue()) for file in dropped)]


def show_form(*, is_storing: bool) -> None:
    defaults = get_page_cache().get("defaults", delivery.FormDefaults())
    key = f"upload {state.get('form number', 0)}"
    if patient := defaults.patient:
        st.markdown(
            f"**For** {escape_markdown(' · '.join(filter(None, (patient.name, format_identity(patient)))))}"
        )
    files = show_drop_box(key, disabled=is_storing)
    if not files:
        st.caption("You will see whose each photograph is before anything is stored.")
    elif shown := delivery.show_import_form(key, files, defaults, disabled=is_storing):
        # It runs on a thread, so that closing the browser does not interrupt it.
        task = BackgroundTask(
            partial(uploads.execute_upload, context.actor, shown.request, shown.plan), RecordsError
        )
        state.storing = task, shown.plan
        task.wait(0.5)
        st.rerun()


def collect_finished_task() -> str | None:
    """If storing has ended, reset the form, or return the error and keep the form for another attempt."""
    if "storing" not in state or state.storing[0].running:
        return None
    task, plan = state.pop("storing")
    if task.error:
        delivery.discard_plan()
        return task.error
    reset_form()
    get_page_cache()["list outcome"] = plan.rows and (plan.summarise_rows(), plan.row_warnings)
    st.query_params["batch"] = str(task.result or 0)
    return None


if "defaults" not in get_page_cache() or "upload for" in state:  # the user has just arrived
    reset_form(state.pop("upload for", None))
if "dropped_files" in state:
    state["forwarded files"] = state.pop("dropped_files")
error = collect_finished_task()
st.title("Upload")
if context.workspace.demo_label:
    st.warning("This is the demo. Whatever you upload here is thrown away with it.")
for advice in registry.list_cleaning_advice(context.actor):
    st.warning(escape_markdown(advice))
with st.container():
    id_conflicts.show_conflicts()
with st.container(border=True, key="upload"):
    show_form(is_storing="storing" in state)
if error:
    st.error(f"Not everything was stored. {escape_markdown(error)}")
if "storing" in state:
    forms.show_task_progress(state.storing[0])
else:
    if outcome := get_page_cache().get("list outcome"):
        plan_preview.show_list_outcome(*outcome)
    batch_results.show_results(reset_form)
