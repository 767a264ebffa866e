"""Resolves a draft's outcome and date from the table, the signed plan and the reader's choice."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date

from redlesion.domain.drafts import PlanChoice
from redlesion.domain.findings import Findings, join_unique
from redlesion.domain.grades import Eye
from redlesion.domain.outcomes import Outcome, OutcomeRule, Plan, merge_plans
from redlesion.domain.visits import Visit


@dataclass(frozen=True)
class ResolvedPlan:
    """The plan that would be signed.

    Attributes:
        table_proposal: The outcome table's proposal, which the reading records.
        default: The plan without the reader's choice. A correction starts from the signed plan.
        overridden: `plan` needs a reason from the reader.
        reason: The reader's reason, or the signed one while the signed outcome is retained.
    """

    table_proposal: Plan
    default: Plan
    plan: Plan
    overridden: bool
    reason: str


def resolve_plan(
    visit: Visit, eyes: Mapping[Eye | None, Findings], choice: PlanChoice | None
) -> ResolvedPlan:
    """Return the plan for a draft with the findings `eyes` and the reader's `choice`."""
    table_proposal = default = visit.table.propose_plan(visit.day, visit.get_situations(eyes, eyes))
    signed = _get_signed_plan(visit, table_proposal)
    if signed:
        table_proposal, default = _propose_correction(visit, eyes, signed, table_proposal)
    if visit.machine_hidden and visit.urgent_plan:
        default = merge_plans([default, visit.urgent_plan])

    plan, overridden = _apply_choice(visit, choice, default, table_proposal)
    overridden |= bool(signed and signed.outcome.is_referral and plan.is_milder_than(signed))
    # A reason given under another proposal is valid only while the choice that it explains still applies.
    chosen = choice and (choice.against == default or plan != default)
    reason = choice.reason.strip() if choice and chosen and (overridden or plan != default) else ""
    if signed and not (reason or overridden) and plan.outcome is signed.outcome:
        reason = join_unique(r.reason for r in visit.current_readings if r.plan.outcome is plan.outcome)
    return ResolvedPlan(table_proposal, default, plan, overridden, reason)


def get_date_range(visit: Visit, outcome: Outcome) -> tuple[date, date]:
    """Return the earliest and latest date, inclusive, that a reader can choose for `outcome`."""
    start = max(visit.day, date.today())
    return visit.day, OutcomeRule(outcome, outcome.max_months).compute_plan(start).due


def _get_signed_plan(visit: Visit, proposal: Plan) -> Plan | None:
    """Return the plan that a correction starts from, recomputing its date if the visit's date changed."""
    signed = visit.signed_plan
    if signed is None or not visit.is_correctable:
        return None
    if all(reading.visit_day == visit.day for reading in visit.current_readings):
        return signed
    return _get_default_plan(visit, signed.outcome, proposal)


def _propose_correction(
    visit: Visit, eyes: Mapping[Eye | None, Findings], signed: Plan, proposal: Plan
) -> tuple[Plan, Plan]:
    """Return the table's proposal and the default plan. Only a change of findings moves the signed plan."""
    last = visit.current_readings[-1]
    at_signing = replace(visit, absent=last.absent, current_context=last.context)
    signed_rows = at_signing.get_situations(visit.findings, visit.findings)
    if visit.get_situations(eyes, eyes) == signed_rows:
        return last.proposed if last.visit_day == visit.day else proposal, signed
    escalated = any(merge_plans([r.plan, r.proposed]) != r.proposed for r in visit.current_readings)
    improved = proposal.is_milder_than(visit.table.propose_plan(visit.day, signed_rows))
    if escalated or (signed.outcome.is_referral and not improved):
        return proposal, merge_plans([signed, proposal])
    return proposal, proposal


def _apply_choice(
    visit: Visit, choice: PlanChoice | None, default: Plan, proposal: Plan
) -> tuple[Plan, bool]:
    """Return the plan, and whether it needs a reason: another outcome does, and so does a later date."""
    if choice is None:
        return default, False
    standard = default
    if choice.outcome and choice.outcome is not default.outcome:
        standard = _get_default_plan(visit, choice.outcome, proposal)
        if default.outcome.rank < choice.outcome.rank < Outcome.SAME_DAY.rank:
            standard = merge_plans([standard, default])
    plan = Plan(standard.outcome, choice.due or standard.due)
    if choice.against != default and plan.outcome is not Outcome.SAME_DAY:
        plan = merge_plans([plan, default])
    return plan, plan.outcome is not default.outcome or plan.due > standard.due


def _get_default_plan(visit: Visit, outcome: Outcome, proposal: Plan) -> Plan:
    if outcome is proposal.outcome:
        return proposal
    if outcome is Outcome.SAME_DAY:
        return Plan(outcome, max(visit.day, date.today()))
    return visit.table.get_default_plan(visit.day, outcome)
