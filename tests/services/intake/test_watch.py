import os

import pytest

from redlesion.services import access, patients
from redlesion.services.intake import batches, directory_import, filing
from redlesion.services.intake.directory_import import DirectoryImporter
from redlesion.services.intake.importing import ImportSource
from redlesion.services.intake.patterns import PathPattern
from redlesion.services.intake.watch import DirectoryWatcher
from redlesion.storage import schema
from redlesion.storage.errors import RecordsError, StoreError
from redlesion.storage.store import Store
from tests.services.intake.channels import make_jpeg_stub
from tests.stores import count_rows


def test_file_is_reported_only_once_stable(tmp_path, monkeypatch):
    clock, file = [0], tmp_path / "a.jpg"
    monkeypatch.setattr("redlesion.services.intake.watch.monotonic", lambda: clock[0])
    watcher = DirectoryWatcher([tmp_path, tmp_path / "unplugged"])

    def poll_after(seconds, data=None):
        if data is not None:
            file.write_bytes(data)
        clock[0] += seconds
        return list(watcher.poll_stable_files())

    (tmp_path / "b.jpg.part").write_bytes(b"to be renamed")
    assert (
        poll_after(0, b"")
        == poll_after(5)
        == poll_after(5, b"half")
        == poll_after(1)
        == poll_after(1, b"half and more")
        == []
    )
    assert (poll_after(2), poll_after(2)) == ([file], [])
    assert (poll_after(1, b"half and more, after a pause"), poll_after(2)) == ([], [file])


def test_manifest_rows_added_later_assign_waiting_files(tmp_path):
    manifest = tmp_path / "list.csv"
    manifest.write_text("file,patient\n")
    with Store(tmp_path / "records") as store:
        actor = access.create_operator_actor(store)

        def create_importer():
            return DirectoryImporter(actor, ImportSource([tmp_path], manifest), print, settle=0)

        def collect_entries():
            return [
                entry
                for _ in range(2)
                for n in importer.poll()
                for entry in batches.iterate_entries(actor, n)
            ]

        importer = create_importer()
        (tmp_path / "a.jpg").write_bytes(make_jpeg_stub("first"))
        assert [entry.patient for entry in collect_entries()] == [None]

        manifest.write_text("file,patient,eye\na.jpg,007,middle\n")
        (tmp_path / "b.jpg").write_bytes(make_jpeg_stub("second"))
        with pytest.raises(RecordsError, match="middle"):
            collect_entries()
        assert count_rows(store, schema.photographs) == 1

        manifest.write_text("file,patient\na.jpg,007\nb.jpg,008\n")
        first, second = sorted(collect_entries(), key=lambda entry: entry.file)
        assert (first.patient.code, filing.read_original(actor, first.photograph_id)) == (
            "007",
            make_jpeg_stub("first"),
        )

        patients.erase_patient(actor, second.patient.id)
        importer = create_importer()
        (tmp_path / "b.jpg").write_bytes(make_jpeg_stub("second"))  # copied in again
        assert collect_entries() == []
        assert [patient.code for patient in patients.search_patients(actor)] == ["007"]


@pytest.fixture
def camera(tmp_path):
    """Six old files."""
    (directory := tmp_path / "camera").mkdir()
    for number in range(1, 7):
        (directory / f"P{number}_OD.jpg").write_bytes(make_jpeg_stub(f"old {number}"))
        os.utime(directory / f"P{number}_OD.jpg", (number, number))
    return directory


def watch_directory(actor, directory):
    return DirectoryImporter(
        actor, ImportSource([directory], pattern=PathPattern("{patient}_{eye}")), print, settle=0
    )


def poll_codes(actor, importer, times):
    return [
        entry.patient.code
        for _ in range(times)
        for n in importer.poll()
        for entry in batches.iterate_entries(actor, n)
    ]


def test_new_file_overtakes_the_backlog_and_restart_skips_old_files(admin, camera, monkeypatch):
    monkeypatch.setattr(directory_import, "_FILES_PER_POLL", 1)
    importer = watch_directory(admin, camera)
    assert poll_codes(admin, importer, 2) == []
    (camera / "NEW1_OS.jpg").write_bytes(make_jpeg_stub("new"))
    assert poll_codes(admin, importer, 8) == ["NEW1", "P6", "P5", "P4", "P3", "P2", "P1"]

    (camera / "NEW2_OS.jpg").write_bytes(make_jpeg_stub("while stopped"))
    assert poll_codes(admin, watch_directory(admin, camera), 8) == ["NEW2"]


def test_missing_directory_is_reported_and_resumed(admin, camera):
    importer = watch_directory(admin, camera)
    importer.poll()
    camera.rename(camera.with_name("away"))
    with pytest.raises(RecordsError, match="camera has gone"):
        importer.poll()
    camera.with_name("away").rename(camera)
    assert len(poll_codes(admin, importer, 2)) == 6


@pytest.mark.parametrize("failing", [1, 2, 3, 4, 7])
def test_transient_database_error_loses_no_file(tmp_path, camera, monkeypatch, failing):
    with Store(tmp_path / "records") as store:
        actor, calls, query_role = access.create_operator_actor(store), [], access.Actor.query_role

        def fail_once(*arguments):
            calls.append(1)
            if len(calls) == failing:
                raise StoreError("The database cannot be used.")
            return query_role(*arguments)

        importer = watch_directory(actor, camera)
        importer.poll()
        monkeypatch.setattr(access.Actor, "query_role", fail_once)
        with pytest.raises(StoreError):
            importer.poll()
        assert set(poll_codes(actor, importer, 2)) == {f"P{number}" for number in range(1, 7)}
        assert count_rows(store, schema.photographs) == 6
