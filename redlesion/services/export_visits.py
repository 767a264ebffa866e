"""Load visits for export, with authorisation and auditing, and convert them to `Report`s."""

import hmac
import itertools
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from datetime import date
from functools import partial

from sqlalchemy import select

from redlesion.domain.findings import join_unique
from redlesion.domain.patient import PatientDetails
from redlesion.domain.photos import VisitPhotograph
from redlesion.domain.visits import Visit
from redlesion.domain.workflow import ReviewStatus
from redlesion.exports.report import Report, ReportPatient, ReportPhotograph, Signature
from redlesion.services.access import Actor
from redlesion.services.reading import visits
from redlesion.services.reading.loading import get_preference
from redlesion.storage import schema, spool
from redlesion.storage.accounts import Role
from redlesion.storage.errors import ForbiddenError

_PAGE_SIZE = 50
_PENDING_MESSAGES = {
    ReviewStatus.UNSIGNED: "The photographs have changed since it was signed, so it awaits another reading.",
    ReviewStatus.SECOND: "It awaits a second reading.",
    ReviewStatus.DISPUTED: "Two readers disagree, and the worse outcome stands until a third has read it.",
}


def load_visits_for_export(
    actor: Actor,
    purpose: str,
    visit_ids: Sequence[int] | None = None,
    *,
    since: date | None = None,
    until: date | None = None,
) -> Iterator[Visit]:
    """Yield visits one page at a time, auditing each page before it is returned.

    Args:
        purpose: The audit event's detail, such as the format's name.
        visit_ids: The visits, for a grader. None selects all in id order, and needs an administrator.
        since: The earliest visit date, inclusive.
        until: The latest visit date, inclusive.
    """
    column, period = schema.visits.c, (since or date.min, until or date.max)
    page_query = select(column.id).where(column.date.between(*period)).order_by(column.id).limit(_PAGE_SIZE)
    ids: Sequence[int] = ()
    for offset in itertools.count(0, _PAGE_SIZE):
        with actor.read(Role.ADMINISTRATOR if visit_ids is None else Role.GRADER) as db:
            if visit_ids is None:
                ids = db.scalars(page_query.where(column.id > max(ids, default=0))).all()
                loaded_visits = visits.load_visits(db, ids)
            else:
                ids = visit_ids[offset : offset + _PAGE_SIZE]
                loaded_visits = [visits.get_visit(db, visit_id) for visit_id in ids]
        if len(visit_ids or ()) == 1 and any(visit.readings_hidden for visit in loaded_visits):
            raise ForbiddenError(
                "This visit awaits a blind second reading, and a report would show the first."
            )
        if page := [visit for visit in loaded_visits if period[0] <= visit.day <= period[1]]:
            audit_export(actor, purpose, [visits.get_audit_ids(visit) for visit in page])
        yield from page
        if len(ids) < _PAGE_SIZE:
            return


def get_pseudonym_secret(actor: Actor) -> bytes:
    """Return the store's random key for pseudonyms and stable ids. Backups preserve it."""
    with actor.read(Role.GRADER) as db:
        return bytes.fromhex(get_preference(db, "secret"))


def audit_export(actor: Actor, purpose: str, subjects: Iterable[Mapping[str, int | None]] = ({},)) -> None:
    """Record an export in the audit trail, even if the store is full or read-only.

    Call this outside any transaction and before returning the data. Each of `subjects` holds one event's
    `patient_id` and `visit_id`. If the events cannot be stored anywhere, only an operator may continue.
    """
    spool.record_export(actor.store, actor.name, purpose, subjects, or_refuse=not actor.owns_files)


def build_report(actor: Actor, visit: Visit, secret: bytes) -> Report:
    """Convert `visit` to the export writers' model. `secret` is from `get_pseudonym_secret`."""

    def derive_key(name: str) -> uuid.UUID:
        return uuid.UUID(bytes=hmac.digest(secret, name.encode(), "sha256")[:16])

    visit = visit.restrict_to_signed()
    patient, report_patient, signature = visit.patient, None, None
    if patient:
        details = {field.name: getattr(patient, field.name) for field in fields(PatientDetails)}
        report_patient = ReportPatient(**details, key=derive_key(f"patient {patient.id}"))
    if visit.signed:
        readers = tuple(dict.fromkeys(reading.signer for reading in visit.current_readings))
        signature = Signature(readers, visit.current_readings[-1].signed_at, visit.amended)
    return Report(
        visit.id,
        derive_key(f"visit {visit.id} of {patient and patient.id}"),
        visit.day,
        report_patient,
        tuple(_build_photograph(actor, photo) for photo in visit.photographs),
        visit.eyes,
        visit.verdict,
        visit.plan,
        signature,
        visit.findings,
        visit.absent,
        tuple(visit.notes),
        join_unique(
            r.reason for r in visit.current_readings if visit.plan and r.plan.outcome is visit.plan.outcome
        ),
        _PENDING_MESSAGES.get(visit.review, "") if visit.current_readings or visit.readings_hidden else "",
        context=visit.context,
    )


def _build_photograph(actor: Actor, photo: VisitPhotograph) -> ReportPhotograph:
    return ReportPhotograph(
        photo.id,
        photo.file,
        photo.sha256,
        photo.state,
        photo.reason,
        photo.eye,
        photo.result.outline if photo.result else None,
        photo.verdict,
        photo.lesions,
        photo.read is not None,
        photo.warnings,
        partial(actor.store.originals.read, photo.sha256),
        photo.read.fovea if photo.read else None,
    )
