"""Process the job queues. Any number of workers, in any processes, may share a store."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Collection
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from functools import cache
from typing import Self

from redlesion.domain.analysis import Analysis
from redlesion.services.jobs import jobs
from redlesion.services.jobs.executors import ChildProcess, Executor
from redlesion.services.jobs.jobs import AnalysisJob
from redlesion.services.jobs.runner import JobRunner, describe_error
from redlesion.services.jobs.tasks import AnalysisError, EngineError
from redlesion.storage import job_queue
from redlesion.storage.errors import DamagedOriginalError, RecordsError, StoreError
from redlesion.storage.store import Store

_POLL_SECONDS = 0.1  # while the queue is empty
_INITIAL_BACKOFF_SECONDS = 2  # doubles after each consecutive error
_MAX_BACKOFF_SECONDS = 30
_REPAIR_POLL_SECONDS = 60  # for damaged originals that have been repaired
_log = logging.getLogger(__name__)


class Worker:
    """Feeds analyses to an executor from a thread, stores the results, and runs the other background jobs.

    A file is marked as failed only if it fails, a known good photograph then succeeds, and the file fails
    again in isolation. Any other error leaves the job queued, sets `error_message` and is retried.
    """

    def __init__(self, store: Store, executor: Executor | None = None) -> None:
        self.error_message: str | None = None
        self._store = store
        self._executor = executor or ChildProcess()
        self._job_runner = JobRunner(store)
        self._name = uuid.uuid4().hex
        self._running: dict[Future[Analysis], AnalysisJob] = {}
        self._failed_jobs: list[AnalysisJob] = []
        self._deferred_error: EngineError | None = None
        self._backoff_seconds = _INITIAL_BACKOFF_SECONDS
        self._renewed_at = time.monotonic()
        self._next_repair_check = 0.0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run_loop, name="worker", daemon=True)

    def start(self) -> Self:
        with suppress(StoreError):  # before the thread starts, so that `drain_queue` sees them
            self._enqueue_repaired()
        self._thread.start()
        self._job_runner.start()
        return self

    def stop(self) -> None:
        """Stop, and return unfinished analyses to the queue."""
        self._stopping.set()
        self._thread.join()
        self._executor.close()
        self._job_runner.stop()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def drain_queue(
        self, progress: Callable[[int], object] | None = None, batch_ids: Collection[int] | None = None
    ) -> None:
        """Block until `batch_ids` are analysed, or by default until every queued job has run.

        `progress` is called with the number of photographs left. Raises RecordsError if analysis is
        blocked.
        """
        while pending_count := jobs.count_pending_jobs(self._store, batch_ids):
            if self.error_message:
                raise RecordsError(self.error_message)
            if progress:
                progress(pending_count)
            time.sleep(2 * _POLL_SECONDS)
        while batch_ids is None and job_queue.has_untried_jobs(self._store):
            time.sleep(2 * _POLL_SECONDS)

    def _run_loop(self) -> None:
        while not self._stopping.is_set():
            try:
                self._process_queue()
            except Exception as error:
                self._release_jobs()
                if not self._stopping.is_set():
                    self._back_off(error)
        self._release_jobs()

    def _process_queue(self) -> None:
        if time.monotonic() > self._next_repair_check:
            self._enqueue_repaired()
        while not self._failed_jobs and len(self._running) < self._executor.get_capacity():
            if not (job := jobs.claim_job(self._store, self._name)):
                break
            if future := self._submit_job(job):
                self._running[future] = job
            elif self._stopping.is_set() or self._running:
                break
        if self._running:
            self._collect_results()
        elif self._failed_jobs:
            self._retry_in_isolation(self._failed_jobs.pop())
        elif self._deferred_error:
            raise self._deferred_error
        else:
            self._clear_error()
            self._stopping.wait(_POLL_SECONDS)

    def _enqueue_repaired(self) -> None:
        self._next_repair_check = time.monotonic() + _REPAIR_POLL_SECONDS
        jobs.enqueue_repaired(self._store)

    def _submit_job(self, job: AnalysisJob) -> Future[Analysis] | None:
        try:
            return self._executor.submit(self._store.originals.read(job.sha256), job.stated_eye)
        except DamagedOriginalError as error:
            self._finish_job(job, str(error))
            return None

    def _collect_results(self) -> None:
        for future in self._poll_futures(self._running):
            job = self._running.pop(future)
            try:
                analysis = future.result()
            except (AnalysisError, EngineError):
                self._failed_jobs.append(job)
            else:
                self._finish_job(job, analysis)

    def _retry_in_isolation(self, job: AnalysisJob) -> None:
        self._executor.get_capacity()  # reconnects to a cluster, or raises
        try:
            self._await_result(self._executor.submit(_create_control_photograph()))
        except AnalysisError as error:
            raise EngineError(
                f"This computer cannot analyse even a known good photograph: {error}. "
                "`redlesion screen` on one shows why."
            ) from None
        if future := self._submit_job(job):
            try:
                self._finish_job(job, self._await_result(future))
            except AnalysisError as error:
                self._finish_job(job, f"{error} twice on this file")
            except EngineError as error:
                # For example, out of memory. Keep the lease, so that the other jobs run first.
                self._deferred_error = error

    def _await_result(self, future: Future[Analysis]) -> Analysis:
        while not self._poll_futures([future]):
            if self._stopping.is_set():
                raise InterruptedError
        return future.result()

    def _poll_futures(self, futures: Collection[Future[Analysis]]) -> set[Future[Analysis]]:
        """Return the futures that complete within one poll interval, renewing the leases when due."""
        if time.monotonic() - self._renewed_at > jobs.LEASE_DURATION.total_seconds() / 3:
            jobs.renew_leases(self._store, self._name)
            self._renewed_at = time.monotonic()
        return wait(futures, _POLL_SECONDS, FIRST_COMPLETED).done

    def _finish_job(self, job: AnalysisJob, outcome: Analysis | str) -> None:
        jobs.finish_job(self._store, job, outcome)
        self._clear_error()

    def _back_off(self, error: Exception) -> None:
        message = f"Analysis is held up, and the photographs stay queued. {describe_error(error)}"
        previous_message, self.error_message = self.error_message, message
        # Log after the wait, so that a command which exits on this error does not print it twice.
        if not self._stopping.wait(self._backoff_seconds) and message != previous_message:
            _log.error(message)
        self._backoff_seconds = min(2 * self._backoff_seconds, _MAX_BACKOFF_SECONDS)

    def _clear_error(self) -> None:
        self.error_message, self._backoff_seconds = None, _INITIAL_BACKOFF_SECONDS

    def _release_jobs(self) -> None:
        for future in self._running:
            future.cancel()
        self._running, self._failed_jobs, self._deferred_error = {}, [], None
        with suppress(StoreError):  # the leases then expire instead
            jobs.release_jobs(self._store, self._name)
        self._name = uuid.uuid4().hex


@cache
def _create_control_photograph() -> bytes:
    from redlesion.imaging import simulate

    return simulate.photograph().jpeg()
