from dataclasses import replace
from itertools import chain

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from redlesion.domain.grades import Grade
from redlesion.domain.lesions import Candidates, Lesion, LesionKind
from redlesion.domain.scene import CameraSettings, Quality
from redlesion.grading.assess import apply_camera_settings, load_grader
from redlesion.grading.calibration import Calibration, CameraSample, GradedEye, score_eye
from redlesion.imaging.fingerprint import Fingerprint
from redlesion.inference.cards import get_model_name
from redlesion.metrics.proportions import Proportion
from tests.filler import create_analysis

CAMERA = Fingerprint("", "", "", 1411, 1411, 1400)


def create_eyes(grade, score, count, **fields):
    return [GradedEye(score, False, n, grade, **fields) for n in range(count)]


def create_calibration(*groups, target=0.88):
    return Calibration(CameraSample(CAMERA, "m", "a test", tuple(chain(*groups))), target, 0.48)


def test_proposal_separates_the_classes_nearest_to_the_model_threshold():
    assert create_calibration(create_eyes(2, 0.9, 40), create_eyes(0, 0.65, 40)).proposal == 0.66
    assert create_calibration(create_eyes(2, 0.3, 40), create_eyes(0, 0.1, 40)).proposal == 0.3


def test_small_sample_is_refused_with_the_number_of_missing_eyes():
    few = create_calibration(create_eyes(2, 0.9, 19), create_eyes(0, 0.1, 38))
    assert few.proposal is None
    assert "as low as 82.3%" in few.no_proposal_reason and "10 more graded eyes" in few.no_proposal_reason
    assert "about 30 more in all" in few.no_proposal_reason
    assert create_calibration(create_eyes(2, 0.9, 28), create_eyes(0, 0.6, 38)).proposal is None
    assert create_calibration(create_eyes(2, 0.9, 29), create_eyes(0, 0.6, 38)).proposal == 0.61


def test_threshold_that_is_no_better_than_the_one_in_force_is_not_proposed():
    calibration = create_calibration(create_eyes(2, 0.9, 40), create_eyes(0, 0.1, 40))
    assert calibration.proposal is None and "better than 0.48" in calibration.no_proposal_reason
    assert replace(calibration, adopted_threshold=0.05).proposal == 0.48


def test_threshold_that_refers_nearly_every_healthy_eye_is_refused():
    calibration = create_calibration(
        create_eyes(2, 0.9, 32), create_eyes(2, 0.04, 1), create_eyes(0, 0.1, 17), create_eyes(0, 0, 1)
    )
    assert calibration.get_performance(0.04).specificity == Proportion(1, 18)
    assert calibration.proposal is None
    assert "refers 17 of the 18 eyes that need no referral" in calibration.get_refusal_reason(0.04)


def test_insensitive_threshold_is_replaced_even_at_a_lower_youden_index():
    calibration = create_calibration(
        create_eyes(2, 0.9, 80), create_eyes(2, 0.3, 20), create_eyes(0, 0.35, 30), create_eyes(0, 0.1, 70)
    )
    assert calibration.proposal == 0.3


def test_threshold_that_clears_a_severe_eye_is_refused():
    rest = create_eyes(2, 0.9, 100), create_eyes(0, 0.65, 40)
    assert create_calibration(*rest, create_eyes(2, 0.5, 1)).proposal == 0.66
    strict = create_calibration(*rest, create_eyes(3, 0.5, 1))
    assert strict.proposal is None and "severe" in strict.get_refusal_reason(0.66)


def test_sample_without_healthy_eyes_gives_no_proposal():
    calibration = create_calibration(create_eyes(2, 0.9, 40))
    assert calibration.get_performance(0.48).sensitivity == Proportion(40, 40)
    assert calibration.proposal is None and "Every graded eye is referable" in calibration.no_proposal_reason


