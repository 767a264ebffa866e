"""Render stored photographs for the browser: upright and without metadata."""

from typing import Literal, get_args

import cv2
import numpy as np

from redlesion.domain.analysis import Analysis
from redlesion.imaging.field import find_field
from redlesion.imaging.fundus import equalise_illumination
from redlesion.imaging.loader import load_photograph
from redlesion.imaging.outlines import trace_outline
from redlesion.imaging.photograph import Photograph, UnreadableError

View = Literal["colour", "red-free", "equalised", "thumbnail"]
VIEWS: tuple[View, ...] = get_args(View)

_PREVIEW_SIZE = 1000  # pixels on the shorter side: enough for a whole field on most screens
_THUMBNAIL_SIZE = 128
_JPEG_OPTIONS = (
    cv2.IMWRITE_JPEG_QUALITY,
    93,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
)
_VESSEL_COLOUR = (255, 200, 90)  # blue, green, red


def render_view(data: bytes, view: View, *, preview: bool) -> tuple[bytes, list[list[float]]]:
    """Render one view of a photograph file.

    Args:
        data: The original file's bytes.
        view: One of `VIEWS`. A thumbnail is cropped to the field.
        preview: Whether the result may be downscaled.

    Returns:
        The JPEG, and the field's outline as `[x, y]` fractions of the width and height.
    """
    if view == "thumbnail":
        return _render_thumbnail(data), []
    photograph = load_photograph(data, min_side=_PREVIEW_SIZE if preview else None)
    pixels = _downscale_for_preview(photograph.pixels) if preview else photograph.pixels
    outline, size = _find_outline(pixels), pixels.shape[1::-1]
    if view == "red-free":
        green = pixels[..., 1]
        pixels = cv2.convertScaleAbs(green, alpha=235 / max(np.percentile(green[::8, ::8], 99.8), 60))
    else:
        if view == "equalised":
            pixels = _equalise_field(pixels, outline)
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    corners = cv2.approxPolyDP((outline / size).astype(np.float32), 0.001, closed=True)[:, 0]
    return cv2.imencode(".jpg", pixels, _JPEG_OPTIONS)[1].tobytes(), corners.astype(float).round(4).tolist()


def trace_candidates(data: bytes, analysis: Analysis) -> list[list[list[float]] | None]:
    """Return each candidate's outline as `[x, y]` vertices in the original's pixels.

    A candidate below the stored θ gets None: there can be thousands, and they are rarely displayed.
    """
    photograph = load_photograph(data, min_side=_PREVIEW_SIZE)
    return [
        trace_outline(photograph, candidate).round(1).tolist()
        if candidate.score >= analysis.settings.theta[candidate.kind]
        else None
        for candidate in analysis.candidates
    ]


def render_vessel_layer(vessels: np.ndarray) -> bytes:
    """Encode a `(height, width)` uint8 vessel map as a PNG whose background is transparent."""
    opacity = cv2.convertScaleAbs(_downscale_for_preview(vessels), alpha=0.7)
    channels = [np.full_like(opacity, level) for level in _VESSEL_COLOUR]
    return cv2.imencode(".png", cv2.merge([*channels, opacity]))[1].tobytes()


def _render_thumbnail(data: bytes) -> bytes:
    pixels = load_photograph(data, min_side=2 * _THUMBNAIL_SIZE).pixels
    left, top, width, height = cv2.boundingRect(np.maximum(_find_outline(pixels), 0).astype(np.int32))
    size = [max(1, round(side * _THUMBNAIL_SIZE / max(width, height))) for side in (width, height)]
    small = cv2.resize(pixels[top : top + height, left : left + width], size, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", cv2.cvtColor(small, cv2.COLOR_RGB2BGR), _JPEG_OPTIONS)[1].tobytes()


def _downscale_for_preview(pixels: np.ndarray) -> np.ndarray:
    scale = _PREVIEW_SIZE / min(pixels.shape[:2])
    return (
        pixels if scale > 0.6 else cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    )


def _find_outline(pixels: np.ndarray) -> np.ndarray:
    try:
        return find_field(Photograph.from_pixels(pixels)).outline
    except UnreadableError:  # no field: show the whole frame
        return np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * pixels.shape[1::-1]


def _equalise_field(pixels: np.ndarray, outline: np.ndarray) -> np.ndarray:
    centre = outline.mean(axis=0)
    inner = np.round(centre + 0.99 * (outline - centre)).astype(np.int32)  # exclude the bright rim
    mask = cv2.fillConvexPoly(np.zeros(pixels.shape[:2], np.uint8), inner, 1)
    return cv2.copyTo(equalise_illumination(pixels, mask), mask)
