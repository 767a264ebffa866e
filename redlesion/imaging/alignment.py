"""Register two photographs of the same eye.

SIFT matches give an initial similarity transform. Template matching on a grid over the overlap
verifies it independently: enough patches must be inliers of one mapping. The mapping is quadratic,
because the retina is curved.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from redlesion.imaging.fundus import DIAMETER, Fundus

_DOWNSCALE = 2  # registration runs at half the working frame's size; lengths below are in those pixels
_PATCH_RADIUS, _SEARCH_RADIUS, _STRIDE = 20, 14, 24
_INLIER_TOLERANCE = 2.0
_MIN_INLIER_COUNT, _MIN_INLIER_FRACTION = 25, 0.25
_MAX_EXTRAPOLATION = 100  # maximum distance from an inlier at which the mapping is used
_RIM_FRACTION = 0.03  # of the field's diameter; the detector often misses lesions this near the edge
_MIN_BRIGHTNESS_RATIO = 0.7  # relative to the same location in the other photograph


class AlignmentError(ValueError):
    """Registration failed. The message is shown to the user."""


@dataclass(frozen=True)
class Alignment:
    """Corresponding points of two photographs, each `(n, 2)` as x, y in its original's pixels."""

    earlier_points: np.ndarray
    later_points: np.ndarray
    earlier_fundus: Fundus
    later_fundus: Fundus

    @property
    def affine_matrix(self) -> np.ndarray:
        """The least-squares affine transform, `(2, 3)`, from the earlier original to the later."""
        return np.linalg.lstsq(
            np.column_stack([self.earlier_points, np.ones(len(self.earlier_points))]), self.later_points
        )[0].T

    def get_inverse(self) -> "Alignment":
        return Alignment(self.later_points, self.earlier_points, self.later_fundus, self.earlier_fundus)

    def transform_points(self, points: np.ndarray) -> np.ndarray:
        """Map `(n, 2)` points from the earlier original's pixels to the later original's."""
        return _apply_quadratic_fit(self.earlier_points, self.later_points, points)

    def compute_overlap_mask(self, points: np.ndarray) -> np.ndarray:
        """Test which points of the earlier photograph are assessable in the later one.

        Args:
            points: `(n, 2)` as x, y in the earlier original's pixels.

        Returns:
            `(n,)` bool. False on the later field's rim, in a shadow that only the later photograph
            has, and far from every inlier.
        """
        mapped = self.transform_points(points)
        is_illuminated = _measure_relative_brightness(
            self.later_fundus, mapped
        ) >= _MIN_BRIGHTNESS_RATIO * _measure_relative_brightness(self.earlier_fundus, points)
        is_interior = _sample_map(_compute_interior_mask(self.later_fundus), self.later_fundus, mapped) > 0
        max_distance = _MAX_EXTRAPOLATION * _DOWNSCALE * self.earlier_fundus.frame.step[0]
        return is_illuminated & is_interior & (KDTree(self.earlier_points).query(points)[0] < max_distance)


def align_photographs(earlier: Fundus, later: Fundus) -> Alignment:
    """Register `earlier` to `later`.

    Raises:
        AlignmentError: Too few patches are inliers of one mapping.
    """
    (first, first_mask), (second, second_mask) = _extract_vessel_band(earlier), _extract_vessel_band(later)
    initial_transform = _estimate_similarity_transform(first, first_mask, second, second_mask)
    if initial_transform is not None:
        size = second.shape[::-1]
        overlap = cv2.warpAffine(first_mask, initial_transform, size, flags=cv2.INTER_NEAREST) & second_mask
        patch_count, sources, targets = _match_patches(
            cv2.warpAffine(first, initial_transform, size, borderValue=128), second, overlap
        )
        inliers = _find_inliers(sources, targets)
        if inliers.sum() >= max(_MIN_INLIER_COUNT, _MIN_INLIER_FRACTION * patch_count):
            sources = cv2.transform(sources[None, inliers], cv2.invertAffineTransform(initial_transform))[0]
            return Alignment(
                earlier.frame.to_original((sources + 0.5) * _DOWNSCALE),
                later.frame.to_original((targets[inliers] + 0.5) * _DOWNSCALE),
                earlier,
                later,
            )
    raise AlignmentError(
        "These photographs cannot be aligned: their vessels do not match. They may show different eyes "
        "or different parts of one, or one may be too poor."
    )


def _sample_map(plane: np.ndarray, fundus: Fundus, points: np.ndarray) -> np.ndarray:
    """Sample a working-frame map at `points` of the original; zero outside the frame."""
    x, y = np.floor(fundus.frame.to_working(points)).astype(int).T
    return np.pad(plane, 1)[y.clip(-1, plane.shape[0]) + 1, x.clip(-1, plane.shape[1]) + 1]


def _compute_interior_mask(fundus: Fundus) -> np.ndarray:
    return (
        cv2.distanceTransform(np.pad(fundus.mask, 1), cv2.DIST_L2, 3)[1:-1, 1:-1] > _RIM_FRACTION * DIAMETER
    )


