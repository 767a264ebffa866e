"""A patient's visits over time."""

from datetime import timedelta
from typing import Any

import plotly.graph_objects as go
import streamlit as st

from redlesion.domain.grades import Eye, Grade
from redlesion.domain.lesions import KINDS
from redlesion.domain.visits import Visit
from redlesion.domain.wording import format_eye
from redlesion.services.patients import PatientHistory
from redlesion.web import formatting
from redlesion.web.components import charts, context
from redlesion.web.components.components import Cell, show_table

_LINE_STYLES = {Eye.RIGHT: ("blue", "circle", "solid"), Eye.LEFT: ("orange", "diamond", "dot")}


def show_history(record: PatientHistory) -> None:
    grades, mark_counts = st.columns(2)
    with grades.card("Grade"):
        charts.show_chart(_build_grade_chart(record), "The grade of each eye at each visit", height=230)
    with mark_counts.card("Lesions marked"):
        charts.show_chart(
            _build_mark_count_chart(record), "The number of lesions in each eye at each visit", height=230
        )
    columns = ("Visit", "Right eye", "Left eye", "Outcome", "Reading", "Notes")
    if opened := show_table(
        "Visits", columns, [(visit.id, _build_cells(visit)) for visit in reversed(record.visits)]
    ):
        context.go_to_page("case", visit=opened)
    st.caption("A hollow point is not yet signed. Open a visit for its photographs, signatures and report.")


def _build_cells(visit: Visit) -> list[Cell]:
    def build_eye_cell(eye: Eye) -> Cell:
        if eye not in visit.eyes:
            return "" if visit.readings_hidden else "Absent" if eye in visit.absent else "–"
        counts, found = _count_marks(visit, eye), visit.findings.get(eye)
        return [
            formatting.make_verdict_chip(visit.eyes[eye], signed=bool(found)),
            counts and formatting.format_count(sum(counts), "mark"),
            {"text": "", "detail": found.other_disease if found else ""},
        ]

    outcome: Cell = formatting.make_urgency_chip(visit.urgency)
    if visit.plan and visit.plan == visit.signed_plan:
        outcome = [formatting.make_outcome_chip(visit.plan.outcome), formatting.format_due_date(visit.plan)]
    elif visit.plan and not visit.readings_hidden:
        outcome = {"text": visit.plan.outcome.label, "detail": "the machine's proposal"}
    signers = ", ".join(reading.signer for reading in visit.current_readings)
    return [
        formatting.format_date(visit.day),
        *map(build_eye_cell, formatting.EYES),
        outcome,
        [formatting.make_review_chip(visit.review), signers, "(corrected)" if visit.amended else ""],
        " · ".join(note for _, note in visit.notes),
    ]


def _build_grade_chart(history: PatientHistory) -> go.Figure:
    """Plot each eye's grade. An ungradable eye leaves a gap, so that it never looks healthy."""
    figure = _build_timeline(
        {eye: [visit.get_grade(eye) for visit in history.visits] for eye in formatting.EYES}, history
    )
    names = [formatting.format_grade(grade, signed=True) for grade in Grade]
    return figure.update_yaxes(
        tickvals=list(range(len(Grade))), ticktext=names, range=(-0.3, 4.3), zeroline=False
    )


def _build_mark_count_chart(history: PatientHistory) -> go.Figure:
    mark_counts = {eye: [_count_marks(visit, eye) for visit in history.visits] for eye in formatting.EYES}
    figure = _build_timeline(
        {eye: [counts and sum(counts) for counts in mark_counts[eye]] for eye in mark_counts}, history
    )
    parts = "".join(f"<br>{kind.label} %{{customdata[{index}]}}" for index, kind in enumerate(KINDS))
    for trace, eye in zip(figure.data, mark_counts, strict=True):
        trace.update(
            customdata=[counts or [0] * len(KINDS) for counts in mark_counts[eye]],
            hovertemplate="%{x}: %{y}" + parts,
        )
    return figure.update_yaxes(rangemode="tozero")


def _count_marks(visit: Visit, eye: Eye) -> list[int] | None:
    """Count marks by kind in the eye's most marked gradable photograph: overlapping fields do not sum."""
    if visit.readings_hidden:
        return None
    gradable = (p for p in visit.photographs if p.eye is eye and p.verdict and p.verdict.grade is not None)
    return max((list(photo.lesion_counts.values()) for photo in gradable), key=sum, default=None)


def _build_timeline(values: dict[Eye, list[Any]], history: PatientHistory) -> go.Figure:
    days, figure = [visit.day for visit in history.visits], go.Figure()
    for eye, series in values.items():
        tone, symbol, dash = _LINE_STYLES[eye]
        symbols = [symbol if visit.signed else f"{symbol}-open" for visit in history.visits]
        marker = {"size": 13 if eye is Eye.RIGHT else 9, "symbol": symbols}
        line = {"color": charts.get_colour(tone), "dash": dash}
        figure.add_scatter(
            x=days, y=series, name=format_eye(eye), mode="lines+markers", marker=marker, line=line
        )
    margin = max((days[-1] - days[0]) / 20, timedelta(15))
    return figure.update_xaxes(
        type="date", hoverformat="%e %b %Y", range=(days[0] - margin, days[-1] + margin)
    )
