import os
import sys
from concurrent.futures import Future
from contextlib import closing
from datetime import timedelta

import pytest

from redlesion.domain.grades import Eye, Grade
from redlesion.imaging import simulate
from redlesion.services import access, patients
from redlesion.services.intake import batches, reanalysis
from redlesion.services.jobs import jobs
from redlesion.services.jobs import worker as worker_module
from redlesion.services.jobs.executors import ChildProcess
from redlesion.services.jobs.worker import Worker
from redlesion.storage import schema
from redlesion.storage.errors import RecordsError
from redlesion.storage.store import Store
from tests.filler import create_analysis
from tests.services.jobs.outages import stop_postgresql
from tests.services.jobs.steps import get_entry_states, upload_files, wait_until
from tests.stores import (
    add_analysed_photograph,
    assert_store_consistent,
    count_rows,
    get_photograph_visit,
    upload_photograph,
)


def create_failing_child(failure):
    """The real child process, with an engine that runs `failure` on each file's `data` before it answers."""
    child = ChildProcess()
    child.command = (
        sys.executable,
        "-c",
        f"from tests.services.jobs.faults import serve; serve({failure!r})",
    )
    return child


class RecordingExecutor:
    def __init__(self):
        self.seen = []

    def get_capacity(self):
        return 2

    def submit(self, data, eye=None):
        self.seen.append(data)
        future = Future()
        future.set_result(create_analysis(Grade.NONE, Eye.LEFT))
        return future

    def close(self):
        pass


def test_stated_eye_reaches_the_engine(tmp_path):
    with Store(tmp_path) as store:
        actor = access.create_operator_actor(store)
        entry = upload_photograph(actor, eye=Eye.RIGHT)
        with Worker(
            store, create_failing_child("pass")
        ) as worker:  # its engine reports the eye that it is given
            worker.drain_queue()
        assert get_photograph_visit(actor, entry.photograph_id).photographs[0].scene.eye is Eye.RIGHT


