"""The audit trail and the clinic's settings."""

from sqlalchemy import (
    JSON,
    Column,
    Integer,
    Table,
    Text,
)

from redlesion.storage.schema.columns import (
    UtcDateTime,
    define_required_column,
    define_table,
    get_utc_now,
    metadata,
)

audit = define_table(
    "audit",
    define_required_column("at", UtcDateTime, default=get_utc_now),
    define_required_column("who", Text, index=True),
    define_required_column("action", Text, index=True),
    Column("patient_id", Integer, index=True),
    Column("visit_id", Integer, index=True),
    Column("photograph_id", Integer),
    define_required_column("detail", Text),
)

preferences = Table(
    "preferences", metadata, Column("name", Text, primary_key=True), define_required_column("value", JSON)
)
