"""HEIC, as phones on a lens adapter save it. libheif applies each image's orientation."""

import io
from functools import partial

import numpy as np
import pillow_heif

from redlesion.imaging import limits
from redlesion.imaging.formats import PartEncoder, check_compressed_tail, create_multiple_images_error
from redlesion.imaging.formats.colour_spaces import build_cicp_profile
from redlesion.imaging.formats.samples import apply_orientation, encode_png, to_rgb
from redlesion.imaging.photograph import Photograph


def decode_image(data: bytes, min_side: int | None) -> Photograph:
    images = _open_images(data)
    if len(images) > 1:
        raise create_multiple_images_error(len(images))
    return Photograph.from_pixels(_decode_pixels(images[0]))


def split_images(data: bytes) -> list[PartEncoder]:
    images = _open_images(data)
    return [partial(_convert_to_png, image) for image in images] if len(images) > 1 else []


def _convert_to_png(image: pillow_heif.HeifImage) -> bytes:
    return encode_png(_decode_pixels(image))


def _open_images(data: bytes) -> list[pillow_heif.HeifImage]:
    check_compressed_tail(data)
    images = list(pillow_heif.open_heif(io.BytesIO(data)))
    limits.check_item_count(len(images), "pictures")
    return images


def _decode_pixels(image: pillow_heif.HeifImage) -> np.ndarray:
    limits.check_pixel_count(*image.size)
    profile = image.info.get("icc_profile")
    if not profile and (nclx := image.info.get("nclx_profile")):
        profile = build_cicp_profile(nclx["color_primaries"], nclx["transfer_characteristics"])
    return apply_orientation(to_rgb(np.array(image), profile), 1)
