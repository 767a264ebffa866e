import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score, roc_auc_score

from redlesion.metrics.agreement import compute_confusion_matrix, compute_quadratic_kappa
from redlesion.metrics.roc import compute_auc


@given(st.integers(0, 1000))
def test_kappa_and_auc_match_scikit_learn(seed):
    labels, predictions = np.random.default_rng(seed).integers(0, 5, (2, 40))
    pairs = list(zip(labels, predictions, strict=True))
    expected_kappa = cohen_kappa_score(labels, predictions, weights="quadratic", labels=range(5))
    assert compute_quadratic_kappa(compute_confusion_matrix(pairs, 5)) == pytest.approx(
        expected_kappa, abs=1e-9
    )
    assert compute_auc([(label >= 2, prediction) for label, prediction in pairs]) == pytest.approx(
        roc_auc_score(labels >= 2, predictions)
    )
