"""Evaluate a clinic's labelled directory camera by camera, and account for every file in it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from redlesion.engine import Engine
from redlesion.evaluation.cameras import apply_blemish_maps, build_graded_eye, group_by_camera
from redlesion.evaluation.directories import build_empty_error, read_valid_samples
from redlesion.evaluation.grade_scoring import filter_labelled
from redlesion.evaluation.predictions import Prediction, predict
from redlesion.evaluation.tradeoff_tables import compute_tradeoffs
from redlesion.grading.calibration import CameraSample, GradedEye
from redlesion.grading.measured import MeasuredDirectory, MeasuredFile, hash_relative_path
from redlesion.grading.tradeoffs import Tradeoffs
from redlesion.imaging.fingerprint import Fingerprint
from redlesion.inference.errors import ModelError


@dataclass(frozen=True)
class DirectoryEvaluation:
    """Predictions by camera, graded without blemishes, and the reason why each other file was skipped."""

    directory: Path
    engine: Engine
    cameras: dict[Fingerprint, list[Prediction]]
    skipped: dict[Path, str]

    @property
    def photographs(self) -> list[Prediction]:
        return [prediction for predictions in self.cameras.values() for prediction in predictions]

    def build_camera_samples(self) -> tuple[CameraSample, ...]:
        """Return a sample for each camera that has grades. Each photograph counts as an eye."""
        samples = (
            CameraSample(camera, self.engine.model, "a labelled folder", self._build_eyes(predictions))
            for camera, predictions in self.cameras.items()
        )
        return tuple(sample for sample in samples if sample.eyes)

    def build_measurement(self) -> tuple[MeasuredDirectory, Tradeoffs, list[MeasuredFile]]:
        """Return what the Trade-offs page stores. File names are replaced by keys."""
        predictions = self.photographs
        file_count = len(predictions) + len(self.skipped)
        title = f"{len(predictions):,} of the {file_count:,} photographs in {self.directory.name}"
        tables = compute_tradeoffs(title, predictions, self.engine.settings, self.engine.grader)
        summary = MeasuredDirectory(
            self.directory,
            self.engine.model,
            tuple(map(self._get_key, filter_labelled(predictions))),
            {hash_relative_path(path, self.directory): reason for path, reason in self.skipped.items()},
            self.build_camera_samples(),
        )
        return summary, tables, list(map(self._build_file, predictions))

    def _get_key(self, prediction: Prediction) -> str:
        return hash_relative_path(prediction.sample.path, self.directory)

    def _build_eyes(self, predictions: Sequence[Prediction]) -> tuple[GradedEye, ...]:
        grader = self.engine.grader
        return tuple(build_graded_eye(grader, p, self._get_key(p)) for p in filter_labelled(predictions))

    def _build_file(self, prediction: Prediction) -> MeasuredFile:
        key, matches = self._get_key(prediction), prediction.matches
        if matches is None:
            return MeasuredFile(key, prediction.analysis)
        truths = [boxes.tolist() for boxes in matches.truths]
        return MeasuredFile(key, prediction.analysis, matches.hits.tolist(), truths)


def evaluate_directory(
    engine: Engine, directory: Path, progress: Callable[[int, int], object]
) -> DirectoryEvaluation:
    """Analyse every labelled photograph, calling `progress(done_count, total_count)` after each.

    Raises:
        ValueError: If `directory` has no labels, or if none of its photographs can be measured.
    """
    directory = directory.resolve()
    samples, skipped = read_valid_samples(directory)
    predictions = []
    for done_count, sample in enumerate(samples, 1):
        try:
            prediction = predict(engine, sample)
        except ModelError:
            raise
        except (ValueError, OSError):  # the reason is stored, so it must not name the file
            skipped[sample.path] = "one of its masks is damaged, or not of its size"
        else:
            if prediction.analysis.scene:
                predictions.append(prediction)
            else:
                skipped[sample.path] = str(prediction.analysis.reason)
        progress(done_count, len(samples))
    if not predictions:
        raise build_empty_error(directory, skipped)
    cameras = {
        camera: apply_blemish_maps(group, camera) for camera, group in group_by_camera(predictions).items()
    }
    return DirectoryEvaluation(directory, engine, cameras, skipped)
