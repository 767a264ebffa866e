"""Hot pixels. A red one resembles a microaneurysm, but its edge is far sharper than a lesion's."""

from dataclasses import replace

import numpy as np

from redlesion.detectors.default.peaks import Peaks
from redlesion.imaging.fundus import Fundus

_MAX_SHARPNESS = 20  # equalised levels. On six sources' diseased training eyes, the sharpest red mark has 15

_ROW_OFFSETS, _COLUMN_OFFSETS = np.mgrid[-2:3, -2:3].reshape(2, -1)
_SQUARED_DISTANCE = _ROW_OFFSETS**2 + _COLUMN_OFFSETS**2
_CORE, _RING = _SQUARED_DISTANCE <= 2, np.isin(_SQUARED_DISTANCE, (4, 5))
_SHIFTS = ((0, 0), (1, 0), (-1, 0), (0, 1), (0, -1))


def suppress_hot_pixels(peaks: Peaks, fundus: Fundus) -> Peaks:
    """The same peaks, with a score of 0 for the red ones that are too sharp."""
    best = peaks.outlines[peaks.best]
    # The network's peak can lie one pixel beside the hot pixel.
    points = fundus.frame.to_working(best.points)
    sharpness = np.max([compute_sharpness(fundus.equalised, points + shift) for shift in _SHIFTS], axis=0)
    hot = best.red & (sharpness > _MAX_SHARPNESS)
    return replace(peaks, outlines=replace(peaks.outlines, scores=peaks.outlines.scores * ~hot[peaks.peak]))


def compute_sharpness(equalised: np.ndarray, points: np.ndarray) -> np.ndarray:
    """How much redder each x, y point is than the reddest pixel two steps from it."""
    x, y = points.astype(int).T[..., None]
    rows, columns, _ = equalised.shape
    around = equalised[
        (y + _ROW_OFFSETS).clip(0, rows - 1), (x + _COLUMN_OFFSETS).clip(0, columns - 1)
    ].astype(int)
    redness = around[..., 0] - around[..., 1]
    return redness[:, _CORE].max(axis=1) - redness[:, _RING].max(axis=1)
