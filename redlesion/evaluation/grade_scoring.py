"""Metrics of grades and referrals, by photograph, by eye and by patient."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from redlesion.domain.analysis import Analysis, Assessment
from redlesion.domain.grades import Grade, Status
from redlesion.domain.rules import is_referable
from redlesion.evaluation.figures import Estimates, estimate_proportions
from redlesion.evaluation.predictions import Prediction
from redlesion.evaluation.samples import Sample
from redlesion.metrics.agreement import compute_confusion_matrix, compute_quadratic_kappa
from redlesion.metrics.intervals import bootstrap_metric, estimate_proportion
from redlesion.metrics.roc import compute_auc


def get_referral_score(assessment: Assessment | None) -> float:
    """Return the score that the ROC curve ranks by. A photograph without a grade is referred, so it is 1."""
    probability = assessment.referral_probability if assessment else None
    return 1.0 if probability is None else probability


def filter_labelled(predictions: Sequence[Prediction]) -> list[Prediction]:
    """Return those that have a `reference_grade`."""
    return [prediction for prediction in predictions if prediction.reference_grade is not None]


def collect_grade_pairs(predictions: Sequence[Prediction]) -> list[tuple[int, int]]:
    """Return the label and the machine's grade of each labelled photograph that was graded."""
    pairs = ((p.sample.grade, p.analysis.grade) for p in filter_labelled(predictions))
    return [(label, grade) for label, grade in pairs if label is not None and grade is not None]


def collect_roc_pairs(predictions: Sequence[Prediction]) -> list[tuple[bool, float]]:
    return [(p.is_referable, get_referral_score(p.analysis.assessment)) for p in filter_labelled(predictions)]


def score_referrals(decisions: Sequence[tuple[bool, bool]], suffix: str = "") -> Estimates:
    """Return sensitivity and specificity from (referable, referred) pairs. `suffix` ends both names."""
    return estimate_proportions(
        {
            f"sensitivity{suffix}": [referred for referable, referred in decisions if referable],
            f"specificity{suffix}": [not referred for referable, referred in decisions if not referable],
        }
    )


def score_photographs(predictions: Sequence[Prediction]) -> Estimates:
    """Score the photographs without other findings. One that gets no grade counts as referred."""
    ordinary = [p for p in predictions if not p.sample.findings]
    labelled = filter_labelled(predictions)
    by_grade = {grade: [p for p in labelled if p.reference_grade == grade] for grade in Grade}
    estimates = estimate_proportions(
        {
            "graded": [p.analysis.status is Status.GRADED for p in ordinary],
            "good photographs graded": [
                p.analysis.status is Status.GRADED for p in ordinary if not p.sample.low_quality
            ],
        }
    )
    estimates |= score_referrals([(p.is_referable, p.is_referred) for p in labelled])
    estimates |= score_referrals(
        [(p.is_referable, p.analysis.grade is None or is_referable(p.analysis.grade)) for p in labelled],
        ", for retinopathy",
    )
    estimates |= _score_agreement(labelled)
    estimates |= estimate_proportions(
        {
            "healthy eyes graded none": [p.analysis.grade is Grade.NONE for p in by_grade[Grade.NONE]],
            "mild recall": [p.analysis.grade is Grade.MILD for p in by_grade[Grade.MILD]],
            "missed, mild": [not (p.analysis.grade or p.is_referred) for p in by_grade[Grade.MILD]],
            **{
                f"missed, {grade.name.lower()}": [not p.is_referred for p in by_grade[grade]]
                for grade in filter(is_referable, Grade)
            },
        }
    )
    if red_mark_counts := [int(p.analysis.lesions.red.sum()) for p in by_grade[Grade.NONE]]:
        estimates["red marks on a healthy eye, median"] = bootstrap_metric(compute_median, red_mark_counts)
    return estimates


