"""Batches and the outcome of each imported file. Photographers see only their own, without grades."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum

from sqlalchemy import ColumnElement, Connection, func, select

from redlesion.domain.grades import Eye, Priority
from redlesion.domain.patient import Patient
from redlesion.domain.photos import PhotographState
from redlesion.domain.verdicts import Verdict
from redlesion.domain.visits import Visit
from redlesion.services.access import Actor
from redlesion.services.reading import unblinded, visits
from redlesion.storage import schema
from redlesion.storage.accounts import Role
from redlesion.storage.errors import NotFoundError
from redlesion.storage.schema import AnyRow, batches, jobs, photographs

_PAGE_SIZE = 50


class BatchKind(StrEnum):
    UPLOAD = "upload"
    IMPORT = "import"
    WATCH = "watched folder"
    RECEIVER = "DICOM receiver"
    REANALYSIS = "re-analysis"


@dataclass(frozen=True)
class Batch:
    """One import, with counts of all its files, those awaiting analysis and those not stored."""

    id: int
    kind: BatchKind
    created_at: datetime
    created_by: str
    file_count: int
    waiting_count: int
    rejected_count: int


@dataclass(frozen=True)
class BatchEntry:
    """One file's outcome. `verdict` is the model's; `duplicate` means that it was already stored.

    `is_urgent` means that a grader should look before the patient leaves. Photographers see it too.
    """

    file: str
    state: PhotographState
    reason: str | None
    duplicate: bool = False
    warnings: tuple[str, ...] = ()
    photograph_id: int | None = None
    visit_id: int | None = None
    patient: Patient | None = None
    eye: Eye | None = None
    verdict: Verdict | None = None
    day: date | None = None
    is_urgent: bool = False


def list_recent_batches(actor: Actor, *, limit: int = 10) -> list[Batch]:
    """Return the batches that `actor` may see, newest first."""
    with actor.read(Role.PHOTOGRAPHER) as db:
        query = (
            select(batches)
            .where(*_build_visibility_filter(actor, db))
            .order_by(batches.c.id.desc())
            .limit(limit)
        )
        return [_build_batch(db, row) for row in db.execute(query).all()]


def get_batch(actor: Actor, batch_id: int) -> Batch:
    with actor.read(Role.PHOTOGRAPHER) as db:
        return _build_batch(db, _get_batch_row(actor, db, batch_id))


def iterate_entries(actor: Actor, batch_id: int) -> Iterator[BatchEntry]:
    """Yield the batch's entries in import order, reading one page per transaction."""
    table, last = schema.entries, 0
    query = select(table, photographs.c.visit_id, jobs.c.id.label("job")).select_from(
        table.outerjoin(photographs).outerjoin(jobs)
    )
    while True:
        with actor.read(Role.PHOTOGRAPHER) as db:
            _get_batch_row(actor, db, batch_id)
            page = query.where(table.c.batch_id == batch_id, table.c.id > last)
            rows = db.execute(page.order_by(table.c.id).limit(_PAGE_SIZE)).all()
            with_grades = actor.query_role(db).includes(Role.GRADER)
            # A photographer never reads and gets no grade, but must learn that a result is urgent.
            load_visits = visits.load_visits if with_grades else unblinded.load_visits
            found = {
                visit.id: visit for visit in load_visits(db, {row.visit_id for row in rows if row.visit_id})
            }
        yield from (_build_entry(row, found.get(row.visit_id), with_grades) for row in rows)
        if len(rows) < _PAGE_SIZE:
            return
        last = rows[-1].id


def add_batch(actor: Actor, db: Connection, kind: BatchKind, pattern: str | None = None) -> int:
    added = batches.insert().values(kind=kind.value, created_by=actor.name, pattern=pattern)
    return db.execute(added.returning(batches.c.id)).scalar_one()


def list_recent_patterns(db: Connection) -> list[str]:
    """Return the ten most recently used path patterns: a clinic may have several cameras."""
    used = select(batches.c.pattern).where(batches.c.pattern.is_not(None)).group_by(batches.c.pattern)
    return list(db.scalars(used.order_by(func.max(batches.c.id).desc()).limit(10)))


def _build_visibility_filter(actor: Actor, db: Connection) -> list[ColumnElement[bool]]:
    return [] if actor.query_role(db).includes(Role.GRADER) else [batches.c.created_by == actor.name]


def _get_batch_row(actor: Actor, db: Connection, batch_id: int) -> AnyRow:
    row = db.execute(
        select(batches).where(batches.c.id == batch_id, *_build_visibility_filter(actor, db))
    ).first()
    if row is None:
        raise NotFoundError("You have no such batch.")
    return row


def _build_batch(db: Connection, row: AnyRow) -> Batch:
    table = schema.entries
    files, stored, waiting = db.execute(
        select(func.count(), func.count(table.c.photograph_id), func.count(jobs.c.id))
        .select_from(table.outerjoin(jobs, jobs.c.photograph_id == table.c.photograph_id))
        .where(table.c.batch_id == row.id)
    ).one()
    return Batch(row.id, BatchKind(row.kind), row.created_at, row.created_by, files, waiting, files - stored)


def _build_entry(row: AnyRow, visit: Visit | None, with_grade: bool) -> BatchEntry:
    if visit is None:
        return BatchEntry(row.file, PhotographState.REJECTED, row.reason)
    photo = next(photo for photo in visit.photographs if photo.id == row.photograph_id)
    state, reason = (PhotographState.FAILED, photo.failure) if photo.failure else (photo.state, photo.reason)
    verdict = photo.result.verdict if photo.result else None
    return BatchEntry(
        row.file,
        PhotographState.WAITING if row.job else state,
        reason,
        row.duplicate,
        (*photo.warnings, *filter(None, [row.reason])),
        photo.id,
        visit.id,
        visit.patient,
        photo.eye,
        verdict if with_grade else None,
        visit.day,
        bool(verdict and verdict.priority in (Priority.EMERGENCY, Priority.URGENT)),
    )
