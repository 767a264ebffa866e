import io

import pytest

from redlesion.cli import main
from redlesion.services import access
from redlesion.storage.store import Store
from tests.stores import PASSWORD, upload_photograph


def test_accounts_backup_and_restore_from_the_command_line(tmp_path, monkeypatch, capsys):
    def run(*arguments, typed=""):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        status = main(list(map(str, arguments)))
        return status, " ".join("".join(capsys.readouterr()).split())

    monkeypatch.setenv("REDLESION_HOME", str(tmp_path / "old"))
    monkeypatch.delenv("REDLESION_DATABASE_URL", raising=False)
    assert run("backup", tmp_path)[0] == 2
    assert "no accounts" in run("users")[1]
    assert run("users", "add", "ada", typed="short\n") == (
        2,
        "redlesion: A password needs at least 10 characters.",
    )
    assert run("users", "add", "ada", typed="the first password\n") == (0, "ada administrator password ada")
    assert run("users", "add", "b@x.org", "--oidc", "--full-name", "Bo")[1].endswith("b@x.org grader OIDC Bo")
    run("users", "role", "b@x.org", "photographer")
    assert run("users", "disable", "b@x.org")[1].endswith("photographer disabled Bo")
    assert run("users", "enable", "nobody") == (2, "redlesion: There is no account named nobody.")
    run("users", "password", "ada", typed=f"{PASSWORD}\r\n")
    with Store.open() as store:
        upload_photograph(access.create_operator_actor(store))

    assert run("backup", tmp_path)[0] == 0
    (file,) = tmp_path.glob("redlesion-*.zip")
    assert "never overwrites" in run("restore", file)[1]
    monkeypatch.setenv("REDLESION_HOME", str(tmp_path / "new"))
    assert run("restore", file) == (
        0,
        f"Restored the records and their photographs (1) to {tmp_path / 'new'}",
    )
    with Store.open() as store:
        assert access.sign_in(store, "ada", PASSWORD).get_role() == "administrator"


def test_the_roles_offered_are_the_roles_there_are(capsys):
    with pytest.raises(SystemExit):
        main(["users", "role", "--help"])
    assert f"{{{','.join(access.Role)}}}" in capsys.readouterr().out
