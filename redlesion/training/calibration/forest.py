"""Fit the forests, and predict each photograph with forests that have not seen its patient."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import GroupKFold

from redlesion.domain.analysis import Assessment
from redlesion.domain.lesions import Candidates, Settings
from redlesion.domain.scene import Scene
from redlesion.evaluation.samples import Sample
from redlesion.grading.assess import QUESTIONS, Thresholds, assess_predictions
from redlesion.grading.features import (
    add_lesion_evidence,
    compute_features,
    get_feature_names,
    get_monotonic_direction,
    is_used_for_grade,
)
from redlesion.grading.forest import flatten_forests, predict_forests
from redlesion.grading.selection import split_by_score
from redlesion.image_model.gate import ImageThresholds, build_scene
from redlesion.imaging.photograph import UnreadableError
from redlesion.training.calibration.scorer import Scorer, score_prediction
from redlesion.training.calibration.weights import balance_groups
from redlesion.training.configs import FOREST
from redlesion.training.datasets import get_training_grade
from redlesion.training.predictions import Prediction

Forest = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class GradedScene:
    """What the engine makes of a graded photograph before the forest."""

    sample: Sample
    is_degraded: bool
    grade: int
    candidates: Candidates
    lesions: Candidates
    scene: Scene
    features: np.ndarray


@dataclass(frozen=True)
class OutOfFoldPrediction:
    case: GradedScene
    forest: Forest
    probabilities: np.ndarray

    def assess(self, thresholds: Thresholds) -> Assessment:
        return assess_predictions(self.probabilities, self.case.lesions, self.case.scene, thresholds)


def build_graded_scenes(
    predictions: Sequence[Prediction], scorer: Scorer, settings: Settings, thresholds: ImageThresholds
) -> list[GradedScene]:
    """Leave out photographs with no grade, and those that the gate rejects."""
    cases = []
    for prediction in (each for each in predictions if get_training_grade(each.sample) >= 0):
        try:
            scene = build_scene(prediction.image, thresholds)
        except UnreadableError:
            continue
        candidates = score_prediction(prediction, scorer)
        lesions, faint = split_by_score(candidates, settings, scene.field_diameter)
        scene = add_lesion_evidence(scene, prediction.lesion, lesions, faint)
        features = np.array(list(compute_features(lesions, scene).values()), np.float32)
        sample, grade = prediction.sample, get_training_grade(prediction.sample)
        cases.append(GradedScene(sample, prediction.is_degraded, grade, candidates, lesions, scene, features))
    return cases


def build_training_table(cases: Sequence[GradedScene]) -> dict[str, np.ndarray]:
    """Return the features, grades and weights that the forests are fitted on.

    Referable eyes weigh the same as the others in each source: the sources' own prevalences, 30% to 80%,
    would otherwise shift the threshold with the camera.
    """
    cases = _drop_weaker_fields([c for c in cases if not (c.is_degraded or c.scene.quality.problems)])
    weights = balance_groups(
        [(case.sample.source, case.grade >= 2) for case in cases], FOREST.source_exponent
    )
    return {
        "training_features": np.array([case.features for case in cases]).reshape(
            -1, len(get_feature_names())
        ),
        "training_grades": np.array([case.grade for case in cases], np.uint8),
        "training_weights": weights.astype(np.float32),
    }


def _drop_weaker_fields(cases: Sequence[GradedScene]) -> list[GradedScene]:
    """Keep one photograph of each referable eye: the eye's grade may not show in its other fields."""
    strongest: dict[object, GradedScene] = {}
    for case in sorted(cases, key=lambda case: case.scene.evidence.lesion_grade_logits[1]):
        is_shared = case.grade >= 2 and case.sample.patient and case.sample.eye
        strongest[(case.sample.group, case.sample.eye, case.grade) if is_shared else id(case)] = case
    return list(strongest.values())


def fit_forests(table: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return one monotonic forest for each of `QUESTIONS` as plain arrays, together with `table`."""
    features, grades, weights = (table[f"training_{name}"] for name in ("features", "grades", "weights"))
    forests = []
    for lowest, cut, highest in QUESTIONS:
        rows = (grades >= lowest) & (grades <= highest)
        forest = RandomForestRegressor(
            FOREST.tree_count,
            min_samples_leaf=FOREST.min_samples_leaf,
            max_features=FOREST.max_features,
            monotonic_cst=list(map(get_monotonic_direction, get_feature_names())),
            random_state=0,
        )
        is_used = [is_used_for_grade(name, cut) for name in get_feature_names()]
        forests.append(forest.fit(np.where(is_used, features[rows], 0), grades[rows] >= cut, weights[rows]))
    return flatten_forests(forests) | dict(table)


def predict_out_of_fold(cases: Sequence[GradedScene]) -> list[OutOfFoldPrediction]:
    groups, predictions = [case.sample.group for case in cases], []
    for fitted, held_out in GroupKFold(FOREST.fold_count).split(groups, groups=groups):
        forest = fit_forests(build_training_table([cases[index] for index in fitted]))
        predictions += [
            OutOfFoldPrediction(cases[i], forest, predict_forests(forest, cases[i].features))
            for i in held_out
        ]
    return predictions
