"""JPEG, decoded strictly, and at reduced size on request."""

import io
import re

import numpy as np
import simplejpeg
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from redlesion.imaging import limits
from redlesion.imaging.formats import create_damaged_file_error
from redlesion.imaging.formats.profiles import get_icc_profile
from redlesion.imaging.formats.samples import apply_orientation, from_pillow, get_exif_orientation, to_rgb
from redlesion.imaging.photograph import Photograph

# libjpeg's warnings that image data is lost. Pillow and OpenCV ignore them and fill it with grey.
_DATA_LOSS_WARNING = re.compile(r"[Pp]remature end|bad (Huffman|arithmetic) code|instead of RST")


def decode_image(
    data: bytes, min_side: int | None, orientation: int | None = None, profile: bytes | None = None
) -> Photograph:
    """`orientation` and `profile` replace the file's own, for a JPEG inside another file."""
    image = JpegImageFile(stream := io.BytesIO(data))  # Image.open would import four other formats
    width, height = image.size
    limits.check_pixel_count(width, height)
    if data.rfind(b"\xff\xd9") < stream.tell():  # no end marker follows the header
        raise create_damaged_file_error()
    orientation = orientation or get_exif_orientation(image)
    if min_side:
        image.draft("RGB", (min_side, min_side))
    pixels = apply_orientation(_decode_pixels(data, image, profile or get_icc_profile(image)), orientation)
    return Photograph(pixels, height, width) if orientation > 4 else Photograph(pixels, width, height)


def _decode_pixels(data: bytes, image: Image.Image, profile: bytes | None) -> np.ndarray:
    try:
        pixels = simplejpeg.decode_jpeg(data, min_width=image.width, min_height=image.height)
    except ValueError as error:
        if _DATA_LOSS_WARNING.search(str(error)):
            raise create_damaged_file_error() from error
        # A benign warning, such as padding between markers, can mask a later one: check for grey fill.
        corner = image.crop((image.width - 2, image.height - 2, *image.size)).convert("RGB")
        if (np.asarray(corner) == 128).all():
            raise create_damaged_file_error() from error
        return from_pillow(image, profile)
    return from_pillow(image, profile) if image.mode == "CMYK" else to_rgb(pixels, profile)
