"""The area under the ROC curve."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import rankdata


def compute_auc(pairs: Sequence[tuple[bool, float]]) -> float:
    """Return the probability that a positive scores above a negative, with ties counted as half.

    Args:
        pairs: The label and the score of each item.

    Returns:
        The AUC, or NaN if only one class is present, as in some bootstrap resamples.
    """
    labels, scores = np.array(pairs).T
    positives, negatives = labels.sum(), len(labels) - labels.sum()
    if not positives or not negatives:
        return np.nan
    return float((rankdata(scores) @ labels - positives * (positives + 1) / 2) / (positives * negatives))
