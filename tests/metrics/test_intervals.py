import numpy as np
import pytest

from redlesion.metrics.intervals import bootstrap_metric


def test_bootstrap_interval_of_a_fair_coin():
    estimate = bootstrap_metric(np.mean, [0, 1] * 50)
    assert (estimate.value, estimate.n) == (0.5, 100)
    assert (estimate.low, estimate.high) == pytest.approx((0.4, 0.6), abs=0.025)


def test_repeating_each_patient_does_not_narrow_the_interval():
    single = bootstrap_metric(np.mean, [0, 1] * 50)
    repeated = bootstrap_metric(np.mean, [0, 1] * 200, groups=[*range(100)] * 4)
    assert (repeated.low, repeated.high, repeated.n) == (single.low, single.high, 400)
