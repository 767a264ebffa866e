from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from argon2 import PasswordHasher
from sqlalchemy import select

from redlesion.services import access, administration, patients
from redlesion.storage import accounts, schema
from redlesion.storage.accounts import Role
from redlesion.storage.errors import RecordsError, SignInError
from tests.stores import PASSWORD


@pytest.fixture
def ada(store, admin):
    administration.add_user(admin, "Ada", Role.ADMINISTRATOR, PASSWORD, full_name="Dr Simulated")
    return access.sign_in(store, " ADA ", PASSWORD)


def get_sign_in_error(store, name, password="a wrong guess"):
    with pytest.raises(SignInError) as caught:
        access.sign_in(store, name, password)
    return str(caught.value)


def test_only_a_hash_is_stored_and_sign_in_errors_are_identical(store, ada):
    assert (ada.name, ada.full_name, ada.get_role()) == ("ada", "Dr Simulated", Role.ADMINISTRATOR)
    assert (
        get_sign_in_error(store, "ada")
        == get_sign_in_error(store, PASSWORD)
        == get_sign_in_error(store, "nul\0", "")
    )
    with store.read() as db:
        assert db.scalar(select(schema.accounts.c.password_hash)).startswith("$argon2id$")
        assert PASSWORD not in str([db.execute(select(t)).all() for t in schema.metadata.sorted_tables])


def test_concurrent_attempts_are_throttled(store, ada, monkeypatch):
    with ThreadPoolExecutor(8) as pool:
        messages = list(pool.map(get_sign_in_error, [store] * 8, ["ada"] * 8))
    assert sum("Too many" in message for message in messages) == 3
    assert "Too many" in get_sign_in_error(store, "ADA", PASSWORD)
    monkeypatch.setattr(accounts, "get_utc_now", lambda: schema.get_utc_now() + timedelta(seconds=31))
    assert "wrong" in get_sign_in_error(store, "ada")
    assert "60 seconds" in get_sign_in_error(store, "ada")
    monkeypatch.setattr(accounts, "get_utc_now", lambda: schema.get_utc_now() + timedelta(seconds=92))
    assert access.sign_in(store, "ada", PASSWORD) == ada


def test_the_first_account_ends_access_without_one(store, admin):
    local = access.create_local_actor(store)
    assert patients.search_patients(local) == []
    administration.add_user(local, "ada@example.org", Role.ADMINISTRATOR, None)
    for actor in (local, access.Actor(store, "ada@example.org", "")):
        with pytest.raises(SignInError):
            patients.search_patients(actor)


def test_changes_to_an_account_reach_its_open_sessions(store, ada):
    administration.add_user(ada, "bo", Role.GRADER, PASSWORD)
    bo = access.sign_in(store, "bo", PASSWORD)
    administration.update_user(ada, "bo", role=Role.PHOTOGRAPHER)
    assert bo.get_role() is Role.PHOTOGRAPHER
    renewed = administration.change_own_password(bo, PASSWORD, "another good one")
    assert renewed.get_role() is Role.PHOTOGRAPHER
    administration.update_user(ada, "bo", active=False)
    assert "wrong" in get_sign_in_error(store, "bo", "another good one")
    administration.update_user(ada, "bo", active=True)
    for stale in (bo, renewed):
        with pytest.raises(SignInError):
            stale.get_role()


def test_there_is_always_an_administrator(admin):
    with pytest.raises(RecordsError, match="first account"):
        administration.add_user(admin, "bo@example.org", Role.GRADER, None)
    administration.add_user(admin, "ada@example.org", Role.ADMINISTRATOR, None)
    with pytest.raises(RecordsError, match="no administrator"):
        administration.update_user(admin, "ada@example.org", active=False)
    with pytest.raises(RecordsError, match="no administrator"):
        administration.update_user(admin, "ada@example.org", role=Role.GRADER)
    assert [(user.name, user.active) for user in administration.list_users(admin)] == [
        ("ada@example.org", True)
    ]


@pytest.mark.parametrize(
    ("name", "password", "message"),
    [
        ("bo", "short", "at least 10"),
        ("bo", None, "e-mail"),
        ("a b@c", None, "one word"),
        ("A@B", None, "already"),
    ],
)
def test_unusable_accounts_are_refused(admin, name, password, message):
    administration.add_user(admin, "a@b", Role.ADMINISTRATOR, None)
    with pytest.raises(RecordsError, match=message):
        administration.add_user(admin, name, Role.GRADER, password)


@pytest.mark.parametrize(
    "password",
    [" " * 10, "a" + " " * 9, "\t" * 12, "\u200b" * 10 + "abcd", "\u00a0" * 10, "a        b", "a" * 20],
)
def test_password_is_validated_after_normalisation(ada, password):
    with pytest.raises(RecordsError, match="at least"):
        administration.update_user(ada, "ada", password=password)


def test_stored_blank_password_is_rejected(store, ada):
    with store.write() as db:
        accounts.update_account(db, "ada", password_hash=PasswordHasher().hash(""))
    assert "wrong" in get_sign_in_error(store, "ada", " ")


def test_account_update_is_atomic(store, ada):
    with pytest.raises(RecordsError, match="no administrator"):
        administration.update_user(ada, "ada", password="another good one", role=Role.GRADER)
    assert access.sign_in(store, "ada", PASSWORD) == ada
