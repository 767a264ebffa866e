"""Train the image network."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from scipy.special import logsumexp
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import Dataset, default_collate

from redlesion.domain.grades import Eye
from redlesion.evaluation.diagnoses import OTHER_DISEASE, Finding
from redlesion.evaluation.samples import Sample, Split
from redlesion.image_model import outputs
from redlesion.image_model.network import ImageNetwork
from redlesion.inference.cards import Card
from redlesion.inference.networks import from_arrays, restore_levels
from redlesion.inference.runtimes import Network, create_int8_session
from redlesion.training import export, losses, validation
from redlesion.training.augmentation.thumbnails import augment_thumbnails
from redlesion.training.configs import ImageConfig
from redlesion.training.datasets import Item, ThumbnailDataset, cache_on_device, get_training_grade
from redlesion.training.feature_cache import FrozenBlocks, load_or_compute_items, to_half_tensor
from redlesion.training.trainer import Batch, Trainer

_LOSS_WEIGHTS = {"findings": 3.0, "grade": 3.0, "view": 0.5, "fault": 0.5, "poor": 0.5}

LandmarkLabels = Mapping[str, np.ndarray]
"""Model-labelled landmarks by a photograph's checksum: disc and fovea as in `ThumbnailDataset`."""


def build_image_network(config: ImageConfig) -> ImageNetwork:
    network = ImageNetwork(not config.warm_start, config.drop_path_rate)
    if config.warm_start:
        from_arrays(network, Card.read("image", contract=outputs.CONTRACT).load_weights())
    return network


def get_finding_labels(sample: Sample) -> tuple[float, float, float]:
    """Return a label for each of `FINDING_OUTPUTS`, NaN where the source's labels do not settle it."""
    findings = sample.findings
    is_obscured = Finding.POOR in findings
    is_advanced = (sample.grade or 0) >= 3  # often has laser scars that no label names
    is_proliferative = sample.grade == 4  # may have a detachment or a vitreous haemorrhage
    is_unclear = is_obscured or is_proliferative or bool(findings & {Finding.MINOR, Finding.DRUSEN})
    return (
        1 if findings & OTHER_DISEASE else np.nan if is_unclear else 0,
        1 if Finding.EMERGENCY in findings else np.nan if is_obscured or is_proliferative else 0,
        1 if Finding.LASER in findings else np.nan if is_obscured or is_advanced else 0,
    )


def get_poor_label(sample: Sample) -> float:
    return 1 if Finding.POOR in sample.findings else np.nan if sample.low_quality else 0


class _LabelledThumbnails(Dataset):
    def __init__(
        self, thumbnails: Sequence[Item], samples: Sequence[Sample], landmarks: LandmarkLabels
    ) -> None:
        self.thumbnails, self.samples, self.landmarks = thumbnails, samples, landmarks

    def __getitem__(self, index: int) -> Item:
        item = self.thumbnails[index]
        labels = {
            "findings": (np.nan,) * 3,
            "poor": np.nan,
            "left eye": np.nan,
            "landmarks": item["landmarks"],
        }
        grade, is_simulated = -1, index >= len(self.samples)
        if not is_simulated:
            sample = self.samples[index]
            grade, points = get_training_grade(sample), self.landmarks.get(sample.sha256, item["landmarks"])
            is_left = np.heaviside(points[1][0] - points[0][0], 0)
            labels = {
                "findings": get_finding_labels(sample),
                "poor": get_poor_label(sample),
                "left eye": sample.eye is Eye.LEFT if sample.eye else is_left,
                "landmarks": points,
            }
        arrays = {name: np.array(value, np.float32) for name, value in labels.items()}
        return item | arrays | {"grade": grade, "is simulated": is_simulated}


def build_training_set(
    config: ImageConfig,
    samples: Sequence[Sample],
    work_directory: Path,
    device: torch.device,
    landmarks: LandmarkLabels,
) -> tuple[Dataset, list[float]]:
    """Return the labelled thumbnails of `samples` and of simulated views, and the weight of each."""
    clear = [sample for sample in samples if Finding.POOR not in sample.findings]
    view_count = config.simulated_view_count
    thumbnails = cache_on_device(ThumbnailDataset(samples, work_directory, clear, view_count), device)
    weights = config.sampling.compute_weights(samples).tolist()
    weights += [config.simulated_view_fraction / max(1, view_count)] * view_count
    return _LabelledThumbnails(thumbnails, samples, landmarks), weights


