"""The append-only audit trail. Database triggers reject updates and deletes.

Events refer to records by id only, so an erased patient leaves no personal data here.
"""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from sqlalchemy import Connection, func, select

from redlesion.storage.schema import audit


class Action(StrEnum):
    VIEWED = "viewed"
    ADDED = "added"
    CHANGED = "changed"
    SIGNED = "signed"
    EXPORTED = "exported"
    ERASED = "erased"
    SIGNED_IN = "signed in"
    REFUSED = "refused sign-in"
    CONFIGURED = "configured"


@dataclass(frozen=True)
class AuditEvent:
    id: int
    at: datetime
    who: str
    action: str
    patient_id: int | None
    visit_id: int | None
    photograph_id: int | None
    detail: str


def record_event(
    db: Connection, who: str, action: Action, detail: str = "", **columns: int | datetime | None
) -> None:
    """Insert an audit event.

    Args:
        who: The acting user's name.
        detail: Free text, without personal data.
        columns: Any of `patient_id`, `visit_id`, `photograph_id` and `at` (default: the current time).
    """
    db.execute(audit.insert(), {"who": who, "action": action.value, "detail": detail, **columns})


def list_events(
    db: Connection, *, before: int | None, limit: int, **filters: str | int | None
) -> list[AuditEvent]:
    """Return up to `limit` events with an id below `before`, newest first.

    Each item of `filters` that is not None requires that value in the column of that name.
    """
    query = select(audit).filter_by(**{name: value for name, value in filters.items() if value is not None})
    if before is not None:
        query = query.where(audit.c.id < before)
    return [AuditEvent(*row) for row in db.execute(query.order_by(audit.c.id.desc()).limit(limit))]


def list_usernames(db: Connection) -> list[str]:
    """Return the distinct user names in the trail, with one index seek per name."""
    names: list[str] = []
    first = select(func.min(audit.c.who))
    while (name := db.scalar(first.where(audit.c.who > names[-1]) if names else first)) is not None:
        names.append(name)
    return names
