"""Shared operations of the published methods: candidate regions, patches and morphological kernels."""

from dataclasses import dataclass

import cv2
import numpy as np

from redlesion.domain.lesions import KINDS, Candidates, LesionKind
from redlesion.domain.scene import Scene
from redlesion.imaging.fundus import Frame, Fundus


@dataclass(frozen=True)
class Regions:
    """`points` (n, 2) as x, y; `boxes` (n, 4) as x0, y0, x1, y1; `areas` (n,)."""

    points: np.ndarray
    boxes: np.ndarray
    areas: np.ndarray

    def __len__(self) -> int:
        return len(self.areas)

    def __getitem__(self, rows: np.ndarray) -> "Regions":
        return Regions(self.points[rows], self.boxes[rows], self.areas[rows])

    def rescale(self, x: float, y: float) -> "Regions":
        return Regions(self.points * (x, y), self.boxes * (x, y, x, y), self.areas * x * y)

    def to_candidates(self, kind: LesionKind, scores: np.ndarray, frame: Frame) -> Candidates:
        """Convert regions in working-frame pixels to scored candidates in original-image pixels."""
        kinds = np.full(len(self), KINDS.index(kind))
        return frame.build_candidates(kinds, scores.round(4), self.points, self.boxes, self.areas)


def extract_regions(
    mask: np.ndarray, strength: np.ndarray, *, min_area: int = 1, max_count: int = 3000
) -> Regions:
    """Return the `max_count` strongest 8-connected components with at least `min_area` pixels.

    A region's point is its pixel with the highest `strength`.
    """
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    y, x = np.nonzero(labels)
    order = np.argsort(-strength[y, x].astype(np.float32), kind="stable")
    first = np.sort(np.unique(labels[y, x][order], return_index=True)[1])
    y, x = y[order[first]], x[order[first]]
    corner, size, area = np.hsplit(stats[labels[y, x].astype(int)], [2, 4])
    regions = Regions(np.column_stack([x, y]) + 0.5, np.hstack([corner, corner + size]), area[:, 0])
    return regions[np.flatnonzero(regions.areas >= min_area)[:max_count]]


def find_long_components(mask: np.ndarray, length: float) -> np.ndarray:
    """Return a mask of the components whose bounding box exceeds `length` pixels, typically vessels."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    return (stats[:, 2:4].max(axis=1) > length)[np.asarray(labels, int)] & (labels > 0)


def extract_patches(image: np.ndarray, points: np.ndarray, side: int) -> np.ndarray:
    """Crop `(n, side, side, ...)` patches centred on x, y points, with edge replication."""
    span = np.arange(side) - side // 2
    x, y = (
        (points[:, axis].astype(int)[:, None] + span).clip(0, image.shape[1 - axis] - 1) for axis in (0, 1)
    )
    return image[y[:, :, None], x[:, None, :]]


def create_disc_kernel(diameter: float) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (round(diameter) | 1,) * 2)


def create_line_kernels(length: int) -> list[np.ndarray]:
    """Line structuring elements through one centre, every 15°."""
    half, elements = length // 2, []
    for angle in np.radians(np.arange(0, 180, 15)):
        x, y = (
            np.round(np.outer((np.cos(angle), np.sin(angle)), np.arange(-half, half + 1))).astype(int) + half
        )
        elements.append(np.zeros((2 * half + 1,) * 2, np.uint8))
        elements[-1][y, x] = 1
    return elements


def mask_out_landmarks(fundus: Fundus, scene: Scene, *, fovea: bool) -> np.ndarray:
    """Return the field mask without the disc and, if `fovea`, without 0.4 disc radii around the fovea."""
    mask = fundus.mask.copy()
    if scene.disc:
        for landmark, radius_factor in ((scene.disc, 1.1), (scene.fovea if fovea else None, 0.4)):
            if landmark:
                centre = fundus.frame.to_working(np.array([landmark.x, landmark.y])).astype(int).tolist()
                cv2.circle(
                    mask,
                    centre,
                    round(radius_factor * scene.disc.radius / fundus.frame.step[0]),
                    0,
                    cv2.FILLED,
                )
    return mask


def fill_background(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Extrapolate the image outside `mask` with the local mean of the nearest pixels inside it."""
    small, weight = (
        cv2.resize(a.astype(np.float32), (64, 64), interpolation=cv2.INTER_AREA) for a in (image, mask)
    )
    known = (weight > 0.9999).astype(np.float32)
    shape = (64, 64) + (1,) * (image.ndim - 2)
    for _ in range(48):
        support = cv2.blur(known, (3, 3))
        mean = cv2.blur(small * known.reshape(shape), (3, 3)) / np.maximum(support, 1e-6).reshape(shape)
        small, known = np.where(known.reshape(shape) > 0, small, mean), (support > 1e-3).astype(np.float32)
    return cv2.copyTo(image, mask, cv2.resize(small, mask.shape[::-1]).astype(image.dtype))
