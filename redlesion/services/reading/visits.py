"""Loads visits as the transaction's user may see them. Callers have checked the user's role.

`Actor.read` and `Actor.write` name the user on the connection, so no caller applies blinding itself.
"""

from collections.abc import Collection
from datetime import date

from sqlalchemy import Connection, select

from redlesion.domain import blinding
from redlesion.domain.photos import VisitPhotograph
from redlesion.domain.visits import Visit
from redlesion.services.reading import unblinded
from redlesion.storage.schema import visits


def load_visits(db: Connection, visit_ids: Collection[int]) -> list[Visit]:
    """Return those of `visit_ids` that exist, in the same order."""
    return [_blind_for_user(db, visit) for visit in unblinded.load_visits(db, visit_ids)]


def get_visit(db: Connection, visit_id: int) -> Visit:
    """Return one visit, or raise NotFoundError."""
    return _blind_for_user(db, unblinded.get_visit(db, visit_id))


def get_visit_and_photograph(db: Connection, photograph_id: int) -> tuple[Visit, VisitPhotograph]:
    """Return the photograph with its visit, or raise NotFoundError."""
    visit = _blind_for_user(db, unblinded.get_photograph_visit(db, photograph_id))
    return visit, visit.get_photograph(photograph_id)


def get_audit_ids(visit: Visit) -> dict[str, int | None]:
    """Return the keyword arguments that identify `visit` in an audit event."""
    return {"patient_id": visit.patient.id if visit.patient else None, "visit_id": visit.id}


def find_visit_id(db: Connection, patient_id: int | None, day: date) -> int | None:
    """Return the id of the patient's visit on `day`. Photographs without a patient never share a visit."""
    query = select(visits.c.id).where(visits.c.patient_id == patient_id, visits.c.date == day)
    return db.scalar(query) if patient_id else None


def get_or_create_visit_id(db: Connection, patient_id: int | None, day: date) -> int:
    """Return the id of the patient's visit on `day`. A visit that is still empty at commit is deleted."""
    statement = visits.insert().values(patient_id=patient_id, date=day).returning(visits.c.id)
    return find_visit_id(db, patient_id, day) or db.execute(statement).scalar_one()


def _blind_for_user(db: Connection, visit: Visit) -> Visit:
    reader = db.get_execution_options().get("reader")
    return blinding.apply_blinding(reader, visit) if reader else visit
