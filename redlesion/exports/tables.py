"""The columns and typed rows of the tables of results and of lesions."""

import datetime
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from redlesion.domain.lesions import KINDS
from redlesion.exports.report import Report, ReportPhotograph

_Fields = dict[str, Any]

# A reader that ignores the byte-order mark attaches it to the first heading, so that is the least used.
_IDENTITY_COLUMNS = ("photograph", "file", "sha256", "patient", "name", "birth_date", "visit", "date")
_PSEUDONYM_COLUMNS = ("photograph", "patient", "age", "shifted_date")
_COUNT_COLUMNS = tuple(f"{kind}s" for kind in KINDS)
_GRADE_COLUMNS = (
    *("eye", "status", "reason", "grade", "macular_risk", "refer", "graded_by", "signed"),
    *("machine_grade", "machine_macular_risk", "machine_refer", *_COUNT_COLUMNS, "model"),
)
# Append new columns, so that existing ones keep their positions.
_RESULT_COLUMNS = (
    *(*_IDENTITY_COLUMNS, *_GRADE_COLUMNS, "visit_refer", "recall_on", "signed_by", "signed_at"),
    *("referral_reasons", "outcome", "issuer", "sex", "referral_probability", "camera", "accession_number"),
    *("visual_acuity", "dilated", "pregnant", "clinical_note", "patient_attributes"),
)
_DEIDENTIFIED_RESULT_COLUMNS = (
    *(*_PSEUDONYM_COLUMNS, *_GRADE_COLUMNS, "referral_reasons", "outcome"),
    *("referral_probability", "camera", "visual_acuity", "dilated"),
)
_LESION_COLUMNS = ("eye", "marked_by", "kind", "score", "x", "y", "x0", "y0", "x1", "y1", "area")
_MAX_AGE = 90
_MAX_DATE_SHIFT_DAYS = 365


class ExportTable(NamedTuple):
    """`rows` is lazy. Each value is a str, bool, number, date or None."""

    columns: Sequence[str]
    rows: Iterable[Sequence[object]]


def build_results_table(reports: Iterable[Report], *, deidentified: bool = False) -> ExportTable:
    """Return one row per photograph."""
    columns = _DEIDENTIFIED_RESULT_COLUMNS if deidentified else _RESULT_COLUMNS
    rows = (
        identity | _get_result_fields(report, photograph) | _get_context_fields(report, photograph)
        for report, photograph, identity in _identify_photographs(reports, deidentified)
    )
    return ExportTable(columns, ([row.get(column) for column in columns] for row in rows))


def build_lesions_table(reports: Iterable[Report], *, deidentified: bool = False) -> ExportTable:
    """Return one row per counted mark, in pixels of the upright original."""
    leading, trailing = (_PSEUDONYM_COLUMNS, ()) if deidentified else (_IDENTITY_COLUMNS, ("issuer",))
    rows = (
        [
            *map(identity.get, leading),
            *(photograph.eye, _name_author(lesion.confirmed), lesion.kind, round(lesion.score, 4)),
            *(lesion.x, lesion.y, *lesion.box, lesion.area),
            *map(identity.get, trailing),
        ]
        for _, photograph, identity in _identify_photographs(reports, deidentified)
        for lesion in photograph.lesions
    )
    return ExportTable((*leading, *_LESION_COLUMNS, *trailing), rows)


def _identify_photographs(
    reports: Iterable[Report], deidentified: bool
) -> Iterator[tuple[Report, ReportPhotograph, _Fields]]:
    for report in reports:
        identity = build_pseudonym_fields(report) if deidentified else _get_identity_fields(report)
        for photograph in report.photographs:
            fields: _Fields
            if deidentified:
                fields = {"photograph": uuid.uuid5(report.key, photograph.sha256).hex[:16]}
            else:
                fields = {
                    "photograph": photograph.number,
                    "file": photograph.file,
                    "sha256": photograph.sha256,
                }
            yield report, photograph, identity | fields


def _get_identity_fields(report: Report) -> _Fields:
    fields = {"visit": report.number, "date": report.date}
    if patient := report.patient:
        return fields | vars(patient) | {"patient": patient.code}
    return fields


def build_pseudonym_fields(report: Report) -> _Fields:
    """Return `patient`, `shifted_date` and `age` for a de-identified table.

    All of a patient's dates move back by the same secret number of days, which preserves intervals.
    """
    patient, day = report.patient, report.date
    key = patient.key if patient else report.key
    fields: _Fields = {
        "patient": uuid.uuid5(key, "name").hex[:16] if patient else None,  # a hash, which hides the shift
        "shifted_date": day - datetime.timedelta(1 + key.int % _MAX_DATE_SHIFT_DAYS),
    }
    if patient and (birth_date := patient.birth_date):
        age = day.year - birth_date.year - ((day.month, day.day) < (birth_date.month, birth_date.day))
        fields["age"] = min(age, _MAX_AGE)
    return fields


def _get_result_fields(report: Report, photograph: ReportPhotograph) -> _Fields:
    fields: _Fields = {
        "eye": photograph.eye,
        "status": photograph.status,
        "reason": photograph.reason,
        "camera": photograph.camera,
        "signed": report.signature is not None,
        "visit_refer": report.is_referral_or_ungradable,
        "recall_on": report.plan and report.plan.due,
        "outcome": report.plan and report.plan.outcome,
    }
    if verdict := photograph.verdict:
        fields |= {
            "grade": verdict.grade,
            "macular_risk": verdict.macular_risk,
            "refer": verdict.refer,
            "referral_reasons": ";".join(verdict.reasons),
            "graded_by": _name_author(photograph.read_by_clinician),
        }
    if photograph.scene and verdict:
        counts = (len(photograph.lesions.filter_by_kind(kind)) for kind in KINDS)
        fields |= zip(_COUNT_COLUMNS, counts, strict=True)
    if machine := photograph.machine:
        fields |= {"machine_grade": machine.grade, "machine_refer": machine.refer, "model": machine.model}
        if assessment := machine.assessment:
            probability = assessment.referral_probability
            fields["machine_macular_risk"] = assessment.macular_risk
            fields["referral_probability"] = probability and round(probability, 4)
    if signature := report.signature:
        fields["signed_by"] = "; ".join(signature.readers)
        fields["signed_at"] = signature.at.isoformat(timespec="seconds")
    return fields


def _get_context_fields(report: Report, photograph: ReportPhotograph) -> _Fields:
    context = report.context
    acuity = context.get_acuity(photograph.eye)
    return {
        "accession_number": ";".join(context.accession_numbers),
        "visual_acuity": acuity and acuity.text,
        "dilated": context.dilated,
        "pregnant": context.pregnant,
        "clinical_note": context.note,
        "patient_attributes": "; ".join(f"{name}: {value}" for name, value in context.patient_attributes),
    }


def _name_author(is_reader: bool) -> str:
    return "reader" if is_reader else "machine"
