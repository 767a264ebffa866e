"""The expected outcome of a setting per visit, with 95% intervals."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass

from redlesion.domain.grades import Grade
from redlesion.domain.rules import is_referable
from redlesion.grading.calibration import GradedEye
from redlesion.metrics.proportions import Proportion


@dataclass(frozen=True)
class IntervalEstimate:
    """A non-negative quantity with interval arithmetic."""

    value: float
    low: float
    high: float

    @classmethod
    def from_flags(cls, flags: Iterable[object]) -> "IntervalEstimate | None":
        """Return the fraction of `flags` that are true, or None if there are none."""
        proportion = Proportion.from_flags(flags)
        return cls(proportion.value, proportion.low, proportion.high) if proportion.n else None

    @property
    def complement(self) -> "IntervalEstimate":
        return IntervalEstimate(1 - self.value, 1 - self.high, 1 - self.low)

    def __mul__(self, factor: float) -> "IntervalEstimate":
        return IntervalEstimate(*(factor * part for part in astuple(self)))

    def __pow__(self, exponent: float) -> "IntervalEstimate":
        return IntervalEstimate(*(part**exponent for part in astuple(self)))

    def __add__(self, other: "IntervalEstimate") -> "IntervalEstimate":
        """The bounds are added too, which is conservative."""
        return IntervalEstimate(self.value + other.value, self.low + other.low, self.high + other.high)


@dataclass(frozen=True)
class ScreeningResult:
    """The label and the machine's decision for a visit or a photograph.

    Attributes:
        grade: The reference grade.
        diseased: Whether it should be referred, for retinopathy or for anything else.
        graded_mild: Whether the machine found at least mild disease. None if that was not recorded.
    """

    grade: int
    diseased: bool
    referred: bool
    graded_mild: bool | None

    @property
    def nothing_found(self) -> bool:
        return not (self.referred or self.graded_mild)


@dataclass(frozen=True)
class Workload:
    """Fractions of all visits, each None if the sample cannot give it.

    Attributes:
        nothing_found: Neither referred nor graded as mild.
        missed: Diseased and not referred.
        false_referrals: Referred and not diseased.
        missed_by_grade: Counted in the sample. A mild case is missed if nothing is found. The key None
            holds the diseased cases without a referable grade.
    """

    nothing_found: IntervalEstimate | None
    missed: IntervalEstimate | None
    false_referrals: IntervalEstimate | None
    missed_by_grade: dict[Grade | None, Proportion]

    def compute_reading_hours(self, visit_count: int, minutes_per_visit: float) -> IntervalEstimate | None:
        """Return the time that full readings of the visits with nothing found would take."""
        return self.nothing_found and self.nothing_found * (visit_count * minutes_per_visit / 60)


def summarise_eyes(eyes: Sequence[GradedEye], threshold: float) -> ScreeningResult:
    """Combine the eyes of one visit at the referral `threshold`. The worse eye decides."""
    return ScreeningResult(
        max(eye.grade or 0 for eye in eyes),
        any(eye.referable or eye.disease_seen for eye in eyes),
        any(eye.is_referred(threshold) for eye in eyes),
        any(eye.machine_grade for eye in eyes),
    )


def compute_visit_workload(eyes: Sequence[GradedEye], threshold: float) -> Workload:
    """Count the outcomes of real visits at the referral `threshold`."""
    eyes_by_visit = defaultdict(list)
    for eye in eyes:
        eyes_by_visit[eye.visit].append(eye)
    visits = [summarise_eyes(visit_eyes, threshold) for visit_eyes in eyes_by_visit.values()]
    return Workload(
        IntervalEstimate.from_flags(visit.nothing_found for visit in visits),
        IntervalEstimate.from_flags(visit.diseased and not visit.referred for visit in visits),
        IntervalEstimate.from_flags(visit.referred and not visit.diseased for visit in visits),
        _count_missed_by_grade(visits),
    )


def estimate_workload(
    photographs: Sequence[ScreeningResult], prevalence: float, photographs_per_visit: float
) -> Workload:
    """Extrapolate from single photographs to visits, conservatively in both directions.

    Each photograph of a patient without referable disease is an independent chance of a false positive,
    while disease is assumed to show in one photograph only.
    """
    positives = [photograph for photograph in photographs if photograph.diseased]
    negatives = [photograph for photograph in photographs if not photograph.diseased]
    miss_rate = IntervalEstimate.from_flags(not p.referred for p in positives)
    specificity = IntervalEstimate.from_flags(not p.referred for p in negatives)
    positive_rate, negative_rate = (
        IntervalEstimate.from_flags(p.nothing_found for p in group if p.graded_mild is not None)
        for group in (positives, negatives)
    )
    return Workload(
        positive_rate
        and negative_rate
        and positive_rate * prevalence + negative_rate**photographs_per_visit * (1 - prevalence),
        miss_rate and miss_rate * prevalence,
        specificity and (specificity**photographs_per_visit).complement * (1 - prevalence),
        _count_missed_by_grade(photographs),
    )


def _count_missed_by_grade(results: Sequence[ScreeningResult]) -> dict[Grade | None, Proportion]:
    mild = (r for r in results if r.grade == Grade.MILD and r.graded_mild is not None)
    return {
        Grade.MILD: Proportion.from_flags(r.nothing_found for r in mild),
        **{
            grade: Proportion.from_flags(not r.referred for r in results if r.grade == grade)
            for grade in filter(is_referable, Grade)
        },
        None: Proportion.from_flags(
            not r.referred for r in results if r.diseased and not is_referable(r.grade)
        ),
    }
