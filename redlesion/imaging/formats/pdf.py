"""The photographs in a camera's PDF, at native resolution and in the page's orientation."""

import ctypes
import hashlib
import io
import re
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import pypdfium2 as pdfium
from PIL import Image

from redlesion.imaging import limits
from redlesion.imaging.formats import (
    PartEncoder,
    create_damaged_file_error,
    create_multiple_images_error,
    jpeg,
)
from redlesion.imaging.formats.profiles import differs_from_srgb
from redlesion.imaging.formats.samples import apply_orientation, encode_png, from_pillow, get_exif_orientation
from redlesion.imaging.photograph import Photograph, UnreadableError

_PDFIUM_LOCK = threading.Lock()  # it is not thread-safe, even across documents
_MIN_SIDE = 200  # pixels a side; anything smaller is an icon
_STREAM_START = re.compile(rb"(?<!end)stream\r?\n")
_CHUNK_SIZE = 4096  # compressed bytes, which inflate to 4 MB at most


@dataclass
class _PageImage:
    """The image objects of one page that form one image. Printer drivers split a large one into strips.

    `strips` index the page's images, from the top. `bounds` is left, bottom, right, top on the page.
    """

    page: int
    strips: list[int]
    width: int
    height: int
    bounds: tuple[float, float, float, float]


def decode_image(data: bytes, min_side: int | None) -> Photograph:
    _check_inflated_size(data)
    with _open_document(data) as document:
        pictures = _find_photographs(document)
        if len(pictures) > 1:
            raise create_multiple_images_error(len(pictures))
        content = _extract_content(document, pictures[0])
    return (
        jpeg.decode_image(content, min_side)
        if isinstance(content, bytes)
        else Photograph.from_pixels(content)
    )


def split_images(data: bytes) -> list[PartEncoder]:
    _check_inflated_size(data)
    with _open_document(data) as document:
        pictures = _find_photographs(document)
    return [partial(_encode_part, data, picture) for picture in pictures] if len(pictures) > 1 else []


def _encode_part(data: bytes, picture: _PageImage) -> bytes:
    with _open_document(data) as document:
        content = _extract_content(document, picture)
    return content if isinstance(content, bytes) else encode_png(content)


def _check_inflated_size(data: bytes) -> None:
    """PDFium inflates a stream whole, and no header says how large it will be."""
    remaining, offset = limits.MAX_BYTES, 0
    while stream := _STREAM_START.search(data, offset):
        inflater, offset = zlib.decompressobj(), stream.end()
        with suppress(zlib.error):  # the stream is not deflated, for example a JPEG
            while offset < len(data) and not inflater.eof and remaining >= 0:
                chunk = data[offset : offset + _CHUNK_SIZE]
                remaining -= len(inflater.decompress(chunk))
                offset += len(chunk) - len(inflater.unused_data)
        if remaining < 0:
            raise UnreadableError(f"the PDF unpacks to more than the limit of {limits.MAX_BYTES // 10**6} MB")


@contextmanager
def _open_document(data: bytes) -> Iterator[pdfium.PdfDocument]:
    if b"%%EOF" not in data[-2048:]:  # PDFium would repair it and silently drop the missing part
        raise create_damaged_file_error()
    with _PDFIUM_LOCK:
        try:
            document = pdfium.PdfDocument(data)
        except pdfium.PdfiumError as error:
            if error.err_code == pdfium.raw.FPDF_ERR_PASSWORD:
                raise UnreadableError("the PDF is protected by a password") from error
            raise
        try:
            yield document
        finally:
            document.close()


def _list_image_objects(page: pdfium.PdfPage) -> list[pdfium.PdfImage]:
    return list(page.get_objects(filter=[pdfium.raw.FPDF_PAGEOBJ_IMAGE]))


def _find_photographs(document: pdfium.PdfDocument) -> list[_PageImage]:
    """List the distinct images in reading order, excluding icons, banners and logos."""
    limits.check_item_count(len(document), "pages")
    found: dict[bytes, _PageImage] = {}
    for page_index in range(len(document)):
        page = document[page_index]
        images = _list_image_objects(page)
        for picture in _merge_strips(page_index, images):
            short, long = sorted((picture.width, picture.height))
            if short >= _MIN_SIDE and long <= 3 * short:
                limits.check_pixel_count(picture.width, picture.height)
                digest = hashlib.sha256(b"".join(images[index].get_data() for index in picture.strips))
                found.setdefault(digest.digest(), picture)
                limits.check_item_count(len(found), "pictures")
        page.close()
    pictures = list(found.values())
    if not pictures:
        raise UnreadableError("the PDF holds no photograph")
    if len(pictures) == 1:
        return pictures
    return [picture for picture in pictures if not _is_artwork(document, picture)] or pictures


