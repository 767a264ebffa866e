"""Tests of the rules pass explicit predictions and thresholds, so they hold for any weights."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from redlesion.domain.analysis import Analysis
from redlesion.domain.grades import Eye, Grade, Priority, Status
from redlesion.domain.lesions import KINDS, Candidates, Lesion, Settings
from redlesion.domain.macula import compute_fovea_distances
from redlesion.domain.marks import MarkStatus, get_mark_statuses
from redlesion.domain.scene import CameraSettings, Disc, NetworkEvidence, Point, Quality, Region, Scene
from redlesion.domain.verdicts import combine_photographs
from redlesion.grading.assess import Thresholds, apply_camera_settings, assess, assess_predictions, reassess
from redlesion.grading.explain import EARLIER_MODEL_NOTE
from redlesion.grading.landmarks import compute_macular_risk, quadrant_counts
from redlesion.inference.cards import get_model_name
from redlesion.inference.errors import ModelError

MA, HE, EX, SE = KINDS
SCENE = Scene(2000, Disc(300, 1000, 150), Point(1000, 1000), Eye.LEFT)
REGION = Region(500, 500, 200)
HAZY, UNUSABLE = Quality(doubts=("it is hazy",), is_degraded=True), Quality(problems=("it is black",))
THRESHOLDS = Thresholds(0.4, 0.5, through=0.9, borderline_margin=0.5, confident=dict.fromkeys(KINDS, 0.7))


def create_lesion(kind, x=1500, y=500, score=0.9, side=10):
    return Lesion(kind, score, x + side / 2, y + side / 2, (x, y, x + side, y + side), side**2)


def create_confirmed_lesion(kind, x=1500, y=500):
    return replace(create_lesion(kind, x, y, 1), confirmed=True)


def scatter_lesions(kind, count, side=10):
    positions = np.random.default_rng(0).integers(300, 1700, (count, 2)).tolist()
    return [create_lesion(kind, x, y, side=side) for x, y in positions]


def assess_at(probability, lesions=(), *, mild=0.0, severe=0.0, **scene):
    """Assess `lesions` as if the forest had predicted this referral `probability`."""
    predictions = np.array([probability, mild, severe, 0])
    return assess_predictions(
        predictions, Candidates.from_lesions(lesions), replace(SCENE, **scene), THRESHOLDS
    )


def create_stored_result(model, probability, lesions):
    marks, assessment = Candidates.from_lesions(lesions), assess_at(probability, lesions)
    return Analysis(
        Status.GRADED, None, 2000, 2000, "default", model, Settings(), SCENE, assessment, marks, marks
    )


coordinates, probabilities = st.integers(0, 1900), st.floats(0, 1)
lesion_lists = st.lists(
    st.builds(
        create_lesion, st.sampled_from(KINDS), coordinates, coordinates, probabilities, st.integers(2, 99)
    ),
    max_size=30,
)


@given(lesion_lists)
def test_shipped_forest_refers_exactly_at_its_threshold(lesions):
    result = assess(Candidates.from_lesions(lesions), SCENE)
    assert (result.grade >= Grade.MODERATE) == (result.referral_probability >= result.referral_threshold)
    assert result.refer == (result.grade >= Grade.MODERATE or result.macular_risk == 2)
    assert sum(result.probabilities) == pytest.approx(1, abs=1e-3)


@given(lesion_lists, st.integers(0, 30), st.floats(-0.5, 1.5))
def test_more_marks_never_lower_the_grade(lesions, count, logit):
    evidence = NetworkEvidence(lesion_grade_logits=(logit,) * 4, image_grade_logits=(logit,) * 4)
    marks, scene = Candidates.from_lesions(lesions), replace(SCENE, evidence=evidence)
    assert assess(marks, scene).grade >= assess(marks[:count], scene).grade


@pytest.mark.parametrize(("last_logit", "expected"), [(4, Grade.PROLIFERATIVE), (-4, Grade.SEVERE)])
@pytest.mark.parametrize("count", [30, 300])
def test_networks_decide_proliferative_whatever_the_mark_count(count, last_logit, expected):
    logits = (5, 5, 4, last_logit)
    scene = replace(SCENE, evidence=NetworkEvidence(lesion_grade_logits=logits, image_grade_logits=logits))
    assert assess(Candidates.from_lesions(scatter_lesions(HE, count, side=30)), scene).grade is expected


def test_eye_without_marks_is_graded_none():
    result = assess(Candidates.from_lesions(), SCENE)
    assert (result.grade, result.refer, result.macular_risk) == (Grade.NONE, False, 0)


def test_non_finite_features_raise_an_error():
    evidence = NetworkEvidence(faint_scores=(np.nan,) * len(KINDS), mark_count=0)
    with pytest.raises(ModelError, match="non-finite"):
        assess(Candidates.from_lesions(), replace(SCENE, evidence=evidence))


@given(lesion_lists, probabilities, probabilities)
def test_mark_status_depends_on_its_score_and_not_on_the_grade(lesions, probability, mild):
    result = assess_at(probability, lesions, mild=mild)
    statuses = get_mark_statuses(Candidates.from_lesions(lesions), SCENE, result.confident)
    distances = compute_fovea_distances(Candidates.from_lesions(lesions), SCENE)
    expected = [
        each.score >= (0.5 if each.kind is EX and distance <= 1 else 0.7)
        for each, distance in zip(lesions, distances, strict=True)
    ]
    assert [status is MarkStatus.COUNTED for status in statuses] == expected
    assert bool(result.macular_risk) == any(
        each.kind is EX and is_counted for each, is_counted in zip(lesions, expected, strict=True)
    )


@given(lesion_lists, probabilities, probabilities)
def test_grade_above_the_marks_always_has_a_region(lesions, probability, mild):
    result = assess_at(probability, lesions, mild=mild)
    assert bool(result.look_at) == (result.grade > result.marks_grade)


@pytest.mark.parametrize(("score", "grade"), [(0.69, Grade.NONE), (0.7, Grade.MILD), (1, Grade.MILD)])
def test_confident_microaneurysm_makes_an_eye_mild(score, grade):
    assert assess_at(0, [create_lesion(MA, score=score)]).grade is grade


def test_score_of_one_is_not_a_confirmation():
    assert not assess_at(0, [create_lesion(HE, score=1)]).refer


@pytest.mark.parametrize(("kind", "grade"), [(MA, Grade.MILD), (HE, Grade.MODERATE), (SE, Grade.MODERATE)])
@pytest.mark.parametrize("probability", [0, 0.8])
def test_confirmed_marks_set_the_grade_by_the_scale(kind, grade, probability):
    assert assess_at(probability, [create_confirmed_lesion(kind)]).grade is grade


def test_confident_exudate_at_the_fovea_is_referred_at_any_grade():
    result = assess_at(0, [create_lesion(EX, 1000, 1000)])
    assert (result.grade, result.macular_risk, result.reasons) == (Grade.NONE, 2, ("maculopathy",))
    assert (
        "The rest of the photograph makes that unlikely. Confirm a mark if it is a lesion."
        in result.explanation
    )
    assert not assess_at(0, [create_lesion(EX, 1000, 1000, 0.45)]).refer


def test_microaneurysms_alone_are_moderate_only_with_a_region():
    marks = scatter_lesions(MA, 40)
    assert assess_at(0.95, marks).grade is Grade.MILD
    result = assess_at(0.95, marks, evidence=NetworkEvidence(grade_regions=(REGION,)))
    assert (result.grade, result.marks_grade, result.look_at) == (Grade.MODERATE, Grade.MILD, (REGION,))
    assert "the marks alone support mild retinopathy" in result.explanation[1]
    assert "goes beyond the marks: look where it is circled" in result.explanation[2]
    assert assess_at(0.95, [*marks, create_lesion(HE, score=0.6)]).look_at == (Region(1505, 505, 80),)


def test_over_twenty_haemorrhages_in_every_quadrant_is_severe():
    marks = [
        create_lesion(HE, x + 5 * i, y, 0.7, 2) for x in (500, 1300) for y in (500, 1300) for i in range(21)
    ]
    result = assess_at(0, marks)
    assert (result.grade, result.marks_grade, result.referral_probability) == (Grade.SEVERE, Grade.SEVERE, 1)
    assert result.explanation[0] == "Marked: 84 haemorrhages."
    assert not assess_at(0, marks[1:]).refer


@given(lesion_lists, probabilities, st.sampled_from([HAZY, UNUSABLE]))
def test_poor_photograph_is_never_cleared(lesions, probability, quality):
    assert assess_at(probability, lesions, quality=quality).refer


def test_marks_in_a_poor_photograph_count_only_if_disease_shows_through():
    marks = scatter_lesions(HE, 200) + scatter_lesions(EX, 200)
    for probability, quality in ((0.89, HAZY), (1, UNUSABLE)):
        result = assess_at(probability, marks, quality=quality)
        assert (result.reasons, result.confident, result.macular_risk) == (("ungradable",), {}, None)
    result = assess_at(0.9, marks, quality=HAZY)
    assert (result.grade, result.confident) == (Grade.SEVERE, THRESHOLDS.confident)
    assert "may be worse than it looks: it is hazy" in result.explanation[-1]
    assert assess_at(0, [create_confirmed_lesion(HE)], quality=UNUSABLE).reasons == (
        "retinopathy",
        "ungradable",
    )


def test_cut_off_field_is_graded_from_the_usual_threshold_but_never_cleared():
    marks, quality = scatter_lesions(HE, 3), Quality(doubts=("it is cut off",))
    assert assess_at(0.4, marks, quality=quality).grade is Grade.MODERATE
    assert assess_at(0.39, marks, quality=quality).reasons == ("ungradable",)


@pytest.mark.parametrize(
    ("x", "score", "quality", "expected_risk"),
    [
        (1100, 0.5, Quality(), 2),
        (1100, 0.49, Quality(), 0),
        (1400, 0.6, Quality(), 0),
        (1100, 0.6, HAZY, None),
    ],
)
def test_exudate_near_the_fovea_counts_from_a_lower_score(x, score, quality, expected_risk):
    assert assess_at(0, [create_lesion(EX, x, 1000, score)], quality=quality).macular_risk == expected_risk


@pytest.mark.parametrize(
    ("logit", "score", "expected"), [(-1, 0.4, False), (-0.5, 0.4, True), (-3, 0.9, True)]
)
def test_referral_needs_a_counted_mark_or_a_region_that_the_network_suspects(logit, score, expected):
    evidence = NetworkEvidence(lesion_grade_logits=(logit,) * 4, grade_regions=(REGION,))
    assert assess_at(0.5, [create_lesion(HE, score=score)], evidence=evidence).refer is expected


def test_photograph_without_the_macula_cannot_clear_the_eye():
    result = assess_at(0, fovea=None)
    assert (result.grade, result.macular_risk, result.reasons) == (Grade.NONE, None, ("ungradable",))


@pytest.mark.parametrize(
    ("probability", "threshold", "borderline"),
    [
        (0.28, None, False),
        (0.29, None, True),
        (0.52, None, True),
        (0.53, None, False),
        (0.4, 0.1, False),
        (0.12, 0.1, True),
    ],
)
def test_borderline_is_a_logit_margin_around_the_threshold_in_force(probability, threshold, borderline):
    result = assess_at(probability, [create_lesion(HE)], camera=CameraSettings(threshold=threshold))
    assert (result.borderline, result.referral_threshold) == (borderline, threshold or 0.4)


def test_explanation_names_the_camera_threshold():
    result = assess_at(0.04, [create_lesion(HE)], camera=CameraSettings(threshold=0.04))
    assert "put at 4%; this camera's threshold for referral is 4%." in " ".join(result.explanation)


def test_priority_orders_emergency_other_disease_moderate_and_healthy():
    haemorrhage = [create_lesion(HE)]
    results = [
        assess_at(0, evidence=NetworkEvidence(emergency=True)),
        assess_at(0, evidence=NetworkEvidence(other_disease=(REGION,))),
        assess_at(0.9, haemorrhage, severe=0.9),
        assess_at(0.9, haemorrhage),
        assess_at(0, quality=UNUSABLE),
        assess_at(0, [create_lesion(MA)], evidence=NetworkEvidence(laser_scars=True)),
    ]
    assert [each.priority for each in results] == ["emergency", "urgent", "urgent", "soon", "soon", "routine"]
    assert [each.priority.rank for each in results] == [0, 1, 1, 2, 2, 3]
    assert (results[1].reasons, results[1].look_at) == (("other_disease",), (REGION,))


def test_emergency_in_an_ungradable_photograph_survives_a_healthy_retake():
    emergency = assess_at(0, quality=UNUSABLE, evidence=NetworkEvidence(emergency=True))
    eye = combine_photographs([emergency, assess_at(0)])
    assert (eye.priority, eye.reasons) == (Priority.EMERGENCY, ("other_disease",))


def test_result_of_another_model_keeps_its_opinion_under_edits():
    marks = scatter_lesions(HE, 5)
    stored, no_marks = create_stored_result("earlier", 0.8, marks), Candidates.from_lesions()
    edited = reassess(stored, no_marks, SCENE)
    assert (edited.grade, edited.probabilities) == (Grade.MODERATE, stored.assessment.probabilities)
    assert edited.explanation[-1] == EARLIER_MODEL_NOTE
    assert reassess(replace(stored, model=get_model_name()), no_marks, SCENE).grade is Grade.NONE

    healthy = create_stored_result("earlier", 0.1, [])
    confirmed = Candidates.from_lesions([create_confirmed_lesion(EX, 1000, 1000)])
    assert reassess(healthy, confirmed, SCENE).reasons == ("retinopathy", "maculopathy")


def test_result_of_another_model_keeps_its_opinion_under_camera_settings():
    stored = create_stored_result("earlier", 0.8, [create_lesion(EX, 1000, 1000)])
    regraded = apply_camera_settings(stored, CameraSettings((Region(1005, 1005, 10),), 0.99))
    assert (regraded.grade, regraded.scene.camera.threshold) == (Grade.MODERATE, None)
    assert (regraded.mark_statuses, regraded.assessment.macular_risk) == ([MarkStatus.BLEMISH], 0)


@pytest.mark.parametrize(("kind", "x", "risk"), [(SE, 1000, 0), (EX, 1301, 1), (EX, 1300, 2)])
def test_macular_risk_is_measured_to_the_edge_of_the_exudate(kind, x, risk):
    assert compute_macular_risk(Candidates.from_lesions([create_lesion(kind, x, 995)]), SCENE) == risk


def test_nasal_is_the_side_of_the_disc():
    lesions = Candidates.from_lesions([create_lesion(HE, 500, 500)])
    assert quadrant_counts(lesions, SCENE)["superior nasal"][HE] == 1
    assert quadrant_counts(lesions, replace(SCENE, eye=Eye.RIGHT))["superior temporal"][HE] == 1
