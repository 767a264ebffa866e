"""Choose a camera's referral threshold from graded eyes, and refuse one that they do not support."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import TypeVar

from redlesion.domain.analysis import Analysis
from redlesion.domain.grades import Grade
from redlesion.domain.rules import MACULA_AT_RISK, ReferralReason, is_referable
from redlesion.grading.assess import Grader
from redlesion.imaging.fingerprint import Fingerprint
from redlesion.metrics.proportions import Proportion

THRESHOLDS = tuple(step / 100 for step in range(1, 100))
DEFAULT_SENSITIVITY_TARGET = 0.88
"""The required lower confidence bound on sensitivity, unless the clinic sets another."""

_MIN_NON_REFERABLE = 30  # unaided readings of non-referable eyes needed to exclude the aided ones
_MIN_SPECIFICITY = 0.5  # below this, a gain in sensitivity does not justify a loss of specificity

T = TypeVar("T")


@dataclass(frozen=True)
class GradedEye:
    """A clinician's grade beside the machine's score.

    `score` is the highest threshold that refers the eye for retinopathy; it is 1 if the machine cannot
    judge the eye or finds its macula at risk.
    `held` says that the machine refers it for another reason. `photograph` is the one that scored
    highest: its id in the store, or its key in a directory. `grade` is None if the reader could not judge it.
    """

    score: float
    held: bool
    photograph: int | str
    grade: int | None
    macular_risk: int | None = None
    disease_seen: bool = False  # by the reader, of whatever kind
    visit: int | None = None
    unaided: bool = True  # the reader did not see the machine's result
    machine_grade: int | None = None  # the worst of the eye's stored grades

    @property
    def referable(self) -> bool:
        return is_referable(self.grade) or self.macular_risk == MACULA_AT_RISK

    def is_referred(self, threshold: float) -> bool:
        """Return whether the machine refers the eye, for any reason, at `threshold`."""
        return self.held or self.score >= threshold


def score_eye(grader: Grader, photographs: Iterable[tuple[T, Analysis]]) -> tuple[float, bool, T]:
    """Return a `GradedEye`'s `score`, `held` and `photograph` from keyed analyses of one eye."""
    scores, reasons, judged, macula_seen = {}, set(), False, False
    for name, analysis in photographs:
        scene, assessment = analysis.scene, analysis.assessment
        assert scene and assessment
        scores[name] = grader.compute_referral_probability(analysis.lesions, scene)
        reasons |= set(assessment.reasons)
        if not scene.quality.faults:
            if assessment.macular_risk == MACULA_AT_RISK:  # referred at any threshold
                scores[name] = 1.0
            judged, macula_seen = True, macula_seen or assessment.macular_risk is not None
    worst = max(scores, key=scores.__getitem__)
    held = not macula_seen or ReferralReason.OTHER_DISEASE in reasons
    return scores[worst] if judged else 1.0, held, worst


@dataclass(frozen=True)
class Performance:
    """For retinopathy, at one threshold. An eye that the machine cannot judge counts as referred."""

    sensitivity: Proportion
    specificity: Proportion
    severe_cleared: Proportion

    @classmethod
    def from_eyes(cls, eyes: Sequence[GradedEye], threshold: float) -> "Performance":
        return cls(
            Proportion.from_flags(eye.score >= threshold for eye in eyes if eye.referable),
            Proportion.from_flags(
                eye.score < threshold for eye in eyes if not eye.referable and eye.grade is not None
            ),
            Proportion.from_flags(
                not eye.is_referred(threshold) for eye in eyes if (eye.grade or 0) >= Grade.SEVERE
            ),
        )

    @property
    def youden_index(self) -> float:
        return round(self.sensitivity.value + self.specificity.value - 1, 9)

    def __str__(self) -> str:
        return (
            f"sensitivity {self.sensitivity}; specificity {self.specificity}; "
            f"severe eyes cleared {self.severe_cleared}"
        )


@dataclass(frozen=True)
class CameraSample:
    """One camera's graded eyes, as `model` scored them.

    `flaw` says why the sample cannot support any threshold. `camera_id` is set if the sample comes from
    a camera on record, since two cameras may share a fingerprint.
    """

    camera: Fingerprint
    model: str
    source: str
    eyes: tuple[GradedEye, ...]
    flaw: str = ""
    camera_id: int | None = None