def _merge_strips(page: int, images: list[pdfium.PdfImage]) -> list[_PageImage]:
    bounds = [_get_placement_matrix(image).on_rect(0, 0, 1, 1) for image in images]
    pictures: list[_PageImage] = []
    open_strips: dict[tuple[int, int], _PageImage] = {}
    for index in sorted(range(len(images)), key=lambda index: (-round(bounds[index][3]), bounds[index][0])):
        (width, height), (left, bottom, right, top) = images[index].get_px_size(), bounds[index]
        above = open_strips.pop((width, round(left)), None)
        if above and abs(above.bounds[1] - top) < 1:
            above.strips.append(index)
            above.height += height
            above.bounds = (left, bottom, right, above.bounds[3])
        else:
            pictures.append(above := _PageImage(page, [index], width, height, bounds[index]))
        if width >= 2 * height:  # only a strip is continued: whole photographs may touch too
            open_strips[width, round(left)] = above
    return pictures


def _get_placement_matrix(image: pdfium.PdfImage) -> pdfium.PdfMatrix:
    """Return the transform from the image's unit square to the rotated page, with y upwards."""
    matrix, inner = image.get_matrix(), image
    while inner := inner.container:
        matrix = matrix.multiply(inner.get_matrix())
    return matrix.rotate(image.page.get_rotation())


def _get_orientation(image: pdfium.PdfImage) -> int:
    """Return the EXIF orientation equal to the placement. A reflection swaps left and right eye."""
    a, b, c, d, _, _ = _get_placement_matrix(image).get()
    if abs(a) >= abs(b):
        return ((1, 4), (2, 3))[a < 0][d < 0]
    return ((5, 8), (6, 7))[c > 0][b > 0]


def _get_icc_profile(image: pdfium.PdfImage) -> bytes:
    """Return the profile of the image's PDF colour space; empty if it has none."""
    read, size = (
        partial(pdfium.raw.FPDFImageObj_GetIccProfileDataDecoded, image, image.page),
        ctypes.c_size_t(),
    )
    read(None, 0, size)
    read(buffer := (ctypes.c_uint8 * size.value)(), size.value, size)
    return bytes(buffer)


def _extract_content(document: pdfium.PdfDocument, picture: _PageImage) -> bytes | np.ndarray:
    """Return the embedded JPEG if it needs no rotation or colour conversion; otherwise RGB pixels."""
    page = document[picture.page]
    try:
        images = _list_image_objects(page)
        strips = []
        for image in (images[index] for index in picture.strips):
            if image.get_filters(skip_simple=True) == ["DCTDecode"]:
                stream = bytes(image.get_data(decode_simple=True))
                header = Image.open(io.BytesIO(stream), formats=["JPEG"])
                if header.mode == "RGB":
                    orientation, profile = _get_orientation(image), _get_icc_profile(image)
                    is_unmodified = get_exif_orientation(header) == orientation and not differs_from_srgb(
                        profile
                    )
                    if len(picture.strips) == 1 and is_unmodified:
                        return stream
                    strips.append(jpeg.decode_image(stream, None, orientation, profile).pixels)
                    continue
            bitmap = image.get_bitmap()  # it owns the memory that Pillow's image reads
            strips.append(apply_orientation(from_pillow(bitmap.to_pil()), _get_orientation(image)))
        return np.vstack(strips)
    finally:
        page.close()


def _is_artwork(document: pdfium.PdfDocument, picture: _PageImage) -> bool:
    """Test whether a few colours dominate, as in a logo. A black image counts as a failed photograph."""
    try:
        content = _extract_content(document, picture)
        pixels = jpeg.decode_image(content, _MIN_SIDE).pixels if isinstance(content, bytes) else content
    except (UnreadableError, OSError, pdfium.PdfiumError):
        return False  # the error is reported when the image is loaded
    step = max(1, len(pixels) // 100)
    colours = pixels[::step, ::step].reshape(-1, 3)
    foreground = colours[colours.max(axis=1) > 24]
    if len(foreground) < 0.3 * len(colours):
        return False
    counts = np.unique(foreground[foreground.min(axis=1) < 235], axis=0, return_counts=True)[1]
    return bool(np.sort(counts)[-8:].sum() >= 0.6 * counts.sum())
