import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from redlesion.imaging.field import find_field
from redlesion.imaging.fundus import normalise_fundus
from redlesion.imaging.photograph import Photograph, UnreadableError


def create_field_image(centre=(450, 400), radius=350, background=0, colour=(180, 90, 40)):
    return cv2.circle(np.full((800, 1000, 3), background, np.uint8), centre, radius, colour, -1)


@given(st.integers(350, 650), st.integers(250, 550), st.integers(250, 340), st.sampled_from([0, 12, 255]))
def test_the_diameter_is_invariant_to_cropping_and_background(x, y, radius, background):
    detected = find_field(Photograph.from_pixels(create_field_image((x, y), radius, background)))
    assert detected.diameter == pytest.approx(2 * radius, rel=0.015)


def test_a_notch_and_text_are_not_field():
    pixels = cv2.rectangle(create_field_image(), (680, 130), (730, 180), (180, 90, 40), -1)
    cv2.putText(pixels, "OD 2026", (10, 40), cv2.FONT_HERSHEY_SIMPLEX, 1, (255, 255, 255), 2)
    outline = find_field(Photograph.from_pixels(pixels)).outline
    assert np.linalg.norm(outline - (450, 400), axis=1).max() < 356


@pytest.mark.parametrize("stack", [np.hstack, np.vstack])
def test_two_fields_in_one_image_are_refused(stack):
    single_field = create_field_image()[90:710, 100:800]
    with pytest.raises(UnreadableError, match="two photographs"):
        find_field(Photograph.from_pixels(stack([single_field, single_field])))


def test_the_frame_maps_to_the_original_after_a_reduced_decode():
    pixels = cv2.circle(create_field_image(), (600, 300), 4, (60, 20, 10), -1)
    fundus = normalise_fundus(Photograph(pixels, 2000, 1600))
    spot = np.argwhere(fundus.equalised[..., 1] < 30)[:, ::-1].mean(axis=0) + 0.5
    assert fundus.frame.to_original(spot) == pytest.approx((1201, 601), abs=0.5)
    restored = fundus.frame.warp_to_original((fundus.equalised[..., 1] < 30).astype(np.float32))
    assert np.argwhere(restored > 0.5).mean(axis=0) + 0.5 == pytest.approx((601, 1201), abs=0.5)


def test_uneven_illumination_is_removed():
    illumination = np.linspace(0.5, 1.3, 1000)[None, :, None]
    fundus = normalise_fundus(Photograph.from_pixels((create_field_image() * illumination).astype(np.uint8)))
    assert np.abs(fundus.equalised[300:1000, 300:1000, 1].astype(int) - 128).max() < 12
