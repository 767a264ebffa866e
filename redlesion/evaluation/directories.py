"""Read a user's directory of labelled photographs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from redlesion.domain.lesions import KINDS
from redlesion.evaluation.duplicates import compute_signature, find_similar_pairs, label_components
from redlesion.evaluation.labels import list_photographs, read_labels
from redlesion.evaluation.samples import Sample, Split
from redlesion.imaging.field import find_field
from redlesion.imaging.loader import load_photograph
from redlesion.imaging.photograph import Photograph, UnreadableError
from redlesion.storage.originals import compute_sha256

_MASK_CODES = (*(kind.code for kind in KINDS), "OD")
_SIGNATURE_MIN_SIDE = 256


def read_labelled_directory(directory: Path) -> list[Sample]:
    """Read `images/NAME.*` with `masks/CODE/NAME_CODE.*`, or a table of labels, or both.

    Returns:
        Samples in the training split. One is `fully_annotated` only if it has masks and the table says so.

    Raises:
        ValueError: If there are neither masks nor labels, or if the table is invalid.
    """
    masks, labels = _find_masks(directory), read_labels(directory)
    source, samples = f"own-{directory.resolve().name}", []
    for path in masks | labels:
        sample = Sample(path, source, Split.TRAIN, masks=masks.get(path), fully_annotated=False)
        if row := labels.get(path):
            is_complete = row.fully_annotated and path in masks
            sample = replace(sample, **vars(replace(row, fully_annotated=is_complete)))
        if sample.grade is not None or sample.masks is not None:
            samples.append(sample)
    if not samples:
        raise ValueError(f"{directory} holds neither images/ with masks/, nor a labels.csv of file and grade")
    return samples


def read_valid_samples(directory: Path) -> tuple[list[Sample], dict[Path, str]]:
    """Like `read_labelled_directory`, without unreadable files and copies, and with `group` assigned.

    Returns:
        The samples, and the reason why each other file beside them is skipped.
    """
    labelled = {sample.path: sample for sample in read_labelled_directory(directory)}
    parents = sorted({directory, directory / "images"} | {path.parent for path in labelled})
    siblings = (path for parent in parents for path in list_photographs(parent))
    skipped = {path: "it has no grade and no masks" for path in siblings if path not in labelled}
    by_checksum: dict[str, Sample] = {}
    signatures = {}
    for path, sample in labelled.items():
        try:
            photograph = load_photograph(data := path.read_bytes(), min_side=_SIGNATURE_MIN_SIDE)
        except (UnreadableError, OSError) as error:
            skipped[path] = getattr(error, "strerror", None) or str(error)
            continue
        if by_checksum.setdefault(compute_sha256(data), sample) is not sample:
            skipped[path] = "it is a copy of another file"  # a copy would narrow the intervals
        elif (signature := _try_compute_signature(photograph)) is not None:
            signatures[len(by_checksum) - 1] = signature
    if not by_checksum:
        raise build_empty_error(directory, skipped)
    return _assign_groups(list(by_checksum.values()), signatures), skipped


def build_empty_error(directory: Path, skipped: Mapping[Path, str]) -> ValueError:
    """Build the error for a directory in which every file was skipped. It gives the last reason."""
    *_, (path, reason) = skipped.items()
    return ValueError(f"no photograph in {directory} can be measured. {path.name}: {reason}")


def _find_masks(directory: Path) -> dict[Path, dict[str, Path]]:
    if not (directory / "masks").is_dir():
        return {}
    files = {(path.parent.name.upper(), path.stem.lower()): path for path in directory.glob("masks/*/*")}
    return {
        path: {
            code: mask for code in _MASK_CODES if (mask := files.get((code, f"{path.stem}_{code}".lower())))
        }
        for path in list_photographs(directory / "images")
    }


def _try_compute_signature(photograph: Photograph) -> np.ndarray | None:
    """Return None if the photograph has no retinal field."""
    try:
        return compute_signature(photograph, find_field(photograph))
    except UnreadableError:
        return None


def _assign_groups(samples: Sequence[Sample], signatures: Mapping[int, np.ndarray]) -> list[Sample]:
    """Group the samples that share a patient or look like the same eye. `signatures` is keyed by index."""
    first_index: dict[str, int] = {}
    pairs = [(first_index.setdefault(s.patient, i), i) for i, s in enumerate(samples) if s.patient]
    if signatures:
        similar, _ = find_similar_pairs(np.stack(list(signatures.values())))
        pairs += np.array(list(signatures))[similar].tolist()
    components = label_components(np.array(pairs, int).reshape(-1, 2), len(samples))
    return [replace(s, group=f"{s.source}-{label}") for s, label in zip(samples, components, strict=True)]
