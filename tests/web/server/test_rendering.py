import io

import numpy as np
import pytest
from PIL import Image

from redlesion.imaging import simulate
from redlesion.web.server import rendering


def encode_jpeg(pixels, **options):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=95, **options)
    return buffer.getvalue()


@pytest.mark.parametrize("view", ["colour", "red-free", "equalised"])
def test_a_turned_off_centre_photograph_is_shown_upright_at_full_size_without_its_tags(view):
    pixels = np.pad(simulate.photograph().pixels, ((0, 0), (1411, 0), (0, 0)))
    exif = Image.Exif()
    exif[0x0112], exif[0x010E] = 6, "Patient Example"
    jpeg, field = rendering.render_view(encode_jpeg(np.rot90(pixels), exif=exif), view, preview=False)
    shown = np.asarray(Image.open(io.BytesIO(jpeg)).convert("L"))
    assert shown.shape == (1411, 2822)
    assert shown[:, :1400].mean() < 2 < 50 < shown[400:1000, 1800:2400].mean()
    assert [*np.min(field, axis=0), *np.max(field, axis=0)] == pytest.approx([0.5, 0, 1, 1], abs=0.03)
    assert b"Example" not in jpeg


def test_a_black_frame_is_shown_whole():
    _, field = rendering.render_view(
        encode_jpeg(np.zeros((600, 800, 3), np.uint8)), "equalised", preview=True
    )
    assert sorted(field) == [[0, 0], [0, 1], [1, 0], [1, 1]]


def test_a_thumbnail_is_small_and_filled_by_the_field():
    pixels = np.pad(simulate.photograph().pixels, ((0, 0), (1411, 0), (0, 0)))
    shown = np.asarray(
        Image.open(io.BytesIO(rendering.render_view(encode_jpeg(pixels), "thumbnail", preview=False)[0]))
    )
    assert shown.shape == pytest.approx((128, 128, 3), abs=4)
    assert shown[64, 8:-8, 0].min() > 50


def test_the_vessel_layer_is_clear_where_there_is_no_vessel():
    vessels = np.zeros((40, 60), np.uint8)
    vessels[10] = 255
    opacity = np.asarray(Image.open(io.BytesIO(rendering.render_vessel_layer(vessels))))[..., 3]
    assert np.array_equal(opacity > 0, vessels > 0)
