"""Stored id conflicts: details that arrived with a patient id and contradict that id's holder."""

from dataclasses import asdict, dataclass, fields, replace
from datetime import datetime
from enum import StrEnum

from sqlalchemy import ColumnElement, Connection, select

from redlesion.domain.patient import PatientDetails, Sex
from redlesion.storage import text
from redlesion.storage.schema import arrival_labels, id_conflicts, photographs, visits


class Resolution(StrEnum):
    """How a conflict was settled. A settled conflict is kept, so that the same list cannot reopen it."""

    SAME_PERSON = "same person"
    OTHER_PERSON = "other person"


@dataclass(frozen=True)
class IdConflict:
    """`claim` contradicts the patient `patient_id`. `resolution` is None while the conflict is open."""

    id: int
    patient_id: int | None
    claim: PatientDetails
    source: str
    created_at: datetime
    resolution: Resolution | None


def find_conflicts(
    db: Connection, *conditions: ColumnElement[bool], limit: int | None = None
) -> list[IdConflict]:
    """Return the conflicts that meet `conditions` on the `id_conflicts` table, oldest first."""
    conflicts = []
    for row in db.execute(select(id_conflicts).where(*conditions).order_by(id_conflicts.c.id).limit(limit)):
        values = {field.name: getattr(row, field.name) for field in fields(PatientDetails)}
        claim = replace(PatientDetails(**values), sex=row.sex and Sex(row.sex))
        resolution = row.resolution and Resolution(row.resolution)
        conflicts.append(IdConflict(row.id, row.patient_id, claim, row.source, row.created_at, resolution))
    return conflicts


def find_by_code(db: Connection, code: str) -> list[IdConflict]:
    """Return the open and settled conflicts over the patient id `code`."""
    return find_conflicts(db, id_conflicts.c.folded_code == text.fold_text(code))


def insert_conflict(db: Connection, patient_id: int | None, claim: PatientDetails, source: str) -> None:
    values = {"patient_id": patient_id, "folded_code": text.fold_text(claim.code), "source": source}
    db.execute(id_conflicts.insert().values(asdict(claim) | values))


def find_path_name(db: Connection, patient_id: int) -> str:
    """Return the first name found in the path of one of the patient's photographs, or an empty string."""
    query = (
        select(arrival_labels.c.path_name)
        .join(photographs, photographs.c.id == arrival_labels.c.photograph_id)
        .join(visits, visits.c.id == photographs.c.visit_id)
        .where(visits.c.patient_id == patient_id, arrival_labels.c.path_name != "")
    )
    return db.scalar(query.order_by(arrival_labels.c.id).limit(1)) or ""
