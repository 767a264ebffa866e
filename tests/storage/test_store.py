import os

import pytest
from alembic.autogenerate import compare_metadata
from alembic.operations import Operations
from alembic.runtime.migration import MigrationContext
from sqlalchemy import Column, Text

from redlesion.domain.grades import Eye, Grade
from redlesion.services import access, audit_trail, patients, preferences
from redlesion.services.intake import filing
from redlesion.services.reading import previews, review, worklist
from redlesion.storage import backup, integrity, migrate, schema
from redlesion.storage.database import DATABASE_FILENAME
from redlesion.storage.errors import StoreError
from redlesion.storage.store import Store
from tests.storage.formats import get_backup_path
from tests.stores import (
    PASSWORD,
    add_analysed_photograph,
    assert_store_consistent,
    count_rows,
    get_photograph_visit,
    upload_photograph,
)


def test_the_migrations_make_exactly_the_tables_of_the_schema(store):
    with store.read() as db:
        assert compare_metadata(MigrationContext.configure(db), schema.metadata) == []


def test_a_store_of_the_first_format_opens(tmp_path, url):
    backup.restore_backup(get_backup_path("0001"), tmp_path, url, "test")
    with Store(tmp_path, url) as store:
        actor = access.sign_in(store, "simulated", PASSWORD)
        (patient,) = patients.search_patients(actor, "zoe")
        (visit,) = patients.get_history(actor, patient.id).visits
        (photo,) = visit.photographs
        assert (patient.code, str(visit.day), str(visit.plan.due)) == ("007", "2025-01-31", "2025-02-28")
        assert (photo.eye, photo.analysis.grade, visit.verdict.grade) == (
            Eye.LEFT,
            Grade.MODERATE,
            Grade.SEVERE,
        )
        assert (visit.signed, visit.findings[Eye.LEFT].reason) == (True, "Simulated override.")
        assert next(iter(photo.lesions)).x == 300
        assert len(photo.analysis.candidates) > len(photo.analysis.lesions) > 0
        assert set(
            previews.compute_preview(
                photo, review.open_case(actor, visit.id).initial_draft.get_edits(photo.id)
            ).lesions
        ) == set(photo.lesions)
        assert filing.read_original(actor, photo.id).startswith(b"\xff\xd8")
        assert worklist.count_visits(actor)[worklist.WorklistView.UNASSIGNED] == 1
        assert preferences.get_preset(actor).nms_small == 0.3
        assert audit_trail.list_events(actor, action="signed")[0].visit_id == visit.id
        assert_store_consistent(store)
        assert integrity.check_store(store) == []


def test_a_migration_that_rebuilds_a_table_deletes_nothing_and_one_that_fails_changes_nothing(
    tmp_path, monkeypatch
):
    with Store(tmp_path) as store:
        visit = add_analysed_photograph(access.create_operator_actor(store))

    def rebuild(db, _):
        with Operations(MigrationContext.configure(db)).batch_alter_table(
            "patients", recreate="always"
        ) as table:
            table.add_column(Column("added", Text))

    def fail(db, _):
        db.exec_driver_sql("DROP TABLE results")
        db.exec_driver_sql("NONSENSE")

    monkeypatch.setattr(migrate, "is_current", lambda db: False)
    monkeypatch.setattr(migrate, "upgrade_schema", fail)
    with pytest.raises(StoreError):
        Store(tmp_path)
    monkeypatch.setattr(migrate, "upgrade_schema", rebuild)
    with Store(tmp_path) as store:
        actor = access.create_operator_actor(store)
        assert get_photograph_visit(actor, 1) == visit
        patients.erase_patient(actor, 1)
        assert count_rows(store, schema.results) == 0


def test_a_store_from_a_newer_release_is_refused_untouched(store, url, admin):
    upload_photograph(admin)
    with store.write() as db:
        db.exec_driver_sql("UPDATE alembic_version SET version_num = 'future'")
    store.originals.mark_pending(["ab" * 32])

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in store.home.rglob("*")}

    before = contents()
    with pytest.raises(StoreError, match="newer release"):
        Store(store.home, url)
    assert contents() == before


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE audit SET who = 'x'",
        "DELETE FROM audit",
        "UPDATE results SET grade = 4",
        "UPDATE readings SET grade = 4",
    ],
)
def test_append_only_tables_reject_changes(store, admin, statement):
    review.sign_visit(admin, add_analysed_photograph(admin))
    with pytest.raises(StoreError, match="only added to"), store.write() as db:
        db.exec_driver_sql(statement)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_only_the_owner_can_read_the_store(store, admin):
    upload_photograph(admin)
    assert {path.stat().st_mode & 0o077 for path in (store.home, *store.home.rglob("*"))} == {0}


def test_damaged_original_is_not_served_and_reimport_repairs_it(store, admin):
    number = upload_photograph(admin, data=b"the original").photograph_id
    store.originals.get_path(get_photograph_visit(admin, number).photographs[0].sha256).write_bytes(
        b"bit rot"
    )
    with pytest.raises(StoreError, match="missing or damaged"):
        filing.read_original(admin, number)
    assert upload_photograph(admin, data=b"the original").duplicate
    assert filing.read_original(admin, number) == b"the original"


def test_database_errors_quote_no_details(store, admin):
    upload_photograph(admin, "secret-id")
    with pytest.raises(StoreError) as caught, store.write() as db:
        db.execute(schema.patients.insert().values(code="secret-id", folded_code="secret-id", name=""))
    assert "secret" not in str(caught.value)
    assert caught.value.__suppress_context__


@pytest.mark.parametrize("address", ["nonsense", "mysql://user:secret@host/db", "sqlite://"])
def test_invalid_database_url_names_the_expected_form(tmp_path, address):
    with pytest.raises(StoreError, match="must look like postgresql://"):
        Store(tmp_path, address)


def test_a_file_that_is_no_database_is_left_alone(tmp_path):
    (tmp_path / DATABASE_FILENAME).write_bytes(b"something else" * 100)
    with pytest.raises(StoreError, match="is damaged"):
        Store(tmp_path)
    assert (tmp_path / DATABASE_FILENAME).read_bytes() == b"something else" * 100


def test_unrelated_files_in_the_store_directory_are_preserved(tmp_path):
    theirs = tmp_path / "pending" / "referral.pdf"
    theirs.parent.mkdir()
    theirs.write_bytes(b"a letter")
    with Store(tmp_path) as store:
        upload_photograph(access.create_operator_actor(store))
    assert theirs.read_bytes() == b"a letter"


def test_store_directory_may_contain_special_characters(tmp_path):
    with Store(tmp_path / "Zoë's 100% ?#& 記録") as store:
        upload_photograph(access.create_operator_actor(store))
        assert (store.home / DATABASE_FILENAME).stat().st_size > 0
