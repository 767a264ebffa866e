"""Settle the splits across sets, so that no patient or duplicate is on two sides of one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from redlesion.evaluation.duplicates import DUPLICATE_CORRELATION, find_similar_pairs, label_components
from redlesion.evaluation.samples import Sample, Split
from redlesion.training.data.sources import HASH_SPLIT_SOURCES

_HELD_OUT = (Split.TEST, Split.EXTERNAL)


def resolve_splits(samples: Sequence[Sample], signatures: np.ndarray) -> list[Sample]:
    """Group the samples, give each group one split, and remove duplicates.

    A group is a patient's photographs, their duplicates in any set and, within a source that names no
    patients, photographs of the same eye. It takes the split of the member with the highest `_rank_claim`.
    A member is dropped if that would move it into or out of a held-out split, or if it is a duplicate of
    an earlier member and is not held out.

    Args:
        samples: With the splits that their sources propose.
        signatures: One `compute_signature` row for each sample.
    """
    pairs, correlations = find_similar_pairs(signatures)
    duplicates = pairs[correlations > DUPLICATE_CORRELATION]
    links = duplicates.tolist()
    links += [[a, b] for a, b in pairs if samples[a].source == samples[b].source and not samples[a].patient]
    first_index: dict[tuple[str, str], int] = {}
    for index, sample in enumerate(samples):
        if sample.patient:
            links.append([first_index.setdefault((sample.source, sample.patient), index), index])
    labels = label_components(np.array(links, int).reshape(-1, 2), len(samples))

    groups = defaultdict(list)
    for sample, label in zip(samples, labels, strict=True):
        groups[label].append(sample)
    leaders = {label: max(members, key=_rank_claim) for label, members in groups.items()}
    repeated = {b for a, b in duplicates if samples[a].source != samples[b].source}
    resolved = []
    for index, (sample, label) in enumerate(zip(samples, labels, strict=True)):
        split = leaders[label].split
        is_held_out = split in _HELD_OUT or sample.split in _HELD_OUT
        if sample.split is split if is_held_out else index not in repeated:
            resolved.append(replace(sample, split=split, group=leaders[label].name))
    return resolved


def _rank_claim(sample: Sample) -> tuple[bool, int]:
    """A lesion set's split wins, then a held-out split of the makers', then training."""
    drawn_by_hash = sample.source in HASH_SPLIT_SOURCES
    return sample.masks is not None, (0 if drawn_by_hash else 2) if sample.split in _HELD_OUT else 1
