"""Accounts, failed sign-in attempts, and OIDC identities that await approval."""

from sqlalchemy import (
    Boolean,
    Column,
    Integer,
    Text,
)

from redlesion.storage.schema.columns import UtcDateTime, define_required_column, define_table

accounts = define_table(
    "accounts",
    define_required_column("name", Text, unique=True),
    define_required_column("full_name", Text),
    define_required_column("role", Text),
    define_required_column("active", Boolean, default=True),
    Column("password_hash", Text),
    Column("oidc_subject", Text, unique=True),
    Column("oidc_issuer", Text),
    define_required_column(
        "generation", Integer, default=1
    ),  # incremented to invalidate the account's sessions
)

attempts = define_table(
    "attempts",
    define_required_column("name_digest", Text, unique=True),
    define_required_column("failures", Integer),
    define_required_column("last_at", UtcDateTime, index=True),
)

applicants = define_table(
    "applicants",
    define_required_column("code", Text, unique=True),
    define_required_column("issuer", Text),
    define_required_column("subject", Text),
    define_required_column("full_name", Text),
    define_required_column("address", Text),
    define_required_column("last_at", UtcDateTime),
)
