import os
import signal
import subprocess
import sys
import threading
import time
from datetime import timedelta

import psutil
import pytest

from redlesion.cli import main
from redlesion.domain.grades import Grade
from redlesion.imaging import simulate
from redlesion.services import access, export_visits, patients
from redlesion.services.jobs import jobs
from redlesion.storage import schema
from redlesion.storage.store import Store
from tests.services.jobs.outages import stop_postgresql
from tests.stores import assert_store_consistent, count_rows, create_database, upload_photograph


@pytest.fixture
def directory(tmp_path):
    image = simulate.simulate_grade(Grade.SEVERE).jpeg()
    (tmp_path / "in").mkdir()
    for number in range(6):
        (tmp_path / "in" / f"{number}.jpg").write_bytes(image + b"%d" % number)
    return tmp_path / "in"


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("REDLESION_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("REDLESION_DATABASE_URL", raising=False)


def wait_until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_rerun_after_a_kill_gives_one_result_per_photograph(home, directory, capsys, monkeypatch):
    (directory / "notes.txt").write_text("not a photograph")
    (directory / "list.csv").write_text(
        "File;Patient ID;Eye;Date\n0.jpg;007;L;25.01.2025\nlost.jpg;008;R;25.01.2025\n"
    )
    arguments = ["import", str(directory), "--manifest", str(directory / "list.csv")]
    with Store.open() as store:
        with psutil.Popen([sys.executable, "-m", "redlesion", *arguments]) as first:
            wait_until(lambda: count_rows(store, schema.results))
            (child,) = first.children()
            first.kill()
        wait_until(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)
        assert jobs.count_pending_jobs(store)

        monkeypatch.setattr(
            jobs, "get_utc_now", lambda: schema.get_utc_now() + timedelta(minutes=1)
        )  # past the leases
        assert main(arguments) == 1
        columns, notes, lost, totals = capsys.readouterr().out.splitlines()
        assert columns == "list.csv: read File as file, Patient ID as patient, Eye as eye, Date as date."
        assert "notes.txt: rejected: the file is not an image" in notes
        assert lost == "lost.jpg: rejected: list.csv, row 3 lists it, but it is not there"
        assert totals.startswith("8 files: 6 graded, 2 rejected; 6 to refer, 5 unassigned")
        visits = list(export_visits.load_visits_for_export(access.create_operator_actor(store), "test"))
        assert [len(photo.results) for visit in visits for photo in visit.photographs] == [1] * 6
        assert (visits[0].patient.code, str(visits[0].day)) == ("007", "2025-01-25")
        assert_store_consistent(store)
    assert main(["import", "--reanalyse"]) == 0
    assert capsys.readouterr().out == "Nothing is left to analyse.\n"


def test_ambiguous_list_stores_nothing(home, directory, tmp_path, capsys):
    (tmp_path / "list.csv").write_text("file,patient,date\n0.jpg,1,01/02/2025\n")
    assert main(["import", str(directory), "--manifest", str(tmp_path / "list.csv")]) == 2
    assert "row 2: the date 01/02/2025 could be" in capsys.readouterr().err
    assert not (tmp_path / "home").exists()


def test_dry_run_prints_the_plan_and_stores_nothing(home, directory, tmp_path, capsys):
    (tmp_path / "day").mkdir()
    for source, name in (("0.jpg", "Baker_Tom_6120_R.jpg"), ("1.jpg", "Chen_Li_6120_L.jpg")):
        (directory / source).rename(tmp_path / "day" / name)
    options = ["--pattern", "*_{patient}_{eye}", "--date", "2025-01-25", "--dry-run"]
    assert main(["import", str(tmp_path / "day"), *options]) == 0
    first, second, summary, _ = capsys.readouterr().out.splitlines()
    assert "Baker_Tom_6120_R.jpg: 6120, 2025-01-25, right." in first
    assert "Chen_Li_6120_L.jpg: unassigned, 2025-01-25, left." in second
    assert summary == "To be filed: 1 file as 1 visit of 1 patient (1 new), 1 unassigned."
    with Store.open() as store:
        assert [
            count_rows(store, each) for each in (schema.photographs, schema.patients, schema.batches)
        ] == [0, 0, 0]


def test_list_in_an_ambiguous_encoding_is_stored_only_once_confirmed(home, tmp_path, capsys):
    (tmp_path / "list.csv").write_bytes("MRN,Name\n1,Ayşe Demir\n".encode("cp1254"))
    arguments = ["import", "--patients", str(tmp_path / "list.csv")]
    assert main(arguments) == 2
    assert "Ayşe (Windows-1254)" in capsys.readouterr().err
    assert not (tmp_path / "home").exists()
    assert main([*arguments, "--encoding", "Windows-1254"]) == 0
    with Store.open() as store:
        assert patients.search_patients(access.create_operator_actor(store))[0].name == "Ayşe Demir"


def test_pattern_and_patient_list_import_does_not_wait_for_older_jobs(home, directory, tmp_path, capsys):
    (tmp_path / "day" / "007").mkdir(parents=True)
    (directory / "0.jpg").rename(tmp_path / "day" / "007" / "2025-01-25_OD_1.jpg")
    (listed := tmp_path / "patients.csv").write_text(
        "Chart No,Name,DOB,Phone\n007,Ann Example,1960-03-12,555\n"
    )
    day = ["import", str(tmp_path / "day"), "--pattern"]
    assert main([*day, "{patient}_{eye}"]) == 2
    assert 'This one fits: --pattern "{patient}/{date}_{eye}_*"' in capsys.readouterr().err
    assert main(["import", "--patients", str(listed)]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "patients.csv: read Chart No as patient, Name as name, DOB as birth date. Also kept: Phone.",
        "Patients in the list: 1 new.",
    ]
    with Store.open() as store:
        actor = access.create_operator_actor(store)
        upload_photograph(actor)
        with store.write() as db:  # as if another worker were at it for ever
            db.execute(
                schema.jobs.update().values(
                    worker="slow", leased_until=schema.get_utc_now() + timedelta(days=1)
                )
            )
        assert main([*day, "{patient}/{date}_{eye}_*"]) == 0
        assert "Still queued from earlier: 1." in capsys.readouterr().out
        (visit,) = patients.get_history(actor, patients.search_patients(actor, "ann")[0].id).visits
        (photo,) = visit.photographs
        assert (str(visit.day), photo.stated_eye, photo.state) == ("2025-01-25", "right", "graded")


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_watch_survives_a_postgresql_restart(home, directory, tmp_path, monkeypatch):
    monkeypatch.setenv("REDLESION_DATABASE_URL", create_database())
    (camera := tmp_path / "camera").mkdir()
    command = [sys.executable, "-m", "redlesion", "import", str(camera), "--watch"]

    def restore_sigint():  # a shell's background job ignores SIGINT, and its children inherit that
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, preexec_fn=restore_sigint, **pipes) as process:

        def read_line(start):
            return next(each for each in process.stdout if each.startswith(start))

        try:
            read_line("Watching")
            with stop_postgresql():
                (directory / "0.jpg").rename(camera / "0.jpg")
                assert "database" in read_line("redlesion: The")
            assert read_line("1 file") == "1 file: 1 graded; 1 to refer, 1 unassigned.\n"
        finally:
            process.send_signal(signal.SIGINT)
            process.stdout.read()  # it may still be printing, and would end on a closed pipe
    assert process.returncode == 130


def test_batch_on_dask_and_postgresql_survives_a_killed_worker(home, directory, monkeypatch, capsys):
    from distributed import LocalCluster

    monkeypatch.setenv("REDLESION_DATABASE_URL", create_database())
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(**options) as cluster, Store.open() as store:
        left = []

        def kill_a_busy_worker():
            wait_until(lambda: count_rows(store, schema.results))
            busiest = max(cluster.scheduler.workers.values(), key=lambda worker: len(worker.processing))
            psutil.Process(cluster.workers[busiest.name].pid).kill()
            left.append(jobs.count_pending_jobs(store))

        killer = threading.Thread(target=kill_a_busy_worker, daemon=True)
        killer.start()
        assert main(["import", str(directory), "--scheduler", cluster.scheduler_address]) == 0
        killer.join()
        assert left[0] > 0
        assert capsys.readouterr().out.startswith("6 files: 6 graded")
        assert count_rows(store, schema.results) == 6
        assert_store_consistent(store)
