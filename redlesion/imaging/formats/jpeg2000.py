"""JPEG 2000, as a JP2 file or a bare codestream."""

import io
import re

import imagecodecs
import numpy as np
from PIL import Image

from redlesion.imaging import limits
from redlesion.imaging.formats import create_damaged_file_error
from redlesion.imaging.formats.samples import apply_orientation, to_rgb
from redlesion.imaging.photograph import Photograph

_CODESTREAM_START = b"\xff\x4f\xff\x51"
_PRECISION_OFFSET = 42  # of the first component's Ssiz field, from the start of the codestream
_ICC_BOX = re.compile(rb"(....)colr[\x02\x03]..", re.DOTALL)
_SRGB_BOX_CONTENT = b"\x01\x00\x00\x00\x00\x00\x10"


def decode_image(data: bytes, min_side: int | None) -> Photograph:
    samples, profile = decode_samples(data)
    depth = (data[data.index(_CODESTREAM_START) + _PRECISION_OFFSET] & 0x7F) + 1
    return Photograph.from_pixels(
        apply_orientation(to_rgb(samples, profile, depth if depth < 16 else None), 1)
    )


def decode_samples(data: bytes) -> tuple[np.ndarray, bytes | None]:
    """Return the samples at full bit depth, and the JP2 header's ICC profile, which is not applied."""
    limits.check_pixel_count(*Image.open(io.BytesIO(data), formats=["JPEG2000"]).size)
    if data.rfind(b"\xff\xd9") < data.rfind(b"\xff\x90\x00\x0a"):  # no end marker follows the last tile
        raise create_damaged_file_error()
    if not (box := _ICC_BOX.search(data, 0, data.index(_CODESTREAM_START))):
        return imagecodecs.jpeg2k_decode(data), None
    # The decoder applies a profile as if 9 to 15 bits were 16, so the box is relabelled as sRGB.
    profile = data[box.end() : box.start() + int.from_bytes(box[1])]
    content_start = box.start() + 8
    relabelled = data[:content_start] + _SRGB_BOX_CONTENT + data[content_start + len(_SRGB_BOX_CONTENT) :]
    return imagecodecs.jpeg2k_decode(relabelled), profile
