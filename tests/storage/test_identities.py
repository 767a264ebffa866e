import re
from datetime import timedelta

import pytest

from redlesion.cli import main
from redlesion.services import access, administration
from redlesion.storage import identities, schema
from redlesion.storage.accounts import Role
from redlesion.storage.errors import NotFoundError, RecordsError, SignInError
from redlesion.storage.store import Store

VERIFIED = {"iss": "https://id.example.org", "sub": "1", "email": "Ada@example.org", "email_verified": True}
ENTRA = {  # an opaque subject, and no word on whether the address is the person's own
    "iss": "https://login.example.org/tenant/v2.0",
    "sub": "AAAAAAAAAAAAAAAAAAAAAIkzqFVrSaSaFHy782bbtaQ",
    "name": "Dr Bo\nSimulated",
    "preferred_username": "ada@example.org",
}


@pytest.fixture
def ada(admin):
    administration.add_user(admin, "ada@example.org", Role.ADMINISTRATOR, None)
    return admin


def get_refusal_message(store, claims):
    with pytest.raises(SignInError) as caught:
        access.sign_in_oidc(store, claims)
    return str(caught.value)


def get_approval_code(store, claims):
    return re.search(r"the code (\w+)", get_refusal_message(store, claims))[1]


def test_identity_binds_to_its_account_once(store, ada):
    administration.add_user(ada, "bo", Role.GRADER, None, oidc_subject="77")
    for change in ({"email_verified": False}, {"email": "stranger@example.org"}, {"sub": ""}):
        assert "no account here" in get_refusal_message(store, VERIFIED | change)
    assert "no account here" in get_refusal_message(store, ENTRA | {"email_verified": True})
    assert access.sign_in_oidc(store, VERIFIED).name == "ada@example.org"
    assert access.sign_in_oidc(store, VERIFIED | {"email": "married@example.org"}).name == "ada@example.org"
    for change in ({"sub": "2"}, {"iss": "https://other.example.org"}):
        assert "no account here" in get_refusal_message(store, VERIFIED | change)
    assert access.sign_in_oidc(store, {"iss": VERIFIED["iss"], "sub": "77"}).get_role() is Role.GRADER
    with pytest.raises(SignInError, match="wrong"):
        access.sign_in(store, "bo", "")


def test_refused_identity_keeps_one_code_until_approved(store, ada):
    shown = get_approval_code(store, ENTRA)
    assert get_approval_code(store, ENTRA) == shown
    (waiting,) = administration.list_applicants(ada)
    assert (waiting.code, waiting.identity.address) == (shown, "ada@example.org")

    with pytest.raises(RecordsError, match="already an account"):
        administration.approve_as_new_account(ada, shown, "ada@example.org", Role.GRADER)
    administration.approve_as_new_account(ada, shown.lower(), "bo", Role.GRADER)
    bo = access.sign_in_oidc(store, ENTRA)
    assert (bo.name, bo.full_name, bo.get_role()) == ("bo", "Dr Bo Simulated", Role.GRADER)
    with pytest.raises(NotFoundError):
        administration.approve_for_account(ada, shown, "ada@example.org")

    administration.update_user(ada, "bo", active=False)
    assert "disabled" in get_refusal_message(store, ENTRA)
    assert not administration.list_applicants(ada)


def test_rebinding_an_account_ends_its_sessions(store, ada):
    before = access.sign_in_oidc(store, VERIFIED)
    administration.approve_for_account(ada, get_approval_code(store, ENTRA), "ada@example.org")
    with pytest.raises(SignInError):
        before.get_role()
    assert access.sign_in_oidc(store, ENTRA).get_role() is Role.ADMINISTRATOR
    administration.reject_applicant(ada, get_approval_code(store, VERIFIED))
    assert not administration.list_applicants(ada)


def test_applicant_list_is_bounded_and_expires(store, ada, monkeypatch):
    monkeypatch.setattr(identities, "_MAX_APPLICANTS", 2)
    codes = [get_approval_code(store, ENTRA | {"sub": subject}) for subject in "abc"]
    assert [each.code for each in administration.list_applicants(ada)] == [codes[2], codes[1]]
    monkeypatch.setattr(identities, "get_utc_now", lambda: schema.get_utc_now() + timedelta(days=31))
    assert not administration.list_applicants(ada)


def test_first_administrator_is_approved_from_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("REDLESION_HOME", str(tmp_path))
    monkeypatch.delenv("REDLESION_DATABASE_URL", raising=False)
    assert main(["users", "add", "ada@example.org", "--oidc"]) == 0
    with Store.open() as store:
        first, second = get_approval_code(store, ENTRA), get_approval_code(store, ENTRA | {"sub": "another"})
        assert main(["users", "waiting"]) == 0
        assert f"{first}  ada@example.org  Dr Bo Simulated" in capsys.readouterr().out
        assert main(["users", "approve", "ada@example.org", first]) == 0
        assert main(["users", "approve", "cy", second, "--role", "photographer"]) == 0
        assert access.sign_in_oidc(store, ENTRA).get_role() is Role.ADMINISTRATOR
        assert access.sign_in_oidc(store, ENTRA | {"sub": "another"}).get_role() is Role.PHOTOGRAPHER
