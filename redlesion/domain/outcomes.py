"""Outcomes, and the clinic's table that proposes one from the findings."""

import calendar
import itertools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta
from enum import StrEnum
from typing import Any

from redlesion.domain.diseases import DiseaseUrgency
from redlesion.domain.findings import Findings, Laser, apply_signs
from redlesion.domain.grades import Grade
from redlesion.domain.rules import ReferralReason


class Outcome(StrEnum):
    """From the least to the most urgent."""

    ROUTINE_RECALL = "routine_recall"
    EARLY_RECALL = "early_recall"
    RETAKE = "retake"
    REFER = "refer"
    REFER_URGENTLY = "refer_urgently"
    SAME_DAY = "same_day"

    @property
    def label(self) -> str:
        """The one term for this outcome, on every page and report."""
        return "Same-day referral" if self is Outcome.SAME_DAY else self.replace("_", " ").capitalize()

    @property
    def rank(self) -> int:
        return _OUTCOMES.index(self)

    @property
    def is_referral(self) -> bool:
        return self.rank >= Outcome.REFER.rank

    @property
    def is_urgent(self) -> bool:
        return self.rank >= Outcome.REFER_URGENTLY.rank

    @property
    def max_months(self) -> int:
        """The longest interval that a table or a reader can give this outcome."""
        return _OUTCOME_MAX_MONTHS[self]

    @property
    def date_label(self) -> str:
        """The caption of this outcome's date."""
        if self.is_referral:
            return "To be seen by"
        return "Retake by" if self is Outcome.RETAKE else "Screen again by"


_OUTCOMES = tuple(Outcome)
_OUTCOME_MAX_MONTHS = {
    Outcome.ROUTINE_RECALL: 36,
    Outcome.EARLY_RECALL: 24,
    Outcome.RETAKE: 6,
    Outcome.REFER: 6,
    Outcome.REFER_URGENTLY: 1,
    Outcome.SAME_DAY: 0,
}


@dataclass(frozen=True)
class Plan:
    """An outcome and its date: to be seen by for a referral, and otherwise to be photographed again by."""

    outcome: Outcome
    due: date

    def is_milder_than(self, other: "Plan") -> bool:
        """Return whether the outcome is less urgent than `other`'s, or the same with a later date."""
        return (self.outcome.rank, other.due) < (other.outcome.rank, self.due)


def merge_plans(plans: Collection[Plan]) -> Plan:
    """Return the most urgent outcome of the non-empty `plans`, with the earliest date."""
    outcome = max((plan.outcome for plan in plans), key=_OUTCOMES.index)
    return Plan(outcome, min(plan.due for plan in plans))


class Situation(StrEnum):
    """A row of the outcome table. The first five are the grades, in order."""

    NONE = "none"
    MILD = "mild"
    MODERATE = "moderate"
    SEVERE = "severe"
    PROLIFERATIVE = "proliferative"
    MACULA_AT_RISK = "macula_at_risk"
    REDUCED_ACUITY = "reduced_acuity"
    OTHER_DISEASE = DiseaseUrgency.STANDARD.value
    OTHER_DISEASE_URGENT = DiseaseUrgency.URGENT.value
    OTHER_DISEASE_SAME_DAY = DiseaseUrgency.SAME_DAY.value
    LASER_STABLE = "laser_stable"
    LASER_ACTIVE = "laser_active"
    UNGRADABLE = "ungradable"
    UNGRADABLE_AGAIN = "ungradable_again"
    NOT_PHOTOGRAPHED = "not_photographed"
    CANNOT_BE_PHOTOGRAPHED = "cannot_be_photographed"

    @property
    def label(self) -> str:
        labels = {
            Situation.NONE: "No retinopathy",
            Situation.REDUCED_ACUITY: "Visual acuity below 6/12",
            Situation.OTHER_DISEASE_URGENT: "Other disease, urgent",
            Situation.OTHER_DISEASE_SAME_DAY: "Other disease, emergency",
            Situation.LASER_STABLE: Laser.STABLE.label,
            Situation.LASER_ACTIVE: Laser.ACTIVE.label,
            Situation.UNGRADABLE_AGAIN: "Ungradable at a second visit",
        }
        return labels.get(self) or self.replace("_", " ").capitalize()


