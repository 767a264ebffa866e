import logging

import pytest
from sqlalchemy import select

from redlesion.services import access, export_visits
from redlesion.storage import schema
from redlesion.storage.accounts import Role
from redlesion.storage.database import DATABASE_FILENAME
from redlesion.storage.errors import StoreError
from redlesion.storage.store import Store
from tests.stores import add_analysed_photograph, create_account_actor, create_database


def list_export_events(store):
    with store.read() as db:
        return db.execute(select(schema.audit).filter_by(action="exported").order_by("at")).all()


@pytest.fixture(params=["sqlite", "postgresql"])
def read_only(request, command, tmp_path, monkeypatch):
    """Makes a store of one visit, and gives the switch. Files' modes would not stop the root user."""
    url = create_database() if request.param == "postgresql" else ""
    monkeypatch.setenv("REDLESION_DATABASE_URL", url)
    with Store.open() as store:
        add_analysed_photograph(access.create_operator_actor(store))
        store.originals.mark_pending(["ab" * 32])

    def set_read_only(on):
        if url:
            monkeypatch.setenv("REDLESION_DATABASE_URL", url + "%20-cdefault_transaction_read_only%3Don" * on)
        else:
            with (tmp_path / "home" / DATABASE_FILENAME).open("r+b") as file:
                file.seek(18)  # SQLite only reads a file whose "write version" is above 2
                file.write(b"\3" if on else b"\1")

    return set_read_only


def test_read_only_backup_spools_its_audit_event_exactly_once(
    read_only, command, tmp_path, monkeypatch, caplog
):
    read_only(True)
    with caplog.at_level(logging.WARNING):
        assert command("backup", tmp_path / "b.zip")[0] == 0
    assert "kept aside" in caplog.text
    between = schema.get_utc_now()
    read_only(False)
    (waiting,) = (tmp_path / "state").rglob("*.json")
    content = waiting.read_bytes()
    for _ in range(2):
        waiting.write_bytes(content)  # as if killed between the commit and the file's removal
        with Store.open() as store:
            assert [(row.detail, row.at < between) for row in list_export_events(store)] == [("backup", True)]
    assert not waiting.exists()

    monkeypatch.setenv("REDLESION_HOME", str(tmp_path / "new"))
    monkeypatch.delenv("REDLESION_DATABASE_URL")
    assert command("restore", tmp_path / "b.zip")[0] == 0
    with Store.open() as store:
        assert [row.detail for row in list_export_events(store)] == ["backup"]


def test_unwritable_spool_blocks_exports_except_for_the_operator(read_only, tmp_path, caplog):
    with Store.open() as store:
        grader = create_account_actor(store, "grader", Role.GRADER)
    read_only(True)
    (tmp_path / "state").write_text("no folder can be made here")
    with Store.open() as store:
        with pytest.raises(StoreError, match=r"read.?only"):
            export_visits.audit_export(access.Actor(store, grader.name, "", grader.generation), "pdf")
        for _ in range(2):
            export_visits.audit_export(access.create_operator_actor(store), "pdf")
    assert caplog.text.count("could not be kept anywhere") == 1


@pytest.mark.parametrize("format", ["csv", "readings", "referrals", "due"])
def test_a_read_only_store_is_exported(read_only, command, tmp_path, format):
    read_only(True)
    assert command("export", "--format", format, "--patient", "P1", "--out", tmp_path / "out.zip")[0] == 0
    read_only(False)
    with Store.open() as store:
        assert format != "csv" or [(row.detail, row.visit_id) for row in list_export_events(store)] == [
            ("csv", 1)
        ]


def test_store_on_a_full_disk_is_exported(command, tmp_path):
    resource = pytest.importorskip("resource", reason="needs POSIX limits")
    with Store.open() as store:
        add_analysed_photograph(access.create_operator_actor(store))
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, original_limits[1]))
    try:
        status, _ = command("export", "--format", "csv", "--out", tmp_path / "all.csv")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)
    assert (status, len(list((tmp_path / "state").rglob("*.json")))) == (0, 1)
    assert "P1" in (tmp_path / "all.csv").read_text()
