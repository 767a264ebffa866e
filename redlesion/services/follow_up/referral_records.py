"""Load and write referrals, and reconcile them with signed readings. Callers check authorisation."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import Column, Connection, select

from redlesion.domain.follow_up import Referral, ReferralState, ReferralStep, needs_new_referral
from redlesion.domain.outcomes import Outcome, Plan
from redlesion.domain.visits import Visit
from redlesion.storage.schema import AnyRow, referral_steps, referrals


def load_referrals(db: Connection, column: Column[Any], ids: Collection[int]) -> dict[int, list[Referral]]:
    """Return the referrals whose `column` is in `ids`, grouped by that column, oldest first.

    Args:
        column: `id`, `visit_id` or `patient_id` of the table `referrals`.
    """
    rows = sorted(db.execute(select(referrals).where(column.in_(ids))), key=lambda row: row.id)
    steps, grouped = defaultdict(list), defaultdict(list)
    if rows:
        query = select(referral_steps).where(referral_steps.c.referral_id.in_([row.id for row in rows]))
        for row in sorted(db.execute(query), key=lambda row: row.id):
            steps[row.referral_id].append(_build_step(row))
    for row in rows:
        plan = Plan(Outcome(row.outcome), row.seen_by)
        signed_plan = Plan(Outcome(row.signed_outcome), row.signed_due) if row.signed_outcome else None
        grouped[getattr(row, column.name)].append(
            Referral(
                row.id, row.patient_id, row.visit_id, row.visit_date, plan, signed_plan, (*steps[row.id],)
            )
        )
    return grouped


def append_step(db: Connection, referral: Referral, step: ReferralStep) -> Referral:
    """Store `step` and return the referral after it."""
    db.execute(
        referral_steps.insert().values(
            referral_id=referral.id,
            state=step.state and step.state.value,
            date=step.day,
            note=step.note,
            recall_on=step.recall_on,
            hospital_care=step.hospital_care,
            outcome=step.plan.outcome.value,
            seen_by=step.plan.due,
            recorded_at=step.recorded_at,
            recorded_by=step.recorded_by,
        )
    )
    return _save_referral(db, replace(referral, plan=step.plan, steps=(*referral.steps, step)))


def reconcile_referrals(db: Connection, visits: Sequence[Visit]) -> dict[int, list[Referral]]:
    """Open or escalate the referrals that the readings of `visits` call for. None is closed or postponed.

    Returns:
        Each visit's referrals, by visit id.
    """
    by_visit = load_referrals(db, referrals.c.visit_id, [visit.id for visit in visits])
    for visit in visits:
        plan = visit.signed_plan if visit.signed_plan and visit.signed_plan.outcome.is_referral else None
        own = by_visit[visit.id] = [_reconcile(db, each, visit, plan) for each in by_visit[visit.id]]
        if plan and not visit.is_blinded and needs_new_referral(plan, own):
            referral = Referral(
                0, visit.patient.id if visit.patient else None, visit.id, visit.day, plan, plan
            )
            statement = referrals.insert().returning(referrals.c.id)
            own.append(replace(referral, id=db.execute(statement, _build_row(referral)).scalar_one()))
    return by_visit


def withdraw_orphaned_referrals(db: Connection) -> None:
    """Mark referrals whose visit was erased as TO_CANCEL. Delete those that have no patient either."""
    orphaned = select(referrals.c.id, referrals.c.patient_id).where(referrals.c.visit_id.is_(None))
    rows = db.execute(
        orphaned.where(referrals.c.signed_outcome.is_not(None) | referrals.c.patient_id.is_(None))
    )
    for referral_id, patient_id in rows.all():
        if patient_id is None:
            db.execute(referrals.delete().filter_by(id=referral_id))
        else:
            [referral] = load_referrals(db, referrals.c.id, [referral_id])[referral_id]
            _save_referral(db, replace(referral, signed_plan=None))


def _reconcile(db: Connection, stored: Referral, visit: Visit, plan: Plan | None) -> Referral:
    referral = replace(stored, patient_id=visit.patient.id if visit.patient else None, visit_day=visit.day)
    if not visit.is_blinded:
        # A closed referral stays withdrawn, so that a reading that refers again opens a new one.
        is_withdrawn = not (referral.is_open or referral.signed_plan)
        referral = replace(referral, signed_plan=None if is_withdrawn else plan)
        if plan and (escalation := referral.get_escalation(plan)):
            reading = visit.current_readings[-1]
            step = ReferralStep(
                state=ReferralState.TO_SEND,
                day=reading.signed_at.astimezone().date(),
                plan=escalation,
                note="A reading made the referral more urgent.",
                recorded_at=reading.signed_at,
                recorded_by=reading.signer,
            )
            return append_step(db, referral, step)
    return stored if referral == stored else _save_referral(db, referral)


def _save_referral(db: Connection, referral: Referral) -> Referral:
    db.execute(referrals.update().filter_by(id=referral.id).values(_build_row(referral)))
    return referral


def _build_row(referral: Referral) -> dict[str, Any]:
    signed_plan = referral.signed_plan
    return {
        "patient_id": referral.patient_id,
        "visit_id": referral.visit_id,
        "visit_date": referral.visit_day,
        "outcome": referral.plan.outcome.value,
        "seen_by": referral.plan.due,
        "signed_outcome": signed_plan.outcome.value if signed_plan else None,
        "signed_due": signed_plan.due if signed_plan else None,
        "state": referral.state.value,
        "open": referral.is_open,
    }


def _build_step(row: AnyRow) -> ReferralStep:
    return ReferralStep(
        state=row.state and ReferralState(row.state),
        day=row.date,
        plan=Plan(Outcome(row.outcome), row.seen_by),
        note=row.note,
        recall_on=row.recall_on,
        hospital_care=row.hospital_care,
        recorded_at=row.recorded_at,
        recorded_by=row.recorded_by,
    )
