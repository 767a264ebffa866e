import math

import pytest
from scipy.stats import binomtest

from redlesion.metrics.proportions import Proportion


@pytest.mark.parametrize(("count", "n"), [(0, 1), (4, 4), (19, 19), (0, 19), (47, 50), (1, 2000)])
def test_the_interval_is_scipys_exact_one(count, n):
    share = Proportion(count, n)
    assert (share.low, share.high) == pytest.approx(tuple(binomtest(count, n).proportion_ci()))


def test_four_of_four_is_not_certain():
    assert str(Proportion.from_flags([True] * 4)) == "4 of 4, 100% (40–100%)"


def test_nothing_is_known_of_none():
    share = Proportion.from_flags([])
    assert math.isnan(share.value) and (share.low, share.high) == (0, 1)
