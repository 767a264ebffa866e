"""The field mask, contrast equalisation, and the four overlapping patches."""

import cv2
import numpy as np

from redlesion.detectors.published.regions import fill_background

SIDE = 700
PATCH = 500
CORNERS = np.array([(x, y) for y in (0, SIDE - PATCH) for x in (0, SIDE - PATCH)])


def compute_fuzzy_c_means_mask(red: np.ndarray) -> np.ndarray:
    """The brighter of two fuzzy clusters of the red channel raised to 0.25, as uint8.

    Pixels of one grey level share their memberships, so the 256 levels are clustered, by count.
    """
    counts, values = np.bincount(red.ravel(), minlength=256), (np.arange(256) / 255) ** 0.25
    centres = np.array([0.0, values[red.max()] + 1e-6])
    for _ in range(30):
        inverse_distance = 1 / ((values[:, None] - centres) ** 2 + 1e-12)
        membership = inverse_distance / inverse_distance.sum(axis=1, keepdims=True)
        weights = counts[:, None] * membership**2
        centres = values @ weights / weights.sum(axis=0)
    return (membership[:, 1] > 0.5)[red].view(np.uint8)


def equalise_contrast(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """4 × (image − its Gaussian of 1/30 of the field) + 128, after extrapolating beyond the field."""
    wide = fill_background(image, mask)
    background = cv2.GaussianBlur(wide.astype(np.float32), (0, 0), image.shape[1] / 30)
    equalised = cv2.addWeighted(wide.astype(np.float32), 4, background, -4, 128, dtype=cv2.CV_8U)
    return cv2.copyTo(equalised, mask, np.full_like(equalised, 128))


def prepare_image(colour: np.ndarray, field: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A cropped fundus as the equalised 700 × 700 image and its mask.

    Pixels outside `field` are zeroed first, so the mask is robust to a white or missing border.
    """
    image, field = (cv2.resize(a, (SIDE, SIDE), interpolation=cv2.INTER_AREA) for a in (colour, field))
    mask = compute_fuzzy_c_means_mask(np.pad(image[..., 0] * field, 30))[30:-30, 30:-30] & field
    return equalise_contrast(image, mask), mask


def split_into_patches(image: np.ndarray) -> np.ndarray:
    """`(4, 500, 500, ...)`, in the order of `CORNERS`."""
    return np.stack([image[y : y + PATCH, x : x + PATCH] for x, y in CORNERS])


def merge_patches(planes: np.ndarray) -> np.ndarray:
    """Four non-negative patches as one image; where they overlap, the maximum."""
    merged = np.zeros((SIDE, SIDE), planes.dtype)
    for (x, y), plane in zip(CORNERS, planes, strict=True):
        np.maximum(merged[y : y + PATCH, x : x + PATCH], plane, out=merged[y : y + PATCH, x : x + PATCH])
    return merged


def find_containing_patches(points: np.ndarray) -> np.ndarray:
    """`(4, n)`: which patches hold each x, y point."""
    inside = points - CORNERS[:, None]
    return ((inside >= 0) & (inside < PATCH)).all(axis=2)
