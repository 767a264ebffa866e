"""The persistent queue of background jobs other than analyses, with leases and exponential backoff.

A job is enqueued in the transaction that makes it necessary, so a crash cannot lose it. It runs at
least once, and is retried until it succeeds.
"""

import json
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, select

from redlesion.storage.database import Database
from redlesion.storage.schema import AnyRow, get_utc_now
from redlesion.storage.schema.queue import background_jobs

LEASE_DURATION = timedelta(seconds=10)
"""A job whose worker has not renewed its lease for this long can be claimed by another."""

INITIAL_BACKOFF = timedelta(seconds=5)
MAX_BACKOFF = timedelta(minutes=15)
_COLUMNS = background_jobs.c


@dataclass(frozen=True)
class QueuedJob:
    """`attempts` counts consecutive failures, and `error` describes the last one.

    `version` is incremented whenever the job is enqueued again.
    """

    id: int
    kind: str
    payload: dict[str, Any]
    attempts: int
    run_at: datetime
    error: str | None
    version: int


def enqueue_job(db: Connection, kind: str, **payload: int | str) -> None:
    """Make the job with this `kind` and `payload` due now. If it is running, it runs again afterwards.

    Args:
        db: A write transaction.
        kind: A key of `services.jobs.handlers.HANDLERS`.
        payload: The handler's keyword arguments. They outlive an erasure, so pass ids only.
    """
    key = {"kind": kind, "payload": json.dumps(payload, sort_keys=True)}
    schedule = {"attempts": 0, "run_at": get_utc_now()}
    update = background_jobs.update().filter_by(**key).values(version=_COLUMNS.version + 1, **schedule)
    if not db.execute(update).rowcount:
        db.execute(background_jobs.insert().values(version=0, **key, **schedule))


def list_jobs(db: Connection, kind: str | None = None) -> list[QueuedJob]:
    """Return the unfinished jobs of `kind`, or of every kind, oldest first."""
    query = select(background_jobs).order_by(_COLUMNS.id)
    return [_build_job(row) for row in db.execute(query.filter_by(kind=kind) if kind else query)]


def has_untried_jobs(database: Database) -> bool:
    """Return whether any job is queued or running that has not failed since it was enqueued."""
    with database.read() as db:
        return db.scalar(select(_COLUMNS.id).filter_by(attempts=0).limit(1)) is not None


def claim_job(database: Database, worker: str, kinds: Collection[str]) -> QueuedJob | None:
    """Lease to `worker` the job of one of `kinds` that has been due longest, if there is one."""
    current_time = get_utc_now()
    is_available = _COLUMNS.worker.is_(None) | (_COLUMNS.leased_until < current_time)
    query = (
        select(background_jobs)
        .where(_COLUMNS.kind.in_(kinds), _COLUMNS.run_at <= current_time, is_available)
        .order_by(_COLUMNS.run_at, _COLUMNS.id)
        .limit(1)
    )
    with database.read() as db:  # an idle worker polls, and should not take the write lock
        if db.execute(query).first() is None:
            return None
    with database.write() as db:
        if (row := db.execute(query).first()) is None:
            return None
        lease = {"worker": worker, "leased_until": get_utc_now() + LEASE_DURATION}
        db.execute(background_jobs.update().filter_by(id=row.id).values(lease))
        return _build_job(row)


def renew_lease(database: Database, worker: str) -> None:
    with database.write() as db:
        held = background_jobs.update().filter_by(worker=worker)
        db.execute(held.values(leased_until=get_utc_now() + LEASE_DURATION))


def complete_job(database: Database, job: QueuedJob, *, run_again: bool = False) -> None:
    """Delete `job`, unless `run_again` is set or it was enqueued again while it ran."""
    with database.write() as db:
        if not run_again:
            db.execute(background_jobs.delete().filter_by(id=job.id, version=job.version))
        _release_job(db, job, attempts=0, run_at=get_utc_now(), error=None)


def fail_job(database: Database, job: QueuedJob, error: str) -> None:
    """Record `error` and schedule a retry, which is immediate if `job` was enqueued again while it ran."""
    backoff = min(INITIAL_BACKOFF * 2 ** min(job.attempts, 20), MAX_BACKOFF)
    with database.write() as db:
        unchanged = background_jobs.update().filter_by(id=job.id, version=job.version)
        db.execute(unchanged.values(attempts=job.attempts + 1, run_at=get_utc_now() + backoff))
        _release_job(db, job, error=error)


def _release_job(db: Connection, job: QueuedJob, **values: Any) -> None:
    db.execute(background_jobs.update().filter_by(id=job.id).values(worker=None, leased_until=None, **values))


def _build_job(row: AnyRow) -> QueuedJob:
    return QueuedJob(
        row.id, row.kind, json.loads(row.payload), row.attempts, row.run_at, row.error, row.version
    )
