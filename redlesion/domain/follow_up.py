"""A referral: a record with its own identity and an append-only history of steps.

A signed reading can open a referral or make it more urgent. Only a step recorded on the referral
itself can close or postpone it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum

from redlesion.domain.outcomes import Outcome, OutcomeRule, Plan, merge_plans

# A patient who was not seen still has untreated disease, so the interval is shorter.
RECALL_MONTHS_IF_SEEN, RECALL_MONTHS_IF_UNSEEN = 12, 3


class ReferralState(StrEnum):
    """TO_CANCEL is derived, never recorded: the referral is open, but its reading no longer refers."""

    TO_SEND = "to_send"
    SENT = "sent"
    BOOKED = "booked"
    DID_NOT_ATTEND = "did_not_attend"
    TO_CANCEL = "to_cancel"
    SEEN = "seen"
    DECLINED = "declined"
    CANCELLED = "cancelled"

    @property
    def label(self) -> str:
        return self.replace("_", " ").capitalize()

    @property
    def is_closed(self) -> bool:
        """DID_NOT_ATTEND is open: the patient still has to be seen."""
        return self in (ReferralState.SEEN, ReferralState.DECLINED, ReferralState.CANCELLED)

    @property
    def recall_months(self) -> int:
        return RECALL_MONTHS_IF_SEEN if self is ReferralState.SEEN else RECALL_MONTHS_IF_UNSEEN

    def get_default_recall(self, day: date) -> date:
        """Return the next screening date for a referral that was closed in this state on `day`."""
        return OutcomeRule(Outcome.ROUTINE_RECALL, self.recall_months).compute_plan(day).due


@dataclass(frozen=True, kw_only=True)
class ReferralStep:
    """One entry in a referral's history.

    Attributes:
        state: The state entered, or None for a postponement, which changes only `plan`.
        day: The date of the event; for BOOKED, the date of the appointment.
        plan: The referral's urgency and deadline after this step.
        recall_on: The next screening date. Only a closing step has one.
        hospital_care: Whether a patient who was seen stays under hospital care.
    """

    state: ReferralState | None
    day: date
    plan: Plan
    note: str = ""
    recall_on: date | None = None
    hospital_care: bool = False
    recorded_at: datetime
    recorded_by: str

    @property
    def label(self) -> str:
        return self.state.label if self.state else "Postponed"


@dataclass(frozen=True)
class Referral:
    """A referral with its steps, oldest first.

    Attributes:
        patient_id: None while the visit is unassigned.
        visit_id: None if the visit's photographs were erased.
        plan: The urgency and the date to be seen by.
        signed_plan: The referral that the visit's readings now call for, or None if they call for none.
    """

    id: int
    patient_id: int | None
    visit_id: int | None
    visit_day: date
    plan: Plan
    signed_plan: Plan | None
    steps: tuple[ReferralStep, ...] = ()

    @property
    def last_transition(self) -> ReferralStep | None:
        """The last step that set a state."""
        return next((step for step in reversed(self.steps) if step.state), None)

    @property
    def state(self) -> ReferralState:
        recorded = (self.last_transition and self.last_transition.state) or ReferralState.TO_SEND
        return recorded if recorded.is_closed or self.signed_plan else ReferralState.TO_CANCEL

    @property
    def is_open(self) -> bool:
        return not self.state.is_closed

    @property
    def closing_step(self) -> ReferralStep | None:
        return None if self.is_open else self.last_transition

    @property
    def seen_on(self) -> date | None:
        return self.closing_step.day if self.closing_step and self.state is ReferralState.SEEN else None

    @property
    def can_postpone(self) -> bool:
        """Whether a correction has made the reading less urgent than the referral."""
        return self.is_open and self.signed_plan not in (None, self.plan)

    def count_days_late(self, today: date) -> int:
        """Count from the deadline to the date seen or, while the referral is open, to `today`."""
        end = today if self.is_open else self.seen_on
        return max((end - self.plan.due).days, 0) if end else 0

    def get_escalation(self, signed_plan: Plan) -> Plan | None:
        """Return the stricter plan that `signed_plan` imposes, or None if the referral satisfies it."""
        stricter = merge_plans([self.plan, signed_plan])
        return stricter if self.is_open and stricter != self.plan else None


def needs_new_referral(signed_plan: Plan, referrals: Sequence[Referral]) -> bool:
    """Whether a visit that has `referrals` needs another one to satisfy the referral `signed_plan`.

    A closed referral satisfies a reading that is no more urgent, unless the patient was not seen and
    the reading has been withdrawn in the meantime.
    """
    return not any(
        referral.is_open
        or (
            (referral.signed_plan or referral.seen_on)
            and referral.plan.outcome.rank >= signed_plan.outcome.rank
        )
        for referral in referrals
    )
