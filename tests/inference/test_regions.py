import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from redlesion.imaging import simulate
from redlesion.imaging.fundus import normalise_fundus
from redlesion.imaging.photograph import Photograph
from redlesion.inference.regions import find_regions

FUNDUS = normalise_fundus(Photograph.from_pixels(simulate.photograph().pixels))


def find_working_points(logits):
    regions = find_regions(logits, np.full(2, 32), 64, FUNDUS)
    return FUNDUS.frame.to_working(np.array([(region.x, region.y) for region in regions]))


@given(st.integers(4, 15), st.integers(4, 15))
def test_region_is_centred_on_the_highest_logit(row, column):
    logits = np.full((20, 20), -8, np.float32)
    logits[row, column] = 3
    np.testing.assert_allclose(find_working_points(logits), [[64 * column + 32, 64 * row + 32]], atol=1)


def test_distant_peaks_give_regions_in_order_of_strength():
    logits = np.full((20, 20), -8, np.float32)
    logits[5, 5], logits[14, 14], logits[14, 5] = 2.5, 3, -1
    np.testing.assert_allclose(find_working_points(logits), [[928, 928], [352, 352]], atol=1)


def test_regions_of_a_constant_map_lie_inside_the_field():
    x, y = find_working_points(np.zeros((20, 20), np.float32)).astype(int).T
    assert len(x) == 3 and FUNDUS.mask[y, x].all()
