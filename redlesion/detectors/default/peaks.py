"""From the network's maps to overlapping candidates: every peak, outlined at several levels."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import expit, logit

from redlesion.detectors.default.maps import Maps
from redlesion.domain.arrays import concatenate_ranges
from redlesion.domain.lesions import KINDS, Candidates
from redlesion.imaging.fundus import DIAMETER, Frame

LEVELS = np.array([0.02, 0.1, 0.35, 0.7])
PEAK_FEATURES = (
    *("logit", "logit above 0", "confusable logit", "confusable probability", "log area", "log area squared"),
    *("mean probability", "elongation", "nearness to the rim"),
)
"""The columns of `Peaks.features`."""

_CONFUSABLE_CHANNELS = np.array([kind.confusable_kind.channel for kind in KINDS])
_SECONDARY_SCORE_FACTOR = 0.9  # the fraction of a peak's score that its other outlines get
_MAX_AREA_RATIO = 4  # another outline's box is within this factor of the best one's area


@dataclass(frozen=True)
class Peaks:
    """`outlines` has a row for each outline, with a score that is still to be multiplied by its peak's.

    `peak` says which peak each belongs to. `features` and `best` have a row for each peak: the scorer's
    inputs, and the index of its best outline.
    """

    outlines: Candidates
    peak: np.ndarray
    features: np.ndarray
    best: np.ndarray

    def build_candidates(self, scores: np.ndarray) -> Candidates:
        """Given a score for each peak, the candidates, best first."""
        rows = replace(self.outlines, scores=(self.outlines.scores * scores[self.peak]).round(4))
        return rows[np.argsort(-rows.scores, kind="stable")]


def find_peaks(maps: Maps, mask: np.ndarray, frame: Frame) -> Peaks:
    """Only the few pixels above the lowest level are visited."""
    kind, y, x = maps.find_above(logit(LEVELS[0]))
    inside = mask[y, x] > 0
    kind, y, x = kind[inside], y[inside], x[inside]
    cells, heights = (
        np.ravel_multi_index((kind, y, x), (len(KINDS), *mask.shape)),
        maps.get_logits(kind, y, x),
    )
    probability = expit(heights)
    # Low precision leaves ties on flat tops; the best-surrounded pixel among them is the peak.
    by_height = np.argsort(-(heights + 1e-3 * _sum_neighbours(cells, probability, mask.shape[1])))
    rank = np.empty_like(by_height)
    rank[by_height] = np.arange(len(rank))

    regions = []
    for level in LEVELS:
        above = np.flatnonzero(probability >= level)
        order, starts = _group_connected(cells[above], mask.shape[1])
        pixels, area = above[order], np.diff(starts, append=len(above))
        top = by_height[np.minimum.reduceat(rank[pixels], starts)]
        xy = x[pixels], y[pixels]
        low, high = ([reduce.reduceat(each, starts) for each in xy] for reduce in (np.minimum, np.maximum))
        box = np.column_stack([*low, *high]) + np.array([0, 0, 1, 1])
        regions.append(
            (top, np.full(len(starts), level), area, np.add.reduceat(probability[pixels], starts), box)
        )
    top, levels, area, mass, box = (np.concatenate(column) for column in zip(*regions, strict=True))

    # A peak's best outline is the one nearest half its height.
    order = np.lexsort((np.abs(np.log(levels / (probability[top] / 2))), top))
    tops, first_rows = np.unique(top[order], return_index=True)
    best, peak = order[first_rows], np.searchsorted(tops, top)
    sides = box[:, 2:] - box[:, :2]
    growth = sides.prod(axis=1) / sides.prod(axis=1)[best][peak]
    is_best = best[peak] == np.arange(len(top))
    keep = is_best | ((growth != 1) & (growth < _MAX_AREA_RATIO) & (growth > 1 / _MAX_AREA_RATIO))

    points = np.column_stack([x[top], y[top]]) + 0.5
    confusable = maps.get_logits(_CONFUSABLE_CHANNELS[kind[tops]], y[tops], x[tops])
    features = np.column_stack(
        [
            heights[tops],
            np.maximum(heights[tops], 0),
            np.maximum(confusable, -6),
            expit(confusable),
            np.log(area[best]),
            np.log(area[best]) ** 2 / 8,
            mass[best] / area[best],
            np.log(sides[best].max(axis=1) ** 2 / area[best]),
            (np.linalg.norm(points[best] - np.array(mask.shape[::-1]) / 2, axis=1) / (DIAMETER / 2)) ** 4,
        ]
    )
    outlines = frame.build_candidates(
        kind[top], np.where(is_best, 1, _SECONDARY_SCORE_FACTOR), points, box, area
    )
    return Peaks(outlines[keep], peak[keep], features, np.cumsum(keep)[best] - 1)


def _sum_neighbours(cells: np.ndarray, probability: np.ndarray, columns: int) -> np.ndarray:
    """Sum each cell's eight neighbours. The mask's empty rim keeps rows from wrapping."""
    dense = np.zeros(cells.max(initial=0) + columns + 2, probability.dtype)
    dense[cells] = probability
    steps = (sign * step for step in (1, columns - 1, columns, columns + 1) for sign in (1, -1))
    return sum((dense[cells + step] for step in steps), np.zeros(len(cells)))


def _group_connected(cells: np.ndarray, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """An order of the sorted `cells` that puts those that touch together, and where each group starts.

    It joins whole runs along a row, of which a large lesion has far fewer than pixels.
    """
    first = np.flatnonzero(np.diff(cells, prepend=-2) != 1)
    lengths = np.diff(first, append=len(cells))
    left, right = cells[first], cells[first] + lengths - 1
    below = np.searchsorted(right, left + columns - 1)
    counts = np.searchsorted(left, right + columns + 1, "right") - below
    pairs = np.repeat(np.arange(len(first)), counts), concatenate_ranges(below, counts)
    graph = coo_array((np.ones(counts.sum(), bool), pairs), (len(first),) * 2)
    labels = connected_components(graph, directed=False)[1]
    runs = np.argsort(labels, kind="stable")
    starts = lengths[runs].cumsum() - lengths[runs]
    return concatenate_ranges(first[runs], lengths[runs]), starts[np.diff(labels[runs], prepend=-1) > 0]
