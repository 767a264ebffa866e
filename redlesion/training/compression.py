"""Compress a lesion network: factorise its convolutions, then train the copy to reproduce the original."""

import copy
import itertools
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader

from redlesion.detectors.default.network import LesionNetwork, freeze_batch_normalisation
from redlesion.evaluation.samples import Sample, Split
from redlesion.imaging.fundus import DIAMETER
from redlesion.training.augmentation.lesions import CROP_MARGIN, LesionAugmenter
from redlesion.training.configs import CompressionConfig
from redlesion.training.datasets import CropDataset, FundusDataset, MemoryMappedDataset
from redlesion.training.losses import PEAK_CELL
from redlesion.training.low_rank import count_multiplications, factorise_network
from redlesion.training.trainer import Trainer

_MOMENT_BATCH_COUNT = 30
_LESION_PROBE_WEIGHT = 0.2  # relative to the cells' grade logits
_MIN_LESION_LOGIT, _MIN_CELL_LOGIT = -4.0, -8.0  # below these, an error changes no result
_STRONG_CELL_LOGIT = -4.0  # from here, one cell dominates a healthy field's grade logit
_FEATURE_LOSS_WEIGHT = 2.0


def is_within_budget(network: LesionNetwork, config: CompressionConfig) -> bool:
    return _count_excess_multiplications(network, config) <= 0


def _count_excess_multiplications(network: LesionNetwork, config: CompressionConfig) -> int:
    """Return the multiplications over the budget, for one crop."""
    side = config.crop_size
    crop = torch.zeros(1, 3, side, side, device=next(network.parameters()).device)
    return count_multiplications(network.eval(), crop) - int(
        config.max_multiplications * (side / DIAMETER) ** 2
    )


def compress_lesion_network(
    teacher: LesionNetwork,
    config: CompressionConfig,
    samples: Sequence[Sample],
    work_directory: Path,
    run_directory: Path,
) -> LesionNetwork:
    """Return a copy of `teacher` that is within `config.max_multiplications`. It needs no labels."""
    device, side = next(teacher.parameters()).device, config.crop_size
    saving = _count_excess_multiplications(teacher, config)
    chosen = config.sampling.draw([s for s in samples if s.split is Split.TRAIN], config.photograph_count)
    fields = MemoryMappedDataset(FundusDataset(chosen, work_directory, None), run_directory / "fields")
    crops = CropDataset(cast(Sequence, fields), chosen, round(side * CROP_MARGIN))
    augmenter = LesionAugmenter([], side, 0, device)

    torch.manual_seed(0)  # a resumed run needs the same ranks
    student = copy.deepcopy(teacher)
    loader = itertools.islice(
        DataLoader(crops, config.optimization.batch_size, shuffle=True), _MOMENT_BATCH_COUNT
    )
    batches = (
        augmenter({name: each.to(device) for name, each in batch.items()})["image"] for batch in loader
    )
    factorise_network(student, batches, partial(_project_outputs, student), saving)

    freeze_batch_normalisation(student)
    trainer = Trainer(student, config.optimization, run_directory, device)
    weights = config.sampling.compute_weights(chosen).tolist()
    images = (augmenter(batch)["image"] for batch in trainer.sample_batches(crops, weights))
    trained = trainer.fit(images, partial(_compute_distillation_losses, teacher))
    shutil.rmtree(fields.directory, ignore_errors=True)
    return cast(LesionNetwork, trained)


def _project_outputs(network: LesionNetwork, images: Tensor) -> Tensor:
    """Return a random sum of the logits, each weighted by its effect on the result."""
    maps, cells, _ = network(images)
    with torch.no_grad():
        map_weights = _LESION_PROBE_WEIGHT * (maps.sigmoid() * (-maps).sigmoid()).sqrt()
        cell_weights = (cells - _STRONG_CELL_LOGIT).sigmoid().sqrt()
    map_term = (maps * map_weights * torch.randn_like(maps)).sum()
    return map_term + (cells * cell_weights * torch.randn_like(cells)).sum()


def _compute_distillation_losses(
    teacher: LesionNetwork, student: nn.Module, images: Tensor
) -> dict[str, Tensor]:
    """Compare the maps, their local peaks, the cells' grade logits and the features of the grade heads."""
    with torch.no_grad():
        expected_maps, expected_cells, expected_features = _run_network(teacher, images)
    maps, cells, features = _run_network(cast(LesionNetwork, student), images)
    peaks, expected_peaks = (functional.max_pool2d(each, PEAK_CELL) for each in (maps, expected_maps))
    power = expected_features.square().mean(dim=(0, 2, 3), keepdim=True)
    feature_errors = (features - expected_features).square() / (power + power.median())
    return {
        "maps": _compute_logit_loss(maps, expected_maps, _MIN_LESION_LOGIT),
        "peaks": _compute_logit_loss(peaks, expected_peaks, _MIN_LESION_LOGIT),
        "cells": _compute_logit_loss(cells, expected_cells, _MIN_CELL_LOGIT),
        "features": _FEATURE_LOSS_WEIGHT * feature_errors.mean(),
    }


def _run_network(network: LesionNetwork, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    features = network.encoder(images)
    maps = functional.pixel_shuffle(network.lesion_head(network.decoder(features)), 2)
    return maps, network.grade_head(network.grade_pool(features[-1])), features[-1]


def _compute_logit_loss(logits: Tensor, expected: Tensor, min_logit: float) -> Tensor:
    """Return the channels' mean squared error, weighted towards where either logit passes `min_logit`."""
    weights = (logits.detach().maximum(expected) - min_logit).sigmoid()
    errors = weights * (logits - expected).square()
    return (errors.sum(dim=(0, 2, 3)) / (weights.sum(dim=(0, 2, 3)) + 1)).mean()
