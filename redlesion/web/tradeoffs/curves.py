"""The plots of the Trade-offs page, performance with a marker at the current setting."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
import plotly.graph_objects as go

from redlesion.domain.lesions import LesionKind, Settings
from redlesion.grading.calibration import Calibration
from redlesion.grading.tradeoffs import THETAS, Tradeoffs
from redlesion.imaging.overlay import MARK_STYLES
from redlesion.web.components.charts import get_colour

_FPI = (1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8, 16, 32)
_COLOUR_NAMES = ("blue", "orange", "green", "violet", "yellow", "red", "gray")


def plot_froc_by_kind(tables: Tradeoffs, settings: Settings) -> go.Figure:
    """Plot one detector's FROC curve for performance lesion kind."""
    figure = _create_froc_figure()
    for kind in tables.kinds:
        _add_froc(figure, tables, kind, settings, kind.label.capitalize(), MARK_STYLES[kind].colour)
    return figure


def plot_froc_by_detector(
    detectors: Mapping[str, Tradeoffs], kind: LesionKind, settings: Settings
) -> go.Figure:
    """Plot performance detector's FROC curve for `kind`. A detector that lacks that kind is omitted."""
    figure = _create_froc_figure()
    for (name, tables), colour_name in zip(detectors.items(), cycle(_COLOUR_NAMES)):
        if kind in tables.kinds:
            _add_froc(figure, tables, kind, settings, name, get_colour(colour_name))
    return figure


def plot_roc(curve: tuple[np.ndarray, np.ndarray], sensitivity: float, specificity: float) -> go.Figure:
    hover = "sensitivity %{y:.0%}<br>referred needlessly %{x:.0%}<extra></extra>"
    line = go.Scatter(x=curve[0], y=curve[1], mode="lines", line_color=get_colour("blue"), name="Referral")
    marker = {"size": 13, "color": "white", "line": {"width": 2, "color": get_colour("blue")}}
    point = go.Scatter(
        x=[1 - specificity], y=[sensitivity], mode="markers", marker=marker, name="This setting"
    )
    figure = go.Figure([line, point]).update_traces(hovertemplate=hover)
    figure.update_xaxes(title="Referred needlessly (1 − specificity)", range=(-0.01, 1), tickformat=".0%")
    return figure.update_yaxes(title="Sensitivity", range=(0, 1.03), tickformat=".0%")


def plot_threshold_sweep(calibration: Calibration, threshold: float) -> go.Figure:
    """Plot sensitivity and specificity against the threshold, with confidence bands and the target."""
    figure, thresholds, performances = go.Figure(), list(calibration.table), calibration.table.values()
    for name, colour_name, proportions in (
        ("Sensitivity", "orange", [performance.sensitivity for performance in performances]),
        ("Specificity", "blue", [performance.specificity for performance in performances]),
    ):
        if proportions[0].n:
            band = [proportion.low for proportion in proportions] + [
                proportion.high for proportion in reversed(proportions)
            ]
            shading = {"fill": "toself", "fillcolor": get_colour(colour_name), "opacity": 0.2, "mode": "none"}
            figure.add_scatter(
                x=thresholds + thresholds[::-1], y=band, hoverinfo="skip", showlegend=False, **shading
            )
            figure.add_scatter(
                x=thresholds,
                y=[proportion.value for proportion in proportions],
                text=list(map(str, proportions)),
                name=name,
                mode="lines",
                line_color=get_colour(colour_name),
                hovertemplate="at %{x:.2f}: %{text}",
            )
    target = {"annotation_text": "target", "annotation_position": "bottom left"}
    figure.add_hline(
        calibration.target, line={"dash": "dot", "color": get_colour("orange"), "width": 1}, **target
    )
    figure.add_vline(threshold, line={"color": get_colour("gray"), "width": 2})
    figure.update_xaxes(title="Referral threshold", range=(0, 1))
    return figure.update_yaxes(range=(0, 1.03), tickformat=".0%")


def _create_froc_figure() -> go.Figure:
    ticks = [f"1/{round(1 / fpi)}" if fpi < 1 else str(fpi) for fpi in _FPI]
    span = np.log10([_FPI[0] / 2.5, _FPI[-1] * 1.5])
    figure = go.Figure()
    figure.update_xaxes(
        title="False positives an image", type="log", range=span, tickvals=_FPI, ticktext=ticks
    )
    return figure.update_yaxes(title="Sensitivity", range=(0, 1.03), tickformat=".0%")


def _add_froc(
    figure: go.Figure, tables: Tradeoffs, kind: LesionKind, settings: Settings, name: str, line_colour: str
) -> None:
    fpi, sensitivity = tables.get_froc(kind, settings)
    current_fpi, current_sensitivity = tables.get_froc_point(kind, settings)
    hover = "θ %{customdata[0]:.2f}<br>sensitivity %{y:.0%}<br>%{customdata[1]:.2f} false positives an image"
    shared = {"name": name, "legendgroup": name, "hovertemplate": hover}
    detail = np.column_stack([THETAS, fpi])
    figure.add_scatter(
        x=fpi,
        y=sensitivity,
        customdata=detail,
        mode="lines",
        line_color=line_colour,
        showlegend=False,
        **shared,
    )
    # Clip the marker to the logarithmic axis, which has no zero.
    figure.add_scatter(
        x=[np.clip(current_fpi, _FPI[0] / 2.2, _FPI[-1] * 1.3)],
        y=[current_sensitivity],
        customdata=[[settings.theta[kind], current_fpi]],
        mode="markers",
        marker={
            "size": 12,
            "color": line_colour,
            "symbol": MARK_STYLES[kind].shape,
            "line": {"width": 1, "color": "white"},
        },
        **shared,
    )
