import pytest

from redlesion.cli import main
from tests.stores import admin, store, url  # noqa: F401


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command on the SQLite store in `tmp_path / "home"`. Gives its status and all that it printed."""
    monkeypatch.setenv("REDLESION_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("REDLESION_DATABASE_URL", raising=False)
    monkeypatch.setattr("platformdirs.user_state_path", lambda *_, **__: tmp_path / "state")

    def run(*arguments):
        return main(list(map(str, arguments))), "".join(capsys.readouterr())

    return run
