import numpy as np
import pytest

from redlesion.domain.grades import Eye
from redlesion.image_model.landmarks import OUTPUTS, decode_landmarks


def decode(discs, foveas, left_logit, known_eye=None):
    """Decode heat maps with a peak of each given logit at each given x, on the middle row."""
    heat = np.full((2, 80, 80), -20.0)
    for plane, peaks in zip(heat, (discs, foveas), strict=True):
        for x, logit in peaks.items():
            plane[40, int(80 * x)] = logit
    values = {"left eye": left_logit, "disc in view": 5, "fovea in view": 5}
    return decode_landmarks(heat, np.array([values.get(name, 0) for name in OUTPUTS]), known_eye)


def test_disc_to_the_left_of_the_fovea_is_a_left_eye():
    found = decode({0.15: 0}, {0.5: 0}, left_logit=1)
    assert found.eye is Eye.LEFT
    assert (found.disc[0], found.fovea[0]) == pytest.approx((0.15, 0.5), abs=0.01)


def test_fovea_on_the_nasal_side_of_a_known_eye_is_not_reported():
    assert decode({0.5: 0}, {0.9: 0}, left_logit=2).fovea is not None
    assert decode({0.5: 0}, {0.9: 0}, left_logit=2, known_eye=Eye.RIGHT).fovea is None


def test_known_side_selects_the_temporal_peak_and_leaves_the_predicted_side_in_doubt():
    found = decode({0.5: 0}, {0.1: 0.5, 0.9: 0}, left_logit=0.5, known_eye=Eye.RIGHT)
    assert found.fovea[0] == pytest.approx(0.1, abs=0.01) and found.eye is None


def test_wrongly_recorded_side_does_not_overrule_a_certain_network():
    found = decode({0.15: 0}, {0.5: 0}, left_logit=8, known_eye=Eye.RIGHT)
    assert found.eye is Eye.LEFT and found.fovea is not None


@pytest.mark.parametrize(("row", "is_found"), [(48, True), (32, True), (60, False), (20, False)])
def test_fovea_far_above_or_below_the_disc_is_not_reported(row, is_found):
    heat = np.full((2, 80, 80), -20.0)
    heat[0, 40, 12] = heat[1, row, 40] = 0
    outputs = np.array([5 * (name in ("left eye", "disc in view", "fovea in view")) for name in OUTPUTS])
    assert (decode_landmarks(heat, outputs).fovea is not None) == is_found


def test_diffuse_heat_gives_no_fovea():
    assert decode({0.15: 0}, {}, left_logit=1).fovea is None
