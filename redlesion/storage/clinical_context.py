"""Read and write the clinical context. Callers check the role and write the audit entry."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

from sqlalchemy import Connection, select

from redlesion.domain.clinical_context import ClinicalContext
from redlesion.storage.schema import context_entries, patient_attributes, photographs, visits


def load_contexts(db: Connection, visit_ids: Collection[int]) -> dict[int, ClinicalContext]:
    """Return the current context of each of `visit_ids`, in three queries. It may be empty."""
    records: dict[int, dict[str, Any]] = {visit_id: defaultdict(list) for visit_id in visit_ids}
    entries = select(context_entries).where(context_entries.c.visit_id.in_(visit_ids))
    for entry in db.execute(entries.order_by(context_entries.c.id)):
        records[entry.visit_id][entry.name] = entry.value
    attributes = (
        select(visits.c.id, patient_attributes.c.name, patient_attributes.c.value)
        .join(patient_attributes, patient_attributes.c.patient_id == visits.c.patient_id)
        .where(visits.c.id.in_(visit_ids))
    )
    for visit_id, name, value in db.execute(attributes.order_by(patient_attributes.c.id)):
        records[visit_id]["patient_attributes"].append((name, value))
    accessions = select(photographs.c.visit_id, photographs.c.accession_number).where(
        photographs.c.visit_id.in_(visit_ids), photographs.c.accession_number != ""
    )
    for visit_id, number in sorted({tuple(row) for row in db.execute(accessions)}):
        records[visit_id]["accession_numbers"].append(number)
    return {visit_id: ClinicalContext.from_record(record) for visit_id, record in records.items()}


def save_patient_attributes(db: Connection, patient_id: int, attributes: Mapping[str, str]) -> list[str]:
    """Insert or update `attributes`, by heading. An empty value keeps the stored one.

    Returns:
        The headings whose value changed.
    """
    stored = load_patient_attributes(db, patient_id)
    changed = {name: value for name, value in attributes.items() if value and value != stored.get(name)}
    for name, value in changed.items():
        key = {"patient_id": patient_id, "name": name}
        if name in stored:
            db.execute(patient_attributes.update().filter_by(**key).values(value=value))
        else:
            db.execute(patient_attributes.insert().values(**key, value=value))
    return list(changed)


def move_patient_attributes(db: Connection, duplicate_id: int, kept_id: int) -> None:
    """In a merge, copy to patient `kept_id` the attributes that only patient `duplicate_id` has."""
    merged = load_patient_attributes(db, duplicate_id) | load_patient_attributes(db, kept_id)
    save_patient_attributes(db, kept_id, merged)


def load_patient_attributes(db: Connection, patient_id: int) -> dict[str, str]:
    query = select(patient_attributes).filter_by(patient_id=patient_id).order_by(patient_attributes.c.id)
    return {row.name: row.value for row in db.execute(query)}
