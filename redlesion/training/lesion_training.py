"""Train a lesion network, and label photographs that have no masks with one."""

import shutil
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from redlesion.detectors.default import CONTRACT
from redlesion.detectors.default.network import LesionNetwork, freeze_batch_normalisation, unpack_logits
from redlesion.domain.lesions import KINDS
from redlesion.evaluation.diagnoses import LIKE_EXUDATES
from redlesion.evaluation.samples import Sample, Split
from redlesion.imaging.fundus import DIAMETER
from redlesion.inference.cards import Card
from redlesion.inference.networks import create_conv_bn, from_arrays
from redlesion.metrics.pixels import compute_aupr
from redlesion.training import hard_negatives, losses, validation
from redlesion.training.augmentation.lesions import CROP_MARGIN, LesionAugmenter
from redlesion.training.configs import LOW_RESOLUTION_SOURCES, LesionConfig
from redlesion.training.datasets import (
    CropDataset,
    FundusDataset,
    Item,
    MemoryMappedDataset,
    cache_on_device,
    needs_model_labels,
)
from redlesion.training.files import open_atomically
from redlesion.training.trainer import Batch, Trainer

_PIXEL_LOSS_WEIGHT = 12
_MASKED_GRADE_WEIGHT = 0.3  # every eye with masks is diseased, so their cameras would predict the grade
_HISTOGRAM_BINS = 2048
_MIN_LABEL_LEVEL = 3  # of 255; zeros compress


