"""Decode a file's bytes to a photograph. The format is detected from the content, not the name."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import cv2
from PIL import Image

from redlesion.imaging import limits
from redlesion.imaging.dicom import is_dicom
from redlesion.imaging.formats import PartEncoder, create_damaged_file_error, import_format_module
from redlesion.imaging.photograph import Photograph, UnreadableError

# Pillow warns only of sizes that `limits` refuses.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

_SIGNATURES = {
    "jpeg": rb"\xff\xd8\xff",
    "tiff": rb"II[*+]\0|MM\0[*+]",
    "raster": rb"\x89PNG|RIFF....WEBP|BM.{13}\0\0\0|P[2356]\s+[#\d]|....ftyp(....){,8}avi[fs]",
    "heif": rb"....ftyp(....){,8}(hei[cxms]|hev[cx])",
    "jpeg2000": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    "pdf": rb".{,1019}%PDF-",
}
"""The magic bytes of each module of `formats`, as regular expressions."""

_CONTAINER_FORMATS = ("dicom", "pdf", "tiff", "heif")
_FORMAT_NAMES = "JPEG, PNG, TIFF, BMP, WebP, PPM, JPEG 2000, AVIF, HEIC, DICOM or PDF"


def load_photograph(data: bytes, *, min_side: int | None = None) -> Photograph:
    """Decode one image file.

    Args:
        data: The file's content.
        min_side: If given, a JPEG (also inside DICOM or PDF) may be decoded at 1/2, 1/4 or 1/8 scale,
            provided that its shorter side keeps at least this many pixels.

    Raises:
        UnreadableError: The file is empty, damaged, unsupported or over a limit.
    """
    module = import_format_module(detect_format(data))
    with _translate_decoder_errors():
        photograph = module.decode_image(data, min_side)
        if not photograph.pixels.size:
            raise create_damaged_file_error()
        return photograph


def detect_format(data: bytes) -> str:
    """Return the name of the module of `formats` that decodes `data`, without decoding it.

    Raises:
        UnreadableError: The file is empty, over the size limit, or in no supported format.
    """
    if not data:
        raise UnreadableError("the file is empty")
    limits.check_byte_count(len(data))
    if data.startswith(b"PK\x03\x04"):
        raise UnreadableError("the file is a ZIP archive, not a photograph")
    if not (name := _match_signature(data)):
        raise UnreadableError(f"the file is not an image in {_FORMAT_NAMES} format")
    return name


def split_container(data: bytes) -> list[PartEncoder]:
    """Split a PDF, DICOM, TIFF or HEIC file that has several photographs.

    Returns:
        One callable for each photograph, which encodes it as a stand-alone file. The list is empty
        for any other file, including a damaged one, for which `load_photograph` raises the error.
    """
    if (name := _match_signature(data)) not in _CONTAINER_FORMATS:
        return []
    module = import_format_module(name)
    try:
        with _translate_decoder_errors():
            return [partial(_encode_part, part) for part in module.split_images(data)]
    except UnreadableError:
        return []


def _encode_part(part: PartEncoder) -> bytes:
    with _translate_decoder_errors():
        return part()


def _match_signature(data: bytes) -> str:
    """Return the name of the module of `formats` that decodes `data`, or an empty string."""
    if is_dicom(data):  # first, because its preamble may be a valid TIFF header
        return "dicom"
    return next((name for name, signature in _SIGNATURES.items() if re.match(signature, data, re.DOTALL)), "")


@contextmanager
def _translate_decoder_errors() -> Iterator[None]:
    try:
        yield
    except (UnreadableError, ImportError, MemoryError):  # the last two are not caused by the file
        raise
    except Image.DecompressionBombError as error:
        raise limits.create_pixel_limit_error() from error
    except Exception as error:  # decoders raise arbitrary exception types on invalid input
        if isinstance(error, cv2.error) and error.code == cv2.Error.StsNoMem:
            raise MemoryError from error
        raise create_damaged_file_error() from error
