"""The calibration stage: from two exported networks to a complete directory of models."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from redlesion.detectors import default
from redlesion.domain.lesions import KINDS
from redlesion.evaluation.samples import Sample, Split
from redlesion.inference.cards import Card, save_model
from redlesion.training.calibration import figures, forest, scorer
from redlesion.training.calibration.grade_thresholds import choose_grade_thresholds
from redlesion.training.calibration.image_thresholds import choose_image_thresholds
from redlesion.training.cards import build_card
from redlesion.training.datasets import get_training_grade, is_lesion_free
from redlesion.training.predictions import PredictionCache

_DEGRADED_COUNT = 240  # healthy eyes, which show how diseased a fault can make one look


def calibrate(samples: Sequence[Sample], model_directory: Path, work_directory: Path) -> None:
    """Fit everything that stands on the networks, on the validation split, and write it beside them."""
    held_out = [sample for sample in samples if sample.split is Split.VALIDATION]
    cache = PredictionCache(model_directory, work_directory)
    images = cache.predict_images(held_out)
    originals = cache.predict(_select_for_grading(held_out))
    degraded = cache.predict(_select_for_degradation(held_out), degraded=True)
    predictions = originals + degraded

    image_thresholds = choose_image_thresholds([*images, *degraded])
    card = Card.read("image", model_directory)
    card = replace(
        card, operating_point=asdict(image_thresholds), figures=figures.describe_image_network(images)
    )
    card.write(model_directory)
    card = Card.read("detector", model_directory)
    replace(card, figures=figures.describe_lesion_network(originals)).write(model_directory)

    masked = [
        scorer.MatchedPrediction.load(p, work_directory) for p in originals if p.sample.masks is not None
    ]
    healthy = [p for p in originals if is_lesion_free(p.sample)]
    negatives = [scorer.MatchedPrediction.load(p, work_directory) for p in healthy]
    weights = scorer.fit_scorer(masked + negatives, _build_identity_scorer())
    matches = [item.match(scorer.score_prediction(item.prediction, weights)) for item in masked]
    settings = scorer.choose_settings(matches)
    recipe = f"Fitted on {len(masked)} held-out photographs with masks and {len(healthy)} of healthy eyes."
    card = build_card("scorer", [item.prediction.sample for item in masked + negatives], [recipe])
    card = replace(card, operating_point=settings.to_dict(), figures=figures.describe_scorer(matches))
    save_model(card, weights, model_directory)

    cases = forest.build_graded_scenes(predictions, weights, settings, image_thresholds)
    out_of_fold = forest.predict_out_of_fold(cases)
    thresholds = choose_grade_thresholds(
        out_of_fold, scorer.choose_confident_scores(healthy, weights, settings)
    )
    table = forest.build_training_table(cases)
    recipe = (
        f"Fitted on {len(table['training_grades']):,} graded photographs of the validation split. "
        "The thresholds are chosen on out-of-fold predictions, by patient."
    )
    card = build_card("forest", [case.sample for case in cases], [recipe])
    card = replace(card, operating_point=asdict(thresholds), figures=figures.describe_forest(out_of_fold))
    save_model(card, forest.fit_forests(table), model_directory)


def _select_for_grading(samples: Sequence[Sample]) -> list[Sample]:
    return [sample for sample in samples if sample.masks is not None or get_training_grade(sample) >= 0]


def _select_for_degradation(samples: Sequence[Sample]) -> list[Sample]:
    return sorted(filter(is_lesion_free, samples), key=lambda sample: sample.sha256)[:_DEGRADED_COUNT]


def _build_identity_scorer() -> dict[str, np.ndarray]:
    """Return the scorer that keeps each peak's own logit, which is its first feature."""
    weights = np.zeros((len(KINDS), len(default.scorer.CONTRACT["features"])))
    weights[:, 0] = 1
    return {"weights": weights, "intercepts": np.zeros(len(KINDS))}
