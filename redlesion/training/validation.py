"""The metrics that training logs."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from redlesion.evaluation.samples import Sample
from redlesion.inference.networks import scale_levels
from redlesion.metrics.roc import compute_auc
from redlesion.training.datasets import Item

_MIN_CLASS_COUNT = 4


def iterate_inputs(items: Sequence[Item], batch_size: int, device: torch.device) -> Iterator[Tensor]:
    """Yield the items' images in order, as batches of network inputs."""
    for start in range(0, len(items), batch_size):
        images = torch.stack([items[i]["image"] for i in range(start, min(start + batch_size, len(items)))])
        yield scale_levels(images.to(device).permute(0, 3, 1, 2).float())


def compute_source_aucs(
    name: str, samples: Sequence[Sample], scores: np.ndarray, get_label: Callable[[Sample], float]
) -> dict[str, float]:
    """Return the AUC of `scores` for each source with enough of both labels. A NaN label is left out."""
    labels, sources = np.array([get_label(s) for s in samples]), np.array([s.source for s in samples])
    aucs = {}
    for source in dict.fromkeys(sources):
        rows = (sources == source) & np.isfinite(labels)
        if min(labels[rows].sum(), (1 - labels[rows]).sum()) >= _MIN_CLASS_COUNT:
            aucs[f"{name} AUC, {source}"] = compute_auc(
                list(zip(labels[rows] > 0, scores[rows], strict=True))
            )
    return aucs


def get_referable_label(sample: Sample) -> float:
    return np.nan if sample.grade is None else float(sample.grade >= 2 or bool(sample.maculopathy))


def get_mild_label(sample: Sample) -> float:
    return sample.grade if sample.grade in (0, 1) else np.nan  # type: ignore[return-value]
