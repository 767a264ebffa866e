"""Convert decoded samples of any depth, colour model and orientation to upright 8-bit sRGB."""

import cv2
import numpy as np
from PIL import Image

from redlesion.imaging.formats import profiles

_BIT_DEPTHS = (8, 10, 12, 14, 16, 32)


def to_rgb(samples: np.ndarray, profile: bytes | None = None, depth: int | None = None) -> np.ndarray:
    """Convert grey or RGB, with or without alpha, to sRGB. Fully transparent pixels become black.

    `profile` is the samples' ICC profile, and `depth` is as for `to_8_bits`.
    """
    samples = np.atleast_3d(samples)
    if samples.shape[2] == 3:
        return _to_srgb(samples, profile, depth)
    if samples.shape[2] < 3:
        pixels = cv2.cvtColor(to_8_bits(samples[..., 0], depth), cv2.COLOR_GRAY2RGB)
    elif samples.dtype in (np.uint8, np.uint16) and samples.shape[2] == 4:
        pixels = _to_srgb(cv2.cvtColor(samples, cv2.COLOR_RGBA2RGB), profile, depth)  # quicker than a slice
    else:
        pixels = _to_srgb(samples[..., :3], profile, depth)
    if samples.shape[2] > 1 and (visible := samples[..., min(3, samples.shape[2] - 1)] > 0).any():
        return cv2.copyTo(pixels, visible.view(np.uint8))
    return pixels


def _to_srgb(samples: np.ndarray, profile: bytes | None, depth: int | None) -> np.ndarray:
    if not profile or not profiles.differs_from_srgb(profile):
        return to_8_bits(samples, depth)
    if samples.dtype != np.uint8:  # 8 bits of a linear or very wide space would band the shadows
        scale = np.float32((2**16 - 1) / (2**depth - 1 if depth else _estimate_white_level(samples)))
        samples = np.nan_to_num(samples * scale, copy=False).clip(0, 2**16 - 1).astype(np.uint16)
    return profiles.to_srgb(samples, profile)


def to_8_bits(samples: np.ndarray, depth: int | None = None) -> np.ndarray:
    """Scale samples of `depth` bits. Without `depth`, it is estimated from the values."""
    if samples.dtype == np.uint8:
        return samples
    white_level = 2**depth - 1 if depth else _estimate_white_level(samples)
    if samples.dtype != np.uint16:
        samples = np.nan_to_num(samples.astype(np.float32)).clip(0)
    rows = samples.reshape(len(samples), -1)
    return cv2.convertScaleAbs(rows, alpha=255 / white_level).reshape(samples.shape)


def _estimate_white_level(samples: np.ndarray) -> int:
    """Cameras store 10, 12 or 14 bits in 16 without metadata. Text may be burnt in at full scale."""
    subsample = samples[::7, ::7].ravel()
    if samples.dtype == np.uint16 and np.gcd.reduce(subsample) >= 256:
        return 2**16 - 1  # scaled up from 8 bits, so low values mean a dark photograph
    highlight_level = np.nanpercentile(subsample.astype(np.float32), 98)
    if samples.dtype.kind in "fb" and highlight_level < 2:
        return 1
    return next((2**depth - 1 for depth in _BIT_DEPTHS if highlight_level < 2**depth), 2**32 - 1)


def from_pillow(image: Image.Image, profile: bytes | None = None) -> np.ndarray:
    """Convert an image of at most 8 bits a sample to sRGB. `profile` replaces the image's own."""
    profile = profile or profiles.get_icc_profile(image)
    if image.mode == "CMYK":
        return np.asarray(profiles.convert_cmyk_to_rgb(image, profile))
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return to_rgb(np.asarray(image if image.mode == mode else image.convert(mode)), profile)


def encode_png(pixels: np.ndarray) -> bytes:
    """Encode RGB `pixels` with the fastest compression level."""
    import imagecodecs

    return bytes(imagecodecs.png_encode(pixels, level=1))


def get_exif_orientation(image: Image.Image) -> int:
    orientation = image.getexif().get(0x0112, 1)
    return orientation if orientation in range(1, 9) else 1


def apply_orientation(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Undo an EXIF orientation, 1 to 8. The result is contiguous."""
    pixels = np.ascontiguousarray(pixels)
    if orientation in (5, 6, 7, 8):
        pixels = cv2.transpose(pixels)
    flip = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(orientation)
    return pixels if flip is None else cv2.flip(pixels, flip)