def score_borderline(predictions: Sequence[Prediction]) -> Estimates:
    """Measure how many graded photographs are borderline, and how many of the wrong decisions they hold."""
    graded = [p for p in filter_labelled(predictions) if p.analysis.grade is not None]
    return estimate_proportions(
        {
            "borderline": [_is_borderline(p.analysis) for p in graded],
            "wrong referral decisions that are borderline": [
                _is_borderline(p.analysis) for p in graded if p.is_referred != p.is_referable
            ],
            "wrong retinopathy referrals that are borderline": [
                _is_borderline(p.analysis) for p in graded if is_referable(p.analysis.grade) != p.is_referable
            ],
        }
    )


def score_eyes(predictions: Sequence[Prediction]) -> Estimates:
    """Score by eye, where the labels name the patient and the side."""
    return _score_groups(predictions, lambda s: s.patient and s.eye and (s.patient, s.eye))


def score_patients(predictions: Sequence[Prediction]) -> Estimates:
    """Score by patient, where the labels name one."""
    return _score_groups(predictions, lambda sample: sample.patient)


def compute_median(values: Sequence[float]) -> float:
    return float(np.median(values))


def _score_groups(predictions: Sequence[Prediction], get_key: Callable[[Sample], Hashable]) -> Estimates:
    """A group takes its worst label and grade. It is referred if any photograph is, other than for a retake.

    A group is left out if any of its photographs lacks a `reference_grade`.
    """
    groups = defaultdict(list)
    for prediction in predictions:
        if key := get_key(prediction.sample):
            groups[key].append(prediction)
    rows = [
        (
            max(p.reference_grade or 0 for p in group),
            max((p.analysis.grade for p in group if p.analysis.grade is not None), default=None),
            any(p.analysis.assessment and p.analysis.assessment.disease_seen for p in group),
        )
        for group in groups.values()
        if len(filter_labelled(group)) == len(group)
    ]
    return score_referrals([(is_referable(label), referred) for label, _, referred in rows]) | (
        estimate_proportions(
            {
                "graded": [grade is not None for _, grade, _ in rows],
                "mild found": [grade or referred for label, grade, referred in rows if label == Grade.MILD],
                "healthy graded none": [
                    grade is Grade.NONE for label, grade, _ in rows if label == Grade.NONE
                ],
            }
        )
    )


def _score_agreement(labelled: Sequence[Prediction]) -> Estimates:
    """Intervals resample groups, since the photographs of one patient are correlated."""

    def list_groups(predictions: Sequence[Prediction]) -> list[str]:
        return [p.sample.group or p.sample.name for p in predictions]

    def compute_kappa(pairs: Sequence[tuple[int, int]]) -> float:
        return compute_quadratic_kappa(compute_confusion_matrix(pairs, len(Grade)))

    estimates, graded = {}, [p for p in labelled if p.analysis.grade is not None]
    if len({p.is_referable for p in labelled}) > 1:
        estimates["referable AUC"] = bootstrap_metric(
            compute_auc, collect_roc_pairs(labelled), list_groups(labelled)
        )
        forest_pairs = [(p.is_referable, _sum_referable_probabilities(p.analysis)) for p in labelled]
        estimates["referable AUC, before the clinical rules"] = bootstrap_metric(
            compute_auc, forest_pairs, list_groups(labelled)
        )
    if len({p.sample.grade for p in graded}) > 1:
        pairs = collect_grade_pairs(graded)
        estimates["quadratic kappa"] = bootstrap_metric(compute_kappa, pairs, list_groups(graded))
        estimates["accuracy"] = estimate_proportion(label == grade for label, grade in pairs)
    return estimates


def _sum_referable_probabilities(analysis: Analysis) -> float:
    probabilities = analysis.assessment.probabilities if analysis.assessment else None
    return sum(probabilities[Grade.MODERATE :]) if probabilities else 1.0


def _is_borderline(analysis: Analysis) -> bool:
    return bool(analysis.assessment and analysis.assessment.borderline)
