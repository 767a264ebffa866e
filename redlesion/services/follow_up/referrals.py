"""List referrals, and record their steps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, false, select, true

from redlesion.domain.care import PatientStatus
from redlesion.domain.follow_up import Referral, ReferralState, ReferralStep
from redlesion.domain.patient import Patient
from redlesion.domain.workflow import ReviewStatus
from redlesion.services import pagination
from redlesion.services.access import Actor
from redlesion.services.follow_up import care_records, referral_records
from redlesion.services.pagination import Listing
from redlesion.storage import people, schema, text
from redlesion.storage.accounts import Role
from redlesion.storage.audit import Action
from redlesion.storage.errors import ConflictError, NotFoundError, RecordsError
from redlesion.storage.schema import get_utc_now, letters, referrals

_MAX_RECALL_DAYS = 5 * 366
_MAX_NOTE_LENGTH = 2000
_STATES_AFTER_SENDING = (
    ReferralState.SENT,
    ReferralState.BOOKED,
    ReferralState.DID_NOT_ATTEND,
    ReferralState.SEEN,
)


@dataclass(frozen=True)
class ListedReferral:
    """`patient_status` is the status in force. It never closes the referral."""

    referral: Referral
    patient: Patient | None
    patient_status: PatientStatus

    @property
    def days_late(self) -> int:
        return self.referral.count_days_late(date.today())


@dataclass(frozen=True)
class ReferralCounts:
    """Each count is capped at `pagination.COUNT_LIMIT`. `unsettled` visits await a second reading."""

    open: int
    late: int
    to_send: int
    unsettled: int


def list_referrals(
    actor: Actor, state: ReferralState | None = None, *, offset: int = 0
) -> Listing[ListedReferral]:
    """List the open referrals, or those in `state`: earliest deadline first or, if closed, latest first."""
    is_closed = bool(state and state.is_closed)
    query = _select_ids(referrals.c.open == (false() if is_closed else true()))
    if state:
        query = query.where(referrals.c.state == state.value)
    order = [key.desc() if is_closed else key for key in (referrals.c.seen_by, referrals.c.id)]
    with actor.read(Role.GRADER) as db:
        return pagination.fetch_page(db, query.order_by(*order), offset, lambda ids: load_listed(db, ids))


def count_referrals(actor: Actor) -> ReferralCounts:
    open_ids = _select_ids(referrals.c.open == true())
    queries = (
        open_ids,
        open_ids.where(referrals.c.seen_by < date.today()),
        open_ids.where(referrals.c.state == ReferralState.TO_SEND.value),
        select(schema.visits.c.id).where(schema.visits.c.review == ReviewStatus.SECOND.value),
    )
    with actor.read(Role.GRADER) as db:
        return ReferralCounts(*(pagination.count_rows(db, query) for query in queries))


def list_patient_referrals(actor: Actor, patient_id: int) -> list[ListedReferral]:
    """List one patient's open and closed referrals, newest first."""
    query = _select_ids(referrals.c.patient_id == patient_id)
    with actor.read(Role.GRADER) as db:
        ids = db.scalars(query.order_by(referrals.c.visit_date.desc(), referrals.c.id.desc())).all()
        return load_listed(db, ids)


def open_referral(actor: Actor, referral_id: int) -> ListedReferral:
    """Load a referral, and record the access in the audit trail."""
    with actor.write(Role.GRADER) as db:
        listed = _get_listed(db, referral_id)
        _audit(actor, db, Action.VIEWED, "referral", listed.referral)
        return listed


def record_step(
    actor: Actor,
    expected: Referral,
    state: ReferralState,
    day: date,
    *,
    note: str = "",
    recall_on: date | None = None,
    hospital_care: bool = False,
) -> None:
    """Record a change of state. A mistaken step is corrected by recording another.

    Args:
        expected: The referral as the user saw it.
        day: The date of the event; for BOOKED, of the appointment.
        recall_on: For a closing step, the next screening date. The default is counted from `day`.
        hospital_care: For SEEN, whether the patient stays under hospital care and is not recalled.

    Raises:
        ConflictError: The stored referral differs from `expected`.
    """
    note = text.clean_paragraph(note, "note", _MAX_NOTE_LENGTH)
    _validate_step(expected, state, day, note, recall_on)
    with actor.write(Role.GRADER) as db:
        _require_unchanged(db, expected)
        if expected.state is ReferralState.TO_SEND and state in _STATES_AFTER_SENDING:
            # The eye clinic was told in another way. Keep what it was told, so that a correction is owed.
            db.execute(letters.update().filter_by(referral_id=expected.id).values(unsent=False))
        add_step(actor, db, expected, state, day, note, recall_on=recall_on, hospital_care=hospital_care)


