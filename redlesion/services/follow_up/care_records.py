"""Load the inputs of `derive_care_summary`, and index its result. Callers check authorisation."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from sqlalchemy import Connection, bindparam, select

from redlesion.domain.care import (
    CareSummary,
    PatientStatus,
    ScreeningVisit,
    StatusRecord,
    derive_care_summary,
    is_screening_visit,
)
from redlesion.domain.outcomes import Outcome
from redlesion.domain.workflow import ReviewStatus
from redlesion.services.follow_up.referral_records import load_referrals
from redlesion.services.reading.summaries import READING_DEADLINE
from redlesion.storage.schema import care_states, patient_statuses, patients, referrals, visits

_VISIT_COLUMNS = ("id", "patient_id", "date", "review", "retina", "outcome", "due")


def load_care_summaries(db: Connection, patient_ids: Collection[int]) -> dict[int, CareSummary]:
    """Derive the summary of each of `patient_ids` that exists."""
    screenings = load_screening_visits(db, patient_ids)
    own_referrals = load_referrals(db, referrals.c.patient_id, patient_ids)
    status_rows = db.execute(select(patient_statuses).where(patient_statuses.c.patient_id.in_(patient_ids)))
    statuses = {
        row.patient_id: StatusRecord(PatientStatus(row.status), row.date, row.recorded_at)
        for row in sorted(status_rows, key=lambda row: row.id)
    }
    return {
        patient_id: derive_care_summary(
            next(reversed(screenings[patient_id]), None), own_referrals[patient_id], statuses.get(patient_id)
        )
        for patient_id in db.scalars(select(patients.c.id).where(patients.c.id.in_(patient_ids)))
    }


def load_screening_visits(db: Connection, patient_ids: Collection[int]) -> dict[int, list[ScreeningVisit]]:
    """Return each patient's screening visits, oldest first, from the visits' blinded summary columns."""
    screenings = defaultdict(list)
    query = select(*(visits.c[name] for name in _VISIT_COLUMNS)).where(visits.c.patient_id.in_(patient_ids))
    for row in sorted(db.execute(query), key=lambda row: row.date):
        review = ReviewStatus(row.review)
        if is_screening_visit(review, has_retina=row.retina, has_patient=True):
            outcome = Outcome(row.outcome) if review is ReviewStatus.SIGNED else None
            due = row.due or row.date + READING_DEADLINE
            screenings[row.patient_id].append(ScreeningVisit(row.id, row.date, outcome, due))
    return screenings


def index_care_summaries(db: Connection, summaries: Mapping[int, CareSummary]) -> None:
    """Write `summaries` to `care_states` and, unless referred, to the last visit's `due_on`."""
    if not summaries:
        return
    db.execute(care_states.delete().where(care_states.c.patient_id.in_(summaries)))
    rows = [
        {"patient_id": patient_id, "state": summary.state.value, "next_date": summary.next_date}
        for patient_id, summary in summaries.items()
    ]
    db.execute(care_states.insert(), rows)
    db.execute(visits.update().where(visits.c.patient_id.in_(summaries)).values(due_on=None))
    due_dates = [
        {"visit": summary.last_visit.id, "day": summary.next_date}
        for summary in summaries.values()
        if summary.last_visit and summary.next_date and not summary.open_referrals
    ]
    if due_dates:
        statement = visits.update().where(visits.c.id == bindparam("visit"))
        db.execute(statement.values(due_on=bindparam("day", type_=visits.c.due_on.type)), due_dates)
