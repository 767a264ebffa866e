import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from redlesion.domain.grades import Grade
from redlesion.imaging import simulate
from redlesion.services import access, patients
from redlesion.services.reading import review
from redlesion.storage import integrity, schema
from redlesion.storage.database import DATABASE_FILENAME
from redlesion.storage.errors import StoreError
from redlesion.storage.store import Store
from tests.stores import (
    add_analysed_photograph,
    add_analysed_visit,
    assert_store_consistent,
    count_rows,
    create_database,
    upload_photograph,
)


@pytest.fixture
def home(tmp_path, command):
    """A closed store with two patients. The second has one photograph, whose bytes are b"second"."""
    with Store.open() as store:
        actor = access.create_operator_actor(store)
        review.sign_visit(actor, add_analysed_visit(actor, Grade.MILD, Grade.NONE))
        add_analysed_photograph(actor, Grade.SEVERE, "P2", data=b"second", name="second.jpg")
    return tmp_path / "home"


def test_check_reports_damaged_originals_by_visit(store, admin):
    add_analysed_photograph(admin)
    corrupt = add_analysed_photograph(admin, patient="P2", name="rotten.jpg").photographs[0]
    deleted = add_analysed_photograph(admin, patient=None, name="gone.jpg").photographs[0]
    assert integrity.check_store(store) == []
    store.originals.get_path(corrupt.sha256).write_bytes(b"bit rot")
    store.originals.get_path(deleted.sha256).unlink()
    assert integrity.check_store(store) == [
        "Visit 2 (patient P2, 2025-01-31), photograph 'rotten.jpg' is missing or damaged.",
        "Visit 3 (unassigned, 2025-01-31), photograph 'gone.jpg' is missing or damaged.",
    ]


def test_check_exit_status_for_intact_damaged_and_missing_stores(home, command, monkeypatch):
    assert command("check") == (0, "The database and its photographs (3) are sound.\n")
    next(path for path in home.glob("photographs/*/*") if path.read_bytes() == b"second").unlink()
    assert command("check")[0] == 1
    monkeypatch.setenv("REDLESION_HOME", str(home / "mistyped"))
    assert (command("check")[0], (home / "mistyped").exists()) == (2, False)


@pytest.mark.parametrize("loss", ["emptied", "deleted", "made anew", "another URL"])
def test_photographs_with_an_empty_database_are_an_error(home, command, tmp_path, monkeypatch, loss):
    if loss == "another URL":
        monkeypatch.setenv("REDLESION_DATABASE_URL", create_database())
    elif loss == "made anew":
        Store(tmp_path / "empty").close()
        shutil.copy(tmp_path / "empty" / DATABASE_FILENAME, home)
    else:
        (home / DATABASE_FILENAME).write_bytes(b"") if loss == "emptied" else (
            home / DATABASE_FILENAME
        ).unlink()
    for arguments in (["backup", tmp_path], ["check"], ["users"]):
        status, output = command(*arguments)
        assert (status, "The database is empty, but" in output, "photographs (3)" in output) == (
            2,
            True,
            True,
        )
    assert (list(tmp_path.glob("*.zip")), len(list(home.glob("photographs/*/*")))) == ([], 3)


def test_a_lost_database_is_restored_in_place_and_later_photographs_are_kept(home, command, tmp_path):
    command("backup", tmp_path / "b.zip")
    with Store.open() as store:
        upload_photograph(access.create_operator_actor(store), data=b"after the backup")
    (home / DATABASE_FILENAME).write_bytes(b"")
    status, output = command("restore", tmp_path / "b.zip")
    assert (status, f"(1) have been moved to {home / 'unfiled'}" in output) == (1, True)
    assert [path.read_bytes() for path in (home / "unfiled").iterdir()] == [b"after the backup"]
    with Store.open() as store:
        assert count_rows(store, schema.photographs) == 3
        assert_store_consistent(store)


