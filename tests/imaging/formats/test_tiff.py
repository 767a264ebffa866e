import io
import zlib

import numpy as np
import pytest
import tifffile

from redlesion.imaging.loader import load_photograph, split_container
from redlesion.imaging.photograph import UnreadableError
from tests.imaging import encoders


def test_each_page_becomes_a_photograph(small):
    parts = split_container(encoders.encode_tiff(small, small[::-1]))
    np.testing.assert_array_equal([load_photograph(part()).pixels for part in parts], [small, small[::-1]])


def test_a_thumbnail_before_the_photograph_is_skipped(small):
    np.testing.assert_array_equal(load_photograph(encoders.encode_tiff(small[::4, ::4], small)).pixels, small)


def test_a_file_truncated_between_pages_is_refused(small):
    data = encoders.encode_tiff(small, small[::-1])
    with pytest.raises(UnreadableError, match="cut off"):
        load_photograph(data[: tifffile.TiffFile(io.BytesIO(data)).pages[1].offset])


def test_a_palette_is_applied(small):
    assert (
        np.abs(
            load_photograph(encoders.encode_with_pillow(small, "TIFF", "P")).pixels.mean(axis=(0, 1))
            - small.mean(axis=(0, 1))
        ).max()
        < 2
    )


def test_too_many_floating_point_samples_are_not_reported_as_too_many_pixels():
    buffer = io.BytesIO()
    tile = np.zeros((512, 512, 3), np.float64)
    options = {"shape": (5632, 5632, 3), "dtype": tile.dtype, "tile": (512, 512), "photometric": "rgb"}
    packed = zlib.compress(tile.tobytes(), 1)
    tifffile.imwrite(buffer, iter([packed] * 11**2), compression="zlib", **options)
    with pytest.raises(UnreadableError, match="limit of 640 MB: save it as RGB with 8 or 16 bits"):
        load_photograph(buffer.getvalue())
