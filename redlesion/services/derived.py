"""Refreshes everything that is derived from visits. It runs once before each commit that changes one."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from sqlalchemy import Column, Connection, Select, select

from redlesion.domain.visits import Visit
from redlesion.domain.workflow import ReviewStatus
from redlesion.services.follow_up import tracking
from redlesion.services.reading import loading, summaries, unblinded
from redlesion.services.statistics import aggregation
from redlesion.storage import deliveries
from redlesion.storage.changes import Changes, split_pages
from redlesion.storage.schema import AnyRow, photographs, visits

_OPEN_STATUSES = (ReviewStatus.UNSIGNED, ReviewStatus.SECOND, ReviewStatus.DISPUTED)
_OPEN_VISITS = select(visits.c.id, visits.c.patient_id).where(visits.c.review.in_(_OPEN_STATUSES))


def refresh_derived_tables(db: Connection, changes: Changes) -> None:
    """Rewrite the summaries of the visits in `changes`, then their follow-up records and statistics."""
    visit_ids = set(changes.visit_ids)
    for query, key, values in (
        (select(photographs.c.visit_id), photographs.c.id, changes.photograph_ids),
        (select(visits.c.id), visits.c.patient_id, changes.patient_ids),
    ):
        visit_ids.update(row[0] for row in _select_rows(db, query, key, values))

    patient_ids = changes.patient_ids | changes.owner_ids | changes.followed_patient_ids
    refreshed_ids = defaultdict(set)
    for page in split_pages(sorted(visit_ids)):
        refreshed, deleted_owner_ids = summaries.refresh_summaries(db, page)
        patient_ids |= deleted_owner_ids
        _update_dependents(db, refreshed)
        for visit in refreshed:
            if visit.patient:
                refreshed_ids[visit.patient.id].add(visit.id)

    # An open visit's proposal also depends on the clinic's settings and on the patient's earlier visits.
    if changes.preference_names & {loading.OUTCOME_TABLE, loading.READING_POLICY}:
        open_ids = list(db.scalars(_OPEN_VISITS))
    else:
        rows = _select_rows(db, _OPEN_VISITS, visits.c.patient_id, {*patient_ids, *refreshed_ids})
        open_ids = [row.id for row in rows if refreshed_ids.get(row.patient_id) != {row.id}]
    for page in split_pages(open_ids):
        _update_dependents(db, summaries.refresh_outdated_summaries(db, page))

    # Not rewriting these summaries keeps the visits' versions, so a reader with one open can still sign.
    rows = _select_rows(db, select(visits.c.id), visits.c.patient_id, changes.followed_patient_ids)
    for page in split_pages(sorted({*changes.followed_visit_ids, *(row.id for row in rows)} - visit_ids)):
        _update_follow_up(db, unblinded.load_visits(db, page))

    for page in split_pages(sorted(patient_ids - refreshed_ids.keys())):
        _update_follow_up(db, [], page)


def _update_follow_up(db: Connection, changed: Sequence[Visit], patient_ids: Collection[int] = ()) -> None:
    patient_ids = {*patient_ids, *(visit.patient.id for visit in changed if visit.patient)}
    tracking.update_follow_up(db, changed, patient_ids)
    aggregation.update_statistics(db, changed, patient_ids)


def _update_dependents(db: Connection, changed: Sequence[Visit]) -> None:
    _update_follow_up(db, changed)
    if changed:
        deliveries.update_deliveries(db, changed)


def _select_rows(db: Connection, query: Select[Any], key: Column[Any], values: set[int]) -> Iterator[AnyRow]:
    for page in split_pages(sorted(values)):
        yield from db.execute(query.where(key.in_(page))).all()
