"""The stages after preparation: train, export and calibrate. Each resumes from the work directory."""

import hashlib
import shutil
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import cast

import torch
from torch import nn

from redlesion.detectors import PUBLISHED_DETECTORS
from redlesion.detectors.default.network import LesionNetwork
from redlesion.evaluation.samples import Sample, Split
from redlesion.inference.cards import Card, get_model_name, save_model
from redlesion.inference.factorisation import get_ranks
from redlesion.inference.networks import get_default_device, to_arrays
from redlesion.paths import MODELS
from redlesion.training import export, image_training, landmark_training, lesion_training
from redlesion.training.calibration.stage import calibrate
from redlesion.training.cards import build_card, describe_image_training, describe_lesion_training
from redlesion.training.compression import compress_lesion_network, is_within_budget
from redlesion.training.configs import LesionConfig, Recipe
from redlesion.training.grade_head_training import align_grade_logits, train_grade_heads
from redlesion.training.trainer import Trainer

PARTS = ("detector", "image", "landmarks", "forest", *PUBLISHED_DETECTORS)


@dataclass(frozen=True)
class Pipeline:
    """Trains `recipe` on `samples`, whose prepared copies are in `work_directory`."""

    samples: Sequence[Sample]
    recipe: Recipe
    work_directory: Path

    def run(self, parts: Collection[str], output_directory: Path, *, fine_tune: bool = False) -> None:
        """Write the models in use to `output_directory`, with `parts` and all that stands on them retrained.

        Nothing is written there until all is done, so an interrupted run leaves no mismatched models.
        """
        staged = self.work_directory / "models"
        shutil.rmtree(staged, ignore_errors=True)
        shutil.copytree(MODELS, staged)
        if "detector" in parts:
            self.export_lesion_network(self.train_lesion_network(), staged)
        if "image" in parts:
            self.export_image_network(self.train_image_network(), staged)
        if "landmarks" in parts:
            self.export_landmark_network(self.train_landmark_network(), staged)
        if set(parts) - set(PUBLISHED_DETECTORS):
            calibrate(self.samples, staged, self.work_directory)
        if names := [name for name in PUBLISHED_DETECTORS if name in parts]:
            from redlesion.training.published.train import PublishedMethodTrainer

            methods = PublishedMethodTrainer(
                self.samples, staged, self._get_directory("published", fine_tune), fine_tune=fine_tune
            )
            for name in names:
                methods.train(name)
        shutil.copytree(staged, output_directory, dirs_exist_ok=True)

    def train_lesion_network(self) -> nn.Module:
        teacher_config, config, labels = self.recipe.lesion_teacher, self.recipe.lesion_network, None
        if teacher_config:
            labels = self._get_directory("lesion-teacher", teacher_config) / "labels"
            teacher = self._fit_lesion_network(teacher_config, labels.parent)
            samples = lesion_training.select_training_samples(self.samples, config)
            lesion_training.write_lesion_labels(teacher, samples, self.work_directory, labels)
        network = self._fit_lesion_network(
            config, self._get_directory("detector", teacher_config, config), labels
        )
        if config.initial_weight_fraction:
            initial = lesion_training.build_lesion_network(config.encoder)
            lesion_training.interpolate_weights(network, initial, config.initial_weight_fraction)
        head_config = self.recipe.grade_heads
        directory = self._get_directory("grade-heads", teacher_config, config, head_config)
        network = cast(LesionNetwork, network)
        train_grade_heads(network, head_config, self.samples, self.work_directory, directory)
        return self._compress_lesion_network(network, directory)

    def train_image_network(self) -> nn.Module:
        config = self.recipe.image_network
        network, directory = image_training.build_image_network(config), self._get_directory("image", config)
        trainer = Trainer(network, config.optimization, directory, self._device)
        return image_training.train_image_network(trainer, config, self.samples, self.work_directory)

    def train_landmark_network(self) -> nn.Module:
        config = self.recipe.landmark_network
        network, directory = (
            landmark_training.build_landmark_network(),
            self._get_directory("landmarks", config),
        )
        trainer = Trainer(network, config.optimization, directory, self._device)
        return landmark_training.train_landmark_network(trainer, config, self.samples, self.work_directory)

    def export_lesion_network(self, network: nn.Module, model_directory: Path) -> None:
        samples = [sample for sample in self.samples if sample.split is Split.TRAIN]
        ranks = get_ranks(network)
        card = build_card("detector", samples, describe_lesion_training(self.recipe, samples, len(ranks)))
        encoder = self.recipe.lesion_network.encoder or Card.read("detector").contract["encoder"]
        card = replace(card, contract=card.contract | {"encoder": encoder, "ranks": ranks})
        save_lesion_network(card, network, samples, model_directory, self.work_directory)

    def export_image_network(self, network: nn.Module, model_directory: Path) -> None:
        samples = [sample for sample in self.samples if sample.split is Split.TRAIN]
        card = build_card("image", samples, describe_image_training(self.recipe, samples))
        save_model(card, to_arrays(network), model_directory, export.export_image_network(network))

    def export_landmark_network(self, network: nn.Module, model_directory: Path) -> None:
        config = self.recipe.landmark_network
        samples = config.sampling.select(sample for sample in self.samples if sample.split is Split.TRAIN)
        step = f"{config.optimization.steps:,} more steps on {len(samples):,} eyes, most model-labelled."
        graph = export.export_convolutional_network(
            network, landmark_training.load_quantisation_images(samples, self.work_directory)
        )
        save_model(build_card("landmarks", samples, [step]), to_arrays(network), model_directory, graph)

    @cached_property
    def _device(self) -> torch.device:
        return get_default_device()

    def _fit_lesion_network(
        self, config: LesionConfig, directory: Path, labels: Path | None = None
    ) -> nn.Module:
        trainer = Trainer(
            lesion_training.build_lesion_network(config.encoder), config.optimization, directory, self._device
        )
        return lesion_training.train_lesion_network(
            trainer, config, self.samples, self.work_directory, labels
        )

    def _compress_lesion_network(self, network: LesionNetwork, head_directory: Path) -> LesionNetwork:
        config, heads = self.recipe.compression, self.recipe.grade_heads
        if is_within_budget(network, config):
            return network
        directory = self._get_directory("compression", head_directory.name, config)
        student = compress_lesion_network(network, config, self.samples, self.work_directory, directory)
        directories = (directory, head_directory)
        align_grade_logits(student, network, heads, self.samples, self.work_directory, directories)
        return student

    def _get_directory(self, name: str, *configs: object) -> Path:
        return get_run_directory(self.work_directory, name, self.samples, *configs)


def get_run_directory(work_directory: Path, name: str, samples: Sequence[Sample], *configs: object) -> Path:
    """Return a directory particular to the data, the configurations and the models in use."""
    data = [(s.sha256, s.split, s.grade, s.diagnoses) for s in samples]
    key = hashlib.sha256(repr((get_model_name(), data, configs)).encode()).hexdigest()[:12]
    (directory := work_directory / f"{name}-{key}").mkdir(parents=True, exist_ok=True)
    return directory


def save_lesion_network(
    card: Card, network: nn.Module, samples: Sequence[Sample], model_directory: Path, work_directory: Path
) -> None:
    """Write the weights and the int8 graph, whose ranges are set on some of the `samples` that have masks."""
    images = export.load_quantisation_images(samples, work_directory)
    save_model(
        card, to_arrays(network), model_directory, export.export_convolutional_network(network, images)
    )
