"""Stores of earlier formats migrate without loss, and only after a snapshot."""

import csv
import io
import json
import sqlite3
import zipfile
from contextlib import closing

import pytest

from redlesion.services import access, administration, patients
from redlesion.services.cameras import registry, thresholds
from redlesion.services.follow_up import printing
from redlesion.services.jobs import jobs
from redlesion.services.reading import review
from redlesion.storage import backup, integrity, migrate, snapshots
from redlesion.storage.database import DATABASE_FILENAME, Database
from redlesion.storage.errors import SignInError, StoreError
from redlesion.storage.store import Store
from tests import programme
from tests.storage.formats import REVISIONS, get_backup_path, read_released_export, unpack_store
from tests.stores import PASSWORD, assert_store_consistent, create_database

EXPORT_OPTIONS = {
    **{name: ("--format", name) for name in ("csv", "lesions", "readings", "referrals", "due")},
    "deidentified": ("--format", "csv", "--deidentify"),
}
TIME_DEPENDENT_COLUMNS = {"days_late", "overdue"}


def parse_rows(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def dump_sqlite(path):
    """Return the rows of every table but the audit trail and the id sequences."""
    with closing(sqlite3.connect(path)) as db:
        names = {name for (name,) in db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")}
        names -= {"audit", "sqlite_sequence"}
        return {name: sorted(db.execute(f"SELECT * FROM {name}"), key=repr) for name in names}


def dump_backup(path, directory):
    with zipfile.ZipFile(path) as archive:
        return dump_sqlite(archive.extract(DATABASE_FILENAME, directory))


@pytest.mark.parametrize("revision", REVISIONS)
def test_migrated_store_exports_what_the_release_exported(command, tmp_path, monkeypatch, revision, url):
    if url:
        backup.restore_backup(get_backup_path(revision), tmp_path / "home", url, "test")
        monkeypatch.setenv("REDLESION_DATABASE_URL", url)
    else:
        unpack_store(revision, tmp_path / "home")
    for name, options in EXPORT_OPTIONS.items():
        path = tmp_path / f"{name}.csv"
        assert command("export", *options, "--out", path)[0] == 0
        expected = parse_rows(read_released_export(revision, f"{name}.csv"))
        actual = parse_rows(path.read_bytes().decode("utf-8-sig"))
        if (revision, name) == ("0007", "due"):
            # A patient stays referred until the referral is cancelled, and a queued visit awaits a reading.
            assert actual.pop(1)["name"] == "Simulated Queued"
            assert expected.pop()["name"] == "Simulated Withdrawn"
        assert len(actual) == len(expected), name
        for actual_row, expected_row in zip(actual, expected, strict=True):
            columns = expected_row.keys() - TIME_DEPENDENT_COLUMNS
            assert {key: actual_row[key] for key in columns} == {key: expected_row[key] for key in columns}, (
                name
            )
    with Store.open() as store:
        assert_store_consistent(store)
        assert integrity.check_store(store) == []


def test_format_0007_keeps_accounts_letters_drafts_thresholds_and_jobs(tmp_path):
    with Store(unpack_store("0007", tmp_path)) as store:
        admin, grader = (access.sign_in(store, name, PASSWORD) for name in ("simulated", "second"))
        assert len(administration.list_users(admin)) == 7
        with pytest.raises(SignInError):
            access.sign_in(store, "former", PASSWORD)
        for printing_id, texts in json.loads(read_released_export("0007", "printed-letters.json")).items():
            assert (
                programme.extract_page_texts(b"".join(printing.stream_printing(admin, int(printing_id))))
                == texts
            )
        assert review.open_case(grader, 15).draft.note == "An unsigned draft."
        assert review.open_case(grader, 10).visit.readings == ()
        assert [patient.code for patient in patients.search_patients(admin, "never")] == ["015"]
        camera = registry.list_cameras(admin)[0][0]
        assert camera.name == "Simulated camera"
        assert [adoption.value for adoption in thresholds.list_adoptions(admin, camera.id)] == [0.3]
        assert jobs.count_pending_jobs(store) == 1


@pytest.mark.parametrize("revision", REVISIONS)
def test_check_backup_and_refused_restore_do_not_migrate(command, tmp_path, revision):
    database_path = unpack_store(revision, tmp_path / "home") / DATABASE_FILENAME
    original_bytes, original_rows = database_path.read_bytes(), dump_sqlite(database_path)
    assert (command("check")[0], command("restore", get_backup_path(revision))[0]) == (0, 2)
    assert database_path.read_bytes() == original_bytes
    assert command("backup", tmp_path / "backup.zip")[0] == 0
    assert dump_backup(tmp_path / "backup.zip", tmp_path) == dump_sqlite(database_path) == original_rows


def test_check_finds_a_corrupt_row_in_an_earlier_format(command, tmp_path):
    database_path = unpack_store("0007", tmp_path / "home") / DATABASE_FILENAME
    with closing(sqlite3.connect(database_path)) as db:
        (record,) = db.execute("SELECT CAST(record AS BLOB) FROM results WHERE id = 1").fetchone()
    database_path.write_bytes(database_path.read_bytes().replace(record[:40], b"?" + record[1:40]))
    status, output = command("check")
    assert (status, "damaged" in output) == (1, True)


def test_migration_saves_a_restorable_snapshot_until_an_erasure(tmp_path):
    home = unpack_store("0001", tmp_path / "home")
    original_rows, snapshot = dump_sqlite(home / DATABASE_FILENAME), home / "snapshots" / "format-0001.zip"
    Store(home).close()
    assert dump_backup(snapshot, tmp_path) == original_rows
    assert snapshot.stat().st_mode & 0o077 == 0

    (home / DATABASE_FILENAME).unlink()
    result = backup.restore_backup(snapshot, home, None, "test")
    assert (result.photographs, result.faults) == (2, ())
    with Store(home) as store:
        patients.erase_patient(access.create_operator_actor(store), 1)
    assert not snapshot.exists()


def test_failed_snapshot_prevents_the_migration(tmp_path):
    original_bytes = (unpack_store("0001", tmp_path) / DATABASE_FILENAME).read_bytes()
    (tmp_path / snapshots.DIRECTORY_NAME).write_text("not a directory")
    with pytest.raises(StoreError, match="cannot be used"):
        Store(tmp_path)
    assert (tmp_path / DATABASE_FILENAME).read_bytes() == original_bytes


def test_postgresql_is_backed_up_and_snapshotted_in_its_own_format(tmp_path):
    home, url = unpack_store("0001", tmp_path / "home"), create_database()
    with (
        Store(home, as_found=True) as source_store,
        source_store.read() as source,
        Database(url) as database,
        migrate.begin_migration(database) as target,
    ):
        migrate.upgrade_schema(target, None, "0001")
        target.exec_driver_sql("DELETE FROM preferences")
        source_tables = {table.name: table for table in snapshots.reflect_tables(source)}
        for table in snapshots.reflect_tables(target)[0].metadata.sorted_tables:
            if table.name in source_tables:
                for row in source.execute(source_tables[table.name].select()).mappings():
                    target.execute(table.insert(), dict(row))
        target.exec_driver_sql("SELECT setval(pg_get_serial_sequence('audit', 'id'), 1000)")
    original_rows = dump_sqlite(home / DATABASE_FILENAME)
    with Store(home, url, as_found=True) as store:
        assert backup.create_backup(store, tmp_path / "backup.zip", "test").faults == ()
        assert not store.is_current()
        store.upgrade()
    assert dump_backup(tmp_path / "backup.zip", tmp_path) == original_rows
    assert dump_backup(home / "snapshots" / "format-0001.zip", tmp_path) == original_rows
