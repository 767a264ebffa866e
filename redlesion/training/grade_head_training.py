"""Train the lesion network's grade heads on cached features of whole photographs."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from redlesion.detectors.default import GRADE_STRIDE
from redlesion.detectors.default.grade_logits import average_conditional_logits
from redlesion.detectors.default.network import LesionNetwork, pool_features
from redlesion.domain.grades import Grade
from redlesion.evaluation.degradation import Degradation
from redlesion.evaluation.samples import Sample, Split
from redlesion.imaging.fundus import DIAMETER, normalise_fundus
from redlesion.inference.runtimes import Network, create_int8_session
from redlesion.training import export, losses
from redlesion.training.configs import LOW_RESOLUTION_SOURCES, GradeHeadConfig
from redlesion.training.data.prepared import PreparedCopy, read_copy
from redlesion.training.datasets import Item, get_training_grade
from redlesion.training.feature_cache import FrozenEncoder, load_or_compute_items, to_half_tensor
from redlesion.training.pooled_head_training import correct_pooled_head, fit_pooled_head
from redlesion.training.trainer import Batch, Trainer

_GRID_SIZE = DIAMETER // GRADE_STRIDE
_ALIGNMENT_STRIDE = 6  # one copy in so many
_FaultRanges = Mapping[str, tuple[float, float]]
_MILD_FAULTS: _FaultRanges = {"dark": (0.2, 0.6), "downscaled": (600, 1280), "hazy": (0.1, 0.5)}
_STRONG_FAULTS: _FaultRanges = {"dark": (0.05, 0.2), "blurred": (0.0015, 0.007)}


class _Copy(NamedTuple):
    """A photograph as it is or, with `fault_ranges`, flipped and with one of those faults."""

    sample: Sample
    fault_ranges: _FaultRanges | None


def train_grade_heads(
    network: LesionNetwork,
    config: GradeHeadConfig,
    samples: Sequence[Sample],
    work_directory: Path,
    run_directory: Path,
) -> None:
    """Fit both grade heads in place, on a draw of the training split. The encoder does not change."""
    copies = _choose_copies(config, samples)
    items = _load_or_compute_features(network, copies, samples, work_directory, run_directory)
    trainer = Trainer(
        network.grade_head, config.optimization, run_directory, next(network.parameters()).device
    )
    weights = config.sampling.compute_weights([copy.sample for copy in copies])
    batches = trainer.sample_batches(items, weights.tolist())
    network.grade_head.load_state_dict(
        trainer.fit(batches, partial(_compute_losses, config.dropout)).state_dict()
    )
    descriptors = np.array([_pool_unpadded_features(item["features"]) for item in items])
    grades = np.array([item["grade"] for item in items])
    fit_pooled_head(network.pooled_head, descriptors, grades, weights, config.pooled_head_penalty)


def align_grade_logits(
    student: LesionNetwork,
    teacher: LesionNetwork,
    config: GradeHeadConfig,
    samples: Sequence[Sample],
    work_directory: Path,
    run_directories: tuple[Path, Path],
) -> None:
    """Adjust the pooled head of `student`, so that its grade logits of whole fields are those of `teacher`.

    Compression learns from crops, which leaves a bias in whatever is pooled over a field.

    Args:
        run_directories: For the student's features, and the one in which the teacher's heads were trained.
    """
    copies, (directory, teacher_directory) = _choose_copies(config, samples), run_directories
    rows = slice(None, None, _ALIGNMENT_STRIDE)
    expected = _load_or_compute_features(teacher, copies, samples, work_directory, teacher_directory)[rows]
    items = _load_or_compute_features(student, copies[rows], samples, work_directory, directory)
    errors = _predict_conditional_logits(teacher, expected) - _predict_conditional_logits(student, items)
    descriptors = np.array([_pool_unpadded_features(item["features"]) for item in items])
    correct_pooled_head(student.pooled_head, descriptors, 2 * errors)  # it has half of the weight


@torch.no_grad()
def _predict_conditional_logits(network: LesionNetwork, items: Sequence[Item]) -> np.ndarray:
    def predict_item(item: Item) -> np.ndarray:
        cells = _get_unpadded_cells(item["features"]).T[None, :, :, None].to(network.pooled_head.mean.device)
        cell_logits, pooled_logits = network.grade_head(cells).permute(0, 2, 3, 1), network.pooled_head(cells)
        return average_conditional_logits(cell_logits[0].cpu().numpy(), pooled_logits[0].cpu().numpy())

    network.eval()
    return np.array([predict_item(item) for item in items])


def _choose_copies(config: GradeHeadConfig, samples: Sequence[Sample]) -> list[_Copy]:
    chosen = config.sampling.draw([s for s in samples if s.split is Split.TRAIN], config.photograph_count)
    full_size = [sample for sample in chosen if sample.source not in LOW_RESOLUTION_SOURCES]
    # A strong fault can hide all of a mild or moderate eye's lesions, so its label would be wrong.
    clear_cut = [sample for sample in full_size if sample.grade not in (Grade.MILD, Grade.MODERATE)]
    groups = ((chosen, None), (full_size, _MILD_FAULTS), (clear_cut, _STRONG_FAULTS))
    return [_Copy(sample, fault_ranges) for group, fault_ranges in groups for sample in group]


def _load_or_compute_features(
    network: LesionNetwork,
    copies: Sequence[_Copy],
    samples: Sequence[Sample],
    work_directory: Path,
    run_directory: Path,
) -> list[Item]:
    """Return the int8 encoder's features of each copy, padded with zeros to a square grid, and its grade."""

    @cache
    def get_encoder() -> Network:
        training = [sample for sample in samples if sample.split is Split.TRAIN]
        images = export.load_quantisation_images(training, work_directory)
        return create_int8_session(
            "encoder", export.export_convolutional_network(FrozenEncoder(network), images)
        )

    def compute_item(index: int) -> Item:
        sample, ranges = copies[index]
        copy = read_copy(sample, work_directory)
        image = _augment(copy, ranges, sample.create_generator(2)) if ranges else copy.fundus.equalised
        features = to_half_tensor(get_encoder()(image)[0])
        padding = (0, 0, 0, _GRID_SIZE - features.shape[1], 0, _GRID_SIZE - features.shape[0])
        return {"features": functional.pad(features, padding), "grade": get_training_grade(sample)}

    return load_or_compute_items(
        run_directory / "features", len(copies), lambda rows: list(map(compute_item, rows))
    )