_GRADE_ROWS = tuple(Situation)[: len(Grade)]


def get_situations(eye: Findings, *, previously_ungradable: bool = False) -> set[Situation]:
    """Return the rows of the outcome table that apply to one eye.

    Args:
        eye: The eye's findings. A proliferative grade with stable laser and no proliferative sign
            uses the severe row, so that a higher grade never gives a milder proposal.
        previously_ungradable: The eye was ungradable when it was last photographed.
    """
    verdict = eye.verdict
    stable = eye.laser is Laser.STABLE
    ungradable = verdict.ungradable and not eye.cannot_photograph
    conditions = {
        Situation.MODERATE: verdict.shows_through,
        Situation.MACULA_AT_RISK: ReferralReason.MACULOPATHY in verdict.reasons,
        Situation.OTHER_DISEASE: verdict.other_disease,
        Situation.OTHER_DISEASE_SAME_DAY: verdict.emergency,
        Situation.LASER_STABLE: stable,
        Situation.LASER_ACTIVE: eye.laser is Laser.ACTIVE,
        Situation.UNGRADABLE: ungradable,
        Situation.UNGRADABLE_AGAIN: ungradable and previously_ungradable,
        Situation.CANNOT_BE_PHOTOGRAPHED: eye.cannot_photograph,
    }
    rows = {situation for situation, applies in conditions.items() if applies}
    rows.update(Situation(disease.urgency) for disease in eye.diseases)
    grade = min(eye.grade, Grade.SEVERE) if stable and eye.grade else eye.grade
    if (grade := apply_signs(grade, eye.signs)) is not None:
        rows.add(_GRADE_ROWS[grade])
    return rows


@dataclass(frozen=True)
class OutcomeRule:
    """An outcome, and the interval from the visit to its date."""

    outcome: Outcome
    months: int = 0
    days: int = 0

    def compute_plan(self, day: date) -> Plan:
        """Return the plan for a visit on `day`. A day past the end of the month becomes its last day."""
        year, month = divmod(day.year * 12 + day.month - 1 + self.months, 12)
        due = date(year, month + 1, min(day.day, calendar.monthrange(year, month + 1)[1]))
        return Plan(self.outcome, due + timedelta(self.days))

    @property
    def approximate_days(self) -> int:
        return 30 * self.months + self.days


@dataclass(frozen=True)
class _RowSpec:
    default: OutcomeRule
    max_months: int
    min_outcome: Outcome = Outcome.ROUTINE_RECALL


