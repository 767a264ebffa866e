import multiprocessing
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from sqlalchemy import event

from redlesion.services import access, patients
from redlesion.storage import backup, scratch
from redlesion.storage.database import DATABASE_FILENAME
from redlesion.storage.store import Store
from tests.stores import add_analysed_photograph, assert_store_consistent

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX processes")


def run_until_killed(work):
    """Run `work(die)` in a process that is killed when it calls `die`."""
    process = multiprocessing.get_context("fork").Process(
        target=work, args=(lambda *_: os.kill(os.getpid(), signal.SIGKILL),)
    )
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL


def list_temporary_files(directory):
    return sorted(path.name for path in directory.rglob(".redlesion-*"))


@pytest.fixture
def home(tmp_path):
    with Store(tmp_path / "home") as store:
        add_analysed_photograph(access.create_operator_actor(store))
        backup.create_backup(store, tmp_path / "good.zip", "test")
    (tmp_path / "drive").mkdir()
    return tmp_path / "home"


def test_killed_backup_is_removed_once_its_drive_is_mounted(home, tmp_path):
    run_until_killed(
        lambda kill_process: backup.create_backup(
            Store(home), tmp_path / "drive" / "b.zip", "test", kill_process
        )
    )
    assert list((tmp_path / "drive").rglob(DATABASE_FILENAME))
    (tmp_path / "drive").rename(tmp_path / "unplugged")
    Store(home).close()
    (tmp_path / "unplugged").rename(tmp_path / "drive")
    Store(home).close()
    assert (list_temporary_files(tmp_path), list((tmp_path / "drive").iterdir())) == ([], [])


def test_killed_restore_is_removed(home, tmp_path):
    run_until_killed(
        lambda kill_process: backup.restore_backup(
            tmp_path / "good.zip", tmp_path / "new", None, "test", kill_process
        )
    )
    assert list_temporary_files(tmp_path)
    Store(tmp_path / "new").close()
    assert list_temporary_files(tmp_path) == []


def test_an_erasure_clears_what_a_killed_export_left(home, tmp_path):
    def export(kill_process):
        with (
            scratch.create_temporary_directory(tmp_path / "drive", home) as work,
            scratch.write_atomically(work / "a", work),
        ):
            kill_process()

    with Store(home) as store:
        run_until_killed(export)
        patients.erase_patient(access.create_operator_actor(store), 1)
    assert list_temporary_files(tmp_path) == []


def test_unregistered_directory_is_removed_on_next_use_unless_locked(home, tmp_path):
    drive = tmp_path / "drive"
    (drive / ".redlesion-mine.part").write_text("the user's own")

    def create_without_pointer(kill_process):
        with scratch.create_temporary_directory(drive, tmp_path / "read-only"):
            kill_process()

    run_until_killed(create_without_pointer)
    with (
        scratch.create_temporary_directory(drive, home) as first,
        scratch.create_temporary_directory(drive, home) as second,
    ):
        scratch.remove_abandoned_directories(home)
        assert {path for path in drive.iterdir() if path.is_dir()} == {first, second}
        assert first.stat().st_mode & 0o077 == 0
    assert list_temporary_files(tmp_path) == [".redlesion-mine.part"]


def test_a_failed_write_keeps_the_old_file(home, tmp_path):
    (target := tmp_path / "drive" / "all.csv").write_text("old")
    with (
        pytest.raises(KeyboardInterrupt),
        scratch.create_temporary_directory(target.parent, home) as work,
        scratch.write_atomically(target, work) as stream,
    ):
        stream.write(b"new")
        raise KeyboardInterrupt
    assert (target.read_text(), list_temporary_files(tmp_path)) == ("old", [])


def test_compaction_does_not_use_the_system_temporary_directory(home, tmp_path):
    with closing(sqlite3.connect(home / DATABASE_FILENAME)) as db, db:  # more than SQLite's cache holds
        db.execute("INSERT INTO preferences VALUES ('padding', ?)", [f'"{"x" * 8_000_000}"'])
    (temporary := tmp_path / "temporary").mkdir()
    os.utime(temporary, (0, 0))
    code = "from redlesion.storage.store import Store; Store.open().compact()"
    settings = {"REDLESION_HOME": str(home), "REDLESION_DATABASE_URL": "", "SQLITE_TMPDIR": str(temporary)}
    subprocess.run([sys.executable, "-c", code], env=os.environ | settings, check=True)
    assert temporary.stat().st_mtime == 0


def test_compaction_holds_an_exclusive_lock(home):
    errors = []

    def try_concurrent_write(_db, _cursor, statement, *_):
        if statement.startswith("VACUUM"):
            with (
                closing(sqlite3.connect(home / DATABASE_FILENAME, timeout=0)) as other,
                pytest.raises(sqlite3.Error) as caught,
            ):
                other.execute("BEGIN IMMEDIATE")
            errors.append(str(caught.value))

    with Store(home) as store:
        event.listen(store.engine, "after_cursor_execute", try_concurrent_write)
        store.compact()
        assert errors == ["database is locked"]
        add_analysed_photograph(access.create_operator_actor(store), patient="afterwards")
        assert_store_consistent(store)
    assert sorted(path.name for path in home.iterdir()) == ["pending", "photographs", DATABASE_FILENAME]
