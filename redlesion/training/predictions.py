"""The networks' predictions for held-out photographs, cached so that calibration runs no network."""

import pickle
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from redlesion.detectors import default
from redlesion.detectors.default import LesionPredictions
from redlesion.evaluation.degradation import FAULT_STRENGTHS, apply_fault
from redlesion.evaluation.samples import Sample
from redlesion.image_model import inspector
from redlesion.image_model.predictions import ImagePredictions, predict_image
from redlesion.imaging.fundus import Fundus, normalise_fundus
from redlesion.inference.cards import Card
from redlesion.inference.devices import get_worker_count, resolve_device
from redlesion.inference.runtimes import Runtime
from redlesion.training.data.prepared import read_copy
from redlesion.training.files import open_atomically

_Predictors = dict[Path, Callable[[Fundus], Any]]
"""Each prediction function, by the directory that caches its results."""


@dataclass(frozen=True)
class ImagePrediction:
    """For the prepared copy of `sample` or, if `is_degraded`, for that with a simulated fault."""

    sample: Sample
    is_degraded: bool
    image: ImagePredictions


@dataclass(frozen=True)
class Prediction(ImagePrediction):
    lesion: LesionPredictions


class PredictionCache:
    """Runs the networks in `model_directory`, and keeps their results under their checksums."""

    def __init__(self, model_directory: Path, work_directory: Path) -> None:
        runtime, self._work_directory = Runtime(resolve_device()), work_directory
        lesion_network = default.load_network(model_directory, runtime)
        image_networks = inspector.load_networks(model_directory, runtime)

        def get_cache_directory(*names: str) -> Path:
            key = "-".join(Card.read(name, model_directory).sha256[:12] for name in names)
            return work_directory / f"predictions-{key}"

        self._image: _Predictors = {
            get_cache_directory("image", "landmarks"): partial(predict_image, *image_networks)
        }
        self._lesion: _Predictors = {
            get_cache_directory("detector"): lambda f: default.run_network(lesion_network, f).predictions
        }

    def predict(self, samples: Sequence[Sample], *, degraded: bool = False) -> list[Prediction]:
        rows = self._load_or_compute(samples, degraded, self._image | self._lesion)
        return [Prediction(*row) for row in rows]

    def predict_images(self, samples: Sequence[Sample]) -> list[ImagePrediction]:
        """Like `predict`, without the lesion network, which takes most of the time."""
        return [ImagePrediction(*row) for row in self._load_or_compute(samples, False, self._image)]

    def predict_lesions(self, samples: Sequence[Sample]) -> list[LesionPredictions]:
        """Like `predict`, with the lesion network alone."""
        return [lesion for _, _, lesion in self._load_or_compute(samples, False, self._lesion)]

    def _load_or_compute(
        self, samples: Sequence[Sample], degraded: bool, predictors: _Predictors
    ) -> list[tuple]:
        def load_or_compute_row(sample: Sample) -> tuple:
            fundus, results = None, []
            for directory, predict in predictors.items():
                path = directory / f"{sample.sha256}{'-degraded' * degraded}.pickle"
                if not path.exists():
                    fundus = fundus or self._load_fundus(sample, degraded)
                    with open_atomically(path) as stream:
                        pickle.dump(predict(fundus), stream)
                results.append(pickle.loads(path.read_bytes()))
            return sample, degraded, *results

        with ThreadPoolExecutor(get_worker_count()) as pool:
            return list(tqdm(pool.map(load_or_compute_row, samples), "predict", len(samples), mininterval=20))

    def _load_fundus(self, sample: Sample, degraded: bool) -> Fundus:
        copy = read_copy(sample, self._work_directory)
        if not degraded:
            return copy.fundus
        generator, field = sample.create_generator(1), copy.fundus.field
        fault = str(generator.choice(list(FAULT_STRENGTHS)))
        strength = generator.choice(FAULT_STRENGTHS[fault])
        return normalise_fundus(apply_fault(copy.photograph, field, fault, strength), field)
