"""Build the rows of the exported tables of readings, referrals and due dates."""

import hmac
import uuid
from datetime import date
from typing import Any

from redlesion.domain import verdicts
from redlesion.domain.follow_up import ReferralState
from redlesion.domain.grades import Eye
from redlesion.domain.patient import PatientDetails
from redlesion.domain.readings import Reading
from redlesion.domain.visits import Visit
from redlesion.exports import tables
from redlesion.exports.report import Report
from redlesion.services.follow_up.recall import ListedPatient
from redlesion.services.follow_up.referrals import ListedReferral

Row = dict[str, Any]

# Some readers prepend Excel's byte-order mark to the first heading, so that is the least used column.
_IDENTITY_COLUMNS = ("visit", "patient", "issuer", "name", "birth_date", "date")
_CONTACT_COLUMNS = ("address", "doctor")
_EYE_PREFIXES = {Eye.RIGHT: "right", Eye.LEFT: "left", None: "unknown_eye"}
_EYE_FIELDS = ("grade", "macular_risk", "signs", "laser", "other_disease", "cannot_photograph", "reason")
_STEP_DATE_COLUMNS = {
    ReferralState.SENT: "sent_on",
    ReferralState.BOOKED: "appointment",
    ReferralState.DID_NOT_ATTEND: "did_not_attend_on",
    ReferralState.SEEN: "seen_on",
    ReferralState.DECLINED: "declined_on",
    ReferralState.CANCELLED: "cancelled_on",
}

READING_COLUMNS = (
    *(
        "reading",
        *_IDENTITY_COLUMNS,
        "reader",
        "reader_name",
        "signed_at",
        "round",
        "correction",
        "saw_machine",
    ),
    *("stands", "grade", "referral_reasons", "outcome", "due", "proposed_outcome", "reason", "note"),
    *("final_grade", "final_outcome"),
    *(f"{prefix}_{name}" for prefix in _EYE_PREFIXES.values() for name in _EYE_FIELDS),
    "blinded",
)
# An allowlist: free text, names, record ids and real dates can all identify a person.
DEIDENTIFIED_READING_COLUMNS = (
    *("reading", "visit", "patient", "age", "shifted_date", "reader", "round", "correction", "saw_machine"),
    *("blinded", "stands", "grade", "referral_reasons", "outcome", "days_until_due", "proposed_outcome"),
    *("final_grade", "final_outcome"),
    *(f"{prefix}_{name}" for prefix in _EYE_PREFIXES.values() for name in _EYE_FIELDS if name != "reason"),
)
REFERRAL_COLUMNS = (
    *(*_IDENTITY_COLUMNS, *_CONTACT_COLUMNS, "outcome", "seen_by", "state", "open", "days_late"),
    *(*_STEP_DATE_COLUMNS.values(), "missed_appointments", "finding", "recall_on", "referral"),
)
DUE_COLUMNS = (*_IDENTITY_COLUMNS, *_CONTACT_COLUMNS, "due", "overdue", "outcome", "signed", "state")


def build_reading_row(visit: Visit, reading: Reading) -> Row:
    verdict = verdicts.combine_worst([findings.verdict for findings in reading.eyes.values()])
    row = _build_identity(visit.id, visit.day, visit.patient) | {
        "reading": reading.id,
        "reader": reading.reader,
        "reader_name": reading.reader_name,
        "signed_at": reading.signed_at.isoformat(timespec="seconds"),
        "round": int(reading.round),
        "correction": reading.correction,
        "saw_machine": reading.saw_machine,
        "blinded": reading.blinded,
        "stands": reading in visit.current_readings,
        "grade": verdict.grade,
        "referral_reasons": ";".join(verdict.reasons),
        "outcome": reading.plan.outcome,
        "due": reading.plan.due,
        "proposed_outcome": reading.proposed.outcome,
        "reason": reading.reason,
        "note": reading.note,
    }
    if visit.signed and visit.verdict and visit.signed_plan:
        row |= {"final_grade": visit.verdict.grade, "final_outcome": visit.signed_plan.outcome}
    for eye, findings in reading.eyes.items():
        cells = {name: getattr(findings, name) for name in _EYE_FIELDS} | {
            "signs": ";".join(sorted(findings.signs))
        }
        row |= {f"{_EYE_PREFIXES[eye]}_{name}": value for name, value in cells.items()}
    return row


def deidentify_reading_row(row: Row, report: Report, secret: bytes) -> Row:
    """Use the same patient pseudonym and date shift as the other de-identified tables, so that they join."""
    row = row | tables.build_pseudonym_fields(report)
    row |= {
        "reading": uuid.uuid5(report.key, f"reading {row['reading']}").hex[:16],
        "visit": uuid.uuid5(report.key, "visit").hex[:16],
        "reader": hmac.digest(secret, f"reader {row['reader']}".encode(), "sha256").hex()[:16],
        "days_until_due": (row["due"] - report.date).days,
    }
    row |= {name: bool(text) for name, text in row.items() if name.endswith("_other_disease")}
    return {name: row.get(name) for name in DEIDENTIFIED_READING_COLUMNS}


def build_referral_row(listed: ListedReferral) -> Row:
    """Each date is that of the last step of its kind. A closing step counts only while it is in force."""
    referral, closing_step = listed.referral, listed.referral.closing_step
    steps = [
        step for step in referral.steps if step.state and (step is closing_step or not step.state.is_closed)
    ]
    return (
        _build_identity(referral.visit_id, referral.visit_day, listed.patient)
        | {_STEP_DATE_COLUMNS[step.state]: step.day for step in steps if step.state in _STEP_DATE_COLUMNS}
        | {
            "referral": referral.id,
            "outcome": referral.plan.outcome,
            "seen_by": referral.plan.due,
            "state": referral.state,
            "open": referral.is_open,
            "days_late": listed.days_late,
            "missed_appointments": sum(step.state is ReferralState.DID_NOT_ATTEND for step in steps),
            "finding": closing_step.note if closing_step and referral.seen_on else None,
            "recall_on": closing_step and closing_step.recall_on,
        }
    )


def build_due_row(listed: ListedPatient) -> Row:
    care, visit = listed.care, listed.care.last_visit
    visit_id, day = (visit.id, visit.day) if visit else (None, None)
    return _build_identity(visit_id, day, listed.patient) | {
        "due": care.next_date,
        "overdue": care.is_overdue(date.today()),
        "outcome": visit and visit.outcome,
        "signed": bool(visit and visit.outcome),
        "state": care.state,
    }


def _build_identity(visit_id: int | None, day: date | None, patient: PatientDetails | None) -> Row:
    return {"visit": visit_id, "date": day} | (vars(patient) | {"patient": patient.code} if patient else {})
