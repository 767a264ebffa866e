"""List and settle id conflicts. While one is open, a file that gives only that id stays unassigned."""

from dataclasses import asdict, dataclass, replace

from sqlalchemy import Connection, func, select

from redlesion.domain.patient import Patient
from redlesion.services import patients
from redlesion.services.access import Actor
from redlesion.services.intake import registry
from redlesion.storage import id_conflicts, schema, text
from redlesion.storage.accounts import Role
from redlesion.storage.audit import Action
from redlesion.storage.errors import ConflictError, RecordsError
from redlesion.storage.id_conflicts import IdConflict, Resolution

_IS_OPEN = schema.id_conflicts.c.resolution.is_(None)


@dataclass(frozen=True)
class OpenConflict:
    """`holder_path_name` is the name in the paths of the holder's photographs, if it has no other."""

    conflict: IdConflict
    holder: Patient | None
    holder_path_name: str


def count_open_conflicts(actor: Actor) -> int:
    with actor.read(Role.PHOTOGRAPHER) as db:
        return db.execute(select(func.count()).select_from(schema.id_conflicts).where(_IS_OPEN)).scalar_one()


def list_open_conflicts(actor: Actor, *, limit: int = 20) -> list[OpenConflict]:
    """Return the oldest `limit` open conflicts."""
    with actor.read(Role.GRADER) as db:
        return [_load_conflict(db, each) for each in id_conflicts.find_conflicts(db, _IS_OPEN, limit=limit)]


def accept_same_person(actor: Actor, shown: OpenConflict, *, use_new_details: bool) -> None:
    """Settle that the claim describes the holder. From now on, both sets of details match that patient.

    With `use_new_details`, the claim's values replace the record's.
    """
    with actor.write(Role.GRADER) as db:
        if shown.holder is None:
            raise RecordsError("No patient has that id any longer.")
        _close_conflict(actor, db, shown, Resolution.SAME_PERSON)
        record, claim = registry.copy_details(shown.holder), shown.conflict.claim
        if use_new_details:
            updated = replace(record, **{name: value for name, value in asdict(claim).items() if value})
            patients.update_patient(actor, db, shown.holder, updated)
            previous = replace(record, name=record.name or shown.holder_path_name)
            db.execute(schema.id_conflicts.update().filter_by(id=shown.conflict.id).values(asdict(previous)))


def register_other_person(actor: Actor, shown: OpenConflict, code: str, issuer: str) -> Patient:
    """Settle that the claim describes someone else, and register them under another id or an issuer."""
    with actor.write(Role.GRADER) as db:
        _close_conflict(actor, db, shown, Resolution.OTHER_PERSON)
        details = patients.validate_details(replace(shown.conflict.claim, code=code, issuer=issuer))
        holders = patients.find_by_code(db, details.code)
        if holders and text.fold_text(issuer) in ("", *(text.fold_text(each.issuer) for each in holders)):
            raise RecordsError("Another patient has that id. Give this person's own id, or its issuer.")
        patient = patients.insert_patient(actor, db, details)
        # The row holds this person's details, so erasing them must delete it.
        db.execute(schema.id_conflicts.update().filter_by(id=shown.conflict.id).values(patient_id=patient.id))
        return patient


def dismiss_claim(actor: Actor, shown: OpenConflict) -> None:
    """Settle that the claim is a mistake. Files with its details stay unassigned, and open no conflict."""
    with actor.write(Role.GRADER) as db:
        _close_conflict(actor, db, shown, Resolution.OTHER_PERSON)


def _load_conflict(db: Connection, conflict: IdConflict) -> OpenConflict:
    holders = patients.find_by_code(db, conflict.claim.code)
    holder = next((each for each in holders if each.id == conflict.patient_id), None)
    path_name = id_conflicts.find_path_name(db, holder.id) if holder and not holder.name else ""
    return OpenConflict(conflict, holder, path_name)


def _close_conflict(actor: Actor, db: Connection, shown: OpenConflict, resolution: Resolution) -> None:
    this = schema.id_conflicts.c.id == shown.conflict.id
    if [_load_conflict(db, each) for each in id_conflicts.find_conflicts(db, this)] != [shown]:
        raise ConflictError("Someone else has just changed this. Look at it again.")
    db.execute(schema.id_conflicts.update().where(this).values(resolution=resolution.value))
    patient_id = shown.conflict.patient_id
    actor.record_event(db, Action.CHANGED, f"id conflict settled: {resolution}", patient_id=patient_id)
