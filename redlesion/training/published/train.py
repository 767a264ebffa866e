"""Train one of the published methods, and validate it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from redlesion.detectors import load_published
from redlesion.detectors.published import haemorrhage_svm, texture_svm
from redlesion.domain.lesions import LesionKind, Settings
from redlesion.engine import Engine
from redlesion.evaluation.lesion_scoring import score_lesions
from redlesion.evaluation.samples import Sample, Split
from redlesion.grading.tradeoffs import get_tradeoffs_path
from redlesion.inference.cards import Card, save_model
from redlesion.inference.devices import resolve_device
from redlesion.inference.networks import to_arrays
from redlesion.training.cards import CARDS
from redlesion.training.published.annotated_fundi import AnnotatedFundus, load_annotated_fundi
from redlesion.training.published.config import MASK_SOURCE
from redlesion.training.published.faster_rcnn import train_faster_rcnn
from redlesion.training.published.spiral_cnn import train_spiral_cnn
from redlesion.training.published.svms import train_svm
from redlesion.training.published.two_stream import train_two_stream


class PublishedMethodTrainer:
    """Trains published methods into `model_directory`, which must already hold the core models.

    The photographs of `MASK_SOURCE` are preprocessed once for all methods.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        model_directory: Path,
        work_directory: Path,
        *,
        fine_tune: bool = False,
    ) -> None:
        self._samples, self._fine_tune = samples, fine_tune
        self._model_directory, self._work_directory = model_directory, work_directory

    def train(self, name: str) -> None:
        """Write the weights and the card of the method `name`, with its validation figures."""
        weights, figures = self._fit(name)
        save_model(replace(CARDS[name], figures=figures), weights, self._model_directory)
        for path in self._model_directory.glob(get_tradeoffs_path(self._model_directory, name, "*").name):
            path.unlink()  # its curves were measured with the earlier weights
        detector = load_published(name, self._model_directory, resolve_device())
        estimates = score_lesions([case.match_detections(detector) for case in self._validation], Settings())
        figures |= {f"validation {metric}": str(estimate) for metric, estimate in estimates.items()}
        replace(Card.read(name, self._model_directory), figures=figures).write(self._model_directory)

    @cached_property
    def _train(self) -> list[AnnotatedFundus]:
        return self._load_split(Split.TRAIN)

    @cached_property
    def _validation(self) -> list[AnnotatedFundus]:
        return self._load_split(Split.VALIDATION)

    def _load_split(self, split: Split) -> list[AnnotatedFundus]:
        samples = [s for s in self._samples if s.source == MASK_SOURCE and s.split is split]
        if not samples:
            raise ValueError(
                f"the published methods need the {split} split of {MASK_SOURCE}, which is missing"
            )
        return load_annotated_fundi(samples, Engine(models=self._model_directory))

    def _fit(self, name: str) -> tuple[dict[str, np.ndarray], dict[str, str]]:
        match name:
            case "haemorrhage-svm":
                return train_svm(
                    haemorrhage_svm.propose_regions,
                    LesionKind.HAEMORRHAGE,
                    (1, 2, 3),
                    self._train,
                    self._validation,
                )
            case "texture-svm":
                return train_svm(
                    texture_svm.propose_regions, LesionKind.MICROANEURYSM, (0,), self._train, self._validation
                )
            case "spiral-cnn":
                return to_arrays(train_spiral_cnn(self._train)), {}
            case "faster-rcnn":
                return to_arrays(train_faster_rcnn(self._train, self._work_directory)), {}
        return to_arrays(
            train_two_stream(self._samples, self._train, self._work_directory, fine_tune=self._fine_tune)
        ), {}