def test_an_old_copy_of_the_database_is_noticed(home, command, tmp_path):
    old = (home / DATABASE_FILENAME).read_bytes()
    with Store.open() as store:
        upload_photograph(access.create_operator_actor(store))
    (home / DATABASE_FILENAME).write_bytes(old)
    for status, output in (command("check"), command("backup", tmp_path)):
        assert (status, "does not know 1 of the files" in output) == (1, True)


def test_unmounted_photograph_directory_blocks_writes_and_defers_deletions(home, command, tmp_path):
    (home / "photographs").rename(tmp_path / "away")
    for status, output in (command("check"), command("backup", tmp_path)):
        assert (status, "The photographs are not in" in output) == (2, True)
    with Store.open() as store:
        with pytest.raises(StoreError, match="photographs are not in"):
            upload_photograph(access.create_operator_actor(store))
        patients.erase_patient(access.create_operator_actor(store), 2)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["away", "home"]
    shutil.move(tmp_path / "away", home / "photographs")
    with Store.open() as store:
        assert_store_consistent(store)


def test_corrupt_result_is_reported_by_visit_and_fails_an_export_cleanly(home, command, tmp_path):
    with closing(sqlite3.connect(home / DATABASE_FILENAME)) as db:
        (record,) = db.execute("SELECT CAST(record AS BLOB) FROM results WHERE photograph_id = 3").fetchone()
    (home / DATABASE_FILENAME).write_bytes(
        (home / DATABASE_FILENAME).read_bytes().replace(record, b"\xff" + record[1:])
    )
    named = "Visit 2 (patient P2, 2025-01-31), photograph 'second.jpg': row 3 of the table results is damaged"
    for status, output in (command("check"), command("backup", tmp_path)):
        assert (status, named in output) == (1, True)
    status, output = command("export", "--format", "csv", "--out", tmp_path / "all.csv")
    assert (status, output.startswith("redlesion: The database is damaged.")) == (2, True)


def test_no_damaged_page_passes_the_check_or_ends_in_a_traceback(home, command, tmp_path):
    original_bytes, size, rng = (home / DATABASE_FILENAME).read_bytes(), 4096, random.Random(0)
    with closing(sqlite3.connect(home / DATABASE_FILENAME)) as db:
        root_pages = dict(db.execute("SELECT name, rootpage FROM sqlite_schema"))
    names = ("patients", "visits", "photographs", "results", "preferences", "ix_photographs_sha256")
    for page in (1, *(root_pages[name] for name in names)):
        (home / DATABASE_FILENAME).write_bytes(
            original_bytes[: (page - 1) * size] + rng.randbytes(size) + original_bytes[page * size :]
        )
        status, output = command("check")
        assert (status, "damaged" in output) == (1, True)
        for arguments in (["backup"], ["export", "--format", "csv", "--out"]):
            status, output = command(*arguments, tmp_path / "output.zip")
            assert (status, "The database is damaged" in output) == (2, True), (page, arguments)
            assert not (tmp_path / "output.zip").exists()


@pytest.mark.parametrize("format", ["pdf", "fhir", "dicom"])
def test_export_reports_a_damaged_original_and_continues(command, tmp_path, format):
    with Store.open() as store:
        actor = access.create_operator_actor(store)
        corrupt = add_analysed_photograph(actor, Grade.SEVERE, name="rotten.jpg").photographs[0]
        add_analysed_photograph(actor, patient="P2", data=simulate.photograph().jpeg())
        store.originals.get_path(corrupt.sha256).write_bytes(b"bit rot")
    status, output = command("export", "--format", format, "--out", tmp_path / "out")
    assert (status, output.splitlines()[1:]) == (
        1,
        ["redlesion: Visit 1 (patient P1, 2025-01-31), photograph 'rotten.jpg' is missing or damaged."],
    )
    assert sorted(path.stem for path in (tmp_path / "out").iterdir()) == ["visit-000001", "visit-000002"]
