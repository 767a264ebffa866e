"""The default detector's second stage, which turns each peak into a probability."""

from collections.abc import Mapping

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit

from redlesion.detectors.default.peaks import PEAK_FEATURES, Peaks
from redlesion.domain.lesions import KINDS, Candidates, LesionKind
from redlesion.domain.marks import MACULAR_EXUDATE_SCORE

CONTRACT = {
    "kinds": [kind.value for kind in KINDS],
    "features": [*PEAK_FEATURES, "peaks of its kind", "near peaks of its kind"],
}

_MAX_SCORE = 0.999  # so that a θ of 1 leaves no mark of the machine's
_NEAR_DISTANCE = 0.06  # fraction of the field's diameter
_HALF_SATURATION = np.array([4, 1])  # neighbour counts at which the two features reach 0.5
_MIN_CLUSTER_SIZE, _MIN_CLUSTER_PROBABILITY = 3, 0.8


def count_neighbours(peaks: Peaks, diameter: float) -> np.ndarray:
    """Count each peak's neighbours: an isolated peak is more often a false positive.

    Returns:
        `(n, 2)`: the other peaks of its kind, and those of them that are near, weighted by confidence.
    """
    best = peaks.outlines[peaks.best]
    confidence = expit(peaks.features[:, 0]) ** 2
    coordinates = np.column_stack([best.points / diameter, best.kinds])  # other kinds are never near
    strong = np.flatnonzero(confidence > 0.1)
    pairs = KDTree(coordinates).sparse_distance_matrix(
        KDTree(coordinates[strong]), _NEAR_DISTANCE, output_type="ndarray"
    )
    pairs = pairs[pairs["i"] != strong[pairs["j"]]]
    return np.column_stack(
        [
            np.bincount(best.kinds, confidence)[best.kinds] - confidence,
            np.bincount(pairs["i"], confidence[strong[pairs["j"]]], len(best)),
        ]
    )


def compute_features(peaks: Peaks, diameter: float) -> np.ndarray:
    """Return a row for each peak. Microaneurysms have no neighbour features: mild disease is one or two."""
    counts = count_neighbours(peaks, diameter)
    is_microaneurysm = peaks.outlines.kinds[peaks.best][:, None] == LesionKind.MICROANEURYSM.channel
    return np.hstack([peaks.features, np.where(is_microaneurysm, 0, counts / (counts + _HALF_SATURATION))])


def find_clustered_exudates(peaks: Peaks, diameter: float) -> np.ndarray:
    """Return the `(n,)` mask of strong hard exudate peaks that have several others nearby."""
    best = peaks.outlines[peaks.best]
    mask = (best.kinds == LesionKind.HARD_EXUDATE.channel) & (
        expit(peaks.features[:, 0]) >= _MIN_CLUSTER_PROBABILITY
    )
    points = best.points[mask] / diameter
    sizes = KDTree(points).query_ball_point(points, _NEAR_DISTANCE, return_length=True)
    mask[mask] = sizes >= _MIN_CLUSTER_SIZE
    return mask


def score_peaks(peaks: Peaks, diameter: float, scorer: Mapping[str, np.ndarray]) -> Candidates:
    """Return the candidates, best first. A logistic model for each kind gives the scores.

    That model learns from eyes with dozens of exudates, and so distrusts an eye's only cluster of them.
    Such a cluster therefore scores at least enough to count near the fovea.
    """
    kinds = peaks.outlines.kinds[peaks.best]
    logits = (compute_features(peaks, diameter) * scorer["weights"][kinds]).sum(axis=1)
    scores = _MAX_SCORE * expit(logits + scorer["intercepts"][kinds])
    min_scores = MACULAR_EXUDATE_SCORE * find_clustered_exudates(peaks, diameter)
    return peaks.build_candidates(np.maximum(scores, min_scores))
