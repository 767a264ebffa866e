"""Real photographs, altered as clinics' are. The script that makes them is kept beside the data."""

import runpy

import pytest

from redlesion.domain.grades import Grade, Status
from redlesion.domain.lesions import LesionKind
from redlesion.domain.rules import ReferralReason
from redlesion.domain.verdicts import Verdict, combine_photographs


@pytest.fixture
def screened(data, engine, tmp_path):
    def screen(case):
        runpy.run_path(str(data.parent / "hard_cases.py"))[case](tmp_path)
        return {path.stem: engine.analyse(path) for path in tmp_path.iterdir()}

    return screen


def test_the_smaller_of_two_eyes_is_not_dropped(screened):
    (page,) = screened("two_eyes_of_unequal_size").values()
    assert page.status is Status.REJECTED and "two photographs" in page.reason


@pytest.mark.parametrize(
    ("case", "words"),
    [("wide_field", "ultra-wide"), ("narrow_field", "too narrow"), ("background_subtracted", "processed")],
)
def test_another_kind_of_view_gets_no_grade_and_is_named(screened, case, words):
    (view,) = screened(case).values()
    assert (view.status, view.assessment.macular_risk, view.scene.eye) == (Status.UNGRADABLE, None, None)
    assert view.assessment.reasons == (ReferralReason.UNGRADABLE,) and words in view.reason


def test_a_retake_makes_up_for_a_poor_photograph_of_a_healthy_eye(screened):
    found = screened("poor_photographs_of_healthy_eyes")
    for number in ("030", "045"):
        poor, retake = (found[f"{number}-{which}"].assessment for which in ("poor", "retake"))
        assert poor.grade in (None, Grade.NONE) and not len(found[f"{number}-poor"].counted)
        assert not combine_photographs(
            [Verdict(a.grade, a.macular_risk, a.reasons) for a in (poor, retake)]
        ).refer


def test_a_date_stamp_is_not_marked(screened):
    (stamped,) = screened("date_stamp_in_the_field").values()
    assert stamped.refer is False
    assert not [mark for mark in stamped.lesions if mark.x > 460 and mark.y < 50]


def test_specks_on_the_lens_are_no_disease(screened):
    (specked,) = screened("bright_specks_on_the_lens").values()
    assert not specked.assessment.disease_seen
    assert not specked.refer or "clean the lens" in specked.reason


def test_a_very_sick_retina_is_referred_and_the_place_shown(screened):
    (sick,) = screened("dark_eye_with_atrophy").values()
    assert ReferralReason.OTHER_DISEASE in sick.assessment.reasons
    first = sick.scene.evidence.other_disease[0]
    assert abs(complex(first.x - 600, first.y - 620)) < 450


def test_a_film_base_changes_nothing(screened):
    assert screened("scanned_slide")["slide"].grade is Grade.MODERATE


@pytest.fixture
def screen_field_case(data, engine, tmp_path):
    def screen(case):
        runpy.run_path(str(data.parent / "field_cases.py"))[f"write_{case}"](tmp_path)
        return [engine.analyse(path) for path in tmp_path.iterdir()]

    return screen


def test_pinpoint_exudates_by_the_fovea_are_maculopathy(screen_field_case):
    (analysis,) = screen_field_case("pinpoint_exudates")
    assert ReferralReason.MACULOPATHY in analysis.assessment.reasons
    assert len(analysis.counted.filter_by_kind(LesionKind.HARD_EXUDATE)) >= 3


def test_retinal_sheen_is_no_exudate(screen_field_case):
    results = [(each.assessment.macular_risk, each.refer) for each in screen_field_case("retinal_sheen")]
    assert results == [(0, False)] * 2


def test_thickness_map_is_rejected(screen_field_case):
    (analysis,) = screen_field_case("thickness_map")
    assert (analysis.status, analysis.refer) == (Status.REJECTED, None)


def test_retina_beside_insets_is_graded(screen_field_case):
    (analysis,) = screen_field_case("photograph_with_insets")
    assert analysis.grade is Grade.MODERATE
