"""Run the Alembic migrations in db/versions."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, event

from redlesion.paths import ROOT
from redlesion.storage.database import Database
from redlesion.storage.errors import StoreError


def create_config(connection: Connection | None = None) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(ROOT / "db").replace("%", "%%"))
    return config


@cache
def _list_revisions() -> list[str]:
    """Return the known revision ids, newest first."""
    return [script.revision for script in ScriptDirectory.from_config(create_config()).walk_revisions()]


def get_revision(connection: Connection) -> str | None:
    """Return the database's schema revision, or None if it has not been initialised."""
    return MigrationContext.configure(connection).get_current_revision()


def is_current(connection: Connection) -> bool:
    """Return whether the schema is at the head revision. Raise StoreError for an unknown, newer one."""
    revision = get_revision(connection)
    if revision is not None and revision not in _list_revisions():
        raise StoreError(
            "These records were written by a newer release of redlesion, and have been left untouched. "
            "Upgrade redlesion to open them."
        )
    return revision == _list_revisions()[0]


def upgrade_schema(connection: Connection, home: Path | None, revision: str = "head") -> None:
    """Migrate to `revision`, inside `begin_migration`.

    Migrations may import files that an earlier release stored in `home`, unless the database is new.
    """
    config = create_config(connection)
    config.attributes["home"] = home if get_revision(connection) else None
    command.upgrade(config, revision)


@contextmanager
def begin_migration(database: Database) -> Iterator[Connection]:
    """Open a write transaction with SQLite's foreign keys off.

    Alembic alters a SQLite table by copying and dropping it, and the drop must not cascade.
    """

    def disable_foreign_keys(connection: sqlite3.Connection, *_: object) -> None:
        if database.is_sqlite:
            connection.execute("PRAGMA foreign_keys = OFF")

    event.listen(database.engine, "checkout", disable_foreign_keys)
    try:
        with database.write() as db:
            yield db
    finally:
        event.remove(database.engine, "checkout", disable_foreign_keys)
        database.engine.dispose()
