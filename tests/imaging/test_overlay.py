import cv2
import numpy as np
import pytest

from redlesion.domain.lesions import KINDS, Lesion
from redlesion.domain.scene import Disc, NetworkEvidence, Point, Region, Scene
from redlesion.imaging.overlay import MARK_STYLES, draw_overlay
from redlesion.imaging.photograph import Photograph

GREY = np.full((1400, 1400, 3), 100, np.uint8)


def create_lesion(kind, x=700, y=700):
    return Lesion(kind, 0.9, x, y, (x - 10, y - 10, x + 10, y + 10), 300)


def test_each_kind_has_its_own_shape_and_colour():
    overlays = [draw_overlay(Photograph.from_pixels(GREY), [create_lesion(kind)], None) for kind in KINDS]
    for kind, overlay in zip(KINDS, overlays, strict=True):
        assert (overlay == MARK_STYLES[kind].rgb).all(axis=2).sum() > 40
    assert len({(overlay != 100).any(axis=2).tobytes() for overlay in overlays}) == len(KINDS)
    assert (GREY == 100).all()


def test_no_mark_covers_a_small_lesion():
    lesions = [create_lesion(kind, 700 + 12 * index) for index, kind in enumerate(KINDS)]
    overlay = draw_overlay(
        Photograph.from_pixels(GREY), lesions, Scene(1400, Disc(200, 700, 90), Point(700, 700), None)
    )
    assert (overlay[690:710, 690:746] == 100).all() and (overlay[670:690, 690:746] != 100).any()


def test_a_lesion_inside_a_large_ones_box_keeps_its_mark():
    large = Lesion(KINDS[1], 0.9, 620, 620, (600, 600, 800, 800), 9000)
    overlay = draw_overlay(Photograph.from_pixels(GREY), [create_lesion(KINDS[0]), large], None)
    assert (overlay == MARK_STYLES[KINDS[0]].rgb).all(axis=2).sum() > 40


def test_marks_follow_a_reduced_photograph():
    overlay = draw_overlay(Photograph(GREY, 2800, 2800), [create_lesion(KINDS[0], 2000, 600)], None)
    assert np.argwhere((overlay != 100).any(axis=2)).mean(axis=0) == pytest.approx((300, 1000), abs=1)


def test_no_lesions_leave_the_pixels_unchanged():
    np.testing.assert_array_equal(
        draw_overlay(Photograph.from_pixels(GREY), [], Scene(1400, None, None, None)), GREY
    )


def test_touching_exudates_share_one_outline():
    cluster = [create_lesion(KINDS[2], x, y) for x in range(500, 900, 20) for y in range(500, 900, 20)]
    isolated = create_lesion(KINDS[2], 200, 200)
    overlay = draw_overlay(Photograph.from_pixels(GREY), [*cluster, isolated], None)
    drawn = (overlay != 100).any(axis=2)
    assert not drawn[500:880, 500:880].any()
    assert drawn[460:500, 500:860].any(axis=0).all()
    np.testing.assert_array_equal(
        overlay[:400], draw_overlay(Photograph.from_pixels(GREY), [isolated], None)[:400]
    )


def test_a_large_lesion_is_drawn_by_its_outline_and_not_its_box():
    pixels = GREY.copy()
    mask = cv2.line(np.zeros(GREY.shape[:2], np.uint8), (620, 620), (780, 780), 1, 40)
    pixels[mask > 0] = 40
    lesion = Lesion(KINDS[1], 0.9, 700, 700, (600, 600, 801, 801), int(mask.sum()))
    drawn = (draw_overlay(Photograph.from_pixels(pixels), [lesion], None) != pixels).any(axis=2)
    distances = cv2.distanceTransform(1 - mask, cv2.DIST_L2, 3)[drawn]
    assert drawn.sum() > 1000 and distances.max() < 20 and (distances > 0).mean() > 0.95


def test_a_region_of_other_disease_is_circled():
    overlay = draw_overlay(
        Photograph.from_pixels(GREY),
        [],
        Scene(1400, None, None, None, evidence=NetworkEvidence(other_disease=(Region(400, 600, 90),))),
    )
    distances = np.linalg.norm(np.argwhere((overlay == 255).all(axis=2)) - (600, 400), axis=1)
    assert len(distances) > 500 and distances == pytest.approx(90, abs=4)
