"""Choose the forests' thresholds from out-of-fold predictions.

Referral is scored by patient where a source names patients: four photographs are four chances of a false one.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import logit

from redlesion.domain.grades import Grade
from redlesion.domain.marks import ConfidenceThresholds
from redlesion.domain.rules import ReferralReason
from redlesion.grading.assess import Thresholds, compute_referral_probability
from redlesion.training.calibration.forest import OutOfFoldPrediction
from redlesion.training.configs import FOREST, LOW_RESOLUTION_SOURCES

_MIN_CLASS_COUNT = 10  # patients of a source, below which its rate is too uncertain to count
_SHORTFALL_SHARPNESS = 15


def choose_grade_thresholds(
    predictions: Sequence[OutOfFoldPrediction], confident: ConfidenceThresholds
) -> Thresholds:
    # Many moderate eyes of a low-resolution source show no lesion, so no threshold could suit it.
    usable = [p for p in predictions if p.case.sample.source not in LOW_RESOLUTION_SOURCES]
    originals = [p for p in usable if not (p.case.is_degraded or p.case.sample.findings)]
    graded = [p for p in originals if not p.case.scene.quality.faults]
    thresholds = Thresholds(refer=0.5, mild=0.5, severe=FOREST.severe_threshold, confident=confident)
    thresholds = replace(thresholds, refer=_choose_referral(graded, thresholds))
    thresholds = replace(
        thresholds, mild=_choose_mild(graded, thresholds), through=_choose_through(usable, thresholds)
    )
    return replace(thresholds, borderline_margin=_choose_borderline_margin(predictions, thresholds))


def _group_by_patient(
    predictions: Sequence[OutOfFoldPrediction], scores: Sequence[float]
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return, for each source, its patients' worst grades and highest scores."""
    sources: dict[str, dict[str, list]] = defaultdict(lambda: defaultdict(list))
    for prediction, score in zip(predictions, scores, strict=True):
        sample = prediction.case.sample
        sources[sample.source][sample.group].append((prediction.case.grade, score))
    tables = (np.array([np.max(rows, axis=0) for rows in patients.values()]) for patients in sources.values())
    return [(table[:, 0], table[:, 1]) for table in tables]


def _compute_referral_score(prediction: OutOfFoldPrediction, thresholds: Thresholds) -> float:
    """Return the highest threshold that refers the eye: 1 if maculopathy or other disease refers it."""
    if {ReferralReason.MACULOPATHY, ReferralReason.OTHER_DISEASE} & set(
        prediction.assess(thresholds).reasons
    ):
        return 1.0
    case = prediction.case
    return compute_referral_probability(prediction.probabilities, case.lesions, case.scene, thresholds)


def _choose_referral(predictions: Sequence[OutOfFoldPrediction], thresholds: Thresholds) -> float:
    """Minimise the sources' softened shortfall from the target sensitivity and specificity."""
    scores = [_compute_referral_score(prediction, thresholds) for prediction in predictions]
    cuts = np.arange(20, 81) / 100
    cost = np.zeros(len(cuts))
    for grades, highest in _group_by_patient(predictions, scores):
        is_referred, is_referable = highest[:, None] >= cuts, grades >= Grade.MODERATE
        for is_right, target, weight in (
            (is_referred[is_referable], FOREST.target_sensitivity, FOREST.miss_cost),
            (~is_referred[~is_referable], FOREST.target_specificity, 1),
        ):
            if len(is_right) >= _MIN_CLASS_COUNT:
                cost += weight * np.logaddexp(0, _SHORTFALL_SHARPNESS * (target - is_right.mean(axis=0)))
    smoothed = np.convolve(np.pad(cost, 3, "edge"), np.hanning(9)[1:-1], "valid")
    return float(cuts[smoothed.argmin()])


def _choose_mild(predictions: Sequence[OutOfFoldPrediction], thresholds: Thresholds) -> float:
    """Return the lowest threshold from 0.5 at which no source has too many healthy patients graded mild.

    A lower one can suit the validation sources, but grades most of a dusty camera's healthy eyes mild.
    """
    for cut in np.arange(50, 91, 2) / 100:
        grades = [p.assess(replace(thresholds, mild=cut)).grade or 0 for p in predictions]
        healthy = [given[true == Grade.NONE] for true, given in _group_by_patient(predictions, grades)]
        rates = [np.mean(given == Grade.MILD) for given in healthy if len(given) >= _MIN_CLASS_COUNT]
        if max(rates, default=0) <= FOREST.max_false_mild_rate:
            break
    return float(cut)


def _choose_borderline_margin(predictions: Sequence[OutOfFoldPrediction], thresholds: Thresholds) -> float:
    """Return the margin within which `borderline_fraction` of all sources' graded photographs lie."""
    assessments = (p.assess(thresholds) for p in predictions if not p.case.is_degraded)
    probabilities = np.array([a.referral_probability for a in assessments if a.grade is not None])
    distances = abs(logit(probabilities.clip(1e-3, 1 - 1e-3)) - logit(thresholds.refer))
    return round(float(np.quantile(distances, FOREST.borderline_fraction)), 2)


def _choose_through(predictions: Sequence[OutOfFoldPrediction], thresholds: Thresholds) -> float:
    """Return the referral probability that few degraded photographs of healthy eyes reach."""
    healthy = [p for p in predictions if not (p.case.grade or p.case.scene.quality.problems)]
    probabilities = [
        compute_referral_probability(p.probabilities, p.case.lesions, p.case.scene, thresholds)
        for p in healthy
        if p.case.scene.quality.is_degraded
    ]
    # Interpolating across a gap between two healthy eyes would exclude diseased eyes, and no healthy one.
    highest_excluded = np.quantile(probabilities or [1], 1 - FOREST.false_through_rate, method="lower")
    return min(1.0, round(float(highest_excluded) + 0.01, 2))
