"""Small and large red-lesion candidates in the equalised 700 × 700 image."""

import cv2
import numpy as np

from redlesion.detectors.published.regions import Regions, create_line_kernels, extract_regions
from redlesion.detectors.published.two_stream.preprocess import merge_patches, split_into_patches

LENGTHS = range(3, 61, 3)
MAX_CANDIDATES = 120
DARK_THRESHOLD = 0.45


def apply_r_polynomial(green: np.ndarray, *, power: float = 2, window: int = 25) -> np.ndarray:
    """Walter's transform: the local mean goes to 1/2, and contrast rises around it. In [0, 1]."""
    value = green.astype(np.float32) / 255
    mean = cv2.blur(value, (window, window)).clip(1e-3, 1 - 1e-3)
    return np.where(value <= mean, (value / mean) ** power / 2, 1 - ((1 - value) / (1 - mean)) ** power / 2)


def extract_small_candidates(green: np.ndarray, mask: np.ndarray) -> Regions:
    """The union of the four patches' `compute_dark_response`, as regions of 5 px or more."""
    spots = merge_patches(
        np.array(
            [
                compute_dark_response(*pair)
                for pair in zip(split_into_patches(green), split_into_patches(mask), strict=True)
            ]
        )
    )
    return extract_regions(spots, 255 - cv2.GaussianBlur(green, (0, 0), 0.8), min_area=5)


def compute_dark_response(green: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the pixels that a line closing fills at every angle, with at most 120 regions per length."""
    image = cv2.convertScaleAbs(cv2.GaussianBlur(apply_r_polynomial(green), (0, 0), 0.8), alpha=255)
    union = np.zeros(image.shape, bool)
    for length in LENGTHS:
        closed = np.min(
            [cv2.morphologyEx(image, cv2.MORPH_CLOSE, line) for line in create_line_kernels(length)], axis=0
        )
        depth = (closed - image) * mask
        union |= depth > find_lowest_threshold(depth)
    return union


def find_lowest_threshold(depth: np.ndarray) -> int:
    """The lowest level above which there are at most `MAX_CANDIDATES` regions, by bisection."""
    low, high = 0, int(depth.max())
    while low < high:
        level = (low + high) // 2
        if cv2.connectedComponents((depth > level).view(np.uint8))[0] - 1 <= MAX_CANDIDATES:
            high = level
        else:
            low = level + 1
    return low


def extract_large_candidates(green: np.ndarray, mask: np.ndarray, vessels: np.ndarray) -> Regions:
    """Return the dark regions outside the vessels that are larger than 30 px."""
    smooth = cv2.GaussianBlur(green, (0, 0), 1)
    return extract_regions(
        (smooth <= DARK_THRESHOLD * 255) & ~vessels & (mask > 0), 255 - smooth, min_area=31
    )
