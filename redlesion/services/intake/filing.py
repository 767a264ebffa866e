"""Operations on a stored photograph: read, move, set its eye, erase."""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta

from sqlalchemy import Connection, exists, select

from redlesion.domain.grades import Eye
from redlesion.domain.patient import Patient, PatientDetails
from redlesion.domain.photos import VisitPhotograph
from redlesion.domain.visits import Visit
from redlesion.services import patients
from redlesion.services.access import Actor
from redlesion.services.reading import refiling, visits
from redlesion.storage import schema
from redlesion.storage.accounts import Role
from redlesion.storage.audit import Action
from redlesion.storage.errors import ConflictError, NotFoundError, RecordsError
from redlesion.storage.schema import photographs
from redlesion.storage.store import Store


def read_original(actor: Actor, photograph_id: int) -> bytes:
    """Return the original bytes. A photographer may read only the files that they imported."""
    with actor.read(Role.PHOTOGRAPHER) as db:
        row = db.execute(select(photographs).where(photographs.c.id == photograph_id)).first()
        if row is None or row.received_by != actor.name:
            actor.require_role(db, Role.GRADER)
    if row is None:
        raise NotFoundError("That photograph is no longer on record.")
    return actor.store.originals.read(row.sha256)


def move_photograph(actor: Actor, photograph_id: int, patient_id: int | None, day: date | None = None) -> int:
    """Move a photograph to another patient (None: unassigned) or date. Return its new visit id.

    Model results move with it. A signed reading never moves to another patient.
    """
    with actor.write(Role.GRADER) as db:
        return refile_photograph(actor, db, photograph_id, patient_id, day)


def set_eye(actor: Actor, photograph_id: int, eye: Eye | None) -> None:
    """Set the stated eye. With None, the eye that the model detected applies."""
    with actor.write(Role.GRADER) as db:
        _set_eye(actor, db, photograph_id, eye)


def refile_photographs(
    actor: Actor,
    seen: Sequence[tuple[Visit, VisitPhotograph]],
    patient: PatientDetails | None,
    day: date | None = None,
    eyes: Mapping[int, Eye | None] | None = None,
) -> dict[int, int]:
    """Move photographs and set their eyes in one transaction.

    Args:
        actor: A grader.
        seen: Each photograph with its visit, as last shown to the user.
        patient: An existing `Patient`, the details of a new one, or None for unassigned.
        day: The visit date; with None each photograph keeps its own.
        eyes: The stated eye to set, by photograph id.

    Returns:
        The visit id of each photograph id.

    Raises:
        ConflictError: If a photograph has moved since it was shown.
    """
    with actor.write(Role.GRADER) as db:
        if any(
            _get_visit_key(visits.get_visit_and_photograph(db, photo.id)[0]) != _get_visit_key(visit)
            for visit, photo in seen
        ):
            raise ConflictError("Someone else has just refiled that. Close this, and look at it again.")
        if patient and not isinstance(patient, Patient):
            patient = patients.insert_patient(actor, db, patient)
        patient_id = patient.id if isinstance(patient, Patient) else None
        for photograph_id, eye in (eyes or {}).items():
            _set_eye(actor, db, photograph_id, eye)
        for visit, photo in seen:
            if _get_visit_key(visit) != (patient_id, day or visit.day):
                refile_photograph(actor, db, photo.id, patient_id, day)
        return {photo.id: visits.get_visit_and_photograph(db, photo.id)[0].id for _, photo in seen}


def erase_photograph(actor: Actor, photograph_id: int) -> None:
    """Permanently delete one photograph and its results."""
    with actor.write(Role.ADMINISTRATOR, files=True) as db:
        visit, photo = visits.get_visit_and_photograph(db, photograph_id)
        patients.mark_erased(actor.store, db, [photo.sha256])
        remove_photograph(actor.store, db, photograph_id)
        actor.record_event(
            db, Action.ERASED, "photograph", photograph_id=photograph_id, **visits.get_audit_ids(visit)
        )
    actor.store.compact()


def is_valid_visit_date(day: date) -> bool:
    """Allow one day in the future, since the camera may be in another time zone."""
    return date(1950, 1, 1) <= day <= date.today() + timedelta(days=1)


def validate_visit_date(day: date, patient: PatientDetails | None) -> date:
    if not is_valid_visit_date(day):
        raise RecordsError("The visit's date must lie between 1950 and today.")
    if patient and patient.birth_date and day < patient.birth_date:
        raise RecordsError("The visit's date is before the patient's birth date.")
    return day


def refile_photograph(
    actor: Actor, db: Connection, photograph_id: int, patient_id: int | None, day: date | None
) -> int:
    visit, photo = visits.get_visit_and_photograph(db, photograph_id)
    patient = patients.get_patient(db, patient_id) if patient_id else None
    day = validate_visit_date(day or visit.day, patient)
    duplicate_exists = exists().where(
        photographs.c.sha256 == photo.sha256,
        photographs.c.id != photo.id,
        photographs.c.visit_id == schema.visits.c.id,
        schema.visits.c.patient_id == patient_id,
    )
    if patient and db.scalar(select(duplicate_exists)):
        raise RecordsError("That patient already has this photograph. An administrator can erase this copy.")
    target_visit_id = refiling.move_photograph(db, photo.id, patient_id, day)
    actor.record_event(db, Action.CHANGED, "moved out", photograph_id=photo.id, **visits.get_audit_ids(visit))
    actor.record_event(
        db,
        Action.CHANGED,
        "moved in",
        photograph_id=photo.id,
        patient_id=patient_id,
        visit_id=target_visit_id,
    )
    return target_visit_id


def remove_photograph(store: Store, db: Connection, photograph_id: int) -> None:
    """Delete a photograph. Call inside `Store.write_files`."""
    store.originals.mark_pending([visits.get_visit_and_photograph(db, photograph_id)[1].sha256])
    refiling.delete_photograph(db, photograph_id)


def _get_visit_key(visit: Visit) -> tuple[int | None, date]:
    return visit.patient.id if visit.patient else None, visit.day


def _set_eye(actor: Actor, db: Connection, photograph_id: int, eye: Eye | None) -> None:
    visit, _ = visits.get_visit_and_photograph(db, photograph_id)
    db.execute(photographs.update().where(photographs.c.id == photograph_id).values(stated_eye=eye))
    actor.record_event(
        db,
        Action.CHANGED,
        f"eye: {eye or 'as seen'}",
        photograph_id=photograph_id,
        **visits.get_audit_ids(visit),
    )
