"""List visits by urgency. Every query uses an index and counts are capped, so time is independent of size."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, func, select, true

from redlesion.domain.grades import Grade
from redlesion.domain.outcomes import Outcome
from redlesion.domain.patient import Patient
from redlesion.domain.rules import ReferralReason
from redlesion.domain.visits import parse_grade
from redlesion.domain.workflow import ReviewStatus, Urgency
from redlesion.services.access import Actor
from redlesion.services.reading.loading import parse_reasons
from redlesion.services.reading.review import CLAIM_TIMEOUT
from redlesion.storage import text
from redlesion.storage.accounts import Role
from redlesion.storage.people import PATIENT_COLUMNS, build_patient
from redlesion.storage.schema import AnyRow, get_utc_now, patients, photographs, visit_words, visits

COUNT_LIMIT = 500
"""The cap on counts. Display such a count as "500+"."""

_SEARCH_COUNT_LIMIT = 50


class WorklistView(StrEnum):
    """SECOND and THIRD exclude visits that the requesting user has already read."""

    UNSIGNED = "unsigned"
    SECOND = "second reading"
    THIRD = "third reading"
    REFERRED = "referred"
    UNGRADABLE = "ungradable"
    UNASSIGNED = "unassigned"
    OVERDUE = "overdue"
    ALL = "all"


@dataclass(frozen=True)
class WorklistQuery:
    """`search` matches word prefixes. Empty `urgencies` matches all. Both dates are inclusive."""

    view: WorklistView = WorklistView.UNSIGNED
    search: str = ""
    urgencies: tuple[Urgency, ...] = ()
    since: date | None = None
    until: date | None = None


@dataclass(frozen=True)
class WorklistRow:
    """One visit. `file` is the name of its first photograph.

    While it is blinded, it has no findings and no outcome for any user, and `due` is the due date of
    the pending reading.
    """

    visit_id: int
    day: date
    patient: Patient | None
    file: str
    photographs: int
    review: ReviewStatus
    blinded: bool
    urgency: Urgency
    grade: Grade | None
    right_grade: Grade | None
    left_grade: Grade | None
    reasons: tuple[ReferralReason, ...]
    outcome: Outcome | None
    due: date | None
    has_referral_outcome: bool
    ungradable: bool
    incomplete: bool
    waiting: bool
    overdue: bool
    borderline: bool


@dataclass(frozen=True)
class WorklistPage:
    """One page of results. `total` is a lower bound on the number of visits, or the number if `is_exact`."""

    rows: tuple[WorklistRow, ...]
    total: int
    is_exact: bool


def get_page(actor: Actor, query: WorklistQuery, *, offset: int = 0, limit: int = 25) -> WorklistPage:
    """Return up to `limit` visits from `offset`, ordered by urgency and then by date, oldest first."""
    with actor.read(Role.GRADER) as db:
        id_query = _select_visit_ids(actor, db, query)
        fetch_limit = limit + (_SEARCH_COUNT_LIMIT if query.search else COUNT_LIMIT)
        ids = db.scalars(id_query.offset(max(offset, 0)).limit(fetch_limit)).all()
        total = offset + len(ids) if ids or not offset else _count_up_to(db, id_query, offset)
        file_names = select(photographs.c.file).where(photographs.c.visit_id == visits.c.id)
        file = file_names.order_by(photographs.c.id).limit(1).scalar_subquery().label("file")
        row_query = (
            select(visits, *PATIENT_COLUMNS, file).outerjoin(patients).where(visits.c.id.in_(ids[:limit]))
        )
        rows = {row.id: row for row in db.execute(row_query)}
        return WorklistPage(
            tuple(_build_row(rows[visit_id]) for visit_id in ids[:limit]), total, len(ids) < fetch_limit
        )


def count_visits(actor: Actor) -> dict[WorklistView, int]:
    """Count the visits in each view, up to COUNT_LIMIT."""
    with actor.read(Role.GRADER) as db:
        return {
            view: _count_up_to(db, _select_visit_ids(actor, db, WorklistQuery(view)), COUNT_LIMIT)
            for view in WorklistView
        }


def find_next_visit(
    actor: Actor, query: WorklistQuery, *, after: int | None = None, skipped: Collection[int] = ()
) -> int | None:
    """Return the id of the visit after `after`, or of the first if `after` is not listed; None if empty.

    Visits still being analysed are excluded. Visits that another user has open are ordered later, and
    those in `skipped` last.
    """
    with actor.read(Role.GRADER) as db:
        ready = (
            _select_visit_ids(actor, db, query)
            .where(visits.c.waiting.is_not(True), visits.c.photographs > 0)
            .add_columns(_is_open_elsewhere(actor))
        )
        rows = db.execute(ready.limit(COUNT_LIMIT)).all()
    ids = [visit_id for visit_id, _ in rows]
    if after in ids:
        index = ids.index(after)
        rows = [*rows[index + 1 :], *rows[:index]]
    return min(rows, key=lambda row: (row[0] in skipped, bool(row[1])))[0] if rows else None


def list_fast_lane(actor: Actor) -> list[int]:
    """Return the ids of up to COUNT_LIMIT unsigned visits in which the machine found nothing.

    The oldest is first, except that visits that another user has open are last.
    """
    with actor.read(Role.GRADER) as db:
        routine = _select_visit_ids(actor, db, WorklistQuery(urgencies=(Urgency.ROUTINE,)))
        query = routine.where(visits.c.machine_normal).add_columns(_is_open_elsewhere(actor))
        rows = db.execute(query.limit(COUNT_LIMIT)).all()
    return [visit_id for visit_id, _ in sorted(rows, key=lambda row: bool(row[1]))]


def _is_open_elsewhere(actor: Actor) -> ColumnElement[bool]:
    return (visits.c.opened_at > get_utc_now() - CLAIM_TIMEOUT) & (visits.c.opened_by != actor.name)


def _select_visit_ids(actor: Actor, db: Connection, query: WorklistQuery) -> Select[Any]:
    column = visits.c
    not_mine = (column.first_reader != actor.name) & (func.coalesce(column.second_reader, "") != actor.name)
    views: dict[WorklistView, ColumnElement[bool]] = {
        WorklistView.UNSIGNED: column.review == ReviewStatus.UNSIGNED.value,
        WorklistView.SECOND: (column.review == ReviewStatus.SECOND.value) & not_mine,
        WorklistView.THIRD: (column.review == ReviewStatus.DISPUTED.value) & not_mine,
        WorklistView.REFERRED: column.refer == true(),
        WorklistView.UNGRADABLE: column.ungradable == true(),
        WorklistView.UNASSIGNED: column.patient_id.is_(None),
        # Listing every urgency lets SQLite do one index range scan for each.
        WorklistView.OVERDUE: column.urgency.in_(list(Urgency)) & (column.due_on < date.today()),
        WorklistView.ALL: true(),
    }
    filters = [views[query.view]]
    if query.urgencies:
        filters.append(column.urgency.in_(query.urgencies))
    if query.since or query.until:
        filters.append(column.urgency.in_(list(Urgency)))
        filters.append(column.date.between(query.since or date.min, query.until or date.max))
    sort_date = column.due_on if query.view is WorklistView.OVERDUE else column.date
    matches, few = text.build_search_filter(db, visit_words, column.id, query.search)
    if few:  # disable the view's index, so that SQLite looks up the few matches by id
        filters = [func.coalesce(condition, False) for condition in filters]
    return select(column.id).where(*filters, *matches).order_by(column.urgency, sort_date, column.id)


def _count_up_to(db: Connection, ids: Select[Any], limit: int) -> int:
    return db.execute(
        select(func.count()).select_from(ids.order_by(None).limit(limit).subquery())
    ).scalar_one()


def _build_row(row: AnyRow) -> WorklistRow:
    return WorklistRow(
        row.id,
        row.date,
        build_patient(row) if row.patient_number else None,
        row.file or "",
        row.photographs,
        ReviewStatus(row.review),
        row.sealed,
        Urgency(row.urgency),
        parse_grade(row.grade),
        parse_grade(row.right_grade),
        parse_grade(row.left_grade),
        parse_reasons(row.reasons),
        row.outcome and Outcome(row.outcome),
        row.due_on or row.due,
        row.refer,
        row.ungradable,
        row.incomplete,
        row.waiting,
        row.due_on is not None and row.due_on < date.today(),
        row.borderline,
    )
