"""Agreement between two sets of ordinal grades."""

from collections.abc import Sequence

import numpy as np


def compute_confusion_matrix(pairs: Sequence[tuple[int, int]], class_count: int) -> np.ndarray:
    """Return `(class_count, class_count)` counts. A pair's first grade is the row, its second the column."""
    cells = np.array(pairs, int).reshape(-1, 2) @ (class_count, 1)
    return np.bincount(cells, minlength=class_count**2).reshape(class_count, class_count)


def compute_quadratic_kappa(confusion_matrix: np.ndarray) -> float:
    """Return Cohen's kappa with quadratic weights, or NaN if the expected disagreement is zero."""
    classes = range(len(confusion_matrix))
    weights = np.subtract.outer(classes, classes) ** 2
    expected = (np.outer(confusion_matrix.sum(axis=1), confusion_matrix.sum(axis=0)) * weights).sum()
    observed = (confusion_matrix * weights).sum() * confusion_matrix.sum()
    return float(1 - observed / expected) if expected else np.nan
