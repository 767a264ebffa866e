"""Trace a lesion's outline from the photograph, given only its box, point and area.

Results store no masks, so outlines are derived when they are displayed. They are for display only:
no grade, count or export of masks depends on them.
"""

import cv2
import numpy as np

from redlesion.domain.lesions import Lesion
from redlesion.imaging.photograph import Photograph

_GRID_SIZE = 40  # each box is resampled to this many cells a side
_SMOOTHING = 1.3  # sigma, in cells
_CENTRE_BIAS = 0.6  # weight of the distance from the box's centre, in standard deviations of contrast
_TOLERANCE = 0.6  # of the simplified polygon, in cells

_AXIS = np.linspace(-1, 1, _GRID_SIZE, dtype=np.float32)
_SQUARED_RADIUS = _AXIS[:, None] ** 2 + _AXIS**2
_CLOSING_KERNEL = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))


def trace_outline(photograph: Photograph, lesion: Lesion) -> np.ndarray:
    """Outline the darkest (for a red lesion) or brightest `lesion.area` pixels of the lesion's box.

    Args:
        photograph: The decoded photograph, at any resolution.
        lesion: The lesion, in the original's pixels.

    Returns:
        A closed polygon inside the box, `(n, 2)` float x and y in the original's pixels. In a box
        without contrast it is an ellipse.
    """
    origin, size = np.array(lesion.box[:2]), np.maximum(np.subtract(lesion.box[2:], lesion.box[:2]), 1)
    green = cv2.GaussianBlur(_resample_box(photograph, origin, size), (0, 0), _SMOOTHING)
    contrast = (green - green.mean()) / (green.std() + 1)
    score = (-contrast if lesion.kind.red else contrast) - _CENTRE_BIAS * _SQUARED_RADIUS
    cell_count = int(np.clip(lesion.area / size.prod(), 0.1, 0.9) * score.size)
    threshold = np.partition(score.ravel(), -cell_count)[-cell_count]
    mask = cv2.morphologyEx((score >= threshold).astype(np.uint8), cv2.MORPH_CLOSE, _CLOSING_KERNEL)
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    polygon = cv2.approxPolyDP(_merge_contours(list(contours)), _TOLERANCE, closed=True)[:, 0]
    return origin + (polygon + 0.5) * size / _GRID_SIZE


def _resample_box(photograph: Photograph, origin: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Return the box's green channel, which has the best lesion contrast, as a float32 grid."""
    bounds = np.array(photograph.pixels.shape[1::-1])
    scale = bounds / (photograph.width, photograph.height)
    left, top = np.clip(np.floor(origin * scale), 0, bounds - 1).astype(int)
    right, bottom = np.maximum(np.ceil((origin + size) * scale), (left + 1, top + 1)).astype(int)
    crop = photograph.pixels[top:bottom, left:right, 1].astype(np.float32)
    interpolation = cv2.INTER_AREA if min(crop.shape) > _GRID_SIZE else cv2.INTER_LINEAR
    return cv2.resize(crop, (_GRID_SIZE, _GRID_SIZE), interpolation=interpolation)


def _merge_contours(contours: list[np.ndarray]) -> np.ndarray:
    """Return the dominant contour or, if the lesion has several large parts, their convex hull."""
    areas = [cv2.contourArea(contour) for contour in contours]
    large = [contour for contour, area in zip(contours, areas, strict=True) if area >= max(areas) / 4]
    return large[0] if len(large) == 1 else cv2.convexHull(np.concatenate(large))