def test_invalid_files_are_rejected_without_blocking_the_queue(tmp_path, engine):
    good = simulate.simulate_grade(Grade.SEVERE).jpeg()
    with Store(tmp_path) as store:
        actor = access.create_operator_actor(store)
        batch_id = upload_files(actor, b"", good[: len(good) // 2], good)
        with Worker(store) as worker:
            worker.drain_queue()
        empty, half, whole = entries = list(batches.iterate_entries(actor, batch_id))
        assert [entry.state for entry in entries] == ["rejected", "rejected", "graded"]
        assert ("empty" in empty.reason, "cut off" in half.reason) == (True, True)
        stored, direct = (
            get_photograph_visit(actor, whole.photograph_id).photographs[-1].analysis,
            engine.analyse(good),
        )
        assert (stored.grade, stored.model, stored.settings) == (direct.grade, direct.model, direct.settings)
        assert count_rows(store, schema.photographs) == 1
        assert_store_consistent(store)


def test_a_failed_photograph_is_never_healthy_and_can_be_tried_again(store, admin):
    entry = upload_photograph(admin, data=b"unlucky")
    jobs.finish_job(store, jobs.claim_job(store, "w"), "the analysis crashed twice on this file")
    visit = get_photograph_visit(admin, entry.photograph_id)
    assert visit.verdict.refer
    assert upload_photograph(admin, data=b"unlucky").state == "waiting"
    with Worker(store, RecordingExecutor()) as worker:
        worker.drain_queue()
    assert upload_photograph(admin, data=b"unlucky").state == "graded"


def test_an_engine_that_cannot_start_fails_no_file(tmp_path):
    broken = ChildProcess()
    broken.command = (sys.executable, "-c", "")
    with Store(tmp_path) as store:
        upload_photograph(access.create_operator_actor(store))
        with Worker(store, broken) as worker, pytest.raises(RecordsError, match="engine did not start"):
            worker.drain_queue()
        assert jobs.claim_job(store, "next").photograph_id == 1


def test_a_small_upload_passes_a_batch_and_reanalysis_comes_last(store, admin):
    upload_files(admin, b"old")
    jobs.finish_job(store, jobs.claim_job(store, "w"), create_analysis(Grade.NONE, Eye.LEFT, "older"))
    reanalysis.enqueue_reanalysis(admin, "made-up")
    upload_files(admin, *(b"batch %d" % n for n in range(8)))
    for _ in range(2):
        jobs.finish_job(store, jobs.claim_job(store, "w"), create_analysis(Grade.NONE, Eye.LEFT))
    upload_files(admin, b"right eye", b"left eye")
    with Worker(store, executor := RecordingExecutor()) as worker:
        worker.drain_queue()
    assert executor.seen == [b"right eye", b"left eye", *(b"batch %d" % n for n in range(2, 8)), b"old"]


def test_a_dead_workers_job_is_taken_over_and_gives_one_result(store, admin, monkeypatch):
    upload_photograph(admin)
    job = jobs.claim_job(store, "slow")
    assert jobs.claim_job(store, "other") is None
    monkeypatch.setattr(
        jobs, "get_utc_now", lambda: schema.get_utc_now() + jobs.LEASE_DURATION - timedelta(seconds=1)
    )
    jobs.renew_leases(store, "slow")
    monkeypatch.setattr(
        jobs, "get_utc_now", lambda: schema.get_utc_now() + jobs.LEASE_DURATION + timedelta(seconds=1)
    )
    assert jobs.claim_job(store, "other") is None
    monkeypatch.setattr(jobs, "get_utc_now", lambda: schema.get_utc_now() + 2 * jobs.LEASE_DURATION)
    assert jobs.claim_job(store, "other") == job
    for _ in range(2):
        jobs.finish_job(store, job, create_analysis(Grade.NONE, Eye.LEFT))
    assert count_rows(store, schema.results) == 1


def test_a_patient_erased_during_the_analysis_stays_erased(store, admin):
    entry = upload_photograph(admin)
    job = jobs.claim_job(store, "w")
    patients.erase_patient(admin, entry.patient.id)
    jobs.finish_job(store, job, create_analysis(Grade.NONE, Eye.LEFT))
    assert count_rows(store, schema.results) == count_rows(store, schema.visits) == 0


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX priorities")
def test_analysis_runs_at_a_lower_priority_than_the_server():
    with closing(create_failing_child("raise DeviceError(f'nice {os.nice(0)}.')")) as child:
        assert str(child.submit(b"").exception()) == f"nice {max(os.nice(0), 10)}."


def test_workers_share_the_queue(store, admin):
    upload_files(admin, *(b"%d" % n for n in range(12)))
    with Worker(store, one := RecordingExecutor()) as worker, Worker(store, two := RecordingExecutor()):
        worker.drain_queue()
    assert len(one.seen + two.seen) == len({*one.seen, *two.seen}) == count_rows(store, schema.results) == 12


@pytest.fixture
def local(tmp_path, monkeypatch):
    """An operator at an SQLite store, whose workers try again at once."""
    for pause in ("_INITIAL_BACKOFF_SECONDS", "_MAX_BACKOFF_SECONDS", "_REPAIR_POLL_SECONDS"):
        monkeypatch.setattr(worker_module, pause, 0.3)
    monkeypatch.setattr(worker_module, "_create_control_photograph", lambda: b"known to be good")
    with Store(tmp_path / "home") as store:
        yield access.create_operator_actor(store)


@pytest.mark.parametrize(
    ("failure", "reason"),
    [
        ("os._exit(9)", "the analysis crashed twice"),
        ("1 / 0", "the analysis failed (ZeroDivisionError) twice"),
    ],
)
def test_a_file_that_alone_breaks_the_engine_is_the_only_one_to_fail(local, failure, reason):
    batch_id = upload_files(local, b"1", b"poison", b"2")
    with Worker(local.store, create_failing_child(f"if data == b'poison': {failure}")) as worker:
        worker.drain_queue()
    assert get_entry_states(local, batch_id) == ["graded", "failed", "graded"]
    assert list(batches.iterate_entries(local, batch_id))[1].reason.startswith(reason)


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        ("raise DeviceError('The graphics card is full.')", "The graphics card is full"),
        ("bytearray(2**60)", "too little free memory"),
        ("cv2.resize(numpy.zeros((1, 1, 4)), (2**23, 2**23))", "too little free memory"),
        ("raise RuntimeError('no kernel image')", "even a known good photograph.*RuntimeError"),
        ("os._exit(9)", "even a known good photograph.*crashed"),
    ],
)
def test_environment_error_leaves_jobs_queued(local, failure, cause):
    batch_id = upload_files(local, b"1", b"2")
    with (
        Worker(local.store, create_failing_child(failure)) as worker,
        pytest.raises(RecordsError, match=cause),
    ):
        worker.drain_queue()
    assert get_entry_states(local, batch_id) == ["waiting", "waiting"]
    assert jobs.claim_job(local.store, "next").photograph_id == 1


