"""Point estimates with 95% confidence intervals."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from redlesion.metrics.proportions import Proportion

RESAMPLE_COUNT = 300

Item = TypeVar("Item")


@dataclass(frozen=True)
class MetricEstimate:
    """A metric measured on `n` items, with its 95% interval. `count` is the numerator of a proportion."""

    value: float
    low: float
    high: float
    n: int
    count: int | None = None

    @classmethod
    def from_proportion(cls, proportion: Proportion) -> "MetricEstimate":
        return cls(proportion.value, proportion.low, proportion.high, proportion.n, proportion.count)

    @classmethod
    def from_resamples(cls, value: float, resampled_values: np.ndarray, n: int) -> "MetricEstimate":
        """Attach the percentile interval of `resampled_values` to `value`. NaN resamples are ignored."""
        defined = resampled_values[~np.isnan(resampled_values)]
        low, high = np.percentile(defined, [2.5, 97.5], method="nearest") if len(defined) else (np.nan,) * 2
        return cls(float(value), float(low), float(high), n)

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f}–{self.high:.3f}), n = {self.n}"


def estimate_proportion(flags: Iterable[object]) -> MetricEstimate:
    """Return the fraction of `flags` that are true, with its exact interval."""
    return MetricEstimate.from_proportion(Proportion.from_flags(flags))


def draw_resample_indices(item_count: int) -> np.ndarray:
    """Return `(RESAMPLE_COUNT, item_count)` indices, drawn with replacement from a fixed seed."""
    return np.random.default_rng(0).integers(item_count, size=(RESAMPLE_COUNT, item_count))


def bootstrap_metric(
    metric: Callable[[Sequence[Item]], float], items: Sequence[Item], groups: Sequence[Hashable] | None = None
) -> MetricEstimate:
    """Estimate a metric with a percentile bootstrap interval.

    Args:
        metric: Maps a resample of `items` to a value, or to NaN where it is undefined.
        items: At least one item, usually one per photograph.
        groups: One key per item, such as its patient. Items with equal keys are correlated, so they
            are resampled together. By default each item is its own group.
    """
    members = defaultdict(list)
    for key, item in zip(range(len(items)) if groups is None else groups, items, strict=True):
        members[key].append(item)
    clusters = list(members.values())
    resamples = (
        [item for index in indices for item in clusters[index]]
        for indices in draw_resample_indices(len(clusters))
    )
    return MetricEstimate.from_resamples(metric(items), np.array(list(map(metric, resamples))), len(items))
