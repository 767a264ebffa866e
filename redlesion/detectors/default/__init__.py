"""The default detector: the lesion network's maps, their peaks, and a scorer that calibrates each peak."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import logsumexp

from redlesion.detectors import ProgressCallback
from redlesion.detectors.default import scorer
from redlesion.detectors.default.grade_logits import combine_grade_logits
from redlesion.detectors.default.hot_pixels import suppress_hot_pixels
from redlesion.detectors.default.maps import Maps
from redlesion.detectors.default.peaks import Peaks, find_peaks
from redlesion.domain.lesions import KINDS, Candidates, LesionKind, Settings
from redlesion.domain.scene import Region, Scene
from redlesion.imaging.fundus import PREPROCESSING, Fundus
from redlesion.inference.cards import Card
from redlesion.inference.regions import find_regions
from redlesion.inference.runtimes import Network, Runtime

if TYPE_CHECKING:
    from torch import nn

CONTRACT = {
    "kinds": [kind.value for kind in KINDS],
    "outputs": ["lesion logits", "cell grade logits", "pooled grade logits"],
    "preprocessing": PREPROCESSING,
}

GRADE_STRIDE = 32
"""Working pixels between the grade head's cells."""


@dataclass(frozen=True)
class LesionPredictions:
    """What grading needs of the lesion network.

    Attributes:
        grade_logits: Of mild or worse, moderate or worse, severe or worse, and proliferative.
        grade_regions: Where the evidence of retinopathy lies, the strongest first.
    """

    peaks: Peaks
    grade_logits: tuple[float, ...]
    grade_regions: tuple[Region, ...]


@dataclass(frozen=True)
class Detection:
    """The lesion network's output for one photograph."""

    predictions: LesionPredictions
    maps: Maps
    fundus: Fundus

    def compute_probabilities(self, kind: LesionKind) -> np.ndarray:
        """Return one kind's map, as float32 at the photograph's size."""
        return self.fundus.frame.warp_to_original(self.maps.compute_probabilities(kind))


class DefaultDetector:
    """`settings` is the operating point."""

    def __init__(self, directory: Path, runtime: Runtime) -> None:
        self._network = load_network(directory, runtime)
        card = Card.read("scorer", directory, scorer.CONTRACT)
        self._scorer, self.settings = card.load_weights(directory), Settings.from_dict(card.operating_point)

    def detect(self, fundus: Fundus, scene: Scene, progress: ProgressCallback) -> Candidates:
        return self.detect_with_maps(fundus)[0]

    def detect_with_maps(self, fundus: Fundus) -> tuple[Candidates, Detection]:
        detection = run_network(self._network, fundus)
        return scorer.score_peaks(detection.predictions.peaks, fundus.field.diameter, self._scorer), detection


def load_network(directory: Path, runtime: Runtime) -> Network:
    card = Card.read("detector", directory, CONTRACT)

    def build_network() -> "nn.Module":
        from redlesion.detectors.default.network import LesionNetwork

        return LesionNetwork.from_contract(card.contract)

    return runtime.load(card, directory, build_network)


def run_network(network: Network, fundus: Fundus) -> Detection:
    lesion_logits, cell_logits, pooled_logits = network(fundus.equalised)
    maps = Maps(lesion_logits)
    predictions = LesionPredictions(
        suppress_hot_pixels(find_peaks(maps, fundus.mask, fundus.frame), fundus),
        combine_grade_logits(cell_logits, pooled_logits),
        find_regions(logsumexp(cell_logits[..., :2], axis=2), np.full(2, 0.5), GRADE_STRIDE, fundus),
    )
    return Detection(predictions, maps, fundus)
