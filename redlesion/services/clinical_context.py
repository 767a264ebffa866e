"""Read and edit a visit's clinical context."""

from dataclasses import replace
from datetime import date

from sqlalchemy import Connection

from redlesion.domain.clinical_context import ClinicalContext
from redlesion.domain.patient import Patient
from redlesion.domain.visits import Visit
from redlesion.services.access import Actor
from redlesion.services.reading import visits
from redlesion.storage import schema, text
from redlesion.storage.accounts import Role
from redlesion.storage.audit import Action
from redlesion.storage.clinical_context import load_contexts

MAX_NOTE_LENGTH = 500

_EDITABLE_FIELDS = ("right_acuity", "left_acuity", "dilated", "pregnant", "note")


def get_context(actor: Actor, visit_id: int) -> tuple[Patient | None, ClinicalContext]:
    """Return the visit's patient and current context. A photographer is limited to today's visits."""
    with actor.write(Role.PHOTOGRAPHER) as db:
        visit = get_visit_in_clinic(actor, db, visit_id)
        actor.record_event(db, Action.VIEWED, "clinical context", **visits.get_audit_ids(visit))
        return visit.patient, load_contexts(db, [visit_id])[visit_id]


def update_context(actor: Actor, visit_id: int, original: ClinicalContext, edited: ClinicalContext) -> None:
    """Store the editable fields in which `edited` differs from `original`, the context that was shown.

    Other fields keep their stored values, so two people who edit different fields lose nothing.
    """
    with actor.write(Role.PHOTOGRAPHER) as db:
        visit = get_visit_in_clinic(actor, db, visit_id)
        note = text.clean_paragraph(edited.note, "note", MAX_NOTE_LENGTH)
        before, after = original.to_record(), replace(edited, note=note).to_record()
        if changed := [name for name in _EDITABLE_FIELDS if before[name] != after[name]]:
            for name in changed:
                entry = {"visit_id": visit_id, "name": name, "value": after[name], "recorded_by": actor.name}
                db.execute(schema.context_entries.insert().values(entry))
            detail = f"clinical context: {', '.join(changed)}".replace("_", " ")
            actor.record_event(db, Action.CHANGED, detail, **visits.get_audit_ids(visit))


def get_visit_in_clinic(actor: Actor, db: Connection, visit_id: int) -> Visit:
    """Return the visit. Unless it is today's, `actor` must be a grader."""
    visit = visits.get_visit(db, visit_id)
    if visit.day != date.today():
        actor.require_role(db, Role.GRADER)
    return visit
