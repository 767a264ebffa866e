"""Measure what a clinic gains from its camera's blemish map and from its own referral threshold."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from redlesion.evaluation.cameras import apply_blemish_maps, build_graded_eye, group_by_camera
from redlesion.evaluation.figures import Estimates
from redlesion.evaluation.grade_scoring import score_photographs
from redlesion.evaluation.predictions import Prediction
from redlesion.evaluation.samples import hash_to_unit_interval
from redlesion.evaluation.sections import Section
from redlesion.grading.assess import Grader, apply_camera_settings
from redlesion.grading.calibration import DEFAULT_SENSITIVITY_TARGET, Calibration, CameraSample
from redlesion.imaging.fingerprint import Fingerprint

MAX_GRADED_COUNT = 200
"""The number of graded photographs that a clinic is assumed to have."""

_FOLD_COUNT = 10
_METRICS = (
    "sensitivity",
    "specificity",
    "healthy eyes graded none",
    "missed, severe",
    "missed, proliferative",
)


def score_camera_fitting(predictions: Sequence[Prediction], grader: Grader) -> Iterator[Section]:
    """Score one source as shipped, without blemishes, and with each camera's proposed threshold.

    Blemishes need no labels, so all photographs contribute. Thresholds are cross-validated by patient:
    a photograph is scored at the threshold that the other folds propose.
    """
    shuffled = sorted(predictions, key=lambda prediction: hash_to_unit_interval(prediction.sample.name))
    without_blemishes = [prediction for prediction in shuffled if prediction.analysis.scene is None]
    fitted = list(without_blemishes)
    for camera, camera_predictions in group_by_camera(shuffled).items():
        regraded = apply_blemish_maps(camera_predictions, camera)
        without_blemishes += regraded
        fitted += _apply_cross_validated_thresholds(regraded, camera, grader)
    stages = {"as shipped": shuffled, "without blemishes": without_blemishes, "fitted": fitted}
    estimates: Estimates = {}
    for stage, stage_predictions in stages.items():
        scores = score_photographs(stage_predictions)
        estimates |= {f"{metric}, {stage}": scores[metric] for metric in _METRICS if metric in scores}
    if estimates:
        yield Section(f"{predictions[0].sample.source}, fitted to the camera", estimates)


def _apply_cross_validated_thresholds(
    predictions: Sequence[Prediction], camera: Fingerprint, grader: Grader
) -> Iterator[Prediction]:
    def get_fold(prediction: Prediction) -> int:
        return int(_FOLD_COUNT * hash_to_unit_interval(prediction.sample.group or prediction.sample.name))

    eyes = [
        (get_fold(p), build_graded_eye(grader, p, "")) for p in predictions if p.reference_grade is not None
    ]
    thresholds = {}
    for fold in set(map(get_fold, predictions)):
        others = tuple(eye for eye_fold, eye in eyes if eye_fold != fold)[:MAX_GRADED_COUNT]
        sample = CameraSample(camera, "", "", others)
        thresholds[fold] = Calibration(sample, DEFAULT_SENSITIVITY_TARGET, grader.thresholds.refer).proposal
    for prediction in predictions:
        assert prediction.analysis.scene
        settings = replace(prediction.analysis.scene.camera, threshold=thresholds[get_fold(prediction)])
        yield replace(prediction, analysis=apply_camera_settings(prediction.analysis, settings))
