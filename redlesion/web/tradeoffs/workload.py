"""Show the expected outcome of a setting for 1,000 visits."""

import math
from collections.abc import Sequence
from typing import Any

import streamlit as st

from redlesion.grading import workload
from redlesion.grading.calibration import GradedEye
from redlesion.grading.workload import IntervalEstimate, ScreeningResult, Workload
from redlesion.services.cameras import samples, thresholds
from redlesion.web.components.context import get_request_context, load_or_compute
from redlesion.web.formatting import format_grade

_VISIT_COUNT = 1000
_TITLE = f"For {_VISIT_COUNT:,} visits"


def show_eye_workload(eyes: Sequence[GradedEye], threshold: float) -> None:
    """Count by visit if the eyes are from stored visits; otherwise extrapolate from photographs."""
    if not eyes[0].visit:
        show_estimated_workload([workload.summarise_eyes([eye], threshold) for eye in eyes])
        return
    with st.card(_TITLE, caption=f"Counted on {len({eye.visit for eye in eyes}):,} of your visits."):
        _show_workload(workload.compute_visit_workload(eyes, threshold), "visits")


def show_estimated_workload(photographs: Sequence[ScreeningResult], note: str = "") -> None:
    """Extrapolate to visits, at a prevalence and a number of photographs that the user sets."""
    clinic_mean = load_or_compute(
        "photographs a visit", lambda: samples.get_mean_photographs_per_visit(get_request_context().actor)
    )
    caption = (
        f"From {len(photographs):,} single photographs, cautiously: each of a well patient's may be "
        f"referred, and disease may show in only one. {note}"
    )
    with st.card(_TITLE, caption=caption):
        with st.container(horizontal=True, gap="medium"):
            options: dict[str, Any] = {"persist_state": "session", "width": 220}
            prevalence = st.slider(
                "Have referable disease", 1, 50, 8, format="%d%%", key="prevalence", **options
            )
            initial = min(round(clinic_mean, 1), 8.0)
            per_visit = st.slider(
                "Photographs a visit", 1.0, 8.0, initial, 0.1, "%.1f", key="a visit", **options
            )
        _show_workload(workload.estimate_workload(photographs, prevalence / 100, per_visit), "photographs")


def _show_workload(result: Workload, unit: str) -> None:
    minutes = thresholds.get_targets(get_request_context().actor).minutes_a_visit
    with st.container(horizontal=True, gap="medium"):
        for label, fraction in (
            ("Machine found nothing", result.nothing_found),
            (":red[Missed referrals]", result.missed),
            (":yellow[Referred needlessly]", result.false_referrals),
        ):
            _show_metric(label, fraction and fraction * _VISIT_COUNT)
        _show_metric("Hours saved, at most", result.compute_reading_hours(_VISIT_COUNT, minutes))
    columns = {
        format_grade(grade, signed=True) if grade else "Other": [str(proportion)]
        for grade, proportion in result.missed_by_grade.items()
    }
    st.table({"": [f"Missed {unit}"]} | columns, border="horizontal", hide_index=True, alt="Missed, by grade")
    st.caption(
        "The machine found nothing if it neither refers nor grades mild; mild disease is then missed. "
        f"A reader still looks at those visits and signs them, so less than the full {minutes:g} min a visit "
        "is saved. Brackets hold 95% intervals."
    )


def _show_metric(label: str, estimate: IntervalEstimate | None) -> None:
    """The bounds are rounded outwards."""
    if estimate is None:
        st.metric(label, "Not known")
    else:
        st.metric(label, f"{estimate.value:,.0f} ({math.floor(estimate.low):,}–{math.ceil(estimate.high):,})")
