"""The clinic's settings. Every signed-in user can read them, and only an administrator can set them."""

from dataclasses import asdict

from sqlalchemy import Connection

from redlesion.domain.lesions import Settings
from redlesion.domain.outcomes import OutcomeRule, OutcomeTable
from redlesion.domain.workflow import ReadingPolicy
from redlesion.services.access import Actor
from redlesion.services.reading import loading
from redlesion.services.reading.loading import get_preference
from redlesion.storage import changes
from redlesion.storage.accounts import Role
from redlesion.storage.audit import Action
from redlesion.storage.errors import ConflictError, RecordsError
from redlesion.storage.schema import preferences


def get_preset(actor: Actor) -> Settings | None:
    """Return the θ and NMS that a case opens with. Stored grades use the model's operating point."""
    with actor.read(Role.PHOTOGRAPHER) as db:
        stored = get_preference(db, "preset")
        return Settings.from_dict(stored) if stored else None


def set_preset(actor: Actor, settings: Settings | None) -> None:
    with actor.write(Role.ADMINISTRATOR) as db:
        set_preference(
            actor, db, "preset", settings.to_dict() if settings else None, _format_preset(settings)
        )


def get_idle_minutes(actor: Actor) -> int:
    with actor.read(Role.PHOTOGRAPHER) as db:
        return get_preference(db, "idle minutes") or 15


def set_idle_minutes(actor: Actor, minutes: int) -> None:
    if not 1 <= minutes <= 480:
        raise RecordsError("The idle time-out is from 1 to 480 minutes.")
    with actor.write(Role.ADMINISTRATOR) as db:
        set_preference(actor, db, "idle minutes", minutes, f"idle time-out: {minutes} minutes")


def get_outcome_table(actor: Actor) -> OutcomeTable:
    with actor.read(Role.PHOTOGRAPHER) as db:
        return loading.get_outcome_table(db)


def set_outcome_table(actor: Actor, table: OutcomeTable, *, expected: OutcomeTable | None = None) -> None:
    """Replace the outcome table. Unsigned visits follow it, and signed ones do not.

    Raises:
        ConflictError: `expected`, the table that was edited, is no longer the stored one.
    """
    with actor.write(Role.ADMINISTRATOR) as db:
        stored = loading.get_outcome_table(db)
        _require_unchanged(expected, stored)
        changed = (
            f"{row.label.lower()}: {_format_rule(rule)}"
            for row, rule in table.rules.items()
            if rule != stored.rules[row]
        )
        set_preference(
            actor,
            db,
            loading.OUTCOME_TABLE,
            table.to_record(),
            f"outcomes: {'; '.join(changed) or 'unchanged'}",
        )


def get_reading_policy(actor: Actor) -> ReadingPolicy:
    with actor.read(Role.PHOTOGRAPHER) as db:
        return loading.get_reading_policy(db)


def set_reading_policy(actor: Actor, policy: ReadingPolicy, *, expected: ReadingPolicy | None = None) -> None:
    """Replace the policy, which samples the first readings signed from now on.

    Raises:
        ConflictError: `expected`, the policy that was edited, is no longer the stored one.
    """
    detail = (
        f"second reading: {'all' if policy.all_disease else 'the same share of'} disease, "
        f"{policy.share_of_normals:.0%} of normals, machine {'hidden' if policy.hide_machine else 'shown'}"
    ) + "; machine hidden from the first reader" * policy.hide_machine_from_first
    with actor.write(Role.ADMINISTRATOR) as db:
        _require_unchanged(expected, loading.get_reading_policy(db))
        set_preference(actor, db, loading.READING_POLICY, asdict(policy), detail)


def set_preference(actor: Actor, db: Connection, name: str, value: object, detail: str) -> None:
    """Store the JSON `value` under `name`. `detail` describes the change in the audit trail."""
    db.execute(preferences.delete().where(preferences.c.name == name))
    db.execute(preferences.insert().values(name=name, value=value))
    changes.mark_stale(db, preference_names=[name])
    actor.record_event(db, Action.CONFIGURED, detail)


def _require_unchanged(expected: object, stored: object) -> None:
    if expected is not None and expected != stored:
        raise ConflictError(
            "Someone else changed these settings while you had them open, so nothing was saved. "
            "They are shown as they are now."
        )


def _format_preset(settings: Settings | None) -> str:
    if settings is None:
        return "preset: none"
    theta = ", ".join(f"{kind.label} {value:.2f}" for kind, value in settings.theta.items())
    return f"preset: θ {theta}; NMS small {settings.nms_small:.2f}, large {settings.nms_large:.2f}"


def _format_rule(rule: OutcomeRule) -> str:
    parts = [f"{n} {unit}{'s' * (n > 1)}" for n, unit in ((rule.months, "month"), (rule.days, "day")) if n]
    return " ".join([rule.outcome.label.lower(), *["within"] * bool(parts), *parts])
