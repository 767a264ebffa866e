"""Connections and transactions on SQLite or PostgreSQL, with errors translated to `StoreError`.

SQLite uses its rollback journal: the write-ahead log does not work on a network drive, and would
retain erased rows.
"""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, func, make_url, select

from redlesion.storage.errors import DamagedDatabaseError, StoreError

DATABASE_FILENAME = "records.sqlite"
_ADVISORY_LOCK_KEY = int.from_bytes(b"redlesio")
_LOCK_TIMEOUT_SECONDS = 300  # a backup or an erasure can hold SQLite's lock for minutes
_PRAGMAS = (
    "foreign_keys = ON",
    "secure_delete = ON",
    "synchronous = EXTRA",
    "fullfsync = ON",
    "temp_store = MEMORY",  # keeps patient data out of the system's temporary directory
)
_CORRUPTION_CODES = (
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_NOTADB,
    "XX001",
    "XX002",
)  # the last two are PostgreSQL's


class Database:
    """A connection pool with serialized write transactions. It is thread-safe."""

    def __init__(self, database_url: str | URL) -> None:
        self.engine = create_database_engine(database_url)
        self.is_sqlite = self.engine.dialect.name == "sqlite"
        self._write_lock = threading.RLock()  # SQLite's busy handler polls, which can starve a thread

    def close(self) -> None:
        self.engine.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.close()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """Open a transaction with a consistent snapshot. Keep it short: on SQLite it blocks commits."""
        with translate_errors(), self.engine.connect() as db:
            if self.is_sqlite:
                db.exec_driver_sql("BEGIN")
            else:
                db.execution_options(isolation_level="REPEATABLE READ")
            yield db

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """Open an atomic transaction that excludes every other writer, in any process."""
        with self._write_lock, translate_errors(), self.engine.begin() as db:
            if self.is_sqlite:
                db.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                db.execute(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK_KEY)))
            yield db

    @contextmanager
    def connect_autocommit(self) -> Iterator[Connection]:
        """Open a connection for statements that cannot run in a transaction, such as VACUUM."""
        with self._write_lock, translate_errors(), self.engine.connect() as db:
            yield db if self.is_sqlite else db.execution_options(isolation_level="AUTOCOMMIT")


def build_sqlite_url(directory: Path) -> URL:
    """Return the URL of the SQLite database file in `directory`."""
    return URL.create("sqlite", database=str(directory / DATABASE_FILENAME))


def create_database_engine(database_url: str | URL) -> Engine:
    """Create an engine for a SQLite file or PostgreSQL URL. Raise StoreError for any other `database_url`."""
    try:
        url = make_url(database_url)
    except (exc.ArgumentError, ValueError):
        url = URL.create("unknown")
    # Bound parameters contain patient data, which must not reach error messages or logs.
    options: dict[str, Any] = {"hide_parameters": True, "max_overflow": -1}
    if url.get_backend_name() in ("postgres", "postgresql"):
        try:
            return create_engine(url.set(drivername="postgresql+psycopg"), pool_pre_ping=True, **options)
        except ImportError:
            raise StoreError("PostgreSQL needs redlesion's `postgres` extra: install psycopg.") from None
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise StoreError(
            "REDLESION_DATABASE_URL must look like postgresql://user:password@host/database "
            "or sqlite:///path/to/file."
        )
    if not (file := Path(str(url.database))).exists():
        file.touch(mode=0o600)  # SQLite gives its journal the same mode
    engine = create_engine(
        url, connect_args={"timeout": _LOCK_TIMEOUT_SECONDS, "isolation_level": None}, **options
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.text_factory = bytes.decode  # the default decoder's error message quotes the text
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    return engine


@contextmanager
def translate_errors() -> Iterator[None]:
    """Re-raise database and file system errors as StoreError, without quoting any row."""
    try:
        yield
    except (exc.DBAPIError, sqlite3.Error) as error:
        cause = getattr(error, "orig", error)
        if (
            getattr(cause, "sqlite_errorcode", 0) & 0xFF or getattr(cause, "sqlstate", None)
        ) in _CORRUPTION_CODES:
            raise DamagedDatabaseError from None
        # Keep only the first line: PostgreSQL quotes the offending row in the second.
        first_line = str(cause).partition("\n")[0]
        raise StoreError(f"The database cannot be used: {first_line}.") from None
    except OSError as error:
        raise StoreError(f"The records' folder cannot be used: {error.strerror}.") from error
