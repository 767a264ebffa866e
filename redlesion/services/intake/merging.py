"""Merge two records of one patient. Only an administrator's explicit action does this."""

from dataclasses import replace

from sqlalchemy import select

from redlesion.domain.patient import Patient
from redlesion.services import patients
from redlesion.services.access import Actor
from redlesion.services.follow_up import recall
from redlesion.services.reading import absence, refiling
from redlesion.storage import clinical_context, identity, schema
from redlesion.storage.accounts import Role
from redlesion.storage.audit import Action
from redlesion.storage.errors import ConflictError, RecordsError
from redlesion.storage.schema import entries, photographs, visits


def merge_patients(actor: Actor, duplicate: Patient, kept: Patient) -> Patient:
    """Move the visits of `duplicate`, with their signed readings, to `kept`, and delete `duplicate`.

    The two records may differ only in id and issuer.
    """
    with actor.write(Role.ADMINISTRATOR) as db:
        if [patients.get_patient(db, each.id) for each in (duplicate, kept)] != [duplicate, kept]:
            raise ConflictError("Someone else has just changed these patients' details. Look at them again.")
        if duplicate.id == kept.id:
            raise RecordsError("Choose the other record.")
        extra_details = replace(duplicate, issuer="")
        if conflicting_field := identity.find_difference(extra_details, kept):
            raise RecordsError(
                f"The two records differ in {conflicting_field}. If one is wrong, correct it first."
            )
        files = select(photographs.c.sha256).join(visits, visits.c.id == photographs.c.visit_id)
        if db.scalar(files.filter_by(patient_id=kept.id).intersect(files.filter_by(patient_id=duplicate.id))):
            raise RecordsError("Both records hold the same photograph. Erase one copy first.")
        absence.merge_absent_eyes(db, duplicate.id, kept.id)
        recall.transfer_follow_up(db, duplicate.id, kept.id)
        clinical_context.move_patient_attributes(db, duplicate.id, kept.id)
        for visit_id, day in db.execute(
            select(visits.c.id, visits.c.date).filter_by(patient_id=duplicate.id)
        ).all():
            target_visit_id = refiling.move_visit(db, visit_id, kept.id, day)
            actor.record_event(db, Action.CHANGED, "moved in", patient_id=kept.id, visit_id=target_visit_id)
        db.execute(entries.update().filter_by(patient_id=duplicate.id).values(patient_id=kept.id))
        db.execute(schema.patients.delete().filter_by(id=duplicate.id))
        for patient in (duplicate, kept):
            actor.record_event(
                db, Action.CHANGED, f"patient {duplicate.id} merged into {kept.id}", patient_id=patient.id
            )
        return patients.update_patient(actor, db, kept, identity.merge_details(kept, extra_details))
