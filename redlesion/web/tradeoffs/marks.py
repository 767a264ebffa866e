"""What a θ and NMS setting gives: the FROC and ROC curves, each source's referrals, and the workload."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import streamlit as st

from redlesion.domain.lesions import KINDS, LesionKind, Settings
from redlesion.domain.rules import is_referable
from redlesion.evaluation.figures import Figures
from redlesion.evaluation.tables import format_estimate
from redlesion.grading.tradeoffs import Tradeoffs, load_lesion_tables
from redlesion.grading.workload import ScreeningResult
from redlesion.inference.cards import get_model_name
from redlesion.metrics.intervals import MetricEstimate, estimate_proportion
from redlesion.paths import MODELS
from redlesion.web.components import charts
from redlesion.web.components.components import show_table
from redlesion.web.formatting import escape_markdown
from redlesion.web.tradeoffs import curves, workload

_FROC_DESCRIPTION = "Sensitivity to lesions against false positives an image"


@dataclass(frozen=True)
class _SourceScore:
    title: str
    sensitivity: MetricEstimate
    specificity: MetricEstimate


def show_shipped_results(settings: Settings) -> None:
    """Show the tables that were published with the models, for every source."""
    tables, figures = Tradeoffs.load_shipped(), Figures.read(MODELS, get_model_name())
    if not figures.sources:
        st.warning("These curves were measured with other models than those in use.")
    st.caption(escape_markdown(tables.title))
    titles = {source: summary.title for source, summary in figures.sources.items()}
    scores = _score_sources(tables, settings, titles)
    if scores and scores[0].sensitivity.n:
        st.markdown(
            "The curves pool all test sets. At this setting, sensitivity is lowest on "
            f"{escape_markdown(scores[0].title)}: **{format_estimate(scores[0].sensitivity)}**."
        )
    by_source = {titles.get(source, source): detectors for source, detectors in load_lesion_tables().items()}
    _show_curves(tables, settings, by_source)
    if scores:
        rows = [
            (None, (s.title, format_estimate(s.sensitivity), format_estimate(s.specificity))) for s in scores
        ]
        with st.card("Referral in each test set", caption=_describe_grid_point(tables, settings)):
            show_table("Referral in each test set", ("Test set", "Sensitivity", "Specificity"), rows)
    _show_workload(tables, settings)


def show_results(tables: Tradeoffs, settings: Settings) -> None:
    """Show the curves and the workload of a clinic's own tables."""
    _show_curves(tables, settings, {})
    _show_workload(tables, settings)


def _show_curves(
    tables: Tradeoffs, settings: Settings, by_source: Mapping[str, Mapping[str, Tradeoffs]]
) -> None:
    """`by_source` offers further lesion tables, by source title and detector."""
    left, right = st.columns([3, 2])
    with left:
        _show_froc(tables, settings, by_source)
    with right:
        _show_roc(tables, settings)


def _show_workload(tables: Tradeoffs, settings: Settings) -> None:
    if len(tables.grades):
        workload.show_estimated_workload(
            _list_results(tables, settings), _describe_grid_point(tables, settings)
        )


def _list_results(tables: Tradeoffs, settings: Settings) -> list[ScreeningResult]:
    mild_flags: Sequence[bool | None] = tables.get_mild_flags(settings) or [None] * len(tables.grades)
    rows = zip(tables.grades.tolist(), tables.get_referrals(settings), mild_flags, strict=True)
    return [
        ScreeningResult(grade, is_referable(grade), referred, is_mild) for grade, referred, is_mild in rows
    ]


def _describe_grid_point(tables: Tradeoffs, settings: Settings) -> str:
    nearest = tables.snap_to_grid(settings)
    return (
        f"At the nearest measured setting, θ {nearest.theta[KINDS[0]]:.2f} and NMS {nearest.nms_small:.1f}, "
        "and the model's own referral threshold."
    )


def _score_sources(tables: Tradeoffs, settings: Settings, titles: Mapping[str, str]) -> list[_SourceScore]:
    """Score every source, the lowest sensitivity first. Those without a referable eye come last."""
    results = defaultdict(list)
    for source, result in zip(tables.sources.tolist(), _list_results(tables, settings), strict=False):
        results[titles.get(source, source)].append(result)
    scores = (
        _SourceScore(
            title,
            estimate_proportion(r.referred for r in group if r.diseased),
            estimate_proportion(not r.referred for r in group if not r.diseased),
        )
        for title, group in results.items()
    )
    return sorted(scores, key=lambda score: score.sensitivity.value if score.sensitivity.n else math.inf)


def _show_froc(
    tables: Tradeoffs, settings: Settings, by_source: Mapping[str, Mapping[str, Tradeoffs]]
) -> None:
    views: dict[str, tuple[str, LesionKind | None] | None] = {"Each kind of lesion": None}
    for source, detectors in by_source.items():
        if "default" in detectors:
            views[f"Each kind: {source}"] = source, None
        if len(detectors) > 1:
            views |= {f"Detectors on {kind.label}s: {source}": (source, kind) for kind in KINDS}
    card = st.card("Lesions (FROC)")
    with card:
        if not tables.kinds:
            st.info("These labels have no lesion masks. Add `masks/` to see the curves.")
            return
        choice = next(iter(views))
        if by_source:
            choice = card.header_extras.selectbox("Curves", views, label_visibility="collapsed", width=380)
        if (view := views[choice]) is None:
            charts.show_chart(curves.plot_froc_by_kind(tables, settings), _FROC_DESCRIPTION, height=320)
            return
        source, kind = view
        detectors = by_source[source]
        if kind:
            figure = curves.plot_froc_by_detector(detectors, kind, settings)
        else:
            figure = curves.plot_froc_by_kind(detectors["default"], settings)
        charts.show_chart(figure, _FROC_DESCRIPTION, height=320)
        title = next(iter(detectors.values())).title
        st.caption(escape_markdown(f"Every curve is from the same {title} of {source}."))


def _show_roc(tables: Tradeoffs, settings: Settings) -> None:
    curve, point = tables.get_roc(settings), tables.get_referral_point(settings)
    with st.card("Referral (ROC)"):
        if curve and point:
            description = "Sensitivity of referral against needless referrals"
            charts.show_chart(curves.plot_roc(curve, *point), description, height=320)
        elif len(tables.grades):
            quantifier = "Every" if is_referable(tables.grades[0]) else "No"
            st.info(f"{quantifier} graded eye here is referable. The curve needs eyes of both kinds.")
        else:
            st.info("These labels have no grades. Add `labels.csv` to see the curve.")
