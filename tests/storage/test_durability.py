import multiprocessing
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from redlesion.services.access import create_operator_actor
from redlesion.services.reading import visits
from redlesion.storage import schema
from redlesion.storage.database import DATABASE_FILENAME
from redlesion.storage.errors import StoreError
from redlesion.storage.store import Store
from tests.storage import workloads
from tests.stores import add_analysed_photograph, assert_store_consistent, count_rows, upload_photograph

resource = pytest.importorskip("resource", reason="needs POSIX processes")


@pytest.fixture(scope="module")
def processes():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["redlesion.services.intake.receiving", "redlesion.imaging.simulate", "psycopg", "pytest"]
    )
    return context


def test_fifty_kills_lose_no_commit_and_leave_no_partial_write(tmp_path, url, processes):
    rng, last_step = random.Random(0), {}
    for number in range(50):
        receiver, sender = processes.Pipe(duplex=False)
        child = processes.Process(target=workloads.work_until_killed, args=(tmp_path, url, number, sender))
        child.start()
        sender.close()
        steps = [receiver.recv() for _ in range(rng.randint(1, 4))]
        time.sleep(rng.uniform(0, 0.08))
        child.kill()
        child.join()
        with suppress(EOFError):
            while True:
                steps.append(receiver.recv())
        last_step |= {visit_id: step for step, visit_id in steps}
        with Store(tmp_path, url) as store:
            assert_store_consistent(store)
            with store.read() as db:
                found = {visit.id: visit for visit in visits.load_visits(db, list(last_step))}
        for visit_id, step in last_step.items():
            assert step == "erasing" or (visit_id in found) == (step != "erased")
            assert step != "signed" or found[visit_id].signed
    assert {"signed", "erased"} <= set(last_step.values())


def test_full_disk_rolls_back_at_every_stage(tmp_path):
    """A cap on the size of files stops the original, the journal and the database in turn."""
    with Store(tmp_path) as store:
        actor = create_operator_actor(store)
        add_analysed_photograph(actor)
        size, original_limits = (
            (tmp_path / DATABASE_FILENAME).stat().st_size,
            resource.getrlimit(resource.RLIMIT_FSIZE),
        )
        refused, stored = 0, 1
        for size_limit in (0, *range(5_000, size + 20_000, size // 20)):
            resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, original_limits[1]))
            try:
                upload_photograph(actor, f"P{size_limit}", data=str(size_limit).encode() * 20_000)
                stored += 1
            except StoreError:
                refused += 1
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)
            with Store(tmp_path) as reopened:
                assert_store_consistent(reopened)
            assert count_rows(store, schema.photographs) == count_rows(store, schema.patients) == stored
        assert refused > 10
        assert add_analysed_photograph(actor, patient="afterwards").verdict


def test_ten_threads_write_concurrently(store):
    with ThreadPoolExecutor(10) as pool:
        list(pool.map(workloads.sign_cases, [store] * 10, "abcdefghij"))
    assert count_rows(store, schema.readings) == 40
    assert_store_consistent(store)


def test_ten_processes_create_the_store_and_write_concurrently(tmp_path, url, processes):
    with processes.Pool(10) as pool:
        pool.starmap(workloads.open_store_and_sign_cases, [(tmp_path, url, name) for name in "abcdefghij"], 1)
    with Store(tmp_path, url) as store:
        assert count_rows(store, schema.readings) == 40
        assert_store_consistent(store)
