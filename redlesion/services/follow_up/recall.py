"""List patients by care state, and record their status."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from sqlalchemy import Connection, Select, select

from redlesion.domain.care import CareState, CareSummary, PatientStatus
from redlesion.domain.patient import Patient
from redlesion.services import pagination
from redlesion.services.access import Actor
from redlesion.services.follow_up.care_records import load_care_summaries
from redlesion.services.pagination import Listing
from redlesion.storage import people
from redlesion.storage.accounts import Role
from redlesion.storage.audit import Action
from redlesion.storage.errors import NotFoundError, RecordsError
from redlesion.storage.schema import care_alerts, care_states, patient_statuses, referrals


@dataclass(frozen=True)
class ListedPatient:
    patient: Patient
    care: CareSummary


def list_patients(
    actor: Actor, state: CareState, since: date | None = None, until: date | None = None, *, offset: int = 0
) -> Listing[ListedPatient]:
    """List the patients in `state`, earliest next date first. `since` and `until` bound it, inclusively."""
    with actor.read(Role.GRADER) as db:
        query = select_patient_ids([state], since, until)
        return pagination.fetch_page(db, query, offset, lambda ids: load_listed(db, ids))


def get_care_summary(actor: Actor, patient_id: int) -> CareSummary:
    with actor.read(Role.GRADER) as db:
        return _get_summary(db, patient_id)


def set_status(actor: Actor, patient_id: int, status: PatientStatus, day: date) -> None:
    """Record `status` as of `day`. Any status but SCREENING suspends recall; none closes a referral."""
    if day > date.today():
        raise RecordsError("The date cannot lie in the future.")
    with actor.write(Role.GRADER) as db:
        last_visit = _get_summary(db, patient_id).last_visit
        if last_visit and day < last_visit.day:
            raise RecordsError(f"The patient was photographed after that date, on {last_visit.day}.")
        add_status(actor, db, patient_id, status, day)


def add_status(actor: Actor, db: Connection, patient_id: int, status: PatientStatus, day: date) -> None:
    """Append and audit a status without validating it."""
    row = {"patient_id": patient_id, "status": status.value, "date": day}
    db.execute(patient_statuses.insert(), row | {"recorded_by": actor.full_name or actor.name})
    actor.record_event(db, Action.CHANGED, "recall status", patient_id=patient_id)


def transfer_follow_up(db: Connection, from_patient_id: int, to_patient_id: int) -> None:
    """Move statuses, referrals and alerts in a merge. Every referral keeps its own state."""
    for table in (patient_statuses, referrals, care_alerts):
        db.execute(table.update().filter_by(patient_id=from_patient_id).values(patient_id=to_patient_id))


def select_patient_ids(states: Sequence[CareState], since: date | None, until: date | None) -> Select[Any]:
    """Build the query for the ids of the patients in `states`, ordered by next date."""
    column = care_states.c
    query = select(column.patient_id).where(column.state.in_([state.value for state in states]))
    if since or until:
        query = query.where(column.next_date.between(since or date.min, until or date.max))
    return query.order_by(column.next_date, column.patient_id)


def load_listed(db: Connection, patient_ids: Sequence[int]) -> list[ListedPatient]:
    """Return those of `patient_ids` that exist, in the same order."""
    patients, summaries = people.load_patients(db, patient_ids), load_care_summaries(db, patient_ids)
    return [ListedPatient(patients[each], summaries[each]) for each in patient_ids if each in patients]


def _get_summary(db: Connection, patient_id: int) -> CareSummary:
    if summary := load_care_summaries(db, [patient_id]).get(patient_id):
        return summary
    raise NotFoundError("That patient is no longer on record.")
