"""Write an evaluation as `report.html`, which needs no network, and as `predictions.csv`."""

import codecs
import html
from collections.abc import Sequence
from pathlib import Path

from plotly.offline import get_plotlyjs

from redlesion.domain.grades import Grade
from redlesion.domain.lesions import Settings
from redlesion.evaluation.plots import plot_section
from redlesion.evaluation.predictions import Prediction
from redlesion.evaluation.sections import Section
from redlesion.exports.csv import encode_rows, format_cell

_STYLE = "body{font:15px sans-serif;margin:2em}td{padding:2px 2em 2px 0}.plots{display:flex;flex-wrap:wrap}"


def write_html(sections: Sequence[Section], settings: Settings, model: str, path: Path) -> None:
    parts = [
        f"<!doctype html><meta charset=utf-8><title>{model}</title><style>{_STYLE}</style>",
        f"<script>{get_plotlyjs()}</script><h1>Evaluation of {model}</h1><p>Intervals are 95%.</p>",
    ]
    for section in sections:
        rows = "".join(f"<tr><td>{name}<td>{estimate}" for name, estimate in section.estimates.items())
        plots = "".join(
            plot.to_html(full_html=False, include_plotlyjs=False) for plot in plot_section(section, settings)
        )
        parts.append(
            f"<h2>{html.escape(section.title)}</h2><table>{rows}</table><div class=plots>{plots}</div>"
        )
    path.write_text("\n".join(parts), "utf-8")


def write_predictions(predictions: Sequence[Prediction], data_directory: Path, path: Path) -> None:
    """Write a row for each of at least one prediction. Files are named relative to `data_directory`."""
    rows = [_build_row(prediction, data_directory) for prediction in predictions]
    cells = ([format_cell(value) for value in row.values()] for row in rows)
    path.write_bytes(codecs.BOM_UTF8 + encode_rows([list(rows[0]), *cells]))


def _build_row(prediction: Prediction, data_directory: Path) -> dict[str, object]:
    sample, analysis, assessment = prediction.sample, prediction.analysis, prediction.analysis.assessment
    path = (
        sample.path.relative_to(data_directory) if sample.path.is_relative_to(data_directory) else sample.path
    )
    probabilities = (assessment and assessment.probabilities) or [None] * len(Grade)
    return {
        "file": path.as_posix(),
        "source": sample.source,
        "patient": sample.patient,
        "eye": sample.eye,
        "label_grade": sample.grade,
        "label_referable": None if prediction.reference_grade is None else prediction.is_referable,
        "label_diagnoses": "; ".join(sample.diagnoses),
        "status": analysis.status,
        "reason": analysis.reason,
        "grade": analysis.grade,
        **{f"probability_{grade:d}": value for grade, value in zip(Grade, probabilities, strict=True)},
        "referral_probability": assessment and assessment.referral_probability,
        "referral_threshold": assessment and assessment.referral_threshold,
        "borderline": assessment and assessment.borderline,
        "macular_risk": assessment and assessment.macular_risk,
        "refer": analysis.refer,
        "referral_reasons": assessment and " ".join(assessment.reasons),
        "priority": analysis.priority,
        "model": analysis.model,
    }