_URGENT = OutcomeRule(Outcome.REFER_URGENTLY, days=14)
_ROW_SPECS = {
    Situation.NONE: _RowSpec(OutcomeRule(Outcome.ROUTINE_RECALL, 12), 36),
    Situation.MILD: _RowSpec(OutcomeRule(Outcome.EARLY_RECALL, 6), 24),
    Situation.MODERATE: _RowSpec(OutcomeRule(Outcome.REFER, 3), 12),
    Situation.SEVERE: _RowSpec(OutcomeRule(Outcome.REFER, 2), 3, Outcome.REFER),
    Situation.PROLIFERATIVE: _RowSpec(_URGENT, 1, Outcome.REFER),
    Situation.MACULA_AT_RISK: _RowSpec(OutcomeRule(Outcome.REFER, 1), 3, Outcome.REFER),
    Situation.REDUCED_ACUITY: _RowSpec(OutcomeRule(Outcome.REFER, 1), 12),
    Situation.OTHER_DISEASE: _RowSpec(OutcomeRule(Outcome.REFER, 1), 6, Outcome.REFER),
    Situation.OTHER_DISEASE_URGENT: _RowSpec(_URGENT, 1, Outcome.REFER),
    Situation.OTHER_DISEASE_SAME_DAY: _RowSpec(OutcomeRule(Outcome.SAME_DAY), 1, Outcome.REFER_URGENTLY),
    Situation.LASER_STABLE: _RowSpec(OutcomeRule(Outcome.EARLY_RECALL, 6), 12),
    Situation.LASER_ACTIVE: _RowSpec(_URGENT, 3, Outcome.REFER),
    Situation.UNGRADABLE: _RowSpec(OutcomeRule(Outcome.RETAKE, 1), 6, Outcome.RETAKE),
    Situation.UNGRADABLE_AGAIN: _RowSpec(OutcomeRule(Outcome.REFER, 1), 6, Outcome.REFER),
    Situation.NOT_PHOTOGRAPHED: _RowSpec(OutcomeRule(Outcome.RETAKE, 1), 6, Outcome.RETAKE),
    Situation.CANNOT_BE_PHOTOGRAPHED: _RowSpec(OutcomeRule(Outcome.REFER, 1), 6, Outcome.RETAKE),
}
_DEFAULT_RULES = {situation: spec.default for situation, spec in _ROW_SPECS.items()}


@dataclass(frozen=True)
class OutcomeTable:
    """A rule for each situation. A situation missing from `rules` gets its default.

    Raises:
        ValueError: A rule is unsafe. The message is written for the administrator.
    """

    rules: Mapping[Situation, OutcomeRule] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "rules", _DEFAULT_RULES | dict(self.rules))
        for situation, rule in self.rules.items():
            _validate_rule(situation, rule)
        for lower, higher in itertools.pairwise(self.rules[row] for row in _GRADE_ROWS):
            if higher.outcome.rank < lower.outcome.rank or higher.approximate_days > lower.approximate_days:
                raise ValueError("A worse grade cannot have a milder outcome or a longer interval.")

    def propose_plan(self, day: date, situations: Collection[Situation]) -> Plan:
        """Return the most urgent outcome and the earliest date of `situations`, for a visit on `day`."""
        return merge_plans([self.rules[row].compute_plan(day) for row in (Situation.NONE, *situations)])

    def get_default_plan(self, day: date, outcome: Outcome) -> Plan:
        """Return a reader's chosen `outcome` with the earliest date that any row gives it after `day`."""
        rules = [rule for rule in self.rules.values() if rule.outcome is outcome]
        rules = rules or [rule for rule in _DEFAULT_RULES.values() if rule.outcome is outcome]
        return merge_plans([rule.compute_plan(day) for rule in rules])

    def to_record(self) -> dict[str, Any]:
        return {situation: vars(rule) for situation, rule in self.rules.items()}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "OutcomeTable":
        return cls(
            {
                Situation(name): OutcomeRule(Outcome(rule["outcome"]), rule["months"], rule["days"])
                for name, rule in record.items()
            }
        )


def _validate_rule(situation: Situation, rule: OutcomeRule) -> None:
    spec = _ROW_SPECS[situation]
    max_months = min(spec.max_months, rule.outcome.max_months)
    if not all(isinstance(part, int) and part >= 0 for part in (rule.months, rule.days)):
        raise ValueError(f"{situation.label}: give whole numbers of months and days.")
    if rule.outcome.rank < spec.min_outcome.rank:
        raise ValueError(f"{situation.label}: a milder outcome than {spec.min_outcome.label} is unsafe.")
    if rule.outcome is Outcome.SAME_DAY:
        if rule.approximate_days:
            raise ValueError(f"{situation.label}: a same-day referral has no interval.")
    elif not 0 < rule.approximate_days <= 30 * max_months:
        limit = f"{max_months} month{'s' * (max_months > 1)}"
        raise ValueError(f"{situation.label}, {rule.outcome.label}: the interval is from 1 day to {limit}.")
