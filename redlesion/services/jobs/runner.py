"""Run the background jobs of `storage.job_queue`."""

import logging
import pkgutil
import threading
import time
import uuid
from contextlib import suppress

from redlesion.services.jobs.handlers import HANDLERS
from redlesion.storage import job_queue
from redlesion.storage.errors import RecordsError, StoreError
from redlesion.storage.job_queue import QueuedJob
from redlesion.storage.store import Store

_POLL_SECONDS = 0.5
_STOP_TIMEOUT_SECONDS = 5
_log = logging.getLogger(__name__)


class JobRunner:
    """Runs one thread per kind of job, so that a slow kind does not delay the others."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._stopping = threading.Event()
        self._threads = [
            threading.Thread(target=self._poll_queue, args=(kind,), name=f"{kind} jobs", daemon=True)
            for kind in HANDLERS
        ]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        """Wait briefly for running jobs. One that outlives the process is retried when its lease expires."""
        self._stopping.set()
        deadline = time.monotonic() + _STOP_TIMEOUT_SECONDS
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def _poll_queue(self, kind: str) -> None:
        while not self._stopping.is_set():
            with suppress(StoreError):  # the job stays queued until the database is available
                if _run_next_job(self._store, kind):
                    continue
            self._stopping.wait(_POLL_SECONDS)


def run_due_jobs(store: Store, kind: str | None = None) -> None:
    """Run the due jobs of `kind`, or of every kind, in this thread. A job that fails stays queued."""
    while _run_next_job(store, kind):
        pass


def _run_next_job(store: Store, kind: str | None) -> bool:
    """Return False if no job was due."""
    worker = uuid.uuid4().hex
    if (job := job_queue.claim_job(store, worker, [kind] if kind else list(HANDLERS))) is None:
        return False
    finished = threading.Event()
    threading.Thread(target=_renew_lease_until, args=(finished, store, worker), daemon=True).start()
    try:
        run_again = pkgutil.resolve_name(HANDLERS[job.kind])(store, **job.payload)
    except Exception as error:
        _record_failure(store, job, error)
    else:
        job_queue.complete_job(store, job, run_again=bool(run_again))
    finally:
        finished.set()
    return True


def _renew_lease_until(finished: threading.Event, store: Store, worker: str) -> None:
    while not finished.wait(job_queue.LEASE_DURATION.total_seconds() / 3):
        with suppress(StoreError):
            job_queue.renew_lease(store, worker)


def _record_failure(store: Store, job: QueuedJob, error: Exception) -> None:
    message = describe_error(error)
    if message != job.error:
        _log.error("The %s job %d failed and will be retried. %s", job.kind, job.id, message)
    job_queue.fail_job(store, job, message)


def describe_error(error: Exception) -> str:
    """Return a RecordsError's message, or else the exception's type: other messages may hold patient data."""
    return str(error) if isinstance(error, RecordsError) else f"It raised {type(error).__name__}."
