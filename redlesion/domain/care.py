"""A patient's state and next date. Every list, page and export takes them from `derive_care_summary`."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum

from redlesion.domain.follow_up import Referral, ReferralState
from redlesion.domain.outcomes import Outcome
from redlesion.domain.workflow import ReviewStatus


class PatientStatus(StrEnum):
    """What staff record about a patient's participation in screening."""

    SCREENING = "screening"
    HOSPITAL_CARE = "hospital_care"
    MOVED = "moved"
    OPTED_OUT = "opted_out"
    DEAD = "dead"

    @property
    def label(self) -> str:
        labels = {PatientStatus.SCREENING: "In screening", PatientStatus.HOSPITAL_CARE: "Under hospital care"}
        return labels.get(self) or self.replace("_", " ").capitalize()


class CareState(StrEnum):
    """Every patient is in exactly one of these states."""

    NEVER_SCREENED = "never_screened"
    AWAITING_READING = "awaiting_reading"
    REFERRED = "referred"
    DUE_FOR_RECALL = "due_for_recall"
    HOSPITAL_CARE = "hospital_care"
    OUT_OF_SCREENING = "out_of_screening"

    @property
    def label(self) -> str:
        labels = {
            CareState.AWAITING_READING: "Awaiting a reading",
            CareState.HOSPITAL_CARE: PatientStatus.HOSPITAL_CARE.label,
        }
        return labels.get(self) or self.replace("_", " ").capitalize()


@dataclass(frozen=True)
class StatusRecord:
    status: PatientStatus
    since: date
    recorded_at: datetime


@dataclass(frozen=True)
class ScreeningVisit:
    """The part of a visit that determines the patient's state. It contains nothing that is blinded.

    Attributes:
        outcome: The final outcome, or None until the last required reading is signed.
        due: The outcome's date; provisional while `outcome` is None.
    """

    id: int
    day: date
    outcome: Outcome | None
    due: date


@dataclass(frozen=True)
class CareSummary:
    """A patient's state and the facts that explain it.

    Attributes:
        next_date: The earliest deadline if REFERRED, the next screening date if DUE_FOR_RECALL, a
            provisional date if AWAITING_READING, and None in the other states.
        status, since: The status in force, and its date if one was recorded.
        open_referrals: Most urgent first.
    """

    state: CareState
    next_date: date | None
    last_visit: ScreeningVisit | None
    status: PatientStatus
    since: date | None
    open_referrals: tuple[Referral, ...]

    def is_overdue(self, today: date) -> bool:
        return self.next_date is not None and self.next_date < today


def is_screening_visit(review: ReviewStatus, *, has_retina: bool, has_patient: bool) -> bool:
    """A visit with only rejected images counts once a reader has signed it for a patient."""
    if review is ReviewStatus.WITHDRAWN:
        return False
    return has_retina or (has_patient and review is not ReviewStatus.UNSIGNED)


def derive_care_summary(
    last_visit: ScreeningVisit | None, referrals: Sequence[Referral], last_status: StatusRecord | None
) -> CareSummary:
    """Derive one patient's state. An open referral takes precedence over every status, even DEAD.

    Args:
        last_visit: The patient's latest screening visit.
        referrals: All the patient's referrals, open or closed.
        last_status: The status that was recorded last.
    """
    status, since = _get_effective_status(last_visit, referrals, last_status)
    open_referrals = sorted(
        (referral for referral in referrals if referral.is_open),
        key=lambda referral: (-referral.plan.outcome.rank, referral.plan.due, referral.id),
    )
    next_date = None
    if open_referrals:
        state, next_date = CareState.REFERRED, min(referral.plan.due for referral in open_referrals)
    elif status is PatientStatus.HOSPITAL_CARE:
        state = CareState.HOSPITAL_CARE
    elif status is not PatientStatus.SCREENING:
        state = CareState.OUT_OF_SCREENING
    elif last_visit is None:
        state = CareState.NEVER_SCREENED
    elif last_visit.outcome is None:
        state, next_date = CareState.AWAITING_READING, last_visit.due
    else:
        state, next_date = CareState.DUE_FOR_RECALL, _get_recall_date(last_visit, referrals)
    return CareSummary(state, next_date, last_visit, status, since, tuple(open_referrals))


def _get_effective_status(
    last_visit: ScreeningVisit | None, referrals: Sequence[Referral], last_status: StatusRecord | None
) -> tuple[PatientStatus, date | None]:
    """Return the status in force and its date. A visit after that date returns the patient to screening.

    Hospital care that a referral's closing step recorded lasts only while that step closes the
    referral, so correcting the step also ends it.
    """

    def is_in_force(since: date) -> bool:
        return last_visit is None or last_visit.day <= since

    if last_status and last_status.status is not PatientStatus.SCREENING and is_in_force(last_status.since):
        return last_status.status, last_status.since
    admission_dates = [
        step.day
        for referral in referrals
        if (step := referral.closing_step) and step.hospital_care and is_in_force(step.day)
        if last_status is None or step.recorded_at > last_status.recorded_at
    ]
    if admission_dates:
        return PatientStatus.HOSPITAL_CARE, min(admission_dates)
    return PatientStatus.SCREENING, None


def _get_recall_date(last_visit: ScreeningVisit, referrals: Sequence[Referral]) -> date:
    """Return the earliest date set by the last reading, or by a referral that was closed since that visit.

    A cancelled referral's date applies only if there is no other: it may have been a duplicate.
    """
    dates = [] if last_visit.outcome and last_visit.outcome.is_referral else [last_visit.due]
    cancellation_dates: list[date] = []
    for referral in referrals:
        step = referral.closing_step
        if step and step.recall_on and (referral.visit_id == last_visit.id or step.day >= last_visit.day):
            (cancellation_dates if step.state is ReferralState.CANCELLED else dates).append(step.recall_on)
    return min(dates or cancellation_dates, default=last_visit.due)
