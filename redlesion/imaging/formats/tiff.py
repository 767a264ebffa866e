"""TIFF of any depth and compression, with one page or several."""

import io
import logging
from functools import partial

import numpy as np
from PIL import Image
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, TiffPage

from redlesion.imaging import limits
from redlesion.imaging.formats import (
    PartEncoder,
    check_compressed_tail,
    create_damaged_file_error,
    create_multiple_images_error,
)
from redlesion.imaging.formats.samples import apply_orientation, encode_png, from_pillow, to_8_bits, to_rgb
from redlesion.imaging.photograph import Photograph, UnreadableError

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # a bad file raises UnreadableError instead

_MAX_DECODED_BYTES = 8 * limits.MAX_PIXELS  # decoded: four samples of 16 bits


def decode_image(data: bytes, min_side: int | None) -> Photograph:
    pages = _list_image_pages(data)
    if len(pages) > 1:
        raise create_multiple_images_error(len(pages))
    return Photograph.from_pixels(_decode_pixels(pages[0]))


def split_images(data: bytes) -> list[PartEncoder]:
    pages = _list_image_pages(data)
    return [partial(_convert_to_png, page) for page in pages] if len(pages) > 1 else []


def _convert_to_png(page: TiffPage) -> bytes:
    return encode_png(_decode_pixels(page))


def _list_image_pages(data: bytes) -> list[TiffPage]:
    """List the pages, excluding thumbnails and masks."""
    tiff, pages = TiffFile(io.BytesIO(data)), []
    for page in tiff.pages:
        pages.append(page.aspage())
        limits.check_item_count(len(pages), "pages")
    next_offset = tiff.pages.next_page_offset
    if next_offset is None or data[next_offset : next_offset + tiff.tiff.offsetsize] != bytes(
        tiff.tiff.offsetsize
    ):
        raise create_damaged_file_error()  # the last page that could be read points to another
    pages = [page for page in pages if not (page.is_reduced or page.is_mask)]
    if not pages:
        raise UnreadableError("the file holds only a preview: export the photograph as JPEG, PNG or TIFF")
    largest = max(page.imagewidth for page in pages)
    return [page for page in pages if page.imagewidth > 256 or page.imagewidth == largest]


def _decode_pixels(page: TiffPage) -> np.ndarray:
    limits.check_pixel_count(page.imagewidth, page.imagelength)
    limits.check_pixel_count(page.tilewidth, page.tilelength)
    if page.nbytes > _MAX_DECODED_BYTES:
        raise UnreadableError(
            f"the picture's samples unpack to more than the limit of {_MAX_DECODED_BYTES // 10**6} MB: "
            "save it as RGB with 8 or 16 bits a sample"
        )
    ends = np.add(page.dataoffsets, page.databytecounts)
    if ends.max() > page.parent.filehandle.size or not all(page.databytecounts):
        raise create_damaged_file_error()
    if page.compression != COMPRESSION.NONE:
        page.parent.filehandle.seek(page.dataoffsets[ends.argmax()])
        check_compressed_tail(page.parent.filehandle.read(page.databytecounts[ends.argmax()]))
    samples = page.asarray(squeeze=False, maxworkers=1)  # planes, depth, rows, columns, samples
    samples = np.moveaxis(samples[:, 0], 0, -1).reshape(page.imagelength, page.imagewidth, -1)
    return apply_orientation(_convert_to_rgb(page, samples), page.tags.valueof("Orientation", 1))


def _convert_to_rgb(page: TiffPage, samples: np.ndarray) -> np.ndarray:
    photometric, size = page.photometric, (page.imagewidth, page.imagelength)
    if photometric == PHOTOMETRIC.YCBCR and page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG):
        return to_rgb(samples, page.iccprofile)  # the JPEG decoder has converted them to RGB
    if photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE):
        return to_rgb(samples, page.iccprofile)
    if photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        return to_rgb(page.colormap.T[samples[..., 0]], page.iccprofile)
    if photometric in (PHOTOMETRIC.SEPARATED, PHOTOMETRIC.YCBCR):
        mode, count = ("CMYK", 4) if photometric == PHOTOMETRIC.SEPARATED else ("YCbCr", 3)
        image = Image.frombytes(mode, size, to_8_bits(samples[..., :count], page.bitspersample).tobytes())
        return from_pillow(image, page.iccprofile)
    raise UnreadableError("the TIFF file holds raw or unusual colours: export it as RGB")
