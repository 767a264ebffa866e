"""Tune the models in use to a clinic's own masks."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from redlesion.detectors.default import CONTRACT
from redlesion.domain.lesions import Settings
from redlesion.evaluation.samples import Sample, Split, hash_to_unit_interval
from redlesion.image_model.gate import ImageThresholds
from redlesion.inference.cards import Card, save_model
from redlesion.inference.networks import get_default_device
from redlesion.paths import MODELS
from redlesion.training import lesion_training
from redlesion.training.calibration import forest, scorer
from redlesion.training.configs import LesionConfig
from redlesion.training.datasets import is_lesion_free
from redlesion.training.pipeline import get_run_directory, save_lesion_network
from redlesion.training.predictions import PredictionCache
from redlesion.training.trainer import Trainer

_VALIDATION_FRACTION = 0.3
_MAX_CLINIC_WEIGHT = 0.5  # in the forests, against 1 for all the public photographs


def tune(
    samples: Sequence[Sample], config: LesionConfig, output_directory: Path, work_directory: Path
) -> None:
    """Tune the lesion network's decoder on some of `samples`, and refit the scorer and forests on the rest.

    The encoder is frozen, so the grade logits that the forests know keep their meaning.

    Args:
        samples: A clinic's photographs, as `prepare` returned them.
    """
    samples = _assign_splits(samples)
    training = lesion_training.select_training_samples(samples, config)
    card = Card.read("detector", contract=CONTRACT)
    directory = get_run_directory(work_directory, "tuned", samples, config, _get_mask_times(samples))
    network = lesion_training.build_lesion_network(None).to(device := get_default_device())
    lesion_training.write_lesion_labels(network, training, work_directory, directory / "labels")
    network.freeze_encoder()
    trainer = Trainer(network, config.optimization, directory, device)
    tuned = lesion_training.train_lesion_network(
        trainer, config, samples, work_directory, directory / "labels"
    )

    staged = shutil.copytree(MODELS, directory / "models", dirs_exist_ok=True)
    step = (
        f"Then its decoder was tuned for {trainer.step} steps on {len(training)} of a clinic's photographs."
    )
    save_lesion_network(_add_clinic_step(card, step), tuned, training, staged, work_directory)
    _refit([sample for sample in samples if sample.split is Split.VALIDATION], staged, work_directory)
    shutil.copytree(staged, output_directory, dirs_exist_ok=True)


def _assign_splits(samples: Sequence[Sample]) -> list[Sample]:
    """Hold out a fraction of the patients with masks, and all patients who have only grades."""
    groups = sorted({sample.group for sample in samples if sample.masks}, key=hash_to_unit_interval)
    if not groups:
        raise ValueError("tuning needs photographs with lesion masks, and the directory has none")
    training = set(groups[int(len(groups) * _VALIDATION_FRACTION) :])
    training |= {s.group for s in samples if s.healthy and hash_to_unit_interval(s.group) > 0.5} - set(groups)
    return [replace(s, split=Split.TRAIN if s.group in training else Split.VALIDATION) for s in samples]


def _get_mask_times(samples: Sequence[Sample]) -> list[float]:
    return [path.stat().st_mtime for sample in samples for path in (sample.masks or {}).values()]


def _refit(held_out: Sequence[Sample], model_directory: Path, work_directory: Path) -> None:
    """θ and the grade thresholds stay: `redlesion calibrate` fits a clinic's referral threshold."""
    predictions = PredictionCache(model_directory, work_directory).predict(held_out)
    card = Card.read("scorer", model_directory)
    weights = card.load_weights(model_directory)
    annotated = [p for p in predictions if is_lesion_free(p.sample) or p.sample.has_complete_masks]
    if annotated:
        weights = scorer.fit_scorer(
            [scorer.MatchedPrediction.load(p, work_directory) for p in annotated], weights
        )
    step = (
        f"Then refitted, for each kind with enough examples, on {len(annotated)} of a clinic's photographs."
    )
    save_model(_add_clinic_step(card, step), weights, model_directory)

    thresholds = ImageThresholds(**Card.read("image", model_directory).operating_point)
    cases = forest.build_graded_scenes(
        predictions, weights, Settings.from_dict(card.operating_point), thresholds
    )
    card = Card.read("forest", model_directory)
    public, clinic = card.load_weights(model_directory), forest.build_training_table(cases)
    count = len(clinic["training_grades"])
    clinic["training_weights"] *= min(_MAX_CLINIC_WEIGHT, 2 * count / len(public["training_grades"]))
    table = {
        name: np.concatenate([public[name], rows.astype(public[name].dtype)]) for name, rows in clinic.items()
    }
    step = f"Then fitted again, with {count} of a clinic's graded photographs added."
    save_model(_add_clinic_step(card, step), forest.fit_forests(table), model_directory)


def _add_clinic_step(card: Card, step: str) -> Card:
    return replace(
        card, data=[*card.data, "A clinic's own photographs"], recipe=[*card.recipe, step], figures={}
    )