def _augment(copy: PreparedCopy, ranges: _FaultRanges, generator: np.random.Generator) -> np.ndarray:
    """Return the equalised field, flipped and with one of the faults in `ranges`."""
    fault, field = str(generator.choice(list(ranges))), copy.fundus.field
    degradation = Degradation(fault, generator.uniform(*ranges[fault]), int(generator.integers(60, 95)))
    equalised = normalise_fundus(degradation.apply(copy.photograph, field), field).equalised
    return np.asarray(cv2.flip(equalised, int(generator.integers(-1, 2))))


def _get_unpadded_cells(features: Tensor) -> Tensor:
    """Convert one item's `(rows, columns, channels)` features to `(cells, channels)`."""
    cells = features.flatten(0, 1).float()
    return cells[cells.amax(dim=1) > 0]


def _pool_unpadded_features(features: Tensor) -> np.ndarray:
    return pool_features(_get_unpadded_cells(features).T[None])[0].numpy()


def _compute_losses(dropout: float, head: nn.Module, batch: Batch) -> dict[str, Tensor]:
    features = batch["features"].permute(0, 3, 1, 2).float()
    is_padding = features.amax(dim=1, keepdim=True) == 0
    logits = head(functional.dropout2d(features, dropout)).masked_fill(is_padding, -torch.inf)
    return {"grade": losses.compute_ordinal_loss(logits.logsumexp(dim=(2, 3)), batch["grade"])}
