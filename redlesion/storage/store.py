"""A clinic's database together with its directory of original photographs."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Self

import platformdirs
from sqlalchemy import Connection, exists, select, text

from redlesion.storage import changes, database_check, migrate, schema, scratch, snapshots, spool
from redlesion.storage.database import DATABASE_FILENAME, Database, build_sqlite_url
from redlesion.storage.errors import DamagedDatabaseError, StoreError
from redlesion.storage.originals import OriginalStore


def get_store_location() -> tuple[Path, str | None]:
    """Return the store's directory and database URL, from REDLESION_HOME and REDLESION_DATABASE_URL."""
    home = os.environ.get("REDLESION_HOME") or platformdirs.user_data_path("redlesion", appauthor=False)
    return Path(home).expanduser(), os.environ.get("REDLESION_DATABASE_URL") or None


class Store(Database):
    """Open the store in `home`, creating or migrating it as needed. It is thread-safe.

    Args:
        home: The directory for the photographs and, by default, the SQLite database.
        url: The URL of another database.
        as_found: Only connect, without creating or migrating any table.
    """

    def __init__(self, home: Path, url: str | None = None, *, as_found: bool = False) -> None:
        self.home = home.resolve()
        self.originals = OriginalStore(self.home)
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        super().__init__(url or build_sqlite_url(self.home))
        try:
            scratch.remove_abandoned_directories(self.home)
            if not as_found:
                self._prepare()
        except BaseException:
            self.close()
            raise

    @classmethod
    def open(cls) -> Self:
        """Open the store that REDLESION_HOME and REDLESION_DATABASE_URL name."""
        store = cls(*get_store_location())
        spool.flush_events(store)
        return store

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        with closing(self):
            # A corrupt value raises where it is deserialized, which would otherwise look like a bug.
            if isinstance(error, database_check.DESERIALIZATION_ERRORS) and any(
                database_check.find_database_faults(self)
            ):
                raise DamagedDatabaseError from error

    def list_digests(self, limit: int | None = None) -> list[str]:
        """Return the SHA-256 of each referenced original. This works on every format."""
        with self.read() as db:
            query = select(schema.photographs.c.sha256).distinct().limit(limit)
            return list(db.scalars(query)) if migrate.get_revision(db) else []

    def require_database(self) -> None:
        """Raise StoreError if there are photograph files but no rows, which means that the database was
        lost.
        """
        if not self.list_digests(limit=1) and (orphans := self.originals.find_orphans(self.list_digests)):
            raise StoreError(
                f"The database is empty, but {self.originals.directory} holds photographs "
                f"({len(orphans):,}). "
                f"Put {DATABASE_FILENAME} back, or set REDLESION_DATABASE_URL as it was, or run "
                "`redlesion restore` on the latest backup. To start anew instead, move that folder "
                "elsewhere and import it."
            )

    def is_current(self) -> bool:
        with self.read() as db:
            return migrate.is_current(db)

    def owns_path(self, path: Path) -> bool:
        """Return whether `path` is the database, a snapshot or an original."""
        path = path.resolve()
        relative_parts = path.relative_to(self.home).parts if path.is_relative_to(self.home) else ()
        return bool(relative_parts) and (
            relative_parts[0].startswith((DATABASE_FILENAME, snapshots.DIRECTORY_NAME))
            or self.originals.contains_path(path)
        )

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """Open a write transaction that refreshes the derived tables before it commits."""
        with super().write() as db, changes.track_changes(db):
            yield db

    @contextmanager
    def write_files(self) -> Iterator[Connection]:
        """Like `write`, for a transaction that adds or deletes originals."""
        try:
            with self.write() as db:
                yield db
        finally:
            self._resolve_pending()

    def compact(self) -> None:
        """After an erasure, delete the snapshots and rewrite the database, so no deleted row stays on
        disk.
        """
        scratch.remove_abandoned_directories(self.home)
        snapshots.delete_snapshots(self.home)
        try:
            with self.connect_autocommit() as db:
                if self.is_sqlite:
                    self._vacuum_sqlite(db)
                else:
                    tables = (table for table in schema.metadata.sorted_tables if table is not schema.audit)
                    names = ", ".join(map(db.dialect.identifier_preparer.format_table, tables))
                    db.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {names}")
        except StoreError as error:
            raise StoreError(
                f"Erased, but fragments may stay on disk until the next erasure. {error}"
            ) from None

    def upgrade(self, *, snapshot: bool = True) -> None:
        """Migrate to this release's format. With `snapshot`, existing records are first saved as they are."""
        if self.is_current():
            return
        with migrate.begin_migration(self) as db:
            # Check again under the lock: another process may just have migrated.
            if snapshot and migrate.get_revision(db) and not migrate.is_current(db):
                snapshots.save_snapshot(self, self.home)
            migrate.upgrade_schema(db, self.home)

    def refresh_stale_visits(self) -> None:
        """Refresh the visits that a migration has queued, a page per transaction, so that it can resume."""
        while True:
            with self.read() as db:
                if not changes.has_stale_visits(db):
                    return
            with self.write() as db:
                changes.refresh_stale_visits(db)

    def _prepare(self) -> None:
        self.is_current()  # raises for a newer format
        self.require_database()
        self.upgrade()
        if not self.list_digests(limit=1):
            self.originals.create_directories()
        with suppress(StoreError):  # a full or read-only store can still be read
            self._resolve_pending()
            self.refresh_stale_visits()

    def _resolve_pending(self) -> None:
        if self.originals.list_pending():
            with self.write() as db:
                self.originals.resolve_pending(
                    lambda sha256: bool(
                        db.scalar(select(exists().where(schema.photographs.c.sha256 == sha256)))
                    )
                )

    def _vacuum_sqlite(self, db: Connection) -> None:
        """Equivalent to VACUUM, but with the copy in the store instead of the system's temporary
        directory.
        """
        live = db.connection.driver_connection
        assert isinstance(live, sqlite3.Connection)
        with scratch.create_temporary_directory(self.home, self.home) as work_directory:
            try:
                # Hold an exclusive lock from the copy until it is written back. Closing releases it.
                for statement in ("BEGIN EXCLUSIVE", "PRAGMA locking_mode = EXCLUSIVE", "COMMIT"):
                    db.exec_driver_sql(statement)
                db.execute(text("VACUUM INTO :file"), {"file": str(work_directory / DATABASE_FILENAME)})
                with closing(sqlite3.connect(work_directory / DATABASE_FILENAME)) as copy:
                    copy.backup(live)
            finally:
                db.invalidate()
