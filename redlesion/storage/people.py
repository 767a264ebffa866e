"""Convert between `patients` rows and `Patient` objects."""

from collections.abc import Collection
from dataclasses import fields

from sqlalchemy import Connection, select

from redlesion.domain.patient import Patient, PatientDetails, Sex
from redlesion.storage.schema import AnyRow, patients

PATIENT_COLUMNS = (
    patients.c.id.label("patient_number"),
    patients.c.version.label("patient_version"),
    *(patients.c[field.name] for field in fields(PatientDetails)),
)


def build_patient(row: AnyRow) -> Patient:
    """Build a `Patient` from a row that was selected with `PATIENT_COLUMNS`."""
    details = {field.name: getattr(row, field.name) for field in fields(PatientDetails)}
    details["sex"] = row.sex and Sex(row.sex)
    return Patient(**details, id=row.patient_number, version=row.patient_version)


def load_patients(db: Connection, patient_ids: Collection[int]) -> dict[int, Patient]:
    """Return those of `patient_ids` that exist, by id."""
    rows = db.execute(select(*PATIENT_COLUMNS).where(patients.c.id.in_(patient_ids)))
    return {row.patient_number: build_patient(row) for row in rows}


def get_search_texts(patient: PatientDetails) -> list[str]:
    """Return the strings under which `patient` is indexed for search."""
    return [patient.code, patient.issuer, patient.name, str(patient.birth_date or "")]