def test_macular_risk_is_referable_and_ungradable_eyes_are_excluded():
    calibration = create_calibration(
        create_eyes(1, 0.2, 3, macular_risk=2), create_eyes(None, 0.2, 5), create_eyes(1, 0.2, 7)
    )
    assert (calibration.get_performance(0.5).sensitivity, calibration.get_performance(0.5).specificity) == (
        Proportion(0, 3),
        Proportion(7, 7),
    )
    assert "could not judge them: 5" in calibration.sample_description


def test_unaided_readings_are_preferred_once_they_are_enough():
    aided = create_eyes(2, 0.9, 500, unaided=False), create_eyes(0, 0.6, 500, unaided=False)
    assert create_calibration(*aided, create_eyes(2, 0.4, 5), create_eyes(0, 0.1, 5)).proposal == 0.61
    assert create_calibration(*aided, create_eyes(2, 0.4, 30), create_eyes(0, 0.1, 30)).proposal == 0.4
    severe = create_eyes(4, 0.2, 1, unaided=False)
    assert (
        create_calibration(*aided, severe, create_eyes(2, 0.4, 30), create_eyes(0, 0.1, 30)).proposal == 0.2
    )


@given(st.integers(0, 10**6), st.sampled_from([0.8, 0.88, 0.95]))
def test_proposal_is_safe_and_improves_on_the_threshold_in_force(seed, target):
    random = np.random.default_rng(seed)
    grades = random.integers(5, size=random.integers(150)).tolist()
    calibration = create_calibration(
        [GradedEye(random.beta(1 + g * g, 3), False, 0, g) for g in grades], target=target
    )
    assert (calibration.proposal is None) == bool(calibration.no_proposal_reason)
    if calibration.proposal:
        new, current = map(calibration.get_performance, (calibration.proposal, 0.48))
        assert (
            new.specificity.count > current.specificity.count
            or new.sensitivity.count > current.sensitivity.count
        )
        assert (
            Proportion.from_flags(
                e.score >= calibration.proposal for e in calibration.eyes if e.grade >= 2
            ).low
            >= target
        )
        assert all(e.score >= calibration.proposal for e in calibration.eyes if e.grade >= 3)


@pytest.mark.parametrize("count", [0, 1, 3, 8, 30])
@pytest.mark.parametrize("kind", list(LesionKind))
@pytest.mark.parametrize(
    "faults",
    [{}, {"quality": Quality(doubts=("dim",), is_degraded=True)}, {"fovea": None}],
    ids=["good", "dim", "no macula"],
)
def test_score_predicts_referral_at_every_threshold(kind, count, faults):
    positions = np.random.default_rng(count).integers(300, 1100, (count, 2)).tolist()
    marks = Candidates.from_lesions(
        Lesion(kind, 0.8, x, y, (x - 4, y - 4, x + 4, y + 4), 50) for x, y in positions
    )
    analysis = create_analysis(Grade.NONE, None, get_model_name())
    analysis = replace(analysis, candidates=marks, lesions=marks, scene=replace(analysis.scene, **faults))
    eye = GradedEye(
        *score_eye(load_grader(), [("one", apply_camera_settings(analysis, CameraSettings()))]), 0
    )
    for threshold in (0.05, 0.3, 0.6, 0.95):
        regraded = apply_camera_settings(analysis, CameraSettings(threshold=threshold))
        assert eye.is_referred(threshold) == regraded.refer
        for_retinopathy = regraded.grade is None or regraded.assessment.disease_seen
        assert (eye.score >= threshold) == for_retinopathy


def test_gradable_retake_replaces_an_ungradable_photograph():
    dark, good = (
        apply_camera_settings(create_analysis(grade, None, get_model_name()), CameraSettings())
        for grade in (None, Grade.NONE)
    )
    assert score_eye(load_grader(), [(1, dark)])[:2] == (1, True)
    score, held, _ = score_eye(load_grader(), [(1, dark), (2, good)])
    assert score < load_grader().thresholds.refer and not held
