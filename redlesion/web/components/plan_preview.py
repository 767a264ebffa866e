"""Show an import plan."""

import math
from collections.abc import Collection, Sequence

import streamlit as st

from redlesion.domain.patient import Patient
from redlesion.services.intake.plan import FileAction, ImportPlan, PlannedFile
from redlesion.web import formatting
from redlesion.web.components.components import Cell, show_table
from redlesion.web.formatting import escape_markdown, format_count, make_chip

_PAGE_SIZE = 8
_MAX_MESSAGES = 20


def show_plan(key: str, plan: ImportPlan, unmatched: Collection[str], expected: Patient | None) -> None:
    """Show the plan's totals and one row per file, the doubtful ones first.

    Args:
        key: The prefix of the widget keys.
        plan: The plan that the user is about to confirm.
        unmatched: The names of the files that the pattern does not match.
        expected: The patient for whom the user opened the form.
    """
    if plan.rows:
        show_list_outcome(plan.summarise_rows(), plan.row_warnings)
    if plan.conflict_count:
        st.warning(
            f"{format_count(plan.conflict_count, 'patient id')} came with another person's details. "
            "A grader can settle that on this page afterwards."
        )
    if not plan.files:
        return
    records = {
        patient.record and patient.record.id
        for file in plan.files
        if file.is_filed and (patient := plan.get_patient(file))
    }
    if expected and records - {expected.id}:
        st.warning(f"Some of these files are not for {escape_markdown(expected.name or expected.full_code)}.")
    st.markdown(f"**To be filed:** {plan.summarise_files()}. Nothing is stored yet.")
    ordered = sorted(plan.files, key=lambda file: (not _needs_attention(file), file.name))
    table, page_count = st.container(), math.ceil(len(ordered) / _PAGE_SIZE)
    page = st.pagination(page_count, key=f"{key} preview {page_count}") if page_count > 1 else 1
    with table:
        files = ordered[(page - 1) * _PAGE_SIZE : page * _PAGE_SIZE]
        rows = [(None, _make_cells(plan, file, file.name in unmatched)) for file in files]
        show_table("To be filed", ("File", "Patient", "Date", "Eye", "Remarks"), rows)


def show_list_outcome(summary: str, warnings: Sequence[str]) -> None:
    more = [f"And {len(warnings) - _MAX_MESSAGES:,} more."] if len(warnings) > _MAX_MESSAGES else []
    lines = [summary, *warnings[:_MAX_MESSAGES], *more]
    (st.warning if warnings else st.info)("  \n".join(map(escape_markdown, lines)))


def hash_decisions(plan: ImportPlan) -> int:
    """Hash where each file goes. A name or birth date being typed for a new patient does not change it."""
    files = [
        (file.name, file.sha256, file.action, file.patient, file.day, file.eye, file.warnings)
        for file in plan.files
    ]
    return hash((*files, plan.rows, *(each.version for each in plan.ids.values())))


def _needs_attention(file: PlannedFile) -> bool:
    return bool(file.reason or file.warnings or (file.is_filed and not (file.patient and file.day)))


def _make_cells(plan: ImportPlan, file: PlannedFile, is_unmatched: bool) -> list[Cell]:
    if file.action is FileAction.REJECT:
        return [
            file.name,
            make_chip("Not stored", "red"),
            "",
            "",
            formatting.format_sentence(file.reason or ""),
        ]
    patient = plan.get_patient(file)
    remarks = [
        file.note,
        *file.warnings,
        "The name has no id in the usual place." if is_unmatched and not patient else None,
    ]
    return [
        file.name,
        formatting.make_patient_cell(patient.details) if patient else make_chip("Unassigned", "orange"),
        formatting.format_date(file.day) or make_chip("No date", "orange"),
        file.eye.capitalize() if file.eye else "From the photograph",
        [
            make_chip("Check", "red") if file.warnings else None,
            make_chip("New patient", "blue") if patient and not patient.record and file.is_filed else None,
            " ".join(filter(None, remarks)),
        ],
    ]
