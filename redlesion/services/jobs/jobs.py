"""The persistent queue of photographs to analyse.

A job's `turn` is its index within its batch, and the lowest runs first, so a small upload overtakes a long
batch. A worker holds a job under a short lease, which expires if the worker dies. A job may therefore run
twice, but only its first result is stored.
"""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, Select, exists, func, literal, select

from redlesion.domain.analysis import Analysis
from redlesion.domain.grades import Eye
from redlesion.services.cameras import fitting
from redlesion.services.reading import refiling, visits
from redlesion.services.reading.results import add_result
from redlesion.storage import integrity
from redlesion.storage.job_queue import LEASE_DURATION
from redlesion.storage.originals import DAMAGED_FILE_MESSAGE
from redlesion.storage.schema import entries, get_utc_now, jobs, photographs, results
from redlesion.storage.store import Store

_LAST_TURN = 2**30
_IS_NOT_QUEUED = ~exists().where(jobs.c.photograph_id == photographs.c.id)


@dataclass(frozen=True)
class AnalysisJob:
    photograph_id: int
    sha256: str
    stated_eye: Eye | None = None


def enqueue_last(db: Connection, condition: ColumnElement[bool]) -> None:
    """Queue, at the lowest priority, each photograph that matches `condition` and is not queued."""
    rows = select(photographs.c.id, literal(_LAST_TURN)).where(condition, _IS_NOT_QUEUED)
    db.execute(jobs.insert().from_select(["photograph_id", "turn"], rows))


def enqueue_unless_analysed(db: Connection, photograph_id: int, *, turn: int) -> bool:
    """Queue a photograph at `turn` or earlier if it has no result or has failed. Return whether it is
    queued.
    """
    is_this_job = jobs.c.photograph_id == photograph_id
    if db.scalar(select(exists().where(is_this_job))):
        db.execute(jobs.update().where(is_this_job, jobs.c.turn > turn).values(turn=turn))
        return True
    failed = exists().where(photographs.c.id == photograph_id, photographs.c.failure.is_not(None))
    if not db.scalar(select(failed | ~exists().where(results.c.photograph_id == photograph_id))):
        return False
    db.execute(jobs.insert(), {"photograph_id": photograph_id, "turn": turn})
    return True


def enqueue_repaired(store: Store) -> None:
    """Queue each photograph that failed because its original was damaged, if the file is now intact."""
    failed_query = select(photographs.c.id, photographs.c.sha256).where(
        photographs.c.failure == DAMAGED_FILE_MESSAGE, _IS_NOT_QUEUED
    )
    with store.read() as db:
        rows = db.execute(failed_query).all()
    for turn, row in enumerate(row for row in rows if integrity.is_intact(store, row.sha256)):
        with store.write() as db:
            if db.execute(failed_query.where(photographs.c.id == row.id)).first():
                enqueue_unless_analysed(db, row.id, turn=turn)


def count_pending_jobs(store: Store, batch_ids: Collection[int] | None = None) -> int:
    """Count the queued photographs of `batch_ids`, or of all batches."""
    query = select(func.count()).select_from(jobs)
    if batch_ids is not None:
        batch_photograph_ids = select(entries.c.photograph_id).where(entries.c.batch_id.in_(batch_ids))
        query = query.where(jobs.c.photograph_id.in_(batch_photograph_ids))
    with store.read() as db:
        return db.execute(query).scalar_one()


def build_next_job_query(worker: str) -> Select[int, str, str | None]:
    """Select the next claimable job with an index scan, which skips only the leased jobs."""
    is_expired = (jobs.c.leased_until < get_utc_now()) & (jobs.c.worker != worker)
    sha256, stated_eye = (
        select(column).where(photographs.c.id == jobs.c.photograph_id).scalar_subquery()
        for column in (photographs.c.sha256, photographs.c.stated_eye)
    )
    return (
        select(jobs.c.photograph_id, sha256, stated_eye)
        .where(jobs.c.worker.is_(None) | is_expired)
        .order_by(jobs.c.turn, jobs.c.id.desc())
        .limit(1)
    )


def claim_job(store: Store, worker: str) -> AnalysisJob | None:
    query = build_next_job_query(worker)
    with store.read() as db:  # an idle worker polls, and should not take the write lock
        if db.execute(query).first() is None:
            return None
    with store.write() as db:
        if (row := db.execute(query).first()) is None:
            return None
        is_this_job = jobs.c.photograph_id == row.photograph_id
        db.execute(
            jobs.update()
            .where(is_this_job)
            .values(worker=worker, leased_until=get_utc_now() + LEASE_DURATION)
        )
        photograph_id, sha256, stated_eye = row
        return AnalysisJob(photograph_id, sha256, Eye(stated_eye) if stated_eye else None)


def renew_leases(store: Store, worker: str) -> None:
    with store.write() as db:
        db.execute(
            jobs.update().where(jobs.c.worker == worker).values(leased_until=get_utc_now() + LEASE_DURATION)
        )


def release_jobs(store: Store, worker: str) -> None:
    with store.read() as db:
        if not db.scalar(select(exists().where(jobs.c.worker == worker))):
            return
    with store.write() as db:
        db.execute(jobs.update().where(jobs.c.worker == worker).values(worker=None, leased_until=None))


def finish_job(store: Store, job: AnalysisJob, outcome: Analysis | str) -> None:
    """Store `outcome`: an analysis, or the reason for failure. A file that cannot be decoded is deleted."""
    with store.write_files() as db:
        if not db.execute(jobs.delete().where(jobs.c.photograph_id == job.photograph_id)).rowcount:
            return  # another worker finished first, or the photograph was erased
        visit, photo = visits.get_visit_and_photograph(db, job.photograph_id)
        unreadable = isinstance(outcome, Analysis) and outcome.width is None and outcome.reason
        if unreadable and not photo.results and not photo.read:
            patient_id = visits.get_audit_ids(visit)["patient_id"]
            unlinked = {"photograph_id": None, "patient_id": patient_id, "reason": unreadable}
            db.execute(entries.update().where(entries.c.photograph_id == photo.id).values(unlinked))
            store.originals.mark_pending([photo.sha256])
            refiling.delete_photograph(db, photo.id)
            return
        failure = outcome if isinstance(outcome, str) else None
        db.execute(photographs.update().where(photographs.c.id == photo.id).values(failure=failure))
        if isinstance(outcome, Analysis) and all(result.model != outcome.model for result in photo.results):
            add_result(db, photo.id, fitting.apply_camera(store, db, photo.id, outcome))
