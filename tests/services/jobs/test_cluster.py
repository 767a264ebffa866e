import os
import pickle
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import dask
import distributed
import pytest
from dask.system import CPU_COUNT
from distributed import LocalCluster, Security
from distributed.system import MEMORY_LIMIT

from redlesion.domain.grades import Eye, Grade
from redlesion.imaging import loader, simulate
from redlesion.paths import ROOT
from redlesion.services import access
from redlesion.services.intake import batches
from redlesion.services.jobs import cluster, jobs
from redlesion.services.jobs import worker as worker_module
from redlesion.services.jobs.tasks import EngineError
from redlesion.services.jobs.worker import Worker
from redlesion.storage.errors import RecordsError
from redlesion.storage.store import Store
from tests.filler import create_analysis
from tests.imaging import encoders
from tests.services.jobs.steps import get_entry_states, upload_files, wait_until

LOOPBACK = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


@pytest.fixture
def operator(tmp_path, monkeypatch):
    monkeypatch.setattr(worker_module, "_MAX_BACKOFF_SECONDS", 1)
    with Store(tmp_path) as store:
        yield access.create_operator_actor(store)


def test_only_the_file_that_kills_dask_workers_fails(operator, monkeypatch):
    healthy = create_analysis(Grade.NONE, Eye.LEFT)
    monkeypatch.setattr(
        cluster, "analyse_photograph", lambda source, eye: os._exit(9) if "empty" in str(source) else healthy
    )
    with dask.config.set({"distributed.scheduler.allowed-failures": 0}), LocalCluster(**LOOPBACK) as local:
        batch_id = upload_files(operator, b"1", b"", b"2")
        with Worker(operator.store, cluster.Cluster(local.scheduler_address)) as worker:
            worker.drain_queue()
    reasons = [entry.reason for entry in batches.iterate_entries(operator, batch_id)]
    assert reasons == [None, "the analysis crashed twice on this file", None]


def test_tls_workers_receive_no_metadata_and_match_local_results(engine, monkeypatch, tmp_path):
    pixels = loader.load_photograph(simulate.simulate_grade(Grade.MODERATE).jpeg()).pixels
    files = encoders.encode_dicom(pixels, PatientName="Secret^Ada", PatientID="SECRET-77"), b"SECRET notes"

    security, sent, submit = Security.temporary(), [], distributed.Client.submit

    def spy(client, task, source, eye, **options):
        sent.append(pickle.dumps(source))
        return submit(client, task, source, eye, **options)

    monkeypatch.setattr(distributed.Client, "submit", spy)
    settings = {"ca-file": security.tls_ca_file, "client.cert": security.tls_client_cert}
    settings["client.key"] = security.tls_client_key
    for name, pem in settings.items():
        (tmp_path / name).write_text(pem)
    with (
        LocalCluster(**LOOPBACK, processes=False, protocol="tls://", security=security) as local,
        dask.config.set({f"distributed.comm.tls.{name}": str(tmp_path / name) for name in settings}),
    ):
        executor = cluster.Cluster(local.scheduler_address)
        try:
            assert executor.get_capacity()
            there = [executor.submit(data).result() for data in files]
        finally:
            executor.close()
    assert [b"secret" in payload.lower() for payload in sent] == [False, False]
    assert [analysis.status for analysis in there] == ["graded", "rejected"]
    for remote, here in zip(there, map(engine.analyse, files), strict=True):
        assert (remote.to_record(), list(remote.candidates)) == (here.to_record(), list(here.candidates))


@pytest.mark.parametrize(
    ("address", "private"),
    [
        ("tcp://127.0.0.1:8786", True),
        ("localhost:8786", True),
        ("tcp://[::1]:8786", True),
        ("tls://scheduler.invalid:8786", True),
        ("tcp://scheduler.invalid:8786", False),
        ("192.0.2.1:8786", False),
        ("ws://127.0.0.1.invalid:8786", False),
        ("tcp://[", False),
    ],
)
def test_an_address_beyond_this_computer_needs_tls(address, private, monkeypatch):
    monkeypatch.setattr(distributed, "Client", lambda *_, **__: pytest.fail("it must not connect"))
    assert cluster.is_private(address) == private
    if not private:
        with pytest.raises(EngineError, match="needs a tls:// address"):
            cluster.Cluster(address)


def test_local_scheduler_rejects_remote_workers_without_tls(monkeypatch):
    class Client:
        status = "running"

        def __init__(self, *_, **__):
            pass

        def nthreads(self):
            return {"tcp://127.0.0.1:1": 1, "tcp://worker.invalid:1": 1}

    monkeypatch.setattr(distributed, "Client", Client)
    with pytest.raises(EngineError, match=r"worker\.invalid:1 is on another computer"):
        cluster.Cluster("tcp://127.0.0.1:1").get_capacity()


@contextmanager
def start_killable_cluster(port):
    """A scheduler and its worker in one process, which is killed at the end."""
    options = LOOPBACK | {"processes": False, "protocol": "tcp://", "scheduler_port": port}
    code = f"import distributed; cluster = distributed.LocalCluster(**{options}); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        try:
            process.stdout.readline()
            yield f"tcp://127.0.0.1:{port}"
        finally:
            process.kill()


def test_lost_scheduler_is_reported_and_reconnected(operator, monkeypatch, capfd, caplog):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    healthy, flag = create_analysis(Grade.NONE, Eye.LEFT), operator.store.home / "go on"

    def stalling(source, eye):
        flag.with_suffix(".busy").touch()
        while not flag.exists():
            time.sleep(0.05)
        return healthy

    monkeypatch.setattr(cluster, "analyse_photograph", stalling)
    batch_id = upload_files(operator, b"1", b"2")
    with start_killable_cluster(port) as address:
        worker = Worker(operator.store, cluster.Cluster(address)).start()
        wait_until(flag.with_suffix(".busy").exists)
    try:
        with pytest.raises(RecordsError, match=f"stay queued.* {re.escape(address)}"):
            worker.drain_queue()
        assert get_entry_states(operator, batch_id) == ["waiting", "waiting"]
        flag.touch()
        with start_killable_cluster(port):
            wait_until(lambda: not jobs.count_pending_jobs(operator.store))
    finally:
        worker.stop()
    assert get_entry_states(operator, batch_id) == ["graded", "graded"]
    assert "Traceback" not in capfd.readouterr().err + caplog.text


def test_documented_worker_uses_every_core_and_all_memory():
    commands = re.findall(r"^ +dask worker \S+ ([^#\n]*)", (ROOT / "docs/queue.md").read_text("utf-8"), re.M)
    (options,) = {tuple(command.split()) for command in commands}
    with LocalCluster(**LOOPBACK | {"n_workers": 0}) as local, distributed.Client(local) as client:
        command = [sys.executable, "-m", "dask", "worker", local.scheduler_address, *options]
        with subprocess.Popen(command) as process:
            try:
                client.wait_for_workers(1, timeout=120)
                (worker,) = client.scheduler_info()["workers"].values()
            finally:
                process.terminate()
    assert (worker["nthreads"], worker["memory_limit"]) == (CPU_COUNT, MEMORY_LIMIT)
