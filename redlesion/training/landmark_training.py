"""Train the landmark network, starting from the one in use."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from redlesion.evaluation.samples import Sample, Split
from redlesion.image_model import landmarks
from redlesion.image_model.landmark_network import LandmarkNetwork
from redlesion.image_model.outputs import View
from redlesion.image_model.thumbnail import create_thumbnail
from redlesion.imaging.fundus import DIAMETER
from redlesion.inference.cards import Card
from redlesion.inference.networks import (
    Runner,
    from_arrays,
    restore_levels,
    to_input_tensor,
)
from redlesion.training import losses
from redlesion.training.augmentation.thumbnails import augment_thumbnails
from redlesion.training.configs import ImageConfig
from redlesion.training.data.prepared import read_copy
from redlesion.training.image_training import build_training_set
from redlesion.training.trainer import Batch, Trainer

_RADIUS_PER_DISTANCE = 0.2  # a disc's typical radius over its distance from the fovea
_SUBJECT_OF_VIEW = [landmarks.SUBJECTS.index(view) if view in landmarks.SUBJECTS else -1 for view in View]
_HEAT_LOSS_WEIGHT = 0.3


def build_landmark_network() -> LandmarkNetwork:
    return from_arrays(LandmarkNetwork(), Card.read("landmarks", contract=landmarks.CONTRACT).load_weights())


def train_landmark_network(
    trainer: Trainer, config: ImageConfig, samples: Sequence[Sample], work_directory: Path
) -> nn.Module:
    """The network in use labels the photographs that have no landmarks, guided by their known side."""
    if trainer.progress >= 1:
        return trainer.ema.module.eval()
    training = config.sampling.select(sample for sample in samples if sample.split is Split.TRAIN)
    labeller = Runner(build_landmark_network(), trainer.device)
    labels = {s.sha256: _locate(labeller, s, work_directory)[0] for s in training if s.disc is None}
    dataset, weights = build_training_set(config, training, work_directory, trainer.device, labels)
    batches = (
        _convert_batch(augment_thumbnails(batch, config))
        for batch in trainer.sample_batches(dataset, weights)
    )
    held_out = [sample for sample in samples if sample.split is Split.VALIDATION and sample.disc]
    return trainer.fit(batches, _compute_losses, partial(_validate, held_out, work_directory, trainer.device))


def load_quantisation_images(samples: Sequence[Sample], work_directory: Path) -> list[np.ndarray]:
    fundi = (read_copy(sample, work_directory).fundus for sample in samples[:: len(samples) // 40 + 1])
    return [landmarks.normalise_exposure(create_thumbnail(fundus, landmarks.SIDE)[0]) for fundus in fundi]


def _locate(network: Runner, sample: Sample, work_directory: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the predicted and the labelled disc and fovea, as fractions of the thumbnail; NaN if unknown."""
    copy = read_copy(sample, work_directory)
    thumbnail, offset = create_thumbnail(copy.fundus, landmarks.SIDE)
    found = landmarks.find_landmarks(network, thumbnail, sample.eye)
    points = [(np.nan, np.nan) if point is None else point for point in (found.disc, found.fovea)]
    return np.array(points), copy.landmarks / DIAMETER + offset / landmarks.SIDE


def _convert_batch(batch: Batch) -> Batch:
    """Turn a batch for the image network into one for the landmark network."""
    device = batch["image"].device
    images = restore_levels(functional.interpolate(batch["image"], landmarks.SIDE, mode="area"))
    exposed = np.stack(
        [landmarks.normalise_exposure(each) for each in images.permute(0, 2, 3, 1).round().cpu().numpy()]
    )
    subjects = torch.tensor(_SUBJECT_OF_VIEW, device=device)[batch["view"]]
    return batch | {"image": to_input_tensor(exposed, device, torch.float32), "subject": subjects}


def _compute_losses(network: nn.Module, batch: Batch) -> dict[str, Tensor]:
    heat, values = network(batch["image"])
    subjects, binary, log_radius = values.float().tensor_split([len(landmarks.SUBJECTS), -1], dim=1)
    radius = _RADIUS_PER_DISTANCE * batch["landmarks"].diff(dim=1).norm(dim=2)
    expected = (radius / landmarks.TYPICAL_DISC_RADIUS).log()
    return {
        "heat": _HEAT_LOSS_WEIGHT * losses.compute_heat_loss(heat, batch["landmarks"], batch["in view"]),
        "subject": losses.compute_class_loss(subjects, batch["subject"]),
        "binary": losses.compute_binary_loss(
            binary, torch.column_stack([batch["in view"], batch["left eye"]])
        ),
        "radius": ((log_radius - expected.nan_to_num()).abs() * expected.isfinite()).mean(),
    }


def _validate(
    samples: Sequence[Sample], work_directory: Path, device: torch.device, network: nn.Module
) -> dict[str, float]:
    runner = Runner(network, device)
    errors = [
        np.linalg.norm(np.subtract(*_locate(runner, sample, work_directory)), axis=1) for sample in samples
    ]
    disc, fovea = np.median(np.nan_to_num(np.reshape(errors, (-1, 2)), nan=np.inf), axis=0) / (
        2 * landmarks.TYPICAL_DISC_RADIUS
    )
    return {"median disc error, disc diameters": disc, "median fovea error, disc diameters": fovea}
