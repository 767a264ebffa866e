import threading
from datetime import timedelta

import pytest

from redlesion.services.jobs import runner
from redlesion.services.jobs.worker import Worker
from redlesion.storage import integrity, job_queue, schema
from redlesion.storage.errors import RecordsError
from tests.services.jobs.steps import wait_until


@pytest.fixture
def register_handler(monkeypatch):
    def register(kind, handler):
        monkeypatch.setattr(runner, f"handle_{kind}", handler, raising=False)
        monkeypatch.setitem(runner.HANDLERS, kind, f"{runner.__name__}:handle_{kind}")

    return register


@pytest.fixture
def advance_clock(monkeypatch):
    times = [schema.get_utc_now()]
    monkeypatch.setattr(job_queue, "get_utc_now", lambda: times[-1])
    return lambda seconds: times.append(times[-1] + timedelta(seconds=seconds))


def enqueue_job(store, kind, **payload):
    with store.write() as db:
        job_queue.enqueue_job(db, kind, **payload)


def list_jobs(store):
    with store.read() as db:
        return job_queue.list_jobs(db)


def test_enqueueing_is_transactional_and_idempotent(store, register_handler):
    calls = []
    register_handler("send", lambda _, visit_id: calls.append(visit_id))
    with pytest.raises(ZeroDivisionError), store.write() as db:
        job_queue.enqueue_job(db, "send", visit_id=3)
        raise ZeroDivisionError
    for visit_id in (1, 1, 2):
        enqueue_job(store, "send", visit_id=visit_id)
    runner.run_due_jobs(store)
    assert (calls, list_jobs(store)) == ([1, 2], [])


def test_failures_back_off_exponentially_and_store_no_patient_data(store, register_handler, advance_clock):
    errors = [RecordsError("The archive is offline."), *[ValueError("Zoë")] * 9]

    def fail(_):
        if errors:
            raise errors.pop()

    register_handler("send", fail)
    enqueue_job(store, "send")
    delays, messages = [], set()
    while errors:
        runner.run_due_jobs(store)
        (job,) = list_jobs(store)
        delays.append((job.run_at - job_queue.get_utc_now()).total_seconds())
        messages.add(job.error)
        advance_clock(delays[-1])
    assert delays == [5, 10, 20, 40, 80, 160, 320, 640, 900, 900]
    assert messages == {"It raised ValueError.", "The archive is offline."}
    assert integrity.check_store(store) == [
        "1 send job(s) failed and will be retried. The archive is offline."
    ]
    runner.run_due_jobs(store)
    assert list_jobs(store) == []


@pytest.mark.parametrize("first_run", ["returns True", "is enqueued again", "is enqueued again and fails"])
def test_job_runs_again_at_once(store, register_handler, first_run):
    calls = []

    def handle(_):
        calls.append(first_run)
        if len(calls) == 1 and "enqueued" in first_run:
            enqueue_job(store, "regrade")
        if len(calls) == 1 and "fails" in first_run:
            raise OSError
        return len(calls) == 1 and first_run == "returns True"

    register_handler("regrade", handle)
    enqueue_job(store, "regrade")
    runner.run_due_jobs(store)
    assert (len(calls), list_jobs(store)) == (2, [])


def test_job_of_a_killed_worker_is_claimed_after_its_lease_expires(store, advance_clock):
    enqueue_job(store, "send")
    job = job_queue.claim_job(store, "killed", ["send"])
    advance_clock(9)
    job_queue.renew_lease(store, "killed")
    advance_clock(9)
    assert job_queue.claim_job(store, "other", ["send"]) is None
    advance_clock(2)
    assert job_queue.claim_job(store, "other", ["send"]) == job


def test_worker_runs_kinds_concurrently_and_drains_them(store, register_handler):
    unblocked = threading.Event()
    register_handler("slow", lambda _: not unblocked.wait(60))
    register_handler("fast", lambda _: None)
    for kind in ("slow", "fast"):
        enqueue_job(store, kind)
    with Worker(store) as worker:
        wait_until(lambda: [job.kind for job in list_jobs(store)] == ["slow"])
        unblocked.set()
        worker.drain_queue()
        assert list_jobs(store) == []
