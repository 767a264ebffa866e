"""Inspect an original's encoding, and copy its image without its metadata."""

import io
import re

import cv2
import numpy as np
import tifffile
from PIL import Image
from pydicom import Dataset, uid

from redlesion.imaging.formats.profiles import differs_from_srgb, get_icc_profile
from redlesion.imaging.formats.samples import get_exif_orientation

_JPEG, _JPEG_2000 = "ISO_10918_1", "ISO_15444_1"
_JFIF_HEADER = b"\xff\xd8\xff\xe0\x00\x10JFIF\x00\x01\x01\x00\x00\x01\x00\x01\x00\x00"
_BASELINE_FRAME, _START_OF_SCAN = 0xC0, 0xDA
_CODING_MARKERS = {_BASELINE_FRAME, 0xC4, _START_OF_SCAN, 0xDB, 0xDD}  # SOF0, DHT, SOS, DQT, DRI
_JPEG_2000_START, _REVERSIBLE_WAVELET = b"\xff\x4f\xff\x51", 1
_SEGMENT_START = re.compile(rb"\xff+([^\xff])(..)", re.DOTALL)
_END_OF_SCAN = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")

_LOSSY_SYNTAXES = {
    uid.JPEGBaseline8Bit: _JPEG,
    uid.JPEGExtended12Bit: _JPEG,
    uid.JPEGLSNearLossless: "ISO_14495_1",
    uid.JPEG2000: _JPEG_2000,
    uid.HTJ2K: "ISO_15444_15",
}
_LOSSY_SIGNATURES = {
    rb"\xff\xd8\xff": _JPEG,
    rb"....ftyp(....){,8}avi[fs]": "AV1",
    rb"....ftyp": "ISO_23008_2",
}
_LOSSY_PDF_FILTERS = {b"/DCTDecode": _JPEG, b"/JPXDecode": _JPEG_2000}
_LOSSY_TIFF_CODECS = {"JPEGXL": "ISO_18181_1", "2000": _JPEG_2000, "JPEG": _JPEG, "WEBP": "VP8"}


def encode_without_metadata(data: bytes, pixels: np.ndarray) -> tuple[str, bytes]:
    """Return a file suffix and a lossless copy of a photograph that has none of its tags.

    Args:
        data: The original file.
        pixels: Its decoded image, `(height, width, 3)` uint8 sRGB, upright.
    """
    if jpeg := extract_plain_jpeg(data):
        return ".jpg", jpeg
    return ".png", cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes()


def extract_plain_jpeg(data: bytes) -> bytes | None:
    """Return a JPEG's coded image alone: without EXIF, XMP, comments, thumbnails or trailing data.

    Return None unless it is upright, baseline, YCbCr and sRGB, which needs no metadata to display.
    """
    if not data.startswith(b"\xff\xd8"):
        return None
    segments, offset = [], 2
    while match := _SEGMENT_START.match(data, offset):
        marker, offset = match[1][0], match.start(2) + int.from_bytes(match[2])
        if marker in _CODING_MARKERS:
            segments.append(data[match.start(1) - 1 : offset])
        if marker == _START_OF_SCAN:
            end = _END_OF_SCAN.search(data, offset)
            is_baseline = any(segment[1] == _BASELINE_FRAME for segment in segments)
            if is_baseline and end and end[0] == b"\xff\xd9" and _is_upright_srgb(data):
                return b"".join([_JFIF_HEADER, *segments, data[offset : end.end()]])
            break
    return None


def detect_lossy_method(data: bytes, header: Dataset) -> str | None:
    """Return DICOM's name for the lossy compression of the file `data`, or None if it is lossless.

    `header` is its DICOM header, or empty. AVIF and HEIC files count as lossy: they almost always are,
    and their headers cannot prove otherwise.
    """
    if hasattr(header, "file_meta"):
        method = _LOSSY_SYNTAXES.get(header.file_meta.TransferSyntaxUID)
        if header.get("LossyImageCompression") == "01":
            return header.get("LossyImageCompressionMethod") or method or "UNKNOWN"
        return method or _detect_pdf_method(header.get("EncapsulatedDocument") or b"")
    if data.startswith((b"\0\0\0\x0cjP  ", _JPEG_2000_START)):
        coding_style = data.index(b"\xff\x52", data.index(_JPEG_2000_START))
        return None if data[coding_style + 13] == _REVERSIBLE_WAVELET else _JPEG_2000
    if data.startswith(b"RIFF"):
        return None if _is_lossless_webp(data) else "VP8"
    if data.startswith((b"II", b"MM")):
        with tifffile.TiffFile(io.BytesIO(data)) as tiff:
            codec = max(tiff.pages, key=lambda page: page.size).aspage().compression
        name = tifffile.COMPRESSION(codec).name
        return next((method for part, method in _LOSSY_TIFF_CODECS.items() if part in name), None)
    methods = (method for start, method in _LOSSY_SIGNATURES.items() if re.match(start, data, re.DOTALL))
    return next(methods, None) or _detect_pdf_method(data)


def _detect_pdf_method(data: bytes) -> str | None:
    """Stream dictionaries are never compressed, so their filters can be found by searching the file."""
    return next((method for name, method in _LOSSY_PDF_FILTERS.items() if name in data), None)


def _is_lossless_webp(data: bytes) -> bool:
    offset = 12
    while (chunk_type := data[offset : offset + 4]) not in (b"VP8 ", b"VP8L", b""):
        size = int.from_bytes(data[offset + 4 : offset + 8], "little")
        offset += 8 + size + size % 2
    return chunk_type == b"VP8L"


def _is_upright_srgb(data: bytes) -> bool:
    jpeg = Image.open(io.BytesIO(data))
    component_ids = bytes(layer[0] for layer in getattr(jpeg, "layer", ()))
    is_ycbcr = jpeg.mode == "RGB" and jpeg.info.get("adobe_transform") != 0 and component_ids != b"RGB"
    return is_ycbcr and get_exif_orientation(jpeg) == 1 and not differs_from_srgb(get_icc_profile(jpeg))
