"""Moves and deletes photographs. Callers have checked the user's role, and write the audit event.

A reading is about one person, so it never follows a photograph to another patient. It stays with its
visit, which becomes unsigned, or withdrawn if no photograph is left. Only an urgent outcome is carried
over, so that the correct patient is at the top of the worklist.
"""

from datetime import date

from sqlalchemy import Connection

from redlesion.services.reading import unblinded, visits
from redlesion.storage import schema
from redlesion.storage.schema import photographs, refiled_urgent


def move_photograph(
    db: Connection, photograph_id: int, patient_id: int | None, day: date, *, same_person: bool = False
) -> int:
    """Move a photograph to the visit of `patient_id` on `day`, and return that visit's id.

    `same_person` means that the old and the new patient are two records of one person.
    """
    visit = unblinded.get_photograph_visit(db, photograph_id)
    update = photographs.update().filter_by(id=photograph_id)
    same_person |= visit.patient is None or visit.patient.id == patient_id
    db.execute(update.values(caution=None))
    if not same_person:  # the accession number identifies the other patient's order
        db.execute(update.values(accession_number=None))
    elif len(visit.photographs) == 1:
        return move_visit(db, visit.id, patient_id, day)
    target_id = visits.get_or_create_visit_id(db, patient_id, day)
    db.execute(update.values(visit_id=target_id))
    if visit.get_photograph(photograph_id).read and visit.signed_plan:
        db.execute(refiled_urgent.delete().filter_by(photograph_id=photograph_id))
        if (outcome := visit.signed_plan.outcome).is_urgent:  # any other outcome may be blinded
            db.execute(refiled_urgent.insert().values(photograph_id=photograph_id, outcome=outcome))
    return target_id


def move_visit(db: Connection, visit_id: int, patient_id: int | None, day: date) -> int:
    """Move a visit with its readings to another record or date of the same person.

    It is merged into any visit that the patient has on `day`. Returns the id of the resulting visit.
    """
    visit, table = unblinded.get_visit(db, visit_id), schema.visits
    target_id = visits.find_visit_id(db, patient_id, day) or visit_id
    update = table.update().filter_by(id=target_id)
    if target_id == visit_id:
        db.execute(update.values(patient_id=patient_id, date=day))
        return target_id
    for child in schema.metadata.sorted_tables:
        if "visit_id" in child.c and child.c.visit_id.references(table.c.id):
            db.execute(child.update().filter_by(visit_id=visit_id).values(visit_id=target_id))
    if visit.second_requested:
        db.execute(update.values(second_wanted=True))
    if visit.referral_disclosed:
        db.execute(update.values(referral_disclosed=True))
    db.execute(table.delete().filter_by(id=visit_id))
    return target_id


def delete_photograph(db: Connection, photograph_id: int) -> None:
    """Delete a photograph permanently. The visit's readings are deleted with its last photograph."""
    visit = unblinded.get_photograph_visit(db, photograph_id)
    db.execute(photographs.delete().filter_by(id=photograph_id))
    covers_refiled = any(reading.photographs.keys() - visit.photograph_eyes for reading in visit.readings)
    if len(visit.photographs) == 1 and not covers_refiled:
        db.execute(schema.readings.delete().filter_by(visit_id=visit.id))
