"""Fundus to scored lesion candidates: the default detector and the published methods."""

import importlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from redlesion.domain.lesions import Candidates
from redlesion.paths import MODELS

if TYPE_CHECKING:
    from redlesion.domain.scene import Scene
    from redlesion.imaging.fundus import Fundus

PUBLISHED_DETECTORS = ("two-stream", "spiral-cnn", "haemorrhage-svm", "texture-svm", "faster-rcnn")

ProgressCallback = Callable[[float, str], None]
"""Called with the completed fraction in [0, 1] and the name of the next step."""


def ignore_progress(fraction: float, step: str) -> None:
    """A `ProgressCallback` that does nothing."""


class DetectorUnavailableError(Exception):
    """A detector cannot be loaded. The message names the missing requirement."""


class Detector(Protocol):
    def detect(self, fundus: "Fundus", scene: "Scene", progress: ProgressCallback) -> Candidates:
        """Return all candidates, with scores in [0, 1] and coordinates in original-image pixels."""


def list_detectors(model_directory: Path = MODELS) -> list[str]:
    """Return "default", then the published detectors that have a card in `model_directory`."""
    return ["default", *(name for name in PUBLISHED_DETECTORS if (model_directory / f"{name}.json").exists())]


def load_published(name: str, model_directory: Path, device: str) -> Detector:
    """Load a published detector.

    Args:
        name: One of `PUBLISHED_DETECTORS`.
        model_directory: The directory with its card and weights.
        device: A PyTorch device name, such as "cpu".

    Raises:
        UnavailableError: If `name` is unknown or its weights are missing.
    """
    import torch

    if name not in list_detectors(model_directory)[1:]:
        raise DetectorUnavailableError(
            f"there is no detector {name!r}; choose from {', '.join(list_detectors(model_directory))}"
        )
    return importlib.import_module(f"{__name__}.published.{name.replace('-', '_')}").load_detector(
        model_directory, torch.device(device)
    )