def test_a_file_too_large_for_the_memory_stays_queued_and_lets_the_rest_pass(local):
    batch_id = upload_files(local, b"huge", b"1", b"2", b"3")
    child = create_failing_child("if data == b'huge': raise MemoryError")
    with Worker(local.store, child) as worker, pytest.raises(RecordsError, match="too little free memory"):
        worker.drain_queue()
    assert get_entry_states(local, batch_id) == ["waiting", "graded", "graded", "graded"]


@pytest.mark.parametrize("mount_point_stays", [False, True])
def test_queue_waits_for_an_unmounted_photograph_directory(local, tmp_path, mount_point_stays):
    batch_id, folder = upload_files(local, b"1", b"2", b"3"), local.store.originals.directory
    folder.rename(tmp_path / "away")
    if mount_point_stays:
        folder.mkdir()
    with Store(local.store.home) as reopened, Worker(reopened, RecordingExecutor()) as worker:
        with pytest.raises(RecordsError, match="photographs are not in"):
            worker.drain_queue()
        assert (get_entry_states(local, batch_id), folder.exists()) == (["waiting"] * 3, mount_point_stays)
        (tmp_path / "away").replace(folder)
        wait_until(lambda: get_entry_states(local, batch_id) == ["graded"] * 3)
        wait_until(lambda: worker.error_message is None)


@pytest.mark.parametrize("analysed_before", [False, True])
@pytest.mark.parametrize("mending", ["copied back", "imported again"])
def test_repaired_original_is_analysed(local, analysed_before, mending):
    if analysed_before:
        add_analysed_photograph(
            local, data=b"fragile", analysis=create_analysis(Grade.NONE, Eye.LEFT, "older")
        )
        reanalysis.enqueue_reanalysis(local, "made-up")
    else:
        upload_photograph(local, data=b"fragile")
    path = local.store.originals.get_path(get_photograph_visit(local, 1).photographs[0].sha256)
    path.write_bytes(b"bit rot")
    with Worker(local.store, RecordingExecutor()) as worker:
        worker.drain_queue()
    assert "missing or damaged" in get_photograph_visit(local, 1).photographs[0].failure
    path.write_bytes(b"fragile") if mending == "copied back" else upload_photograph(local, data=b"fragile")
    with Worker(local.store, RecordingExecutor()) as worker:
        worker.drain_queue()
    (photo,) = get_photograph_visit(local, 1).photographs
    assert (photo.failure, photo.result.model) == (None, "made-up")


def test_drain_waits_for_one_batch_whose_jobs_gain_priority(store, admin):
    for data in (b"old 1", b"old 2", b"old 3"):
        add_analysed_photograph(admin, data=data, analysis=create_analysis(Grade.NONE, Eye.LEFT, "older"))
    reanalysis.enqueue_reanalysis(admin, "made-up")
    batch_id = upload_files(admin, b"old 1", b"new")
    assert (jobs.count_pending_jobs(store), jobs.count_pending_jobs(store, [batch_id])) == (4, 2)
    for _ in range(2):
        jobs.finish_job(store, jobs.claim_job(store, "w"), create_analysis(Grade.NONE, Eye.LEFT))
    Worker(store, RecordingExecutor()).drain_queue(batch_ids=[batch_id])
    assert jobs.count_pending_jobs(store) == 2


def test_claiming_a_job_sorts_nothing(store):
    query = jobs.build_next_job_query("w").compile(store.engine, compile_kwargs={"literal_binds": True})
    with store.read() as db:
        if not store.is_sqlite:
            db.exec_driver_sql("SET LOCAL enable_sort = off")  # an empty table is otherwise just scanned
        plan = str(db.exec_driver_sql(f"EXPLAIN {'QUERY PLAN' * store.is_sqlite} {query}").all())
    assert "ix_jobs_order" in plan
    assert "TEMP B-TREE" not in plan
    assert "Sort" not in plan


@pytest.mark.parametrize("url", ["postgresql"], indirect=True)
def test_the_worker_outlives_a_restart_of_postgresql(store, admin, monkeypatch):
    monkeypatch.setattr(worker_module, "_INITIAL_BACKOFF_SECONDS", 0.1)
    with Worker(store, RecordingExecutor()) as worker:
        with stop_postgresql():
            wait_until(lambda: "database cannot be used" in (worker.error_message or ""))
        batch_id = upload_files(admin, b"afterwards")
        wait_until(lambda: get_entry_states(admin, batch_id) == ["graded"])
