"""The queues of analyses and of other background jobs."""

from sqlalchemy import (
    Column,
    Index,
    Integer,
    Text,
    UniqueConstraint,
)

from redlesion.storage.schema.columns import (
    UtcDateTime,
    define_foreign_key,
    define_required_column,
    define_table,
)

# One row per photograph that awaits analysis.
jobs = define_table(
    "jobs",
    define_foreign_key("photograph_id", "photographs", nullable=False, unique=True),
    define_required_column("turn", Integer),
    Column("worker", Text, index=True),
    Column("leased_until", UtcDateTime),
)
Index("ix_jobs_order", jobs.c.turn, jobs.c.id.desc())

# See `storage.job_queue`.
background_jobs = define_table(
    "background_jobs",
    define_required_column("kind", Text),
    define_required_column("payload", Text),  # JSON with sorted keys
    define_required_column("version", Integer),
    define_required_column("attempts", Integer),
    define_required_column("run_at", UtcDateTime),
    Column("error", Text),
    Column("worker", Text),
    Column("leased_until", UtcDateTime),
    UniqueConstraint("kind", "payload"),
    Index(None, "kind", "run_at"),
)
