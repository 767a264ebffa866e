import numpy as np
import pytest

from redlesion.domain.grades import Grade, Status
from redlesion.evaluation.degradation import apply_fault, recompress
from redlesion.evaluation.non_fundus_images import load_non_fundus_images
from redlesion.imaging import simulate
from redlesion.imaging.field import find_field
from redlesion.imaging.photograph import Photograph
from redlesion.paths import ROOT


@pytest.fixture(scope="module")
def healthy():
    return Photograph.from_pixels(simulate.photograph().pixels)


@pytest.mark.parametrize(("fault", "strength"), [("dark", 0.1), ("blurred", 0.005), ("hazy", 0.85)])
def test_a_spoilt_photograph_is_referred_and_its_fault_named(engine, healthy, fault, strength):
    analysis = engine.analyse(apply_fault(healthy, find_field(healthy), fault, strength))
    assert (analysis.status, analysis.grade, analysis.refer) == (Status.UNGRADABLE, None, True)
    assert fault in analysis.reason and "retake" in analysis.reason


def test_a_photograph_may_be_small_or_dim_but_is_not_cleared_if_also_hazy(engine, healthy):
    field = find_field(healthy)
    dim = apply_fault(apply_fault(healthy, field, "hazy", 0.4), field, "dark", 0.3)
    assert engine.analyse(apply_fault(healthy, field, "dark", 0.5)).refer is False
    assert engine.analyse(recompress(healthy, field, 480, 90)).refer is False
    both = engine.analyse(recompress(dim, field, 480, 90))
    assert both.status is Status.UNGRADABLE
    assert "too dark" in both.reason


def test_severe_disease_shows_through_thick_haze(engine):
    diseased = Photograph.from_pixels(simulate.simulate_grade(3).pixels)
    analysis = engine.analyse(apply_fault(diseased, find_field(diseased), "hazy", 0.94))
    assert analysis.scene.quality.is_degraded and analysis.grade >= Grade.MODERATE


def test_half_a_field_is_not_cleared(engine, healthy):
    analysis = engine.analyse(Photograph.from_pixels(healthy.pixels[:, :640].copy()))
    assert analysis.status is Status.UNGRADABLE
    assert "cut off" in analysis.reason


def test_picture_zeroed_by_an_interrupted_copy_is_ungradable(engine, healthy):
    pixels = healthy.pixels.copy()
    pixels[len(pixels) * 2 // 3 :] = 0
    analysis = engine.analyse(Photograph.from_pixels(pixels))
    assert analysis.status is Status.UNGRADABLE and "part of the picture is missing" in analysis.reason


def test_no_other_picture_is_graded(engine):
    assert [
        name
        for name, p in load_non_fundus_images().items()
        if engine.analyse(Photograph.from_pixels(p)).grade is not None
    ] == []


def test_a_screenshot_of_a_sick_eye_with_its_marks_gets_no_grade(engine):
    assert engine.analyse(ROOT / "docs" / "demo.jpg").grade is None


@pytest.mark.parametrize("shape", [(1, 1), (2, 3000), (3000, 2), (12, 12), (40, 5000)])
def test_absurd_shapes_get_a_reason(engine, shape):
    analysis = engine.analyse(Photograph.from_pixels(np.full((*shape, 3), (180, 80, 30), np.uint8)))
    assert analysis.grade is None and analysis.reason
