"""Treat predictions as a clinic's stored results are treated: by camera, and without its blemishes."""

from collections.abc import Sequence
from dataclasses import replace

from redlesion.domain.scene import CameraSettings
from redlesion.evaluation.predictions import Prediction
from redlesion.grading.assess import Grader, apply_camera_settings
from redlesion.grading.blemishes import WINDOW_SIZE, Observation, filter_occupied_regions, find_blemishes
from redlesion.grading.calibration import GradedEye, score_eye
from redlesion.imaging.fingerprint import Fingerprint


def group_by_camera(predictions: Sequence[Prediction]) -> dict[Fingerprint, list[Prediction]]:
    """Group the photographs that were not rejected. The largest group comes first."""
    cameras: dict[Fingerprint, list[Prediction]] = {}
    for prediction in predictions:
        width, height, scene = (
            prediction.analysis.width,
            prediction.analysis.height,
            prediction.analysis.scene,
        )
        if width and height and scene:
            data = prediction.sample.path.read_bytes()
            fingerprint = Fingerprint.from_header(data, width, height, scene.field_diameter)
            camera = next((known for known in cameras if known.matches(fingerprint)), fingerprint)
            cameras.setdefault(camera, []).append(prediction)
    return dict(sorted(cameras.items(), key=lambda item: -len(item[1])))


def apply_blemish_maps(predictions: Sequence[Prediction], camera: Fingerprint) -> list[Prediction]:
    """Regrade one camera's photographs, each with a map made from at most `WINDOW_SIZE` of them."""
    observations = [
        Observation.from_candidates(p.sample.group or p.sample.name, p.analysis.candidates, p.analysis.scene)
        for p in predictions
        if p.analysis.scene
    ]
    regraded = []
    for start in range(0, len(observations), WINDOW_SIZE):
        window = observations[: start + WINDOW_SIZE][-WINDOW_SIZE:]
        regions = [blemish.region for blemish in find_blemishes(window, camera.aperture)]
        for prediction in predictions[start : start + WINDOW_SIZE]:
            settings = CameraSettings(filter_occupied_regions(regions, prediction.analysis.candidates.points))
            regraded.append(
                replace(prediction, analysis=apply_camera_settings(prediction.analysis, settings))
            )
    return regraded


def build_graded_eye(grader: Grader, prediction: Prediction, key: str) -> GradedEye:
    """Treat one photograph, identified by `key`, as an eye."""
    return GradedEye(
        *score_eye(grader, [(key, prediction.analysis)]),
        prediction.reference_grade,
        prediction.sample.macular_risk,
        machine_grade=prediction.analysis.grade,
    )
