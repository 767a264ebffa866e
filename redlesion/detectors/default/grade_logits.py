"""Combine the outputs of the lesion network's two grade heads.

Cumulative logits are those of mild or worse, moderate or worse, severe or worse, and proliferative.
In conditional logits, the last two are given the grade before them.
"""

import numpy as np
from scipy.special import expit, logit, logsumexp

CONDITIONS = ((0, 1), (0, 2), (2, 3), (3, 4))
"""For each conditional logit, (low, cut): it predicts grade >= cut among eyes with grade >= low."""

_RATIO_RANGE = (0.01, 0.99)  # separate cumulative outputs can give a ratio above 1


def combine_grade_logits(cell_logits: np.ndarray, pooled_logits: np.ndarray) -> tuple[float, ...]:
    """Return `average_conditional_logits` as cumulative logits."""
    return tuple(_to_cumulative(average_conditional_logits(cell_logits, pooled_logits)).tolist())


def average_conditional_logits(cell_logits: np.ndarray, pooled_logits: np.ndarray) -> np.ndarray:
    """Return the `(4,)` mean of both heads' conditional logits.

    Args:
        cell_logits: `(rows, columns, 4)`, whose log-sum-exp is cumulative.
        pooled_logits: `(4,)`, conditional.
    """
    return (_to_conditional(logsumexp(cell_logits.astype(float), axis=(0, 1))) + pooled_logits) / 2


def _to_conditional(cumulative: np.ndarray) -> np.ndarray:
    probabilities = expit(cumulative)
    return np.append(cumulative[:2], logit((probabilities[2:] / probabilities[1:-1]).clip(*_RATIO_RANGE)))


def _to_cumulative(conditional: np.ndarray) -> np.ndarray:
    return np.append(conditional[:2], logit(expit(conditional[1:]).cumprod()[1:]))
