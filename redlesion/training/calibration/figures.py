"""The validation figures on the model cards."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from redlesion.domain.lesions import KINDS, Settings
from redlesion.evaluation.matching import MatchedCandidates
from redlesion.evaluation.samples import Sample
from redlesion.metrics.detection import compute_cpm
from redlesion.metrics.intervals import bootstrap_metric
from redlesion.metrics.roc import compute_auc
from redlesion.training.calibration.forest import OutOfFoldPrediction
from redlesion.training.image_training import get_finding_labels, get_poor_label
from redlesion.training.predictions import ImagePrediction, Prediction
from redlesion.training.validation import get_referable_label


def describe_lesion_network(predictions: Sequence[Prediction]) -> dict[str, str]:
    scores = [(p.sample, p.lesion.grade_logits[1]) for p in predictions]
    return _describe_auc("referable", scores, get_referable_label)


def describe_image_network(predictions: Sequence[ImagePrediction]) -> dict[str, str]:
    figures = _describe_auc("poor", [(p.sample, p.image.poor) for p in predictions], get_poor_label)
    for column, output in enumerate(("other_disease", "emergency", "laser_scars")):
        scores = [(p.sample, getattr(p.image, output)) for p in predictions]
        get_label = partial(lambda index, sample: get_finding_labels(sample)[index], column)
        figures |= _describe_auc(output.replace("_", " "), scores, get_label)
    return figures


def describe_scorer(matches: Sequence[MatchedCandidates]) -> dict[str, str]:
    figures = {}
    for kind in KINDS:
        scores = [each.collect_scores(kind.channel, each.compute_keep_mask(Settings())) for each in matches]
        figures[f"validation CPM, {kind.code}"] = str(bootstrap_metric(compute_cpm, scores))
    return figures


def describe_forest(predictions: Sequence[OutOfFoldPrediction]) -> dict[str, str]:
    scores = [(p.case.sample, p.probabilities[0]) for p in predictions if not p.case.is_degraded]
    return _describe_auc("referable", scores, get_referable_label)


def _describe_auc(
    name: str, scores: Sequence[tuple[Sample, float]], get_label: Callable[[Sample], float]
) -> dict[str, str]:
    pairs = [(bool(label), score) for sample, score in scores if np.isfinite(label := get_label(sample))]
    return {f"validation AUC, {name}": str(bootstrap_metric(compute_auc, pairs))}
