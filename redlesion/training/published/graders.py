"""Compare the Faster R-CNN paper's four graders with ours, on the paper's task: moderate or worse.

They are fitted here, on one source's training photographs, and are not shipped.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import torch
from scipy.spatial.distance import pdist
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC
from torch import Tensor, nn
from torch.nn import functional

from redlesion.domain.lesions import Candidates
from redlesion.domain.rules import is_referable
from redlesion.evaluation.grade_scoring import score_referrals
from redlesion.evaluation.predictions import CachedPredictor
from redlesion.evaluation.samples import Sample, Split, hash_to_unit_interval
from redlesion.evaluation.sections import Section
from redlesion.imaging.fundus import normalise_fundus
from redlesion.inference.networks import create_conv_bn, get_default_device, to_input_tensor
from redlesion.metrics.intervals import estimate_proportion
from redlesion.training.published.config import GRADE_SOURCE
from redlesion.training.published.fitting import fit_network
from redlesion.training.trainer import OptimizationConfig

PAPER_RATIO = 0.258
"""The percentage of the retina covered by lesions above which the paper calls an eye moderate or worse."""

_FEATURE_TRAINING_COUNT = 120
_CNN_CONFIG = OptimizationConfig(steps=600, batch_size=12, learning_rate=2e-3)
_THUMBNAIL_SIDE = 256


def compute_paper_features(lesions: Candidates, field_diameter: float) -> list[float]:
    """The lesions' area in per cent of the field, their greatest distance, mean class and mean score."""
    if not len(lesions):
        return [0.0] * 4
    area = 100 * lesions.areas.sum() / (np.pi * field_diameter**2 / 4)
    distance = pdist(lesions.points).max(initial=0) / field_diameter
    return [float(value) for value in (area, distance, (~lesions.red).mean(), lesions.scores.mean())]


def create_plain_cnn() -> nn.Sequential:
    """Convolutions with normalisation, each pooled 3 × 3 at a stride of 2, from random weights."""
    widths = (3, 16, 32, 48, 64, 64)
    blocks = [
        layer
        for inputs, outputs in pairwise(widths)
        for layer in (create_conv_bn(inputs, outputs), nn.ReLU(), nn.MaxPool2d(3, 2))
    ]
    return nn.Sequential(*blocks, nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(widths[-1], 1))


def compare_graders(
    predictor: CachedPredictor, samples: Sequence[Sample], work_directory: Path
) -> Iterator[Section]:
    """Yield each grader's accuracy, sensitivity and specificity on the test split of `GRADE_SOURCE`."""
    ordered = sorted(
        (s for s in samples if s.source == GRADE_SOURCE), key=lambda s: hash_to_unit_interval(s.name)
    )
    train = [sample for sample in ordered if sample.split is not Split.TEST]
    test = [sample for sample in ordered if sample.split is Split.TEST]
    if not train or not test:
        raise ValueError(f"the graders are compared on the source {GRADE_SOURCE}, which is missing")
    train_labels, test_labels = (np.array([is_referable(s.grade) for s in part]) for part in (train, test))
    fitted_on = (
        _extract_features(predictor, train[:_FEATURE_TRAINING_COUNT]),
        train_labels[:_FEATURE_TRAINING_COUNT],
    )
    features = _extract_features(predictor, test)
    decisions = {
        "area ratio": features[:, 0] > PAPER_RATIO,
        "four-feature forest": RandomForestClassifier(200, random_state=0).fit(*fitted_on).predict(features),
        "linear SVM": make_pipeline(MinMaxScaler(), SVC(kernel="linear", C=10))
        .fit(*fitted_on)
        .predict(features),
        "plain CNN": _predict_with_cnn(train, train_labels, test, work_directory),
        "ours": [prediction.is_referred for prediction in predictor.predict_all(test)],
    }
    for name, referred in decisions.items():
        accuracy = estimate_proportion(test_labels == referred)
        referral = score_referrals(list(zip(test_labels, referred, strict=True)))
        yield Section(f"grader: {name}", {"accuracy": accuracy} | referral)


def _extract_features(predictor: CachedPredictor, samples: Sequence[Sample]) -> np.ndarray:
    analyses = (prediction.analysis for prediction in predictor.predict_all(samples, "faster-rcnn"))
    return np.array(
        [compute_paper_features(a.lesions, a.scene.field_diameter if a.scene else 1) for a in analyses]
    )


def _load_thumbnails(samples: Sequence[Sample]) -> np.ndarray:
    """Return `(n, side, side, 3)` uint8 crops of the field, each scaled to the same mean brightness."""
    fields = (normalise_fundus(sample.load_photograph()).colour for sample in samples)
    thumbnails = (cv2.resize(field, (_THUMBNAIL_SIDE,) * 2, interpolation=cv2.INTER_AREA) for field in fields)
    return np.stack([cv2.convertScaleAbs(image, alpha=80 / max(image.mean(), 1)) for image in thumbnails])


def _predict_with_cnn(
    train: Sequence[Sample], labels: np.ndarray, test: Sequence[Sample], work_directory: Path
) -> np.ndarray:
    torch.manual_seed(0)
    images, network, device = _load_thumbnails(train), create_plain_cnn(), get_default_device()

    def compute_loss(generator: np.random.Generator) -> Tensor:
        rows = generator.integers(len(images), size=_CNN_CONFIG.batch_size)
        batch = images[rows][:, :: generator.choice([-1, 1]), :: generator.choice([-1, 1])].copy()
        logits = network(to_input_tensor(batch, device, torch.float32))[:, 0].float()
        return functional.binary_cross_entropy_with_logits(logits, logits.new_tensor(labels[rows]))

    average = fit_network(network, _CNN_CONFIG, work_directory / "plain-cnn", compute_loss)
    with torch.inference_mode():
        return average(to_input_tensor(_load_thumbnails(test), device, torch.float32))[:, 0].cpu().numpy() > 0
