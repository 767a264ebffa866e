"""The plots of a report section."""

from collections.abc import Iterator, Sequence

import plotly.graph_objects as go
from sklearn.metrics import roc_curve

from redlesion.domain.grades import Grade
from redlesion.domain.lesions import Settings
from redlesion.evaluation import grade_scoring, lesion_scoring
from redlesion.evaluation.sections import Section
from redlesion.grading.tradeoffs import THETAS
from redlesion.metrics.agreement import compute_confusion_matrix
from redlesion.metrics.detection import compute_froc
from redlesion.metrics.pixels import compute_precision_recall

_PLOTTED_LEVELS = slice(63, None, 64)


def plot_section(section: Section, settings: Settings) -> Iterator[go.Figure]:
    """Yield the plots that the labels of `section.predictions` allow."""
    predictions = section.predictions
    if histograms := lesion_scoring.stack_pixel_histograms(predictions):
        lines = []
        for code, matrix in histograms.items():
            precision, recall = compute_precision_recall(matrix.sum(axis=0).reshape(2, -1))
            lines.append(go.Scatter(x=recall[_PLOTTED_LEVELS], y=precision[_PLOTTED_LEVELS], name=code))
        yield _create_plot("Pixels", "recall", "precision", lines)
    if matches := [p.matches for p in predictions if p.matches]:
        lines = []
        for code, scores in lesion_scoring.collect_detection_scores(matches, settings).items():
            rates, sensitivity = compute_froc(scores, THETAS)
            lines.append(go.Scatter(x=rates, y=sensitivity, name=code))
        yield _create_plot("FROC", "false positives an image", "sensitivity", lines).update_xaxes(type="log")
        curve = lesion_scoring.compute_reliability_curve(
            lesion_scoring.collect_scored_hits(matches, settings)
        )
        lines = [
            go.Scatter(x=curve[:, 0], y=curve[:, 1], name="marks"),
            go.Scatter(x=[0, 1], y=[0, 1], name="ideal", line_dash="dot"),
        ]
        yield _create_plot("Calibration", "score", "precision", lines)
    if predictions and "referable AUC" in section.estimates:
        rates, sensitivity, _ = roc_curve(*zip(*grade_scoring.collect_roc_pairs(predictions), strict=True))
        yield _create_plot(
            "ROC, moderate or worse", "1 − specificity", "sensitivity", [go.Scatter(x=rates, y=sensitivity)]
        )
    if predictions and "quadratic kappa" in section.estimates:
        names = [grade.name.lower() for grade in Grade]
        counts = compute_confusion_matrix(grade_scoring.collect_grade_pairs(predictions), len(Grade))
        heatmap = go.Heatmap(
            x=names, y=names, z=counts, texttemplate="%{z}", colorscale="Blues", showscale=False
        )
        yield _create_plot("Confusion", "machine", "label", [heatmap])


def _create_plot(title: str, x: str, y: str, traces: Sequence[go.Scatter | go.Heatmap]) -> go.Figure:
    layout = {"title": title, "xaxis_title": x, "yaxis_title": y, "width": 480, "height": 400}
    return go.Figure(list(traces)).update_layout(template="plotly_white", **layout)
