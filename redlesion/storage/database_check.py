"""Find corrupt pages and rows in a database, and name the visits affected. Nothing here writes."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress

from sqlalchemy import ColumnElement, Connection, Table, select

from redlesion.storage import schema
from redlesion.storage.database import Database
from redlesion.storage.errors import DamagedDatabaseError
from redlesion.storage.schema import AnyRow, patients, photographs, visits

DESERIALIZATION_ERRORS = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    EOFError,
    zlib.error,
    zipfile.BadZipFile,
)
"""Raised when a corrupt value is decoded. SQLite has no checksums, so it returns such values."""

PAGE_SIZE = 200  # rows per transaction, so that writers are not blocked for long
_MARK_COLUMNS = ("candidates", "lesions", "doubtful")  # serialized `Candidates`, with checksums


def find_database_faults(database: Database) -> Iterator[str]:
    """Yield one sentence per fault. The database must be in the current format."""
    yield from find_structure_faults(database)
    for table in schema.metadata.sorted_tables:
        try:
            yield from _find_row_faults(database, table)
        except (DamagedDatabaseError, *DESERIALIZATION_ERRORS):
            yield f"The table {table.name} cannot be read to its end."


def find_structure_faults(database: Database) -> Iterator[str]:
    """Check SQLite's pages and foreign keys, in any format."""
    if not database.is_sqlite:
        return
    try:
        with database.read() as db:
            is_intact = db.exec_driver_sql("PRAGMA integrity_check(1)").scalar() == "ok"
            unlinked = {row.table for row in db.exec_driver_sql("PRAGMA foreign_key_check")}
    except DamagedDatabaseError:
        is_intact, unlinked = False, set()
    if not is_intact:
        yield "The database file has damaged pages."
    yield from (f"The table {name} has rows whose owner is gone." for name in sorted(unlinked))


def _find_row_faults(database: Database, table: Table) -> Iterator[str]:
    if (key := table.autoincrement_column) is None:
        with database.read() as db:
            for _ in db.execute(select(table).execution_options(yield_per=PAGE_SIZE)):
                pass
        return
    with database.read() as db:
        ids = db.scalars(select(key).order_by(key)).all()
    for start in range(0, len(ids), PAGE_SIZE):
        page = ids[start : start + PAGE_SIZE]
        if not _is_readable(database, table, key.between(page[0], page[-1])):
            for row_id in page:
                if not _is_readable(database, table, key == row_id):
                    yield _describe_damaged_row(database, table, row_id)


def _is_readable(database: Database, table: Table, condition: ColumnElement[bool]) -> bool:
    from redlesion.domain.analysis import Analysis
    from redlesion.domain.lesions import Candidates

    try:
        with database.read() as db:
            rows = db.execute(select(table).where(condition)).all()
        for row in rows:
            marks = [
                Candidates.from_bytes(packed)
                for name in _MARK_COLUMNS
                if isinstance(packed := row._mapping.get(name), bytes)
            ]
            if table is schema.results:
                Analysis.from_record(row.record, *marks)
    except (DamagedDatabaseError, *DESERIALIZATION_ERRORS):
        return False
    return True


def _describe_damaged_row(database: Database, table: Table, row_id: int) -> str:
    message = f"row {row_id} of the table {table.name} is damaged."
    with suppress(DamagedDatabaseError, *DESERIALIZATION_ERRORS), database.read() as db:
        for name, column in (("photograph_id", photographs.c.id), ("visit_id", photographs.c.visit_id)):
            if name in table.c:
                for row in query_photographs(
                    db, column.in_(select(table.c[name]).where(table.c.id == row_id))
                ):
                    describe = describe_photograph if column is photographs.c.id else _describe_visit
                    return f"{describe(row)}: {message}"
    return message.capitalize()


def query_photographs(db: Connection, condition: ColumnElement[bool]) -> list[AnyRow]:
    columns = photographs.c.visit_id, photographs.c.id, photographs.c.file, visits.c.date, patients.c.code
    query = select(*columns).select_from(photographs.join(visits).outerjoin(patients))
    return list(db.execute(query.where(condition)))


def _describe_visit(row: AnyRow) -> str:
    return f"Visit {row.visit_id} ({f'patient {row.code}' if row.code else 'unassigned'}, {row.date})"


def describe_photograph(row: AnyRow) -> str:
    return f"{_describe_visit(row)}, photograph {row.file!r}"
