import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import expit, logit

from redlesion.detectors.default.grade_logits import combine_grade_logits
from redlesion.detectors.default.network import pool_features

logits = st.floats(-30, 30, width=32)


def test_heads_that_agree_give_their_own_probabilities():
    cumulative, conditional = [0.9, 0.8, 0.4, 0.1], [0.9, 0.8, 0.5, 0.25]
    cell_logits = np.broadcast_to(logit(cumulative) - np.log(6), (2, 3, 4))
    assert expit(combine_grade_logits(cell_logits, logit(conditional))) == pytest.approx(cumulative)


@settings(derandomize=True)
@given(arrays(np.float32, (2, 2, 4), elements=logits), arrays(np.float32, 4, elements=logits))
def test_worse_referable_grade_is_never_more_probable(cell_logits, pooled_logits):
    combined = np.array(combine_grade_logits(cell_logits, pooled_logits))
    assert np.isfinite(combined).all() and (np.diff(expit(combined[1:])) <= 1e-9).all()


def test_pooling_does_not_overflow_in_float16():
    features = torch.full((1, 2, 5), 400, dtype=torch.float16)
    assert pool_features(features).tolist() == [[20] * 4]
