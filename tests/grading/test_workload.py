from dataclasses import astuple

import pytest

from redlesion.domain.grades import Grade
from redlesion.grading import workload
from redlesion.grading.calibration import GradedEye
from redlesion.grading.workload import ScreeningResult
from redlesion.metrics.proportions import Proportion


def create_results(grade, count, *, referred=False, graded_mild=False):
    return [ScreeningResult(grade, grade >= Grade.MODERATE, referred, graded_mild)] * count


def test_visit_outcomes_are_counted():
    visits = [  # score, referred for another reason, label, machine's grade
        [(0.1, False, 0, 0), (0.1, False, 0, 0)],  # nothing found
        [(0.1, False, 0, 0), (0.1, True, 0, 0)],  # false referral
        [(0.1, False, 3, 0), (0.9, False, 0, 2)],  # referred, by the other eye
        [(0.1, False, 2, 1), (0.1, False, 0, 0)],  # missed, though graded mild
        [(0.1, False, 1, 0)],  # mild, nothing found
        [(0.1, False, 1, 1)],  # mild, found
    ]
    eyes = [
        GradedEye(score, held, 0, grade, visit=visit_id, machine_grade=machine_grade)
        for visit_id, rows in enumerate(visits, 1)
        for score, held, grade, machine_grade in rows
    ]
    result = workload.compute_visit_workload(
        [*eyes, GradedEye(0.1, False, 0, 0, disease_seen=True, visit=7)], 0.5
    )
    assert (result.nothing_found.value, result.missed.value, result.false_referrals.value) == (
        3 / 7,
        2 / 7,
        1 / 7,
    )
    assert result.missed_by_grade == {
        Grade.MILD: Proportion(1, 2),
        Grade.MODERATE: Proportion(1, 1),
        Grade.SEVERE: Proportion(0, 1),
        Grade.PROLIFERATIVE: Proportion(0, 0),
        None: Proportion(1, 1),
    }
    expected = Proportion(3, 7)
    assert astuple(result.compute_reading_hours(1400, 3)) == pytest.approx(
        (30, 70 * expected.low, 70 * expected.high)
    )


@pytest.mark.parametrize("per_visit", [1, 2])
def test_each_photograph_is_another_chance_of_a_false_positive(per_visit):
    positives = create_results(2, 9, referred=True) + create_results(2, 1)
    negatives = (
        create_results(0, 7) + create_results(0, 1, graded_mild=True) + create_results(0, 2, referred=True)
    )
    result = workload.estimate_workload(positives + negatives, 0.1, per_visit)
    assert (result.nothing_found.value, result.missed.value, result.false_referrals.value) == pytest.approx(
        (0.9 * 0.7**per_visit + 0.01, 0.01, 0.9 * (1 - 0.8**per_visit))
    )


def test_nineteen_of_nineteen_may_still_miss_fourteen_in_a_thousand():
    result = workload.estimate_workload(create_results(2, 19, referred=True), 0.08, 2)
    assert astuple(result.missed * 1000) == pytest.approx((0, 0, 14.1), abs=0.05)
    assert result.nothing_found is result.false_referrals is result.compute_reading_hours(1000, 3) is None


def test_nothing_found_is_unknown_without_recorded_mild_grades():
    photographs = create_results(2, 3, graded_mild=None) + create_results(1, 3, graded_mild=None)
    result = workload.estimate_workload(photographs, 0.08, 2)
    assert result.nothing_found is None and result.missed_by_grade[Grade.MILD].n == 0
