import numpy as np
import pytest

from redlesion.metrics.detection import DetectionScores, LesionComponents, compute_cpm, compute_froc


def test_hit_tolerance_is_three_thousandths_of_field_width():
    mask = np.zeros((40, 40), bool)
    mask[10, 10] = mask[11, 11] = mask[30, 30] = True  # the first two are diagonal neighbours
    components = LesionComponents(mask, field_width=1000)
    assert components.count == 2
    points = np.array([(10.5, 10.5), (14.4, 11.5), (14.6, 11.5), (30.5, 27.6), (0.0, 39.9)])
    assert components.match_points(points).tolist() == [1, 1, 0, 2, 0]


def test_froc_and_cpm_ignore_repeated_hits():
    scores = DetectionScores.from_hits(
        np.array([0.9, 0.8, 0.7, 0.6, 0.5, 0.4]), np.array([1, 1, 0, 2, 0, 3]), lesion_count=4
    )
    rates, sensitivity = compute_froc([scores])
    assert rates.tolist() == [0, 0, 1, 1, 2, 2]
    assert sensitivity.tolist() == [0, 0.25, 0.25, 0.5, 0.5, 0.75]
    assert compute_cpm([scores]) == pytest.approx((3 * 0.25 + 0.5 + 3 * 0.75) / 7)
