"""Tracks which records a write transaction changes, so that derived tables are refreshed before commit.

Every INSERT, UPDATE and DELETE that SQLAlchemy builds on a table in `WATCHED` is observed, so the code
that writes does not report its changes. `redlesion.services` registers the handler that refreshes.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, Delete, Insert, Select, Table, Update, event, func, select

from redlesion.storage import schema

UNTRACKED = {"change_tracker": None}
"""Execution options for a statement or connection whose writes no derived table depends on."""

_PAGE_SIZE = 500


@dataclass
class Changes:
    """Keys of the changed records, before and after the change.

    Attributes:
        visit_ids: Visits whose row, photographs or readings changed.
        photograph_ids: Photographs whose results changed.
        patient_ids: Patients with a change that affects all of their visits.
        owner_ids: Patients who have, or had, a visit whose row changed.
        preference_names: Preferences that were set.
        followed_visit_ids: Visits whose referrals or letters changed, which leaves their summary valid.
        followed_patient_ids: Patients whose status or referrals changed, which does so too.
    """

    visit_ids: set[int] = field(default_factory=set)
    photograph_ids: set[int] = field(default_factory=set)
    patient_ids: set[int] = field(default_factory=set)
    owner_ids: set[int] = field(default_factory=set)
    preference_names: set[str] = field(default_factory=set)
    followed_visit_ids: set[int] = field(default_factory=set)
    followed_patient_ids: set[int] = field(default_factory=set)


WATCHED: dict[Table, dict[str, str]] = {
    schema.visits: {"id": "visit_ids", "patient_id": "owner_ids"},
    schema.photographs: {"visit_id": "visit_ids"},
    schema.readings: {"visit_id": "visit_ids"},
    schema.results: {"photograph_id": "photograph_ids"},
    schema.refiled_urgent: {"photograph_id": "photograph_ids"},
    schema.patients: {"id": "patient_ids"},
    schema.referrals: {"visit_id": "followed_visit_ids", "patient_id": "followed_patient_ids"},
    schema.letters: {"visit_id": "followed_visit_ids"},
    schema.patient_statuses: {"patient_id": "followed_patient_ids"},
    schema.absent_eyes: {"patient_id": "patient_ids"},
    schema.context_entries: {"visit_id": "visit_ids"},
    schema.patient_attributes: {"patient_id": "patient_ids"},
}
"""For each source table, the field of `Changes` that collects each key column."""

Handler = Callable[[Connection, Changes], None]
_handlers: list[Handler] = []


def register_handler(handler: Handler) -> None:
    """Call `handler(db, changes)` before every commit that changed a watched table."""
    _handlers.append(handler)


@contextmanager
def track_changes(db: Connection) -> Iterator[None]:
    """Track the writes on `db` within the block, and run the handlers if it exits without an exception."""
    db.execution_options(change_tracker=_Tracker(db))
    event.listen(db, "before_execute", _observe_statement)
    yield
    flush(db)


def flush(db: Connection) -> None:
    """Run the handlers now, for code that reads derived tables later in the same write transaction."""
    tracker: _Tracker | None = db.get_execution_options()["change_tracker"]
    if tracker and (changes := tracker.pop_changes()) != Changes():
        _run_handlers(db, changes)


def mark_stale(
    db: Connection,
    *,
    visit_ids: Iterable[int] = (),
    patient_ids: Iterable[int] = (),
    preference_names: Iterable[str] = (),
) -> None:
    """Report a change that is not a write to a watched table. The arguments are as in `Changes`."""
    tracker: _Tracker = db.get_execution_options()["change_tracker"]
    tracker.changes.visit_ids.update(visit_ids)
    tracker.changes.patient_ids.update(patient_ids)
    tracker.changes.preference_names.update(preference_names)


def has_stale_visits(db: Connection) -> bool:
    """Return whether a migration has queued visits that `refresh_stale_visits` can refresh."""
    return bool(_handlers and db.scalar(select(schema.untracked.c.id).limit(1)))


def refresh_stale_visits(db: Connection) -> None:
    """Refresh one page of the visits that a migration has queued in the `untracked` table."""
    queue = schema.untracked
    visit_ids = set(db.scalars(select(queue.c.visit_id).order_by(queue.c.id).limit(_PAGE_SIZE)))
    db.execute(queue.delete().where(queue.c.visit_id.in_(visit_ids)))
    _run_handlers(db, Changes(visit_ids))


def _run_handlers(db: Connection, changes: Changes) -> None:
    tracker = db.get_execution_options()["change_tracker"]
    db.execution_options(**UNTRACKED)
    for handler in _handlers:
        handler(db, changes)
    db.execution_options(change_tracker=tracker)


def _observe_statement(
    db: Connection,
    statement: object,
    multiparams: Sequence[Mapping[str, Any]],
    params: Mapping[str, Any],
    options: Mapping[str, Any],
) -> None:
    if isinstance(statement, Insert | Update | Delete) and statement.table in WATCHED:
        tracker = {**db.get_execution_options(), **options}["change_tracker"]
        if tracker:
            tracker.record_statement(statement, multiparams or [params])


class _Tracker:
    def __init__(self, db: Connection) -> None:
        self._db = db
        self.changes = Changes()
        self._max_ids: dict[Table, int] = {}  # before the first INSERT; ids only increase
        self._updated_ids: dict[Table, set[int]] = defaultdict(set)

    def record_statement(
        self, statement: Insert | Update | Delete, parameter_sets: Sequence[Mapping[str, Any]]
    ) -> None:
        """Record the keys that `statement` is about to overwrite or delete."""
        table = statement.table
        assert isinstance(table, Table)
        if isinstance(statement, Insert):
            if table not in self._max_ids:
                self._max_ids[table] = self._db.scalar(select(func.max(table.c.id))) or 0
            return
        query = _select_keys(table)
        if statement.whereclause is not None:
            query = query.where(statement.whereclause)
        for parameters in parameter_sets:
            row_ids = self._collect_keys(table, query, parameters)
            if isinstance(statement, Update):
                self._updated_ids[table].update(row_ids)

    def pop_changes(self) -> Changes:
        """Add the current keys of the inserted and updated rows, then return all keys and reset."""
        for table, max_id in self._max_ids.items():
            self._collect_keys(table, _select_keys(table).where(table.c.id > max_id))
        for table, updated_ids in self._updated_ids.items():
            for page in split_pages(sorted(updated_ids)):
                self._collect_keys(table, _select_keys(table).where(table.c.id.in_(page)))
        self._max_ids.clear()
        self._updated_ids.clear()
        changes, self.changes = self.changes, Changes()
        return changes

    def _collect_keys(
        self, table: Table, query: Select[Any], parameters: Mapping[str, Any] | None = None
    ) -> list[int]:
        rows = self._db.execute(query, parameters).mappings().all()
        for column, field_name in WATCHED[table].items():
            getattr(self.changes, field_name).update(row[column] for row in rows if row[column])
        return [row["id"] for row in rows]


def split_pages(ids: Sequence[int]) -> Iterator[Sequence[int]]:
    """Split `ids` into slices short enough for an SQL `IN` list."""
    return (ids[start : start + _PAGE_SIZE] for start in range(0, len(ids), _PAGE_SIZE))


def _select_keys(table: Table) -> Select[Any]:
    return select(*(table.c[name] for name in sorted({"id", *WATCHED[table]})))
