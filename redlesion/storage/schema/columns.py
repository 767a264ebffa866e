"""Column types and helpers for table definitions."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    Column,
    DateTime,
    Dialect,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Row,
    Table,
    Text,
    TypeDecorator,
)
from sqlalchemy.schema import SchemaItem

AnyRow = Row[*tuple[Any, ...]]

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)


def get_utc_now() -> datetime:
    return datetime.now(UTC)


class UtcDateTime(TypeDecorator[datetime]):
    """A timezone-aware datetime, stored as naive UTC."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


def define_table(name: str, *items: SchemaItem) -> Table:
    """Define a table with an auto-incrementing `id` whose values are never reused."""
    return Table(name, metadata, Column("id", Integer, primary_key=True), *items, sqlite_autoincrement=True)


def define_required_column(name: str, column_type: Any, **options: Any) -> Column[Any]:
    return Column(name, column_type, nullable=False, **options)


def define_foreign_key(name: str, table: str, **options: Any) -> Column[Any]:
    """Define a foreign key to `table`'s id, with ON DELETE CASCADE."""
    return Column(name, ForeignKey(f"{table}.id", ondelete="CASCADE"), **options)


def define_word_index(name: str, owner: str) -> Table:
    """Define an inverted index from search words to rows of the table `owner`."""
    bytewise = Text().with_variant(Text(collation="C"), "postgresql")  # for prefix range scans
    return Table(
        name,
        metadata,
        Column("word", bytewise, primary_key=True),
        define_foreign_key("owner_id", owner, primary_key=True),
        Index(None, "owner_id", "word"),
        sqlite_with_rowid=False,
    )
