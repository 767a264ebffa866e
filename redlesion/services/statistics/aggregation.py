"""Bring the aggregated statistics up to date with changed visits and patients."""

from collections.abc import Collection, Sequence

from sqlalchemy import Connection

from redlesion.domain.visits import Visit
from redlesion.services.follow_up.care_records import load_screening_visits
from redlesion.services.follow_up.referral_records import load_referrals
from redlesion.services.statistics import counting, tallies
from redlesion.storage.schema import disagreements, referrals


def update_statistics(db: Connection, visits: Sequence[Visit], patient_ids: Collection[int]) -> None:
    """Run before commit, after `update_follow_up` and with the same arguments."""
    visit_ids = [visit.id for visit in visits]
    own_referrals = load_referrals(db, referrals.c.visit_id, visit_ids)
    contributions = {
        visit.id: counting.compute_contribution(visit, own_referrals[visit.id]) for visit in visits
    }
    tallies.replace_contributions(db, "visit_id", contributions)

    screenings = load_screening_visits(db, patient_ids)
    first_visits = {
        patient_id: (screenings[patient_id][0].day, {counting.NEW_PATIENTS: 1})
        if screenings[patient_id]
        else None
        for patient_id in patient_ids
    }
    tallies.replace_contributions(db, "patient_id", first_visits)
    tallies.delete_orphaned_aggregates(db)

    db.execute(disagreements.delete().where(disagreements.c.visit_id.in_(visit_ids)))
    rows = [
        {"visit_id": visit.id, "reader": reading.reader, "date": visit.day}
        for visit in visits
        for reading in counting.list_overruled_readings(visit)
    ]
    if rows:
        db.execute(disagreements.insert(), rows)
