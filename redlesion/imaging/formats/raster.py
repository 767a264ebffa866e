"""PNG, BMP, WebP, AVIF and PPM."""

import io
import re
from typing import Any

import numpy as np
from PIL import Image, ImageFile

from redlesion.imaging import limits
from redlesion.imaging.formats import check_compressed_tail
from redlesion.imaging.formats.colour_spaces import build_cicp_profile
from redlesion.imaging.formats.profiles import get_icc_profile
from redlesion.imaging.formats.samples import apply_orientation, from_pillow, get_exif_orientation, to_rgb
from redlesion.imaging.photograph import Photograph, UnreadableError

# Pillow exposes neither of these. Each gives the marker of the pixel data, which the header precedes.
_CICP_HEADERS = {
    "AVIF": (re.compile(rb"colrnclx\0(.)\0(.)", re.DOTALL), b"mdat"),
    "PNG": (re.compile(rb"\0\0\0\x04cICP(.)(.)", re.DOTALL), b"IDAT"),
}


def decode_image(data: bytes, min_side: int | None) -> Photograph:
    image = Image.open(io.BytesIO(data), formats=["PNG", "BMP", "WEBP", "AVIF", "PPM"])
    limits.check_pixel_count(*image.size)
    if image.format in ("WEBP", "AVIF"):
        check_compressed_tail(data)
    if getattr(image, "is_animated", False):
        raise UnreadableError("the file is an animation, not a photograph")
    if image.format == "PPM" and image.tile[0].codec_name == "ppm":  # Pillow would scale it pixel by pixel
        return Photograph.from_pixels(_decode_high_depth_ppm(data, image))
    if image.format == "PNG" and data[24] == 16:  # the header's bit depth; Pillow would keep the top 8
        import imagecodecs

        pixels = to_rgb(imagecodecs.png_decode(data), _get_profile(data, image))
        if b"eXIf" not in data and b"profile type exif" not in data:  # Pillow's getexif would decode it again
            return Photograph.from_pixels(apply_orientation(pixels, 1))
    else:
        pixels = from_pillow(image, _get_profile(data, image))
    return Photograph.from_pixels(apply_orientation(pixels, get_exif_orientation(image)))


def _get_profile(data: bytes, image: Image.Image) -> bytes | None:
    """Return the embedded ICC profile, or else one built from the header's CICP codes."""
    if (profile := get_icc_profile(image)) or image.format not in _CICP_HEADERS:
        return profile
    pattern, data_marker = _CICP_HEADERS[image.format]
    codes = pattern.search(data, 0, data.find(data_marker))
    return build_cicp_profile(ord(codes[1]), ord(codes[2])) if codes else None


def _decode_high_depth_ppm(data: bytes, image: ImageFile.ImageFile) -> np.ndarray:
    """Decode a binary PPM whose maximum value is not 255."""
    tile: Any = image.tile[0]
    depth, shape = tile.args[-1].bit_length(), (image.height, image.width, len(image.getbands()))
    samples = np.ndarray(shape, ">u2" if depth > 8 else "u1", data, tile.offset).astype(np.uint16)
    return to_rgb(samples, depth=depth if depth < 16 else None)
