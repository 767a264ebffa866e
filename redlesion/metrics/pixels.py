"""Pixel-level average precision (AUPR), pooled over photographs at 16-bit resolution."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy import sparse

from redlesion.metrics.intervals import MetricEstimate, draw_resample_indices

LEVEL_COUNT = 1 << 16


def compute_pixel_histogram(probabilities: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Count the background and lesion pixels at each 16-bit probability level.

    Args:
        probabilities: `(rows, columns)` floats in [0, 1].
        mask: `(rows, columns)` booleans, true on lesions.

    Returns:
        `(2, LEVEL_COUNT)` int64: background counts, then lesion counts.
    """
    levels = cv2.addWeighted(probabilities, LEVEL_COUNT - 1, probabilities, 0, 0, dtype=cv2.CV_16U)
    # calcHist returns float32, which is inexact above 2**24. Only level 0 can be that frequent.
    total = np.zeros(LEVEL_COUNT, np.int64)
    total[1:] = cv2.calcHist([levels], [0], None, [LEVEL_COUNT], [0, LEVEL_COUNT]).ravel()[1:]
    total[0] = levels.size - total.sum()
    lesion = np.bincount(levels[mask], minlength=LEVEL_COUNT)
    return np.stack([total - lesion, lesion])


def compute_precision_recall(histogram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return precision and recall at each level of a `(2, n)` histogram, highest level first."""
    false_positives, true_positives = histogram[:, ::-1].cumsum(axis=1)
    precision = true_positives / np.maximum(true_positives + false_positives, 1)
    return precision, true_positives / max(true_positives[-1], 1)


def compute_aupr(histograms: Sequence[np.ndarray]) -> float:
    """Return the AUPR of the sum of `compute_pixel_histogram` results, or NaN if there is no lesion."""
    precision, recall = compute_precision_recall(sum(histograms[1:], histograms[0]))
    return float(precision @ np.diff(recall, prepend=0)) if recall[-1] else np.nan


def bootstrap_aupr(histograms: Sequence[sparse.csr_array]) -> tuple[list[MetricEstimate], MetricEstimate]:
    """Estimate the AUPR of each lesion kind, and their mean, by resampling photographs.

    Args:
        histograms: One matrix per kind, `(photograph_count, 2 * LEVEL_COUNT)`. A row is a flattened
            `compute_pixel_histogram` result. Each kind has at least one lesion pixel.

    Returns:
        The estimate for each kind, and the estimate of the mean over kinds.
    """
    count = histograms[0].shape[0]
    histograms = list(map(_merge_levels_without_lesions, histograms))
    resample_weights = [np.bincount(indices, minlength=count) for indices in draw_resample_indices(count)]
    values = np.array(
        [
            [compute_aupr([(matrix.T @ weights).reshape(2, -1)]) for matrix in histograms]
            for weights in (np.ones(count, int), *resample_weights)
        ]
    )
    *by_kind, mean = (
        MetricEstimate.from_resamples(column[0], column[1:], count)
        for column in (*values.T, values.mean(axis=1))
    )
    return by_kind, mean


def _merge_levels_without_lesions(histograms: sparse.csr_array) -> sparse.csr_array:
    """Merge each level that has no lesion pixel into the next lower level that has one, or into level 0.

    AUPR reads precision only where recall rises, so it is unchanged, and is computed on fewer levels.
    """
    levels = np.union1d(histograms[:, LEVEL_COUNT:].indices, [0])
    merged = np.searchsorted(levels, np.arange(LEVEL_COUNT), side="right") - 1
    columns = np.concatenate([merged, merged + len(levels)])
    return histograms @ sparse.csr_array((np.ones(len(columns)), (np.arange(len(columns)), columns)))
