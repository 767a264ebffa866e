"""Embedded colour profiles. The models were trained on sRGB, so every photograph is converted to it."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image

from redlesion.imaging.formats.colour_spaces import build_named_profile

_EXIF, _INTEROPERABILITY, _COLOUR_SPACE, _UNCALIBRATED = 0x8769, 0xA005, 0xA001, 0xFFFF


def get_icc_profile(image: Image.Image) -> bytes | None:
    """Return the ICC profile. Canon and Nikon backs embed none for Adobe RGB, and note "R03" in EXIF."""
    if profile := image.info.get("icc_profile"):
        return bytes(profile)
    if "exif" in image.info:
        exif = image.getexif()
        exif_ifd = exif.get_ifd(_EXIF)
        uncalibrated = exif_ifd.get(_COLOUR_SPACE) == _UNCALIBRATED and _INTEROPERABILITY in exif_ifd
        if uncalibrated and exif.get_ifd(_INTEROPERABILITY).get(1) == "R03":
            return build_named_profile("ADOBERGB")
    return None


@lru_cache(16)
def differs_from_srgb(profile: bytes | None) -> bool:
    """False also for a profile that is damaged or is not for RGB, which viewers ignore too."""
    if not profile or profile[16:20] != b"RGB ":
        return False
    import imagecodecs

    colours = np.moveaxis(np.mgrid[15:256:48, 15:256:48, 15:256:48], 0, -1).reshape(1, -1, 3)
    try:
        return bool(np.abs(to_srgb(colours.astype(np.uint8), profile) - colours).max() > 2)
    except imagecodecs.CmsError:
        return False


def to_srgb(pixels: np.ndarray, profile: bytes) -> np.ndarray:
    """Convert `(rows, columns, 3)` uint8 or full-scale uint16 from `profile` to uint8 sRGB."""
    import imagecodecs

    return imagecodecs.cms_transform(
        np.ascontiguousarray(pixels),
        profile,
        imagecodecs.cms_profile("srgb"),
        colorspace="rgb",
        outcolorspace="rgb",
        outdtype="uint8",
    )


def convert_cmyk_to_rgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Convert with `profile` if it is a CMYK profile, and with Pillow's formula otherwise."""
    if not profile or profile[16:20] != b"CMYK":
        return image.convert("RGB")
    from PIL import ImageCms

    cmyk_profile, srgb_profile = ImageCms.getOpenProfile(io.BytesIO(profile)), ImageCms.createProfile("sRGB")
    return ImageCms.buildTransform(cmyk_profile, srgb_profile, "CMYK", "RGB").apply(image)
