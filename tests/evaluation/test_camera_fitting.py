from redlesion.evaluation.camera_fitting import score_camera_fitting
from redlesion.evaluation.predictions import Prediction
from redlesion.evaluation.samples import Sample, Split
from redlesion.grading.assess import load_grader
from redlesion.grading.calibration import Calibration
from tests.cameras import DUST_POINTS, create_camera_analysis
from tests.evaluation.predictions import get_counts


def create_dusty_predictions(directory, grades):
    predictions = []
    for index, grade in enumerate(grades):
        (path := directory / f"{index}.jpg").touch()
        sample = Sample(path, "clinic", Split.TEST, grade, group=str(index))
        predictions.append(Prediction(sample, create_camera_analysis(DUST_POINTS, 15 * grade)))
    return predictions


def test_removing_dust_clears_healthy_eyes(tmp_path):
    (section,) = score_camera_fitting(create_dusty_predictions(tmp_path, [2] * 32 + [0] * 8), load_grader())
    names = (
        "healthy eyes graded none, as shipped",
        "healthy eyes graded none, fitted",
        "sensitivity, fitted",
    )
    assert get_counts(section.estimates, *names) == [(0, 8), (8, 8), (32, 32)]


def test_each_photograph_is_left_out_of_exactly_one_calibration(tmp_path, monkeypatch):
    sample_sizes = []

    def record_calibration(sample, *arguments):
        sample_sizes.append(len(sample.eyes))
        return Calibration(sample, *arguments)

    monkeypatch.setattr("redlesion.evaluation.camera_fitting.Calibration", record_calibration)
    list(score_camera_fitting(create_dusty_predictions(tmp_path, [0, 2] * 6), load_grader()))
    assert sum(12 - size for size in sample_sizes) == 12