@dataclass(frozen=True)
class Calibration:
    """A sample evaluated against a clinic's sensitivity `target`, and against the threshold in force."""

    sample: CameraSample
    target: float
    model_threshold: float
    adopted_threshold: float | None = None

    @property
    def current_threshold(self) -> float:
        return self.adopted_threshold or self.model_threshold

    @cached_property
    def eyes(self) -> Sequence[GradedEye]:
        """The unaided readings if there are enough, since aided ones are biased towards the machine."""
        unaided = [eye for eye in self.sample.eyes if eye.unaided]
        best = Performance.from_eyes(unaided, THRESHOLDS[0])
        enough = best.sensitivity.low >= self.target and best.specificity.n >= _MIN_NON_REFERABLE
        return unaided if enough else self.sample.eyes

    @property
    def sample_description(self) -> str:
        """Describes the eyes that the metrics are computed from."""
        graded = [eye for eye in self.eyes if eye.grade is not None]
        notes = {
            "Read with the machine's result in view, which flatters it": sum(not e.unaided for e in graded),
            "Left out as the reader saw the machine's result": len(self.sample.eyes) - len(self.eyes),
            "Left out as the reader could not judge them": len(self.eyes) - len(graded),
        }
        opening = f"Graded eyes from {self.sample.source}: {len(graded):,}."
        return " ".join([opening, *(f"{note}: {number:,}." for note, number in notes.items() if number)])

    @cached_property
    def table(self) -> dict[float, Performance]:
        """The performance at each of `THRESHOLDS`."""
        return {threshold: self._compute_performance(threshold) for threshold in THRESHOLDS}

    def get_performance(self, threshold: float) -> Performance:
        return self.table.get(threshold) or self._compute_performance(threshold)

    def get_refusal_reason(self, threshold: float) -> str | None:
        """Return why `threshold` may not be adopted, or None if it may."""
        if reason := self._get_evidence_shortfall(threshold):
            return reason
        new, current = (
            self.get_performance(each).specificity for each in (threshold, self.current_threshold)
        )
        if new.value < min(_MIN_SPECIFICITY, current.value):
            return (
                f"It refers {new.n - new.count:,} of the {new.n:,} eyes that need no referral, "
                f"against {current.n - current.count:,} at the threshold in force."
            )
        return None

    def _get_evidence_shortfall(self, threshold: float) -> str | None:
        performance = self.get_performance(threshold)
        if self.sample.flaw:
            return self.sample.flaw
        if severe := performance.severe_cleared.count:
            return (
                f"It clears {severe} of the {performance.severe_cleared.n} eyes with severe disease or worse."
            )
        if performance.sensitivity.low < self.target:
            return self._describe_shortfall(performance.sensitivity)
        if not performance.specificity.n:
            return (
                "Every graded eye is referable, so its cost cannot be measured. Grade some healthy eyes too."
            )
        return None

    @cached_property
    def proposal(self) -> float | None:
        """The adoptable threshold with the highest Youden index, if it improves on the one in force.

        Ties go to the nearest to the model's own, since the sample gives no reason to move further.
        """

        def get_rank(threshold: float) -> tuple[float, float]:
            return self.get_performance(threshold).youden_index, -abs(threshold - self.model_threshold)

        adoptable = (each for each in THRESHOLDS if not self.get_refusal_reason(each))
        return max(filter(self._is_improvement, adoptable), key=get_rank, default=None)

    @property
    def no_proposal_reason(self) -> str | None:
        if self.proposal is not None:
            return None
        if reason := self._get_evidence_shortfall(THRESHOLDS[0]):
            return f"Even the lowest is refused. {reason}"
        return f"None that these eyes support is better than {self.current_threshold:.2f}, which is in force."

    def _is_improvement(self, threshold: float) -> bool:
        """Return whether `threshold` has a higher Youden index, or the one in force is unsafe."""
        new, current = self.get_performance(threshold), self.get_performance(self.current_threshold)
        is_unsafe = current.severe_cleared.count > 0 or current.sensitivity.value < self.target
        return is_unsafe or new.youden_index > current.youden_index

    def _compute_performance(self, threshold: float) -> Performance:
        """Count cleared severe eyes in the whole sample, including aided readings."""
        overall = Performance.from_eyes(self.sample.eyes, threshold)
        if self.eyes is self.sample.eyes:
            return overall
        return replace(Performance.from_eyes(self.eyes, threshold), severe_cleared=overall.severe_cleared)

    def _describe_shortfall(self, sensitivity: Proportion) -> str:
        hits, total = sensitivity.count, sensitivity.n
        missing = next(
            extra for extra in count(1) if Proportion(hits + extra, total + extra).low >= self.target
        )
        text = (
            f"Sensitivity may be as low as {math.floor(1000 * sensitivity.low) / 10:g}%, and the target is "
            f"{self.target:.0%}. It needs at least {missing:,} more graded {'eyes' if missing > 1 else 'eye'}"
            " with referable disease"
        )
        if not total:
            return f"{text}."
        return f"{text}: about {math.ceil(missing * len(self.eyes) / total):,} more in all, at this mix."
