"""θ and non-maximum suppression: a pure function of stored candidates.

NMS works within a kind, on the boxes' intersection over union. Candidates that overlap, directly
or through others, form a group. A group is large if any of its boxes is, so exactly one of the
two NMS thresholds applies to each candidate, and θ gives the same result before or after NMS.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from redlesion.domain.arrays import concatenate_ranges
from redlesion.domain.lesions import KINDS, Candidates, Settings

LARGE_BOX_FRACTION = 0.02
"""A box is large if its longer side exceeds this fraction of the field diameter: about 270 µm."""


def select(candidates: Candidates, settings: Settings, field_diameter: float) -> Candidates:
    """Apply θ and NMS.

    Args:
        candidates: The detector's candidates, in pixels.
        settings: θ per kind and the two NMS thresholds.
        field_diameter: In pixels; it separates small boxes from large ones.

    Returns:
        The candidates that score θ or more and survive NMS, by descending score.
    """
    return split_by_score(candidates, settings, field_diameter)[0]


def split_by_score(
    candidates: Candidates, settings: Settings, field_diameter: float
) -> tuple[Candidates, Candidates]:
    """Apply NMS, and return the survivors at or above θ and those below it, by descending score."""
    kept = np.flatnonzero(compute_nms_mask(candidates, settings, field_diameter))
    remaining = candidates[kept[np.argsort(-candidates.scores[kept], kind="stable")]]
    marked = remaining.scores >= np.array([settings.theta[kind] for kind in KINDS])[remaining.kinds]
    return remaining[marked], remaining[~marked]


def compute_nms_mask(candidates: Candidates, settings: Settings, field_diameter: float) -> np.ndarray:
    """Return the `(n,)` mask of candidates that survive NMS, regardless of θ."""
    large, kept = compute_nms_masks(candidates, (settings.nms_small, settings.nms_large), field_diameter)
    return np.where(large, kept[1], kept[0])


def compute_nms_masks(
    candidates: Candidates, iou_thresholds: Sequence[float], field_diameter: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `(n,)` mask of large candidates and a `(threshold_count, n)` mask of NMS survivors.

    A candidate is suppressed if its IoU with a higher-scoring survivor exceeds the threshold. Ties go
    to the lower index.
    """
    count = len(candidates)
    higher, lower, iou = _find_overlapping_pairs(candidates)
    groups = connected_components(coo_array((iou, (higher, lower)), (count, count)), directed=False)[1]
    sides = (candidates.boxes[:, 2:] - candidates.boxes[:, :2]).max(axis=1)
    large = np.isin(groups, groups[sides > LARGE_BOX_FRACTION * field_diameter])

    kept = np.ones((len(iou_thresholds), count), bool)
    for row, threshold in zip(kept, iou_thresholds, strict=True):
        alive, close = [True] * count, iou > threshold
        for winner, loser in zip(higher[close].tolist(), lower[close].tolist(), strict=True):
            if alive[winner]:
                alive[loser] = False
        row[:] = alive
    return large, kept


def _find_overlapping_pairs(candidates: Candidates) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each overlapping pair's higher- and lower-scoring index and IoU, by the former's rank."""
    boxes = candidates.boxes.astype(np.int64)
    # Sweep from left to right, with each kind offset to its own interval of the x axis.
    shift = candidates.kinds.astype(np.int64) << 32
    order = np.argsort(boxes[:, 0] + shift, kind="stable")
    after = np.arange(len(order)) + 1
    counts = np.maximum(
        np.searchsorted((boxes[:, 0] + shift)[order], (boxes[:, 2] + shift)[order]) - after, 0
    )
    first = np.repeat(order, counts)
    second = order[concatenate_ranges(after, counts)]
    overlaps_in_y = (boxes[first, 1] < boxes[second, 3]) & (boxes[second, 1] < boxes[first, 3])
    first, second = first[overlaps_in_y], second[overlaps_in_y]

    low, high = (
        np.maximum(boxes[first, :2], boxes[second, :2]),
        np.minimum(boxes[first, 2:], boxes[second, 2:]),
    )
    intersection, areas = (high - low).prod(axis=1), (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    iou = intersection / np.maximum(areas[first] + areas[second] - intersection, 1)
    rank = np.argsort(np.argsort(-candidates.scores, kind="stable"))
    swap = rank[first] > rank[second]
    higher, lower = np.where(swap, second, first), np.where(swap, first, second)
    by_rank = np.argsort(rank[higher], kind="stable")
    return higher[by_rank], lower[by_rank], iou[by_rank]
