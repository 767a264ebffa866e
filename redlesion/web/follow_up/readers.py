"""The readers' audit: agreement with the final reading, and the list of disagreements."""

from collections.abc import Mapping
from datetime import date

import streamlit as st

from redlesion.domain.findings import Findings
from redlesion.domain.grades import Eye
from redlesion.domain.outcomes import Plan
from redlesion.services.statistics import readers
from redlesion.services.statistics.readers import Disagreement
from redlesion.web import formatting
from redlesion.web.components.components import Cell, show_table
from redlesion.web.components.context import get_request_context, go_to_page
from redlesion.web.follow_up import lists

_COLUMNS = ("Reader", "Visits read", "Same as the final reading", "Missed referrals", "Needless referrals")


def render_audit(since: date | None, until: date | None) -> None:
    actor = get_request_context().actor
    statistics = {each.reader: each for each in readers.compute_reader_statistics(actor, since, until)}
    if not statistics:
        st.info("No reading is finished in this period. A grader sees only their own.")
        return
    st.subheader(lists.label_statistic("Readers against the final grade"))
    rows: list[tuple[str, list[Cell]]] = [
        (name, [each.name, each.read, str(each.agreed), str(each.missed), str(each.needless)])
        for name, each in statistics.items()
    ]
    if opened := show_table("Readers", _COLUMNS, rows):
        st.session_state["audited reader"] = opened
    st.caption(
        "Only readings that someone else checked are compared, with 95% intervals. "
        "Open a reader to see their disagreements."
    )
    if reader := statistics.get(st.session_state.get("audited reader", "")):
        st.subheader(formatting.escape_markdown(f"Disagreements of {reader.name}"))
        visit_id = lists.render_paged_table(
            "Disagreements",
            ("Visit", "Patient", "Their reading: right, left", "Final reading: right, left"),
            lambda offset: readers.list_disagreements(actor, reader.reader, since, until, offset=offset),
            _build_row,
            item_name="disagreement",
            empty_message="None in this period.",
            filters=(reader.reader, since, until),
        )
        if visit_id:
            go_to_page("case", visit=visit_id)


def _build_row(each: Disagreement) -> tuple[int, list[Cell]]:
    visit, reading = each.visit, each.reading
    final = _make_reading_cell(visit.findings, visit.signed_plan or reading.plan)
    return visit.id, [
        formatting.format_date(visit.day),
        lists.make_patient_cell(visit.patient),
        _make_reading_cell(reading.eyes, reading.plan),
        final,
    ]


def _make_reading_cell(eyes: Mapping[Eye | None, Findings], plan: Plan) -> Cell:
    sides = [Eye.RIGHT, Eye.LEFT, *[None] * (None in eyes)]
    grades = (formatting.format_grade(eyes[eye].grade, signed=True) if eye in eyes else "–" for eye in sides)
    return [", ".join(grades), lists.make_outcome_chip(plan.outcome)]
