"""Copies of a database in whichever format it has, for backups and for undoing a migration."""

import shutil
import zipfile
from contextlib import suppress
from pathlib import Path

from sqlalchemy import JSON, Connection, MetaData, Table, Text, cast, column, select, table, text

from redlesion.storage import migrate, originals, scratch
from redlesion.storage.database import DATABASE_FILENAME, Database, build_sqlite_url

DIRECTORY_NAME = "snapshots"
_BATCH_SIZE = 200


def save_snapshot(database: Database, home: Path) -> None:
    """Write `home`/snapshots/format-REVISION.zip: a backup without photographs, to restore in place."""
    with database.read() as db:
        path = home / DIRECTORY_NAME / f"format-{migrate.get_revision(db)}.zip"
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with scratch.create_temporary_directory(home, home) as work_directory:
        copy_database(database, work_directory)
        with (
            scratch.write_atomically(path, work_directory) as stream,
            zipfile.ZipFile(stream, "w") as archive,
        ):
            add_database_file(archive, work_directory)
    originals.sync_directory(path.parent)


def delete_snapshots(home: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(home / DIRECTORY_NAME)


def add_database_file(archive: zipfile.ZipFile, directory: Path) -> None:
    """Add the SQLite file in `directory` to a backup `archive`."""
    archive.write(directory / DATABASE_FILENAME, DATABASE_FILENAME, zipfile.ZIP_DEFLATED, compresslevel=1)


def copy_database(database: Database, directory: Path) -> None:
    """Write a consistent copy of `database`, in its own format, to a new SQLite file in `directory`."""
    if database.is_sqlite:
        with database.connect_autocommit() as db:
            db.execute(text("VACUUM INTO :file"), {"file": str(directory / DATABASE_FILENAME)})
        return
    with (
        database.read() as source,
        Database(build_sqlite_url(directory)) as copy,
        migrate.begin_migration(copy) as target,
    ):
        migrate.upgrade_schema(target, None, migrate.get_revision(source) or "head")
        for reflected in reflect_tables(target):
            _copy_table(reflected, source, target)


def reflect_tables(db: Connection) -> list[Table]:
    """Return the tables that the database has, in any format, except Alembic's own."""
    metadata = MetaData()
    metadata.reflect(db)
    return [reflected for name, reflected in metadata.tables.items() if name != "alembic_version"]


def _copy_table(reflected: Table, source: Connection, target: Connection) -> None:
    """Replace the table's rows. JSON is copied as text, which keeps JSON null distinct from SQL NULL."""
    json_names = {each.name for each in reflected.c if isinstance(each.type, JSON)}
    columns = (column(each.name, Text if each.name in json_names else each.type) for each in reflected.c)
    untyped = table(reflected.name, *columns)
    query = select(*(cast(each, Text) if each.name in json_names else each for each in untyped.c))
    target.execute(untyped.delete())  # migrations insert default rows
    for rows in source.execute(query.execution_options(yield_per=_BATCH_SIZE)).partitions():
        target.execute(untyped.insert(), [dict(zip(untyped.c.keys(), row, strict=True)) for row in rows])
