"""The one-page visit report. Its layout is in report.typ."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from redlesion import __version__
from redlesion.domain.grades import Eye
from redlesion.domain.outcomes import Outcome
from redlesion.domain.wording import NOTICE, format_eye
from redlesion.exports import wording
from redlesion.exports.figures import ReportFigure
from redlesion.exports.parallel import map_parallel
from redlesion.exports.report import Report
from redlesion.exports.typeset import render_template
from redlesion.imaging import overlay

_FIGURE_SIZE = 800  # pixels across an eye's main photograph: about 300 an inch
_MAX_THUMBNAILS = 4


def write_pdf(reports: Iterable[Report]) -> bytes:
    """Return a PDF with one page per report. The output is deterministic."""
    return b"".join(stream_pdf(reports))


def stream_pdf(reports: Iterable[Report]) -> Iterator[bytes]:
    """Yield the PDF of `write_pdf` in chunks, in constant memory."""
    legend = [
        {
            "label": kind.label,
            "colour": mark.colour,
            "corners": _normalise_corners(overlay.SHAPES[mark.shape]),
        }
        for kind, mark in overlay.MARK_STYLES.items()
    ]
    return render_template(
        "report.typ", map_parallel(_build_page, reports), legend=legend, notice=f"{NOTICE}\n{wording.LIMITS}"
    )


def _build_page(report: Report) -> dict[str, Any]:
    patient, signature, plan = report.patient, report.signature, report.plan
    advice, reasons = wording.describe_recommendation(report)
    return {
        "name": patient.name if patient else "No patient assigned",
        "code": patient.full_code if patient else "",
        "birth": wording.format_date(patient.birth_date if patient else None),
        "date": wording.format_date(report.date),
        "advice": advice,
        "reasons": reasons,
        "alert": bool(report.is_referral_or_ungradable),
        "due_label": (plan.outcome if plan else Outcome.ROUTINE_RECALL).date_label,
        "due": wording.format_date(plan.due if plan else None),
        "eyes": [_build_eye_section(report, eye) for eye in wording.list_eyes(report)],
        "flagged": any(photograph.attention_regions for photograph in report.photographs),
        "readers": signature.readers if signature else [],
        "signed": wording.format_date(signature.at.astimezone().date() if signature else None),
        "amended": bool(signature and signature.amended),
        "clinical_context": report.context.format_lines(),
        "note": wording.format_notes(report),
        "source": f"Visit {report.number} · redlesion {__version__} · model {report.models or 'none yet'}",
    }


def _build_eye_section(report: Report, eye: Eye | None) -> dict[str, Any]:
    shown = [photograph for photograph in report.list_eye_photographs(eye) if photograph.scene][
        : 1 + _MAX_THUMBNAILS
    ]
    figures = [
        ReportFigure(photograph, _FIGURE_SIZE // 3 if n else _FIGURE_SIZE)
        for n, photograph in enumerate(shown)
    ]
    return {
        "name": format_eye(eye),
        "clean": figures[0].render_unmarked() if figures else None,
        "pictures": [
            figure.render_marked(report.filter_consistent_lesions(photograph))
            for figure, photograph in zip(figures, shown, strict=True)
        ],
        "grade": wording.describe_grade(report, eye),
        "macula": wording.describe_macula(report, eye),
        "findings": wording.describe_findings(report, eye),
    }


def _normalise_corners(corners: np.ndarray) -> list[list[float]]:
    return (corners / np.abs(corners).max() / 2 + 0.5).tolist()
