"""Hard negative mining: find where the lesion network in use marks eyes that have no lesions.

A random crop of a healthy eye rarely holds the dust, speck or vessel bend that the network mistakes.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy.special import expit

from redlesion.evaluation.samples import Sample
from redlesion.paths import MODELS
from redlesion.training.predictions import PredictionCache

FalsePositives = Mapping[str, np.ndarray]
"""By a photograph's checksum, `(n, 3)`: each peak's x and y in the prepared copy, and its probability."""

_MIN_PROBABILITY = 0.15
_CONFIDENT_PROBABILITY = 0.7
_MAX_CONFIDENT_RED_COUNT = 4  # with more, the eye probably has retinopathy that its grader missed
_HARDNESS_RANGE = (0.1, 2.0)


def find_false_positives(samples: Sequence[Sample], work_directory: Path) -> FalsePositives:
    """Run the lesion network in use on the lesion-free `samples`. Those that look mislabelled are omitted."""
    found = {}
    predictions = PredictionCache(MODELS, work_directory).predict_lesions(samples)
    for sample, prediction in zip(samples, predictions, strict=True):
        peaks = prediction.peaks.outlines[prediction.peaks.best]
        probabilities = expit(prediction.peaks.features[:, 0])
        if np.sum(probabilities[peaks.red] > _CONFIDENT_PROBABILITY) <= _MAX_CONFIDENT_RED_COUNT:
            found[sample.sha256] = np.column_stack([peaks.points, probabilities])[
                probabilities > _MIN_PROBABILITY
            ]
    return found


def weight_by_hardness(
    samples: Sequence[Sample], weights: np.ndarray, false_positives: FalsePositives
) -> np.ndarray:
    """Shift the sampling `weights` of each source's unmasked `samples` to those with false positives."""
    weights = weights.copy()
    for source in {sample.source for sample in samples if sample.masks is None}:
        rows = [i for i, sample in enumerate(samples) if sample.source == source and sample.masks is None]
        hardness = np.array([_compute_hardness(false_positives.get(samples[i].sha256)) for i in rows])
        if hardness.any():
            hardness /= np.average(hardness, weights=weights[rows])
        weights[rows] *= hardness
    return weights


def _compute_hardness(peaks: np.ndarray | None) -> float:
    return 0 if peaks is None else float(np.clip(np.sum(peaks[:, 2] ** 2), *_HARDNESS_RANGE))
