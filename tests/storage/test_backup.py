import zipfile

import pytest
from sqlalchemy import select

from redlesion.domain.grades import Grade
from redlesion.services import access, patients
from redlesion.storage import schema
from redlesion.storage.backup import create_backup, restore_backup
from redlesion.storage.errors import RecordsError
from redlesion.storage.store import Store
from tests.stores import (
    add_analysed_photograph,
    add_analysed_visit,
    assert_store_consistent,
    count_rows,
    create_database,
    sign_visit,
    upload_photograph,
)


def dump_tables(store):
    with store.read() as db:
        tables = schema.metadata.sorted_tables
        return {t.name: sorted(map(tuple, db.execute(select(t))), key=lambda row: row[:2]) for t in tables}


@pytest.mark.parametrize("into", ["sqlite", "postgresql"])
def test_a_round_trip_keeps_every_row_and_file(store, admin, tmp_path, into):
    sign_visit(admin, add_analysed_visit(admin, Grade.SEVERE, None).id, note="Zoë 記録")
    upload_photograph(admin, None)
    erased = add_analysed_photograph(admin, patient="gone").patient
    patients.erase_patient(admin, erased.id)
    assert create_backup(store, tmp_path / "b.zip", "test").photographs == 3

    target = create_database() if into == "postgresql" else None
    restore_backup(tmp_path / "b.zip", tmp_path / "new", target, "test")
    with Store(tmp_path / "new", target) as restored:
        rows = dump_tables(restored)
        assert rows["audit"].pop()[-1] == "restored from a backup"
        assert rows == dump_tables(store)
        assert_store_consistent(restored)
        assert (
            add_analysed_photograph(access.create_operator_actor(restored), patient="next").patient.id
            > erased.id
        )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["b.zip", "home", "new"]
    assert (tmp_path / "b.zip").stat().st_mode & 0o077 == 0


def test_backup_allows_concurrent_writes_and_omits_erased_patients(store, admin, tmp_path):
    erasure_ids = [add_analysed_photograph(admin, patient="erased meanwhile").patient.id]
    add_analysed_photograph(admin, patient="kept")

    def modify_store(digests):
        if erasure_ids:
            patients.erase_patient(admin, erasure_ids.pop())
        upload_photograph(admin, "kept")
        return digests

    assert create_backup(store, tmp_path / "b.zip", "test", modify_store).faults == ()
    restore_backup(tmp_path / "b.zip", tmp_path / "new", None, "test")
    with Store(tmp_path / "new") as restored:
        assert [
            patient.code for patient in patients.search_patients(access.create_operator_actor(restored))
        ] == ["kept"]
        assert_store_consistent(restored)


def test_backup_continues_after_a_missing_original(store, admin, tmp_path):
    lost = add_analysed_visit(admin, Grade.NONE, Grade.NONE).photographs[0].sha256
    store.originals.get_path(lost).unlink()
    saved = create_backup(store, tmp_path / "b.zip", "test")
    named = "Visit 1 (patient P1, 2025-01-31), photograph 'photo.jpg' is missing or damaged."
    assert (saved.photographs, saved.faults) == (1, (named,))
    assert restore_backup(tmp_path / "b.zip", tmp_path / "new", None, "test") == saved


def test_nothing_is_ever_overwritten(store, url, admin, tmp_path):
    upload_photograph(admin)
    create_backup(store, tmp_path / "b.zip", "test")
    before = dump_tables(store)
    with pytest.raises(RecordsError, match="exists already"):
        create_backup(store, tmp_path / "b.zip", "test")
    with pytest.raises(RecordsError, match="never overwrites"):
        restore_backup(tmp_path / "b.zip", store.home, url, "test")
    assert dump_tables(store) == before


@pytest.mark.parametrize("damage", ["cut off", "flipped", "another ZIP file"])
def test_a_damaged_backup_restores_nothing(tmp_path, damage):
    file = tmp_path / "b.zip"
    with Store(tmp_path / "home") as store:
        for data in (b"first picture", b"second picture", b"third picture"):
            upload_photograph(access.create_operator_actor(store), data=data)
        create_backup(store, file, "test")
    data = file.read_bytes()
    file.write_bytes(data[:-30] if damage == "cut off" else data.replace(b"third picture", b"third pictura"))
    if damage == "another ZIP file":
        zipfile.ZipFile(file, "w").close()
    with pytest.raises(RecordsError, match="not a whole redlesion backup"):
        restore_backup(file, tmp_path / "new", None, "test")
    with Store(tmp_path / "new") as restored:
        assert count_rows(restored, schema.photographs) == 0
        assert_store_consistent(restored)


@pytest.mark.parametrize("name", ["missing/", "missing", "missing.d/", "missing/b.zip"])
def test_missing_directory_is_not_used_as_a_file_name(command, tmp_path, name):
    Store.open().close()
    status, output = command("backup", f"{tmp_path}/{name}")
    assert (status, "There is no folder" in output) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["home"]