def train_image_network(
    trainer: Trainer, config: ImageConfig, samples: Sequence[Sample], work_directory: Path
) -> nn.Module:
    """Train on the training split of `samples`, and validate on the other splits but the test."""
    if trainer.progress >= 1:
        return trainer.ema.module.eval()
    training = [sample for sample in samples if sample.split is Split.TRAIN]
    held_out = [sample for sample in samples if sample.split in (Split.VALIDATION, Split.EXTERNAL)]
    dataset, weights = build_training_set(config, training, work_directory, trainer.device, {})
    validate = partial(
        _validate, held_out, cache_on_device(ThumbnailDataset(held_out, work_directory), trainer.device)
    )
    if not config.frozen_block_count:
        batches = (augment_thumbnails(batch, config) for batch in trainer.sample_batches(dataset, weights))
        return trainer.fit(
            batches, lambda network, batch: _compute_losses(network(batch["image"]), batch), validate
        )

    def compute_tail_losses(network: Any, batch: Batch) -> dict[str, Tensor]:
        tokens = network.encoder.norm(
            network.encoder.blocks[config.frozen_block_count :](batch["tokens"].float())
        )
        return _compute_losses(network.apply_heads(tokens, batch["log gains"]), batch)

    items = _cache_tokens(trainer, config, dataset, np.array(weights))
    return trainer.fit(trainer.sample_batches(items), compute_tail_losses, validate)


def _cache_tokens(trainer: Trainer, config: ImageConfig, dataset: Dataset, weights: np.ndarray) -> list[Item]:
    """Draw and augment the pictures, and replace each with the frozen blocks' output."""
    # Systematic sampling, so that as many different photographs are drawn as the weights allow.
    positions = (np.arange(config.cached_copy_count) + 0.5) / config.cached_copy_count
    indices = np.random.default_rng(0).permutation(
        np.searchsorted(weights.cumsum() / weights.sum(), positions)
    )

    @cache
    def get_frozen_blocks() -> Network:
        frozen = FrozenBlocks(cast(ImageNetwork, trainer.network), config.frozen_block_count)
        return create_int8_session("frozen blocks", export.export_image_network(frozen))

    def compute_items(rows: range) -> list[Item]:
        torch.manual_seed(rows.start)
        batch = augment_thumbnails(
            default_collate([dataset[index] for index in indices[rows].tolist()]), config
        )
        images = restore_levels(batch.pop("image").permute(0, 2, 3, 1)).round().byte().numpy()
        return [
            {"tokens": to_half_tensor(tokens), "log gains": torch.tensor(log_gains)}
            | {name: labels[row].clone() for name, labels in batch.items()}
            for row, (tokens, log_gains) in enumerate(map(get_frozen_blocks(), images))
        ]

    return load_or_compute_items(trainer.run_directory / "tokens", len(indices), compute_items)


def _predict(network: nn.Module, thumbnails: Sequence[Item]) -> list[tuple[np.ndarray, ...]]:
    predictions: list[tuple[np.ndarray, ...]] = []
    with torch.no_grad():
        for images in validation.iterate_inputs(thumbnails, 32, next(network.parameters()).device):
            results = network(functional.interpolate(images, outputs.SIDE, mode="bilinear", antialias=True))
            predictions += zip(*(result.float().cpu().numpy() for result in results), strict=True)
    return predictions


def _compute_losses(results: Sequence[Tensor], batch: Batch) -> dict[str, Tensor]:
    cell_logits, values = results
    findings, grades = (
        cell_logits.float().logsumexp(dim=(1, 2)).tensor_split([len(outputs.FINDING_OUTPUTS)], 1)
    )
    terms = {
        "findings": losses.compute_binary_loss(findings, batch["findings"]),
        "grade": losses.compute_ordinal_loss(grades, batch["grade"]),
        "view": losses.compute_class_loss(values[:, outputs.VIEW_COLUMNS], batch["view"]),
        "fault": losses.compute_class_loss(values[:, outputs.FAULT_COLUMNS], batch["fault"]),
        "poor": losses.compute_binary_loss(values[:, outputs.GLOBAL_OUTPUTS.index("poor")], batch["poor"]),
    }
    return {name: _LOSS_WEIGHTS[name] * loss for name, loss in terms.items()}


def _validate(samples: Sequence[Sample], thumbnails: Sequence[Item], network: nn.Module) -> dict:
    predictions = _predict(network, thumbnails)
    pooled = np.array([logsumexp(cells, axis=(0, 1)) for cells, _ in predictions])
    values = np.array([row for _, row in predictions])
    metrics = {"ordinary view": float(np.mean(values[:, outputs.VIEW_COLUMNS].argmax(axis=1) == 0))}
    for index, name in enumerate(outputs.FINDING_OUTPUTS):
        get_label = partial(lambda column, sample: get_finding_labels(sample)[column], index)
        metrics |= validation.compute_source_aucs(name, samples, pooled[:, index], get_label)
    moderate = pooled[:, outputs.CELL_OUTPUTS.index("moderate or worse")]
    metrics |= validation.compute_source_aucs("referable", samples, moderate, validation.get_referable_label)
    poor = values[:, outputs.GLOBAL_OUTPUTS.index("poor")]
    return metrics | validation.compute_source_aucs("poor", samples, poor, get_poor_label)
