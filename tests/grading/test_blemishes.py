import numpy as np
import pytest

from redlesion.domain.lesions import Candidates, Lesion, LesionKind
from redlesion.domain.scene import Disc, Point, Scene
from redlesion.grading.blemishes import Observation, find_active_blemishes, find_blemishes

DIAMETER, SPECK = 1400, (520, 330)


def create_observation(random, patient, *fixed, lesions=3):
    """Return an observation with random landmarks and lesions, plus candidates at the `fixed` points."""
    x, y = random.normal(700, 40, 2)
    disc = Disc(x + random.choice([-450, 450]), y + random.normal(0, 40), 90)
    marks = np.reshape(fixed, (-1, 2)) + random.normal(0, 0.7, (len(fixed), 2))
    return Observation(patient, np.vstack([marks, random.normal(700, 250, (lesions, 2))]), Point(x, y), disc)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize("known", [True, False])
def test_fixed_point_in_different_eyes_is_a_blemish(random, known):
    eyes = [create_observation(random, n if known else None, *[SPECK][: n != 2]) for n in range(7)]
    (found,) = find_blemishes(eyes, DIAMETER)
    assert (found.region.x, found.region.y) == pytest.approx(SPECK, abs=1)
    assert found.observation_indices == (0, 1, 3, 4, 5, 6)


def test_three_patients_are_not_enough_for_a_blemish(random):
    assert not find_blemishes([create_observation(random, n % 3, SPECK) for n in range(40)], DIAMETER)


@pytest.mark.parametrize("patients", [[None] * 20, range(20)], ids=["unfiled", "misfiled"])
def test_repeated_photographs_of_one_eye_create_no_blemish(random, patients):
    first = create_observation(random, None, lesions=30)
    again = [
        Observation(patient, first.points + np.array([x, y]), Point(700 + x, 700 + y), Disc(250 + x, y, 90))
        for patient, (x, y) in zip(patients, random.normal(0, 2, (20, 2)), strict=True)
    ]
    assert not find_blemishes(again, DIAMETER)


def test_candidates_at_the_fovea_create_no_blemish(random):
    eyes = [create_observation(random, n, (700, 700)) for n in range(50)]
    fixating = [Observation(e.patient, e.points, Point(*random.normal(700, 10, 2)), e.disc) for e in eyes]
    assert not find_blemishes(fixating, DIAMETER)


def test_dense_lesions_neither_create_nor_hide_a_blemish(random):
    eyes = [create_observation(random, n, *[SPECK][: n % 10 == 0], lesions=100) for n in range(200)]
    (found,) = find_blemishes(eyes, DIAMETER)
    assert (found.region.x, found.region.y) == pytest.approx(SPECK, abs=2)


def test_no_candidates_create_no_blemish(random):
    assert not find_blemishes([create_observation(random, n, lesions=0) for n in range(5)], DIAMETER)


def test_cleaned_blemish_expires_and_one_lesion_does_not_restore_it(random):
    dusty, clean = (
        [create_observation(random, n, SPECK) for n in range(30)],
        [create_observation(random, n) for n in range(30, 50)],
    )
    assert find_active_blemishes(dusty + clean[:10], DIAMETER)
    assert not find_active_blemishes(dusty + clean, DIAMETER)
    assert not find_active_blemishes(dusty + clean + [create_observation(random, 50, SPECK)], DIAMETER)
    (back,) = find_active_blemishes(
        dusty + clean + [create_observation(random, n, SPECK) for n in range(50, 54)], DIAMETER
    )
    assert back.observation_indices == (50, 51, 52, 53)


def test_infrequent_blemish_does_not_expire(random):
    assert find_active_blemishes(
        [create_observation(random, n, *[SPECK][: n % 20 == 0]) for n in range(200)], DIAMETER
    )


def test_observation_deduplicates_points_and_includes_low_scores():
    rows = ((0.1, 9, 3), (0.9, 50, 3), (0.8, 50, 4), (0.01, 70, 3))
    found = Candidates.from_lesions(
        Lesion(LesionKind.MICROANEURYSM, s, x, x, (0, 0, r, r), 9) for s, x, r in rows
    )
    assert Observation.from_candidates(None, found, Scene(DIAMETER, None, None, None)).points.tolist() == [
        [50, 50],
        [9, 9],
    ]
