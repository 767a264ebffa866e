"""Queries on the audit trail."""

import ast
import re
from dataclasses import replace

from redlesion.services.access import Actor
from redlesion.storage import audit
from redlesion.storage.accounts import Role
from redlesion.storage.audit import Action, AuditEvent


def list_events(
    actor: Actor,
    *,
    who: str | None = None,
    action: Action | None = None,
    patient_id: int | None = None,
    before: int | None = None,
    limit: int = 50,
) -> list[AuditEvent]:
    """Return matching events, newest first. For the next page, pass the last event's id as `before`.

    `patient_id` is the primary key, which stays in the trail after an erasure.
    """
    with actor.read(Role.ADMINISTRATOR) as db:
        rows = audit.list_events(
            db, before=before, limit=limit, who=who, action=action, patient_id=patient_id
        )
    return [replace(event, detail=_format_detail(event.detail)) for event in rows]


def list_usernames(actor: Actor) -> list[str]:
    """Return every user name in the trail, including those without an account."""
    with actor.read(Role.ADMINISTRATOR) as db:
        return audit.list_usernames(db)


def _format_detail(detail: str) -> str:
    """Format the two settings that format 0001 logged as Python literals. Audit rows cannot be migrated."""
    match = re.fullmatch(r"(preset|recall): (\{.*\}|None)", detail)
    return f"{match[1]}: {_format_value(ast.literal_eval(match[2]))}" if match else detail


def _format_value(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name.replace('_', ' ')} {_format_value(item)}" for name, item in value.items())
    return "cleared" if value is None else f"{value:g}"
