import cv2
import numpy as np
import pytest

from redlesion.imaging.fundus import normalise_fundus
from redlesion.imaging.loader import load_photograph
from redlesion.imaging.photograph import Photograph, UnreadableError
from redlesion.imaging.truncation import is_truncated
from tests.imaging import encoders


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", encoders.ENCODERS)
def test_a_file_whose_last_third_is_zeroed_is_refused_or_flagged(name, small):
    data = encoders.ENCODERS[name](small)
    assert not is_truncated(load_photograph(data))
    copied_length = 2 * len(data) // 3
    try:
        photograph = load_photograph(data[:copied_length].ljust(len(data), b"\0"))
    except UnreadableError as error:
        assert "cut off" in str(error)
    else:
        assert is_truncated(photograph)


@pytest.mark.parametrize("fill", [0, 128, 255])
@pytest.mark.parametrize("crop", [np.s_[:], np.s_[25:-25], np.s_[50:-50, 60:-60]])
@pytest.mark.parametrize("kept_fraction", [0.4, 0.67, 0.8])
def test_the_fill_is_detected_after_reencoding(fill, crop, kept_fraction, small):
    pixels = cv2.resize(small[crop], None, fx=3, fy=3)
    pixels[round(kept_fraction * len(pixels)) :] = fill
    assert is_truncated(load_photograph(encoders.encode_with_pillow(pixels, "JPEG", quality=90)))


def test_the_fundus_has_the_flag(small):
    pixels = small.copy()
    pixels[192:] = 0
    assert [normalise_fundus(Photograph.from_pixels(each)).is_truncated for each in (small, pixels)] == [
        False,
        True,
    ]


@pytest.mark.parametrize("fill", [0, 255])
@pytest.mark.parametrize("padding", [(60, 60, 0, 0), (0, 120, 0, 0), (5, 150, 200, 0)])
@pytest.mark.parametrize("crop", [np.s_[:], np.s_[40:-40], np.s_[30:-45]])
def test_a_padded_photograph_is_not_flagged(fill, padding, crop, small):
    padded = cv2.copyMakeBorder(small[crop], *padding, cv2.BORDER_CONSTANT, value=(fill,) * 3)
    assert not is_truncated(Photograph.from_pixels(padded))


def test_a_shadow_that_fades_to_black_is_not_flagged(small):
    illumination = np.clip(np.linspace(3, -1.5, len(small)), 0, 1)[:, None, None]
    assert not is_truncated(Photograph.from_pixels((small * illumination).astype(np.uint8)))
