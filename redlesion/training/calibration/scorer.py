"""Fit the scorer, θ, and the scores from which a mark counts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from redlesion.detectors.default.scorer import compute_features, score_peaks
from redlesion.domain.lesions import KINDS, Candidates, LesionKind, Settings
from redlesion.evaluation.matching import MatchedCandidates
from redlesion.metrics.detection import compute_froc
from redlesion.training.calibration.weights import balance_groups, compute_weighted_quantile
from redlesion.training.data.prepared import read_copy
from redlesion.training.predictions import Prediction

Scorer = Mapping[str, np.ndarray]

_THETAS = np.arange(15, 91, 5) / 100
_MIN_CLASS_COUNT = 10  # true and false peaks of a kind, below which its model is not fitted
_MASK_LEVEL = 64  # of 255, since the smallest lesions cover less than half of a working pixel
_FALSE_CONFIDENT_RATE = 0.03  # of healthy photographs, for each kind


@dataclass(frozen=True)
class MatchedPrediction:
    """A prediction with its photograph's lesion masks in the working frame; a healthy eye has none."""

    prediction: Prediction
    masks: Sequence[np.ndarray]

    @classmethod
    def load(cls, prediction: Prediction, work_directory: Path) -> "MatchedPrediction":
        if prediction.sample.masks is None:
            return cls(prediction, [np.zeros((1, 1), bool)] * len(KINDS))
        copy = read_copy(prediction.sample, work_directory)
        planes = np.moveaxis(copy.decode_target(), 2, 0)
        return cls(
            prediction, [copy.fundus.frame.warp_to_original(plane.copy()) > _MASK_LEVEL for plane in planes]
        )

    def match(self, candidates: Candidates) -> MatchedCandidates:
        image = self.prediction.image
        return MatchedCandidates.from_masks(candidates, self.masks, image.field_diameter, image.field_width)


def score_prediction(prediction: Prediction, scorer: Scorer) -> Candidates:
    return score_peaks(prediction.lesion.peaks, prediction.image.field_diameter, scorer)


def fit_scorer(items: Sequence[MatchedPrediction], previous: Scorer) -> dict[str, np.ndarray]:
    """Fit a logistic model for each kind. A kind with too few examples keeps its model from `previous`."""
    parts = []
    for item, weight in zip(items, _weigh_photographs(items) * len(items), strict=True):
        peaks = item.prediction.lesion.peaks
        best = peaks.outlines[peaks.best]
        features = compute_features(peaks, item.prediction.image.field_diameter)
        parts.append((features, best.kinds, item.match(best).hits > 0, np.full(len(best), weight)))
    features, kinds, is_true, weights = (np.concatenate(column) for column in zip(*parts, strict=True))

    scorer = {name: array.copy() for name, array in previous.items()}
    for kind in KINDS:
        rows = kinds == kind.channel
        if np.bincount(is_true[rows], minlength=2).min() >= _MIN_CLASS_COUNT:
            scaler = StandardScaler().fit(features[rows])
            model = LogisticRegression(C=0.3, max_iter=500)
            model.fit(scaler.transform(features[rows]), is_true[rows], weights[rows])
            scorer["weights"][kind.channel] = slopes = model.coef_[0] / scaler.scale_
            scorer["intercepts"][kind.channel] = model.intercept_[0] - slopes @ scaler.mean_
    return scorer


def choose_settings(matches: Sequence[MatchedCandidates]) -> Settings:
    """Return the θ of each kind with the best F1 score."""
    theta = {}
    for kind in KINDS:
        scores = [each.collect_scores(kind.channel, each.compute_keep_mask(Settings())) for each in matches]
        false_positives, recall = compute_froc(scores, _THETAS)
        lesion_count = np.mean([each.lesion_count for each in scores])
        f_score = 2 * recall * lesion_count / (lesion_count + recall * lesion_count + false_positives + 1e-9)
        theta[kind] = float(_THETAS[np.convolve(f_score, (1, 2, 1), "same").argmax()])  # smoothed over θ
    return Settings(theta)


def choose_confident_scores(
    healthy: Sequence[Prediction], scorer: Scorer, settings: Settings
) -> dict[LesionKind, float]:
    """Return each kind's lowest score, θ or more, that few `healthy` photographs reach."""
    candidates, sources = (
        [score_prediction(each, scorer) for each in healthy],
        [p.sample.source for p in healthy],
    )
    confident = {}
    for kind in KINDS:
        highest = [each.filter_by_kind(kind).scores.max(initial=0) for each in candidates]
        score = compute_weighted_quantile(highest, sources, 1 - _FALSE_CONFIDENT_RATE)
        confident[kind] = max(settings.theta[kind], round(score + 0.005, 2))
    return confident


def _weigh_photographs(items: Sequence[MatchedPrediction]) -> np.ndarray:
    return balance_groups([item.prediction.sample.source for item in items])
