"""Reads the clinic's settings, and parses stored values."""

from typing import Any

from sqlalchemy import Connection, bindparam, select

from redlesion.domain.outcomes import OutcomeTable
from redlesion.domain.rules import ReferralReason
from redlesion.domain.workflow import ReadingPolicy
from redlesion.storage.schema import preferences

OUTCOME_TABLE, READING_POLICY = "outcomes", "second reading"
"""Names in the `preferences` table."""

_PREFERENCE = select(preferences.c.value).where(preferences.c.name == bindparam("name"))


def get_preference(db: Connection, name: str) -> Any:
    """Return the JSON value of the preference `name`, or None if it is not set."""
    return db.scalar(_PREFERENCE, {"name": name})


def get_outcome_table(db: Connection) -> OutcomeTable:
    return OutcomeTable.from_record(get_preference(db, OUTCOME_TABLE) or {})


def get_reading_policy(db: Connection) -> ReadingPolicy:
    return ReadingPolicy(**get_preference(db, READING_POLICY) or {})


def parse_reasons(stored: str) -> tuple[ReferralReason, ...]:
    """Parse referral reasons that are joined by ";"."""
    return tuple(ReferralReason(reason) for reason in stored.split(";") if reason)
