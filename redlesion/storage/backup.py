"""Back up and restore a store as one ZIP file, with a SQLite database and the originals."""

import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Connection, func, select, text

from redlesion.storage import audit, changes, integrity, originals, schema, scratch, snapshots, spool
from redlesion.storage.database import DATABASE_FILENAME
from redlesion.storage.errors import DamagedDatabaseError, DamagedOriginalError, RecordsError
from redlesion.storage.integrity import ProgressWrapper
from redlesion.storage.store import Store

UNFILED_DIRECTORY = "unfiled"


@dataclass(frozen=True)
class CopyResult:
    """`photographs` is the number of files copied. `faults` describe pre-existing damage to report."""

    photographs: int
    faults: tuple[str, ...]


def create_backup(store: Store, target: Path, who: str, progress: ProgressWrapper = iter) -> CopyResult:
    """Write a backup atomically to `target`, in the format that the store has.

    Concurrent writes are allowed, and the store may be full or read-only. `who` is the user name for the
    audit trail.
    """
    if target.exists():
        raise RecordsError(f"{target} exists already. Give a new name, or a folder.")
    store.require_database()
    spool.record_export(store, who, "backup", [{}], or_refuse=False)
    while True:
        with scratch.create_temporary_directory(target.parent, store.home) as work_directory:
            result, damaged = _write_archive(store, work_directory, progress)
            # Retry if a file was erased meanwhile, so that its rows are left out too.
            if not damaged or damaged <= set(store.list_digests()):
                (work_directory / "backup.zip").replace(target)
                originals.sync_directory(target.parent)
                return result


def restore_backup(
    source: Path, home: Path, url: str | None, who: str, progress: ProgressWrapper = iter
) -> CopyResult:
    """Restore `source` atomically into an empty database, migrating an earlier format.

    Files in `home` that the backup does not reference are moved to its subdirectory `unfiled`.
    """
    try:
        with zipfile.ZipFile(source) as archive, Store(home, url, as_found=True) as store:
            _prepare_target(store)
            with scratch.create_temporary_directory(home, home) as work_directory:
                archive.extract(DATABASE_FILENAME, work_directory)
                with Store(work_directory, as_found=True) as saved:
                    saved.upgrade(snapshot=False)
                    result = _restore_contents(store, saved, archive, who, progress)
            return CopyResult(result.photographs, (*result.faults, *_move_orphans(store)))
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError):
        raise RecordsError(f"{source} is not a whole redlesion backup. Nothing was restored.") from None
    except DamagedDatabaseError:
        raise RecordsError(f"The database in {source} is damaged. Nothing was restored.") from None


def _write_archive(
    store: Store, work_directory: Path, progress: ProgressWrapper
) -> tuple[CopyResult, set[str]]:
    """Write backup.zip in `work_directory`. Also return the digests of the originals that were omitted."""
    snapshots.copy_database(store, work_directory)
    with Store(work_directory, as_found=True) as copy:
        with copy.write() as db:
            spool.insert_spooled_events(db)
        digests, damaged = copy.list_digests(), set()
        with (
            scratch.write_atomically(work_directory / "backup.zip", work_directory) as stream,
            zipfile.ZipFile(stream, "w") as archive,
        ):
            snapshots.add_database_file(archive, work_directory)
            for sha256 in progress(digests):
                try:
                    archive.writestr(f"photographs/{sha256}", store.originals.read(sha256))
                except DamagedOriginalError:
                    damaged.add(sha256)
        faults = *integrity.check_database(copy), *integrity.describe_lost_originals(copy, damaged)
    return CopyResult(
        len(digests) - len(damaged), (*faults, *integrity.describe_orphaned_files(store))
    ), damaged


def _prepare_target(store: Store) -> None:
    try:
        store.is_current()  # raises for a newer format
        with store.read() as db:
            _require_empty(db)
        store.upgrade(snapshot=False)
    except DamagedDatabaseError:
        raise RecordsError(
            f"The database here is damaged, and a restore never overwrites one. Move {DATABASE_FILENAME} "
            "elsewhere, or point REDLESION_DATABASE_URL at a new database."
        ) from None
    store.originals.create_directories()


def _require_empty(db: Connection) -> None:
    tables = (table for table in snapshots.reflect_tables(db) if table.name != schema.preferences.name)
    if any(db.scalar(select(select(table).exists())) for table in tables):
        raise RecordsError(
            "There are records here already, and a restore never overwrites any. "
            "Point REDLESION_HOME at a new folder, and REDLESION_DATABASE_URL, if set, at a new database."
        )


def _restore_contents(
    store: Store, saved: Store, archive: zipfile.ZipFile, who: str, progress: ProgressWrapper
) -> CopyResult:
    digests, names, damaged = saved.list_digests(), set(archive.namelist()), []
    with saved.read() as source, store.write_files() as db:
        db.execution_options(**changes.UNTRACKED)  # the backup holds the derived tables too
        _require_empty(db)
        for sha256 in progress(digests):
            if (name := f"photographs/{sha256}") in names:
                if store.originals.add(archive.read(name)) != sha256:
                    raise zipfile.BadZipFile
            elif not (store.originals.get_path(sha256).exists() and integrity.is_intact(store, sha256)):
                damaged.append(sha256)
        _copy_rows(source, db)
        audit.record_event(db, who, audit.Action.ADDED, "restored from a backup")
    return CopyResult(len(digests) - len(damaged), tuple(integrity.describe_lost_originals(saved, damaged)))


def _move_orphans(store: Store) -> list[str]:
    if not (orphans := store.originals.find_orphans(store.list_digests)):
        return []
    (directory := store.home / UNFILED_DIRECTORY).mkdir(mode=0o700, exist_ok=True)
    for path in orphans:
        path.replace(directory / path.name)
    return [
        f"Photographs that the backup does not know ({len(orphans):,}) have been moved to {directory}. "
        "Import that folder, file them, and then delete it."
    ]


def _copy_rows(source: Connection, target: Connection) -> None:
    target.execute(schema.preferences.delete())
    for table in schema.metadata.sorted_tables:
        # Order by primary key, because a row may reference an earlier row of its table.
        query = select(table).order_by(*table.primary_key).execution_options(yield_per=200)
        for rows in source.execute(query).mappings().partitions():
            target.execute(table.insert(), list(map(dict, rows)))
    for table in schema.metadata.sorted_tables:
        if "id" in table.c and table.autoincrement_column is table.c.id:
            # Never reuse the id of an erased row, which the audit trail still refers to.
            audited = schema.audit.c.get(f"{table.name[:-1]}_id", table.c.id)
            last_id = max(target.scalar(select(func.max(column))) or 0 for column in (table.c.id, audited))
            _set_sequence(target, table.name, last_id)


def _set_sequence(db: Connection, table: str, last_id: int) -> None:
    if db.dialect.name == "sqlite":
        db.execute(text("DELETE FROM sqlite_sequence WHERE name = :table"), {"table": table})
        db.execute(
            text("INSERT INTO sqlite_sequence VALUES (:table, :last)"), {"table": table, "last": last_id}
        )
    else:
        db.execute(select(func.setval(func.pg_get_serial_sequence(table, "id"), last_id + 1, False)))
