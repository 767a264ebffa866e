"""Find patients who are on no list, and list those whom an upgrade flagged for review."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, exists, select

from redlesion.domain.outcomes import Outcome
from redlesion.domain.patient import Patient
from redlesion.services import pagination
from redlesion.services.access import Actor
from redlesion.services.follow_up import recall
from redlesion.services.pagination import Listing
from redlesion.storage import people
from redlesion.storage.accounts import Role
from redlesion.storage.audit import Action
from redlesion.storage.schema import care_alerts, care_states, patients, referrals, untracked, visits
from redlesion.storage.store import Store

_PAGE_SIZE = 200


@dataclass(frozen=True)
class CareAlert:
    id: int
    patient: Patient
    message: str


def find_care_faults(store: Store) -> Iterator[str]:
    """Yield a sentence for each patient who is not on the list of their state, or lacks a referral."""
    with store.read() as db:
        if db.scalar(select(untracked.c.id).limit(1)):  # an interrupted upgrade resumes on the next opening
            return
        patient_ids = db.scalars(select(patients.c.id).order_by(patients.c.id)).all()
    for page in pagination.split_pages(patient_ids, _PAGE_SIZE):
        with store.read() as db:
            faults = list(_check_patients(db, page))
        yield from faults


def list_alerts(actor: Actor, *, offset: int = 0) -> Listing[CareAlert]:
    with actor.read(Role.GRADER) as db:
        query = select(care_alerts.c.id).order_by(care_alerts.c.id)
        return pagination.fetch_page(db, query, offset, lambda ids: load_alerts(db, ids))


def list_patient_alerts(actor: Actor, patient_id: int) -> list[CareAlert]:
    with actor.read(Role.GRADER) as db:
        return load_alerts(db, db.scalars(select(care_alerts.c.id).filter_by(patient_id=patient_id)).all())


def dismiss_alert(actor: Actor, alert: CareAlert) -> None:
    with actor.write(Role.GRADER) as db:
        db.execute(care_alerts.delete().filter_by(id=alert.id))
        actor.record_event(db, Action.CHANGED, "follow-up reviewed", patient_id=alert.patient.id)


def load_alerts(db: Connection, alert_ids: Sequence[int] | None = None) -> list[CareAlert]:
    """Return the alerts with `alert_ids`, or all of them, oldest first."""
    query = select(care_alerts, *people.PATIENT_COLUMNS).join_from(care_alerts, patients)
    if alert_ids is not None:
        query = query.where(care_alerts.c.id.in_(alert_ids))
    rows = db.execute(query.order_by(care_alerts.c.id))
    return [CareAlert(row.id, people.build_patient(row), row.message) for row in rows]


def _check_patients(db: Connection, patient_ids: Sequence[int]) -> Iterator[str]:
    indexed = {
        row.patient_id: (row.state, row.next_date)
        for row in db.execute(select(care_states).where(care_states.c.patient_id.in_(patient_ids)))
    }
    unreferred = select(visits.c.patient_id).where(
        visits.c.patient_id.in_(patient_ids),
        visits.c.signed_outcome.in_([outcome.value for outcome in Outcome if outcome.is_referral]),
        ~exists().where(referrals.c.visit_id == visits.c.id),
    )
    unreferred_ids = set(db.scalars(unreferred))
    for listed in recall.load_listed(db, patient_ids):
        name, care = f"Patient {listed.patient.full_code}", listed.care
        if listed.patient.id in unreferred_ids:
            yield f"{name} has a signed referral that is on no list."
        elif listed.patient.id not in indexed:
            yield f"{name} is in no state, and belongs on the list {care.state.label!r}."
        elif indexed[listed.patient.id] != (care.state, care.next_date):
            yield f"{name} has the wrong state or date, and belongs on the list {care.state.label!r}."
