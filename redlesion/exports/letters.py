"""Compose the result letter and the referral letter. letter.typ lays them out."""

import datetime
from collections.abc import Iterable, Iterator
from typing import Any

from redlesion.domain.letters import LetterDraft
from redlesion.domain.wording import NOTICE, format_eye
from redlesion.exports import wording
from redlesion.exports.figures import ReportFigure
from redlesion.exports.parallel import map_parallel
from redlesion.exports.report import Report
from redlesion.exports.stationery import Stationery
from redlesion.exports.typeset import render_template

Letter = dict[str, Any]
"""The JSON-serializable content of a letter. It refers to photographs by id."""

_FIGURE_SIZE_PIXELS = 900


def compose_letter(
    stationery: Stationery, draft: LetterDraft, report: Report, day: datetime.date, *, replaces: bool
) -> Letter:
    """Word `draft`. A result letter uses only the clinic's templates, so it can be in any language.

    Args:
        report: The report of the draft's visit.
        day: The letter's date.
        replaces: Whether to say that it replaces an earlier letter.
    """
    patient = draft.patient
    letter = {
        "clinic": stationery.clinic,
        "contact": stationery.contact,
        "date": stationery.format_date(day),
        "replaces": stationery.get_template("replaces") if replaces else "",
        "text": stationery.render_text(
            draft.template,
            name=patient.name or patient.full_code,
            clinic=stationery.clinic,
            photographed=stationery.format_date(report.date),
            due=stationery.format_date(draft.plan.due) if draft.plan else "",
            findings=" ".join(map(stationery.get_template, draft.phrases)),
        ),
        "to": f"{patient.name}\n{patient.address}".strip(),
        "footer": patient.full_code,
    }
    if not (referral := draft.referral):
        return letter
    plan = referral.plan
    heading = f"{plan.outcome.label}: to be seen by {stationery.format_date(plan.due)}"
    context = " · ".join(f"{label}: {value}" for label, value in draft.visit.context.format_lines())
    readers = f"Read by {'; '.join(report.signature.readers)}." if report.signature else ""
    return letter | {
        "to": stationery.eye_clinic,
        "heading": heading if referral.is_open else "Corrected findings",
        "because": wording.describe_recommendation(report)[1],
        "urgent": referral.is_open and plan.outcome.is_urgent,
        "details": [
            ["Patient", f"{patient.name}\n{patient.full_code}".strip()],
            ["Date of birth", stationery.format_date(patient.birth_date) if patient.birth_date else ""],
            ["Address", patient.address],
            ["Doctor", patient.doctor],
        ],
        "eyes": [
            {
                "name": format_eye(eye),
                "photograph": next(
                    (each.number for each in report.list_eye_photographs(eye) if each.scene), None
                ),
                "grade": wording.describe_grade(report, eye),
                "findings": [wording.describe_macula(report, eye), *wording.describe_findings(report, eye)],
            }
            for eye in wording.list_eyes(report)
        ],
        "notes": list(filter(None, (context, wording.format_notes(report), readers))),
        "footer": f"{patient.full_code} · {NOTICE}",
    }


def stream_pdf(letters: Iterable[tuple[Letter, Report]]) -> Iterator[bytes]:
    """Yield one PDF in chunks. Each letter's photographs come from the report paired with it."""
    return render_template("letter.typ", map_parallel(lambda pair: _attach_figures(*pair), letters))


def _attach_figures(letter: Letter, report: Report) -> dict[str, Any]:
    if "eyes" not in letter:
        return letter
    by_id = {photograph.number: photograph for photograph in report.photographs}
    photographs = [by_id.get(eye["photograph"]) for eye in letter["eyes"]]
    return letter | {
        "pictures": [
            each and ReportFigure(each, _FIGURE_SIZE_PIXELS).render_unmarked() for each in photographs
        ]
    }
