"""Sample weights that keep a large source from ruling a fit."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np


def balance_groups(keys: Sequence[Hashable], exponent: float = 0.5) -> np.ndarray:
    """Return weights that sum to 1, in which each key's total is its count to the power `exponent`."""
    counts = Counter(keys)
    weights = np.array([counts[key] ** (exponent - 1.0) for key in keys])
    return weights / weights.sum()


def compute_weighted_quantile(values: Sequence[float], keys: Sequence[Hashable], quantile: float) -> float:
    """Return the `quantile` of `values`, weighted by `balance_groups(keys)`."""
    return float(np.quantile(values, quantile, weights=balance_groups(keys), method="inverted_cdf"))
