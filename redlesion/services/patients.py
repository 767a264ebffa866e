"""Search, register, correct and erase patients."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from datetime import date
from typing import Any

from sqlalchemy import ColumnElement, Connection, select

from redlesion.domain.patient import Patient, PatientDetails
from redlesion.domain.visits import Visit
from redlesion.services.access import Actor
from redlesion.services.reading import visits
from redlesion.storage import identity, originals, people, schema, text
from redlesion.storage.accounts import Role
from redlesion.storage.audit import Action
from redlesion.storage.errors import ConflictError, NotFoundError, RecordsError
from redlesion.storage.schema import patient_words, patients, photographs
from redlesion.storage.store import Store


@dataclass(frozen=True)
class PatientHistory:
    """A patient with their visits, oldest first."""

    patient: Patient
    visits: tuple[Visit, ...]


def search_patients(actor: Actor, words: str = "", *, limit: int = 20) -> list[Patient]:
    """Match word prefixes in the id, name and birth date. Exact id matches come first, then the newest."""
    with actor.read(Role.PHOTOGRAPHER) as db:
        conditions, _ = text.build_search_filter(db, patient_words, patients.c.id, words)
        exact = find_by_full_code(db, words)
        other_patients = [
            patient for patient in _query_patients(db, *conditions, limit=limit) if patient not in exact
        ]
        return [*exact, *other_patients][:limit]


def register_patient(actor: Actor, details: PatientDetails) -> Patient:
    with actor.write(Role.PHOTOGRAPHER) as db:
        return insert_patient(actor, db, details)


def get_history(actor: Actor, patient_id: int) -> PatientHistory:
    with actor.write(Role.GRADER) as db:
        patient = get_patient(db, patient_id)
        actor.record_event(db, Action.VIEWED, "history", patient_id=patient_id)
        found = visits.load_visits(db, _list_visit_ids(db, patient_id))
        return PatientHistory(patient, tuple(found))


def correct_details(actor: Actor, patient: Patient, details: PatientDetails) -> Patient:
    """Update the details. Raises ConflictError if the record has changed since `patient` was loaded."""
    with actor.write(Role.GRADER) as db:
        if get_patient(db, patient.id).version != patient.version:
            raise ConflictError("Someone else has just changed this patient's details. Look at them again.")
        return update_patient(actor, db, patient, details)


def erase_patient(actor: Actor, patient_id: int) -> None:
    """Permanently delete the patient with their visits, photographs, results and readings."""
    with actor.write(Role.ADMINISTRATOR, files=True) as db:
        get_patient(db, patient_id)
        owned_by_patient = photographs.c.visit_id.in_(_list_visit_ids(db, patient_id))
        digests = db.scalars(select(photographs.c.sha256).where(owned_by_patient)).all()
        mark_erased(actor.store, db, digests)
        db.execute(patients.delete().where(patients.c.id == patient_id))
        actor.record_event(
            db, Action.ERASED, f"patient with {len(digests)} photographs", patient_id=patient_id
        )
    actor.store.compact()


def mark_erased(store: Store, db: Connection, digests: Collection[str]) -> None:
    """Record a tombstone for each SHA-256 digest, and delete the files that no other patient references.

    `db` must be a write transaction that may change files.
    """
    store.originals.mark_pending(digests)
    for sha256 in digests:
        db.execute(schema.erased.insert().values(mark=_compute_tombstone(sha256)))


def was_erased(store: Store, data: bytes) -> bool:
    with store.read() as db:
        tombstones = select(schema.erased.c.id).filter_by(
            mark=_compute_tombstone(originals.compute_sha256(data))
        )
        return db.execute(tombstones).first() is not None


def get_patient(db: Connection, patient_id: int) -> Patient:
    for patient in _query_patients(db, patients.c.id == patient_id):
        return patient
    raise NotFoundError("That patient is no longer on record.")


def find_by_code(db: Connection, code: str) -> list[Patient]:
    """Return the patients whose id is `code`, ignoring case: at most one for each issuer."""
    return _query_patients(db, patients.c.folded_code == text.fold_text(code), limit=None)


def find_by_full_code(db: Connection, full_code: str) -> list[Patient]:
    """Return the patients that match an id, or an id with its issuer such as `1001 (NORTH)`."""
    issued = find_by_code(db, full_code.partition(" (")[0]) if " (" in full_code else []
    return find_by_code(db, full_code) or [
        each for each in issued if text.fold_text(each.full_code) == text.fold_text(full_code)
    ]


def find_unique_patient(db: Connection, full_code: str) -> Patient | None:
    found = find_by_full_code(db, full_code)
    if len(found) > 1:
        choices = " or ".join(f'"{patient.full_code}"' for patient in found)
        raise RecordsError(f"Several patients have that id. Give its issuer too: {choices}.")
    return found[0] if found else None


def filter_existing_codes(db: Connection, folded_codes: Collection[str]) -> set[str]:
    return set(db.scalars(select(patients.c.folded_code).where(patients.c.folded_code.in_(folded_codes))))


def describe_similar_code(db: Connection, code: str) -> str | None:
    """Explain why a new patient with id `code` may duplicate an existing one.

    Returns:
        A relative clause for a message ("whose id ..."), or None if no id is similar.
    """
    padded = {code.lstrip("0").zfill(width) for width in range(1, 21)} if code.isdigit() else set()
    if found := filter_existing_codes(db, {text.fold_text(code), *padded}):
        if text.fold_text(code) in found:
            return "whose id another patient has from another issuer"
        return "whose id differs from another's only in leading zeros"
    return None


def is_valid_birth_date(day: date) -> bool:
    return date(1900, 1, 1) <= day <= date.today()


def validate_details(details: PatientDetails) -> PatientDetails:
    code, name = text.clean_line(details.code, "patient id", 64), text.clean_line(details.name, "name")
    if not code:
        raise RecordsError("A patient needs an id.")
    if details.birth_date and not is_valid_birth_date(details.birth_date):
        raise RecordsError("The birth date must lie between 1900 and today.")
    issuer = text.clean_line(details.issuer, "issuer", 64)
    address, doctor = (
        text.clean_paragraph(details.address, "address", 500),
        text.clean_paragraph(details.doctor, "doctor", 500),
    )
    return PatientDetails(code, name, details.birth_date, issuer, details.sex, address, doctor)


def insert_patient(actor: Actor, db: Connection, details: PatientDetails) -> Patient:
    statement = patients.insert().values(_build_row(db, details, None)).returning(patients.c.id)
    patient = get_patient(db, db.execute(statement).scalar_one())
    text.update_word_index(db, patient_words, patient.id, people.get_search_texts(patient))
    actor.record_event(db, Action.ADDED, "patient", patient_id=patient.id)
    return patient


def update_patient(actor: Actor, db: Connection, patient: Patient, details: PatientDetails) -> Patient:
    columns = _build_row(db, details, patient.id)
    changed = [name for name in asdict(validate_details(details)) if columns[name] != getattr(patient, name)]
    if not changed:
        return patient
    db.execute(
        patients.update().where(patients.c.id == patient.id), columns | {"version": patient.version + 1}
    )
    patient = get_patient(db, patient.id)
    text.update_word_index(db, patient_words, patient.id, people.get_search_texts(patient))
    actor.record_event(db, Action.CHANGED, ", ".join(changed), patient_id=patient.id)
    return patient


def _compute_tombstone(sha256: str) -> str:
    return originals.compute_sha256(sha256.encode())


def _build_row(db: Connection, details: PatientDetails, patient_id: int | None) -> dict[str, Any]:
    details = validate_details(details)
    other_patients = {each.id: text.fold_text(each.issuer) for each in find_by_code(db, details.code)}
    current_issuer = other_patients.pop(patient_id or 0, None)
    if current_issuer is None:
        identity.reject_placeholder_id(details.code)
    issuer = text.fold_text(details.issuer)
    # A further holder of an id needs an issuer that no other holder has.
    if issuer != current_issuer and other_patients and issuer in ("", *other_patients.values()):
        raise RecordsError("Another patient already has that id.")
    return asdict(details) | {"folded_code": text.fold_text(details.code)}


def _query_patients(db: Connection, *conditions: ColumnElement[bool], limit: int | None = 1) -> list[Patient]:
    query = select(*people.PATIENT_COLUMNS).where(*conditions).order_by(patients.c.id.desc()).limit(limit)
    return [people.build_patient(row) for row in db.execute(query)]


def _list_visit_ids(db: Connection, patient_id: int) -> list[int]:
    table = schema.visits
    return list(db.scalars(select(table.c.id).filter_by(patient_id=patient_id).order_by(table.c.date)))
