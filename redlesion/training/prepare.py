"""The first stage: checksum the photographs, settle their splits, and write the prepared copies."""

import hashlib
import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from redlesion.evaluation.duplicates import compute_signature
from redlesion.evaluation.samples import Sample, Split
from redlesion.imaging.field import find_field
from redlesion.imaging.photograph import UnreadableError
from redlesion.inference.devices import get_worker_count
from redlesion.training.data.prepared import get_copy_path, write_copy
from redlesion.training.data.splits import resolve_splits
from redlesion.training.files import open_atomically
from redlesion.training.manifest import MANIFEST_NAME, write_manifest

_logger = logging.getLogger(__name__)


def prepare(samples: Sequence[Sample], work_directory: Path, *, write_copies: bool = True) -> list[Sample]:
    """Write the manifest and the prepared copies into `work_directory`. Finished files are reused.

    A photograph in which no field is found is left out, unless it is for testing.
    Only training needs `write_copies`.

    Returns:
        The manifest's samples.
    """
    with ThreadPoolExecutor(get_worker_count()) as pool:
        jobs = pool.map(lambda sample: _prepare_sample(sample, work_directory, write_copies), samples)
        results = list(tqdm(jobs, "prepare", len(samples), mininterval=5))
    readable = [(sample, signature) for sample, signature in results if signature is not None]
    if not readable:
        raise ValueError(f"none of the {len(samples)} photographs can be read")
    resolved = resolve_splits([sample for sample, _ in readable], np.stack([row for _, row in readable]))
    resolved += [
        replace(sample, group=sample.name)
        for sample, signature in results
        if signature is None and sample.split is Split.TEST
    ]
    write_manifest(resolved, work_directory / MANIFEST_NAME)
    return resolved


def _prepare_sample(
    sample: Sample, work_directory: Path, write_copies: bool
) -> tuple[Sample, np.ndarray | None]:
    sample = replace(sample, sha256=hashlib.sha256(sample.path.read_bytes()).hexdigest())
    signature_path = work_directory / "signatures" / f"{sample.sha256[:20]}-{sample.source}.npy"
    needs_copy = (
        write_copies and sample.split is not Split.TEST and not get_copy_path(sample, work_directory).exists()
    )
    if needs_copy or not signature_path.exists():
        try:
            photograph = sample.load_photograph()
            field = find_field(photograph)
        except UnreadableError as error:
            _logger.warning("%s is left out: %s", sample.path, error)
            return sample, None
        if needs_copy:
            write_copy(sample, photograph, field, work_directory)
        with open_atomically(signature_path) as stream:
            np.save(stream, compute_signature(photograph, field))
    return sample, np.load(signature_path)