class PretrainedEncoder(nn.Module):
    """A timm model's features at strides 4 to 32, beside a small stem's at stride 2."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.stem = nn.Sequential(create_conv_bn(3, 32, 5, 2), nn.ReLU(), create_conv_bn(32, 32), nn.ReLU())
        self.model = timm.create_model(
            name, True, features_only=True, out_indices=(-4, -3, -2, -1), drop_path_rate=0.2
        )
        self.widths = (32, *self.model.feature_info.channels())  # type: ignore[union-attr, operator]

    def forward(self, images: Tensor) -> list[Tensor]:
        return [self.stem(images), *self.model(images)]


def build_lesion_network(encoder: str | None) -> LesionNetwork:
    """Return a network with a `LesionConfig.encoder`, ready to train."""
    if encoder is None:
        card = Card.read("detector", contract=CONTRACT)
        return from_arrays(LesionNetwork.from_contract(card.contract), card.load_weights())
    return LesionNetwork(encoder if encoder == "light" else PretrainedEncoder(encoder))


def train_lesion_network(
    trainer: Trainer,
    config: LesionConfig,
    samples: Sequence[Sample],
    work_directory: Path,
    label_directory: Path | None = None,
) -> nn.Module:
    """Train on the training split of `samples`, and validate on the other splits but the test.

    Args:
        label_directory: What `write_lesion_labels` wrote. Without it, all unmasked eyes are negatives.
    """
    if trainer.progress >= 1:
        return trainer.ema.module.eval()
    training = select_training_samples(samples, config)
    held_out = [s for s in samples if s.split in (Split.VALIDATION, Split.EXTERNAL) and _is_scored(s, config)]
    weights, false_positives = config.sampling.compute_weights(training), None
    if config.mine_hard_negatives:
        negatives = [sample for sample in training if sample.masks is None]
        false_positives = hard_negatives.find_false_positives(negatives, work_directory)
        weights = hard_negatives.weight_by_hardness(training, weights, false_positives)
    if config.freeze_normalisation:
        freeze_batch_normalisation(trainer.network)
    fields: Any = FundusDataset(training, work_directory, label_directory, false_positives)
    field_directory = trainer.run_directory / "fields"
    if trainer.device.type == "cpu" and config.crop_size:
        fields = MemoryMappedDataset(fields, field_directory)
    fields = cache_on_device(fields, trainer.device)
    held_out_fields = cache_on_device(FundusDataset(held_out, work_directory, None), trainer.device)
    masked_fields = (fields[index] for index, sample in enumerate(training) if sample.masks is not None)
    augment = LesionAugmenter(
        masked_fields, config.crop_size or DIAMETER, config.paste_probability, trainer.device
    )
    crops = CropDataset(fields, training, config.crop_size and round(config.crop_size * CROP_MARGIN))
    network = trainer.fit(
        map(augment, trainer.sample_batches(crops, weights.tolist())),
        partial(_compute_losses, config),
        partial(_validate, held_out, held_out_fields, trainer.device),
        use_compiler=True,
    )
    shutil.rmtree(field_directory, ignore_errors=True)
    return network


def interpolate_weights(network: nn.Module, other: nn.Module, fraction: float) -> None:
    """Move the weights of `network` in place, by `fraction` of the way to those of `other`."""
    for tensor, target in zip(network.state_dict().values(), other.state_dict().values(), strict=True):
        if tensor.is_floating_point():
            tensor.lerp_(target.to(tensor.device), fraction)


def select_training_samples(samples: Sequence[Sample], config: LesionConfig) -> list[Sample]:
    return config.sampling.select(sample for sample in samples if sample.split is Split.TRAIN)


def write_lesion_labels(
    teacher: nn.Module, samples: Sequence[Sample], work_directory: Path, label_directory: Path
) -> None:
    """Write the teacher's maps of each sample that `needs_model_labels`, as an RGBA PNG.

    The maps are the mean over the image and its half-turn. Drusen are never labelled as exudates.
    """
    pending = [s for s in samples if needs_model_labels(s)]
    pending = [s for s in pending if not (label_directory / f"{s.sha256}.png").exists()]
    device = next(teacher.parameters()).device
    fields = cache_on_device(FundusDataset(pending, work_directory, None), device)

    def write_label(sample: Sample, maps: np.ndarray) -> None:
        if not sample.grade and sample.findings & LIKE_EXUDATES:
            maps[..., [kind.channel for kind in KINDS if not kind.red]] = 0
        with open_atomically(label_directory / f"{sample.sha256}.png") as stream:
            stream.write(cv2.imencode(".png", maps)[1].tobytes())

    autocast = torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda")
    with ThreadPoolExecutor() as pool, torch.no_grad(), autocast:
        jobs = []
        for sample, image in zip(pending, validation.iterate_inputs(fields, 1, device), strict=True):
            upright, turned = (
                unpack_logits(teacher(torch.cat([image, image.flip(2, 3)]))[0]).float().sigmoid()
            )
            maps = ((upright + turned.flip(1, 2)) * 127.5).round().byte()
            maps = (maps * (maps >= _MIN_LABEL_LEVEL)).permute(1, 2, 0).contiguous()
            jobs.append(pool.submit(write_label, sample, maps.cpu().numpy()))
        for job in jobs:
            job.result()


def _is_scored(sample: Sample, config: LesionConfig) -> bool:
    is_graded = sample.grade is not None and sample.source not in LOW_RESOLUTION_SOURCES
    return sample.masks is not None or (is_graded and config.grade_loss_weight > 0)


def _compute_losses(config: LesionConfig, network: nn.Module, batch: Batch) -> dict[str, Tensor]:
    packed_logits, cell_logits, _ = network(batch["image"])
    logits, targets = unpack_logits(packed_logits).float(), batch["target"]
    grade_logits = cell_logits.float().logsumexp(dim=(1, 2))
    grade_weights = torch.where(batch["has_masks"], _MASKED_GRADE_WEIGHT, 1.0)[:, None]
    return {
        "pixels": _PIXEL_LOSS_WEIGHT * functional.binary_cross_entropy_with_logits(logits, targets),
        "dice": losses.compute_dice_loss(logits, targets),
        "peaks": config.peak_loss_weight * losses.compute_peak_loss(logits, targets),
        "grade": config.grade_loss_weight
        * losses.compute_ordinal_loss(grade_logits, batch["grade"], grade_weights),
    }


def _validate(
    samples: Sequence[Sample], fields: Sequence[Item], device: torch.device, network: nn.Module
) -> dict[str, float]:
    """Return each source's AUPR in the working frame, and the grade head's AUCs."""
    histograms, grade_logits = defaultdict(list), []
    for index, image in enumerate(validation.iterate_inputs(fields, 1, device)):
        packed_logits, cell_logits, _ = network(image)
        grade_logits.append(cell_logits[0].float().logsumexp(dim=(0, 1)).tolist())
        if samples[index].masks is not None:
            is_lesion = fields[index]["target"].to(device).permute(2, 0, 1) > 127
            for kind, plane in zip(KINDS, unpack_logits(packed_logits)[0].float(), strict=True):
                parts = (plane[~is_lesion[kind.channel]], plane[is_lesion[kind.channel]])
                counts = [
                    torch.histc(part.clamp(max=12), _HISTOGRAM_BINS, -12, 12).tolist() for part in parts
                ]
                counts[1][0] += int((parts[1] < -12).sum())
                histograms[samples[index].source, kind].append(np.array(counts))
    metrics: dict[str, float] = {}
    for source in dict.fromkeys(source for source, _ in histograms):
        values = {kind.code: compute_aupr(histograms[source, kind]) for kind in KINDS}
        values["mean"] = float(np.mean(list(values.values())))
        metrics |= {f"{code} AUPR, {source}": value for code, value in values.items()}
    mild, moderate, *_ = np.reshape(grade_logits, (-1, 4)).T
    metrics |= validation.compute_source_aucs("referable", samples, moderate, validation.get_referable_label)
    return metrics | validation.compute_source_aucs("mild", samples, mild, validation.get_mild_label)
