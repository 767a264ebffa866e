import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import average_precision_score

from redlesion.metrics.intervals import bootstrap_metric
from redlesion.metrics.pixels import bootstrap_aupr, compute_aupr, compute_pixel_histogram


def generate_maps(seed):
    generator = np.random.default_rng(seed)
    masks = generator.random((3, 20, 20)) < 0.2
    maps = np.round((0.3 * masks + generator.uniform(-0.2, 0.7, masks.shape)).clip(0, 1) * 65535) / 65535
    return maps, masks


@given(st.integers(0, 1000))
def test_pooled_aupr_matches_scikit_learn(seed):
    maps, masks = generate_maps(seed)
    histograms = list(map(compute_pixel_histogram, maps, masks))
    assert compute_aupr(histograms) == pytest.approx(average_precision_score(masks.ravel(), maps.ravel()))


def test_sparse_bootstrap_matches_generic_bootstrap():
    histograms = list(map(compute_pixel_histogram, *generate_maps(0)))
    (estimate,), mean = bootstrap_aupr([sparse.csr_array(np.reshape(histograms, (3, -1)))])
    assert estimate == mean
    assert vars(estimate) == pytest.approx(vars(bootstrap_metric(compute_aupr, histograms)))


def test_aupr_is_undefined_without_lesions():
    assert np.isnan(compute_aupr([compute_pixel_histogram(np.ones((4, 4)), np.zeros((4, 4), bool))]))
