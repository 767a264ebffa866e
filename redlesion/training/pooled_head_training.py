"""Fit the lesion network's pooled grade head."""

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.preprocessing import StandardScaler

from redlesion.detectors.default.grade_logits import CONDITIONS
from redlesion.detectors.default.network import PooledGradeHead


def fit_pooled_head(
    head: PooledGradeHead, descriptors: np.ndarray, grades: np.ndarray, weights: np.ndarray, penalty: float
) -> None:
    """Fit `head` in place. An output stays 0 if `grades` lack one of its two classes.

    Args:
        head: The head to fit.
        descriptors: `(n, features)`, from `pool_features`.
        grades: `(n,)`, -1 where unknown.
        weights: `(n,)`, of any scale.
        penalty: The L2 penalty on the coefficients of the standardised descriptors.
    """
    scaler = StandardScaler().fit(descriptors)
    standardised = scaler.transform(descriptors)
    coefficients, intercepts = np.zeros((len(CONDITIONS), descriptors.shape[1])), np.zeros(len(CONDITIONS))
    for index, (low, cut) in enumerate(CONDITIONS):
        rows = grades >= low
        if len(np.unique(labels := grades[rows] >= cut)) == 2:
            model = LogisticRegression(C=1 / penalty, max_iter=400)
            model.fit(standardised[rows], labels, weights[rows] / weights.mean())
            coefficients[index], intercepts[index] = model.coef_[0], model.intercept_[0]
    state = {
        "mean": scaler.mean_,
        "std": scaler.scale_,
        "linear.weight": coefficients,
        "linear.bias": intercepts,
    }
    head.load_state_dict({name: torch.tensor(array) for name, array in state.items()})


def correct_pooled_head(head: PooledGradeHead, descriptors: np.ndarray, corrections: np.ndarray) -> None:
    """Add to `head` the ridge regression of `(n, 4)` logit `corrections` on `(n, features)` `descriptors`."""
    standardised = (descriptors - head.mean.cpu().numpy()) / head.std.cpu().numpy()
    model = RidgeCV(np.geomspace(10, 1e5, 9), alpha_per_target=True).fit(standardised, corrections)
    head.linear.weight.add_(head.mean.new_tensor(model.coef_))
    head.linear.bias.add_(head.mean.new_tensor(model.intercept_))
