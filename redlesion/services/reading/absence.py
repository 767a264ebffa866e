"""Records that a patient does not have an eye, so that visits do not wait for a photograph of it."""

from datetime import date

from sqlalchemy import Connection, select

from redlesion.domain.grades import Eye
from redlesion.services.access import Actor
from redlesion.storage import schema
from redlesion.storage.accounts import Role
from redlesion.storage.audit import Action
from redlesion.storage.errors import NotFoundError
from redlesion.storage.schema import absent_eyes


def set_eye_absent(actor: Actor, patient_id: int, eye: Eye, since: date, *, absent: bool = True) -> None:
    """Record whether `eye` is `absent` at the patient's visits from `since` until the next such entry.

    A signed visit on the day `since` needs a new signature if its value changes. No other signed visit
    is affected.
    """
    with actor.write(Role.GRADER) as db:
        if not db.scalar(select(schema.patients.c.id).filter_by(id=patient_id)):
            raise NotFoundError("That patient is no longer on record.")
        key = {"patient_id": patient_id, "eye": eye, "since": since}
        db.execute(absent_eyes.delete().filter_by(**key))
        db.execute(absent_eyes.insert().values(**key, absent=absent))
        actor.record_event(db, Action.CHANGED, "which eyes the patient has", patient_id=patient_id)


def merge_absent_eyes(db: Connection, from_patient_id: int, to_patient_id: int) -> None:
    """Move the entries of a duplicate record, except those for an eye and date that the other has."""
    existing = {
        (row.eye, row.since) for row in db.execute(select(absent_eyes).filter_by(patient_id=to_patient_id))
    }
    rows = db.execute(select(absent_eyes).filter_by(patient_id=from_patient_id))
    moved_ids = [row.id for row in rows if (row.eye, row.since) not in existing]
    db.execute(absent_eyes.update().where(absent_eyes.c.id.in_(moved_ids)).values(patient_id=to_patient_id))
