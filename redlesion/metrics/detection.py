"""Lesion-level metrics: matching detections to masks, FROC and CPM."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

TOLERANCE = 0.003
"""A detection hits a lesion within this fraction of the field's width."""

CPM_RATES = (1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8)
"""The false positives per image at which CPM averages the sensitivity."""


class LesionComponents:
    """The lesions of one kind in one photograph: the 8-connected components of its mask.

    Args:
        mask: `(rows, columns)` booleans.
        field_width: The width of the retinal field, in the mask's pixels.

    Attributes:
        count: The number of lesions.
        boxes: `(count + 1, 4)` as x0, y0, x1, y1, indexed by label. Row 0 is the background.
    """

    def __init__(self, mask: np.ndarray, field_width: float) -> None:
        count, self._labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=8)
        self.boxes = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]])
        self.count, self._tolerance = count - 1, TOLERANCE * field_width

    def match_points(self, points: np.ndarray) -> np.ndarray:
        """Return the label of the nearest lesion within tolerance of each `(n, 2)` x, y point, or 0."""
        span = np.arange(-int(self._tolerance) - 1, int(self._tolerance) + 2)
        offsets = np.stack(np.meshgrid(span, span), axis=-1).reshape(-1, 2)
        cells = (points.astype(int)[:, None] + offsets).clip(0, np.array(self._labels.shape[::-1]) - 1)
        labels = self._labels[cells[..., 1], cells[..., 0]]
        distances = np.where(labels > 0, np.linalg.norm(cells + 0.5 - points[:, None], axis=2), np.inf)
        nearest = np.arange(len(points)), distances.argmin(axis=1)
        return np.where(distances[nearest] <= self._tolerance, labels[nearest], 0)


@dataclass(frozen=True)
class DetectionScores:
    """One photograph's scores: the highest on each detected lesion, and that of each false positive."""

    true_positives: np.ndarray
    false_positives: np.ndarray
    lesion_count: int

    @classmethod
    def from_hits(cls, scores: np.ndarray, hits: np.ndarray, lesion_count: int) -> "DetectionScores":
        """Group `(n,)` `scores` by `hits`, the result of `match_points`. Repeated hits are ignored."""
        best = np.full(lesion_count + 1, -np.inf)
        np.maximum.at(best, hits, scores)
        return cls(best[1:][best[1:] > -np.inf], scores[hits == 0], lesion_count)


def compute_froc(
    photographs: Sequence[DetectionScores], thetas: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the FROC curve.

    Args:
        photographs: The scores of each photograph.
        thetas: Inclusive score thresholds. By default, infinity and then every score in descending order.

    Returns:
        The false positives per image, and the sensitivity, at each threshold.
    """
    true_positives = np.sort(np.concatenate([scores.true_positives for scores in photographs]))
    false_positives = np.sort(np.concatenate([scores.false_positives for scores in photographs]))
    if thetas is None:
        thetas = np.unique(np.concatenate([true_positives, false_positives, [np.inf]]))[::-1]
    lesion_count = max(1, sum(scores.lesion_count for scores in photographs))
    rates = (len(false_positives) - np.searchsorted(false_positives, thetas)) / len(photographs)
    return rates, (len(true_positives) - np.searchsorted(true_positives, thetas)) / lesion_count


def compute_cpm(photographs: Sequence[DetectionScores]) -> float:
    """Return the mean of the highest sensitivities reached within each of `CPM_RATES`."""
    rates, sensitivity = compute_froc(photographs)
    return float(sensitivity[np.searchsorted(rates, CPM_RATES, side="right") - 1].mean())