def postpone_referral(actor: Actor, expected: Referral, note: str) -> None:
    """Give the referral the milder outcome or later date of its corrected reading. `note` is required."""
    if not (expected.can_postpone and expected.signed_plan):
        raise RecordsError("A referral can be postponed only to the date of its corrected reading.")
    if not (note := text.clean_paragraph(note, "note", _MAX_NOTE_LENGTH)):
        raise RecordsError("Say why the referral is postponed.")
    with actor.write(Role.GRADER) as db:
        _require_unchanged(db, expected)
        add_step(actor, db, replace(expected, plan=expected.signed_plan), None, date.today(), note)


def add_step(
    actor: Actor,
    db: Connection,
    referral: Referral,
    state: ReferralState | None,
    day: date,
    note: str = "",
    *,
    recall_on: date | None = None,
    hospital_care: bool = False,
) -> Referral:
    """Append and audit a step without validating it. Returns the referral after the step."""
    step = ReferralStep(
        state=state,
        day=day,
        plan=referral.plan,
        note=note,
        recall_on=(recall_on or state.get_default_recall(day)) if state and state.is_closed else None,
        hospital_care=hospital_care and state is ReferralState.SEEN,
        recorded_at=get_utc_now(),
        recorded_by=actor.full_name or actor.name,
    )
    _audit(actor, db, Action.CHANGED, f"referral: {step.label.lower()}", referral)
    return referral_records.append_step(db, referral, step)


def load_listed(db: Connection, referral_ids: Sequence[int]) -> list[ListedReferral]:
    """Return those of `referral_ids` that exist, in the same order."""
    by_id = referral_records.load_referrals(db, referrals.c.id, referral_ids)
    ordered = [referral for referral_id in referral_ids for referral in by_id[referral_id]]
    patient_ids = {referral.patient_id for referral in ordered if referral.patient_id}
    patients, summaries = (
        people.load_patients(db, patient_ids),
        care_records.load_care_summaries(db, patient_ids),
    )
    return [
        ListedReferral(referral, patients[referral.patient_id], summaries[referral.patient_id].status)
        if referral.patient_id
        else ListedReferral(referral, None, PatientStatus.SCREENING)
        for referral in ordered
    ]


def _validate_step(
    referral: Referral, state: ReferralState, day: date, note: str, recall_on: date | None
) -> None:
    if state is ReferralState.TO_CANCEL:
        raise RecordsError("A referral is to be cancelled only when its reading is changed.")
    if referral.state is ReferralState.TO_CANCEL and not state.is_closed:
        raise RecordsError("The reading no longer refers this patient. Record it as cancelled, or as seen.")
    if day < referral.visit_day:
        raise RecordsError("The date cannot be before the visit.")
    if day > date.today() and state is not ReferralState.BOOKED:
        raise RecordsError("Only an appointment can lie in the future.")
    if state is ReferralState.SEEN and not note:
        raise RecordsError("Give the eye clinic's finding.")
    if state is ReferralState.CANCELLED and not note:
        raise RecordsError("Say why the referral is cancelled.")
    if state.is_closed and recall_on and not 0 < (recall_on - day).days <= _MAX_RECALL_DAYS:
        raise RecordsError("The date to screen again must be within five years after this one.")


def _require_unchanged(db: Connection, expected: Referral) -> None:
    if _get_listed(db, expected.id).referral != expected:
        raise ConflictError("This referral has changed since you opened it. Look at it again.")


def _audit(actor: Actor, db: Connection, action: Action, detail: str, referral: Referral) -> None:
    actor.record_event(db, action, detail, visit_id=referral.visit_id, patient_id=referral.patient_id)


def _select_ids(condition: ColumnElement[bool]) -> Select[Any]:
    return select(referrals.c.id).where(condition)


def _get_listed(db: Connection, referral_id: int) -> ListedReferral:
    for listed in load_listed(db, [referral_id]):
        return listed
    raise NotFoundError("That referral is no longer on record.")
