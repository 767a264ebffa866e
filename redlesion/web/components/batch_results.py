"""Show the outcome of each file of a batch."""

import math
from collections.abc import Callable, Sequence
from datetime import date
from itertools import islice

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from redlesion.domain.patient import Patient
from redlesion.domain.photos import PhotographState
from redlesion.services.intake import batches
from redlesion.services.intake.batches import Batch, BatchEntry
from redlesion.storage.accounts import Role
from redlesion.web import formatting
from redlesion.web.components import refile
from redlesion.web.components.components import Cell, show_table
from redlesion.web.components.context import get_query_id, get_request_context, go_to_page, load_or_compute
from redlesion.web.formatting import escape_markdown, make_chip

_PAGE_SIZE = 20
_MAX_ALERTS = 2

AddMore = Callable[[Patient, date], None]


def show_results(add_more: AddMore) -> None:
    """Show the batch that the `batch` URL parameter names. `add_more` starts a form for a retake."""
    recent = {batch.id: batch for batch in batches.list_recent_batches(get_request_context().actor)}
    if not recent:
        return
    toolbar = st.container(horizontal=True, vertical_alignment="center")
    toolbar.subheader("Results")
    batch_id = get_query_id("batch")
    key = f"batch {batch_id}"
    toolbar.selectbox(
        "Upload",
        recent,
        index=list(recent).index(batch_id) if batch_id in recent else None,
        format_func=lambda id: (
            f"{formatting.format_timestamp(recent[id].created_at)} · {recent[id].kind} {id}"
        ),
        placeholder="Earlier uploads",
        key=key,
        on_change=lambda: st.query_params.update(batch=str(st.session_state[key] or 0)),
        label_visibility="collapsed",
        width=300,
    )
    if batch := recent.get(batch_id):
        if batch.waiting_count:
            _show_running_batch(batch.id)
        else:
            _show_finished_batch(batch, toolbar, add_more)


@st.fragment(run_every=0.7)
def _show_running_batch(batch_id: int) -> None:
    context = get_request_context()
    batch = batches.get_batch(context.actor, batch_id)
    if not batch.waiting_count:
        st.rerun()
    done = batch.file_count - batch.waiting_count
    st.progress(
        done / batch.file_count, f"Analysed {done} of {batch.file_count}. This goes on if you leave the page."
    )
    if message := context.workspace.worker.error_message:
        st.error(escape_markdown(message))
    _show_entries(list(islice(batches.iterate_entries(context.actor, batch_id), _PAGE_SIZE)), 1)


def _show_finished_batch(batch: Batch, toolbar: DeltaGenerator, add_more: AddMore) -> None:
    context = get_request_context()
    entries = load_or_compute(
        batch,
        lambda: sorted(batches.iterate_entries(context.actor, batch.id), key=_needs_attention, reverse=True),
    )
    table, page_count = st.container(), math.ceil(len(entries) / _PAGE_SIZE)
    page = st.pagination(page_count, key=f"files {batch.id}") if page_count > 1 else 1
    with table:
        _show_entries(entries, page)
    stored = [entry for entry in entries if entry.visit_id]
    visit_ids, patients = {entry.visit_id or 0 for entry in stored}, {entry.patient for entry in stored}
    is_grader = context.has_role(Role.GRADER)
    if None in patients and is_grader and toolbar.button("File the unassigned"):
        refile.open_unassigned_dialog()
    if len(patients) == 1 and (patient := patients.pop()):
        day = max(entry.day or date.min for entry in stored)  # so that a retake joins its visit
        toolbar.button("Add more for this patient", on_click=add_more, args=(patient, day))
    if len(visit_ids) == 1 and is_grader and toolbar.button("Open the case", type="primary"):
        go_to_page("case", visit=visit_ids.pop())


def _show_entries(entries: Sequence[BatchEntry], page: int) -> None:
    if urgent := list(dict.fromkeys(_name_owner(entry) for entry in entries if entry.is_urgent)):
        names = escape_markdown(", ".join(urgent[:_PAGE_SIZE]))
        st.error(f"**Ask a grader before the patient leaves:** {names}.", icon=":material/priority_high:")
    for entry in [entry for entry in entries if entry.state is PhotographState.UNGRADABLE][:_MAX_ALERTS]:
        subject = (
            f"the {entry.eye} eye of {_name_owner(entry)}" if entry.eye and entry.patient else entry.file
        )
        reason = escape_markdown(formatting.format_sentence(entry.reason or ""))
        st.warning(
            f"**Retake {escape_markdown(subject)} while the patient is here.** {reason}",
            icon=":material/photo_camera:",
        )
    is_grader = get_request_context().has_role(Role.GRADER)
    shown = entries[(page - 1) * _PAGE_SIZE : page * _PAGE_SIZE]
    rows = [(entry.visit_id if is_grader else None, _make_cells(entry)) for entry in shown]
    if visit_id := show_table("Files", ("File", "Patient", "Date", "Eye", "Result", "Remarks"), rows):
        go_to_page("case", visit=visit_id)


def _name_owner(entry: BatchEntry) -> str:
    return (entry.patient.name or entry.patient.full_code) if entry.patient else entry.file


def _needs_attention(entry: BatchEntry) -> bool:
    is_normal = entry.state in (PhotographState.GRADED, PhotographState.WAITING)
    return not is_normal or entry.is_urgent or bool(entry.warnings)


def _make_cells(entry: BatchEntry) -> list[Cell]:
    ungraded = make_chip("Ask a grader", "red") if entry.is_urgent else make_chip("Gradable", "green")
    result = {
        PhotographState.WAITING: make_chip("Waiting", "gray"),
        PhotographState.GRADED: formatting.make_verdict_chip(entry.verdict) if entry.verdict else ungraded,
        PhotographState.UNGRADABLE: make_chip("Retake", formatting.UNGRADABLE_TONE),
    }.get(entry.state, make_chip("Not graded", "red"))
    remarks = [
        entry.reason and formatting.format_sentence(entry.reason),
        "Already on record." if entry.duplicate else None,
        *entry.warnings,
    ]
    unassigned = "Unassigned" if entry.visit_id else ""
    return [
        entry.file,
        formatting.make_patient_cell(entry.patient) if entry.patient else unassigned,
        formatting.format_date(entry.day),
        entry.eye and entry.eye.capitalize(),
        [result, make_chip("Check", "red") if entry.warnings else None],
        " ".join(filter(None, remarks)),
    ]
