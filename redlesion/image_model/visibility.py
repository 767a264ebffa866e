"""Direct measures of light and focus, for which the image network's thumbnail is too small."""

from typing import NamedTuple

import cv2
import numpy as np

from redlesion.imaging.fundus import Fundus

_SIGMAS = (0.6, 1.3, 2.6, 5.2)  # pixels of the halved frame
_VESSEL_PERCENTILE = 96


class Visibility(NamedTuple):
    """Of the green channel, where lesions and vessels show best.

    Attributes:
        brightness: The median grey level.
        vessel_depth: How much darker the vessels are than their surroundings, in grey levels.
        sharpness: The vessels' finest detail over their coarse shape.
    """

    brightness: float = 0.0
    vessel_depth: float = 0.0
    sharpness: float = 0.0


def measure_visibility(fundus: Fundus) -> Visibility:
    inside = cv2.erode(fundus.mask[2::4, 2::4], np.ones((11, 11)), borderValue=0) > 0
    if inside.sum() < 100:
        return Visibility()
    green = cv2.extractChannel(fundus.half, 1).astype(np.float32)
    planes = [cv2.GaussianBlur(green, (0, 0), sigma)[::2, ::2] for sigma in _SIGMAS[:2]]
    # The coarser two need only the samples that are kept.
    planes += [cv2.GaussianBlur(planes[1], (0, 0), np.sqrt(s**2 - _SIGMAS[1] ** 2) / 2) for s in _SIGMAS[2:]]
    blurs = [plane[inside] for plane in planes]
    fine, middle, coarse = np.diff(blurs, axis=0) / (blurs[-1] + 10)
    is_vessel = middle + coarse >= np.percentile((middle + coarse)[::3], _VESSEL_PERCENTILE)
    brightness = float(np.median(blurs[-1][::5]))
    return Visibility(
        brightness,
        float(middle[is_vessel].mean()) * (brightness + 10),
        float(fine[is_vessel].mean() / (coarse[is_vessel].mean() + 1e-6)),
    )
