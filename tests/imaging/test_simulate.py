from collections import Counter

import numpy as np
import pytest

from redlesion.domain.grades import Eye
from redlesion.domain.lesions import KINDS
from redlesion.imaging import simulate

COUNTS = {"microaneurysms": 5, "haemorrhages": 4, "hard_exudates": 3, "soft_exudates": 2}


@pytest.mark.parametrize("eye", Eye)
def test_each_listed_lesion_is_painted_at_its_coordinates(eye):
    diseased, healthy = simulate.photograph(3, eye=eye, **COUNTS), simulate.photograph(3, eye=eye)
    assert Counter(lesion.kind for lesion in diseased.lesions) == dict(
        zip(KINDS, COUNTS.values(), strict=True)
    )
    change = diseased.pixels[..., 1].astype(int) - healthy.pixels[..., 1]
    for lesion in diseased.lesions:
        assert change[int(lesion.y), int(lesion.x)] * (-1 if lesion.kind in KINDS[:2] else 1) > 5
    disc_column = healthy.pixels[..., 1].max(axis=0).argmax()
    assert (disc_column < 705) == (eye is Eye.LEFT)


def test_simulation_is_deterministic_and_higher_grades_only_add_lesions():
    mild = simulate.simulate_grade(1, 5)
    np.testing.assert_array_equal(mild.pixels, simulate.simulate_grade(1, 5).pixels)
    assert set(mild.lesions) < set(simulate.simulate_grade(2, 5).lesions)