def _measure_relative_brightness(fundus: Fundus, points: np.ndarray) -> np.ndarray:
    """Return the local brightness at `points` divided by the field's median, which cancels exposure."""
    grey, window = cv2.cvtColor(fundus.colour, cv2.COLOR_RGB2GRAY), (DIAMETER // 20,) * 2
    inside = fundus.mask.astype(np.float32)
    local_mean = cv2.blur(grey * inside, window) / np.maximum(cv2.blur(inside, window), 1e-3)
    return _sample_map(local_mean, fundus, points) / max(np.median(grey[fundus.mask > 0]), 1)


def _extract_vessel_band(fundus: Fundus) -> tuple[np.ndarray, np.ndarray]:
    """Return the band-pass filtered green channel, and the field mask eroded by the rim."""
    green = cv2.resize(fundus.equalised[..., 1], None, None, 1 / _DOWNSCALE, 1 / _DOWNSCALE, cv2.INTER_AREA)
    values = green.astype(np.float32)
    band = cv2.GaussianBlur(values, (0, 0), 1.0) - cv2.GaussianBlur(values, (0, 0), 8)
    # Local contrast normalisation weights fine vessels as much as the disc, exudates and glare.
    band /= cv2.GaussianBlur(np.abs(band), (0, 0), 16) + 1
    mask = cv2.erode(
        fundus.mask[::_DOWNSCALE, ::_DOWNSCALE],
        np.ones((9, 9), np.uint8),
        borderType=cv2.BORDER_CONSTANT,
        borderValue=0,
    )
    return np.clip(128 + 28 * band, 0, 255).astype(np.uint8), mask


def _estimate_similarity_transform(
    first: np.ndarray, first_mask: np.ndarray, second: np.ndarray, second_mask: np.ndarray
) -> np.ndarray | None:
    """Return a `(2, 3)` similarity transform. It has no reflection, so it cannot fit the fellow eye."""
    sift = cv2.SIFT.create(nfeatures=2500, contrastThreshold=0.02, edgeThreshold=20)
    sources, source_descriptors = sift.detectAndCompute(first, first_mask)
    targets, target_descriptors = sift.detectAndCompute(second, second_mask)
    if min(len(sources), len(targets)) < 10:
        return None
    nearest = cv2.BFMatcher().knnMatch(source_descriptors, target_descriptors, k=2)
    pairs = [
        (sources[a.queryIdx].pt, targets[a.trainIdx].pt) for a, b in nearest if a.distance < 0.85 * b.distance
    ]
    if len(pairs) < 4:
        return None
    source, target = np.array(pairs, np.float32).transpose(1, 0, 2).copy()
    fit = cv2.estimateAffinePartial2D(source, target, ransacReprojThreshold=6, maxIters=20000)[0]
    return fit if fit is not None and 0.5 < np.hypot(*fit[0, :2]) < 2 else None


def _match_patches(
    first: np.ndarray, second: np.ndarray, overlap: np.ndarray
) -> tuple[int, np.ndarray, np.ndarray]:
    """Return the number of patches tried, and the `(n, 2)` source and target points of the matches."""
    margin = _PATCH_RADIUS + _SEARCH_RADIUS
    grid_mask = cv2.erode(overlap, np.ones((2 * _PATCH_RADIUS + 1,) * 2, np.uint8))[::_STRIDE, ::_STRIDE]
    first, second = (np.pad(image, margin, constant_values=128) for image in (first, second))
    sources, targets = [], []
    for y, x in np.argwhere(grid_mask) * _STRIDE:
        window = np.s_[y : y + 2 * margin + 1, x : x + 2 * margin + 1]
        patch = first[window][_SEARCH_RADIUS:-_SEARCH_RADIUS, _SEARCH_RADIUS:-_SEARCH_RADIUS]
        _, score, _, (dx, dy) = cv2.minMaxLoc(cv2.matchTemplate(second[window], patch, cv2.TM_CCOEFF_NORMED))
        if score > 0.45 and patch.std() > 1:
            sources.append((x, y))
            targets.append((x + dx - _SEARCH_RADIUS, y + dy - _SEARCH_RADIUS))
    return (
        int(grid_mask.sum()),
        np.array(sources, float).reshape(-1, 2),
        np.array(targets, float).reshape(-1, 2),
    )


def _find_inliers(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the `(n,)` mask of the matches that fit one quadratic mapping."""
    if len(sources) < _MIN_INLIER_COUNT:
        return np.zeros(len(sources), bool)
    inliers = (
        cv2.estimateAffine2D(sources, targets, ransacReprojThreshold=2 * _INLIER_TOLERANCE)[1].ravel() > 0
    )
    for tolerance in (2 * _INLIER_TOLERANCE, 1.5 * _INLIER_TOLERANCE, _INLIER_TOLERANCE):
        if inliers.sum() < _MIN_INLIER_COUNT:
            break
        inliers = (
            np.hypot(*(_apply_quadratic_fit(sources[inliers], targets[inliers], sources) - targets).T)
            < tolerance
        )
    return inliers


def _apply_quadratic_fit(sources: np.ndarray, targets: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Fit a quadratic mapping from `sources` to `targets`, and apply it to `points`."""

    def compute_terms(xy: np.ndarray) -> np.ndarray:
        x, y = ((xy - sources.mean(axis=0)) / DIAMETER).T
        return np.column_stack([np.ones_like(x), x, y, x * x, x * y, y * y])

    return compute_terms(points) @ np.linalg.lstsq(compute_terms(sources), targets)[0]
