from dataclasses import replace

import cv2
import numpy as np
import pytest

from redlesion.evaluation import predictions
from redlesion.evaluation.lesion_scoring import score_pixels
from redlesion.evaluation.predictions import CachedPredictor
from redlesion.evaluation.samples import Sample, Split
from redlesion.imaging import simulate


def write_mask(path, shape, side):
    mask = np.zeros(shape, np.uint8)
    mask[600 : 600 + side, 600 : 600 + side] = 255
    cv2.imwrite(str(path), mask)
    return path


@pytest.fixture
def analysed_paths(monkeypatch):
    paths, predict = [], predictions.predict

    def record_call(engine, sample, **options):
        paths.append(sample.path)
        return predict(engine, sample, **options)

    monkeypatch.setattr(predictions, "predict", record_call)
    return paths


def test_cache_is_reused_until_an_input_changes_or_an_entry_is_truncated(engine, tmp_path, analysed_paths):
    eye = simulate.simulate_grade(3)
    (path := tmp_path / "eye.jpg").write_bytes(eye.jpeg())
    sample = Sample(
        path, "clinic", Split.TEST, 3, {"HE": write_mask(tmp_path / "HE.png", eye.pixels.shape[:2], 9)}
    )
    predictor = CachedPredictor(engine, tmp_path / "cache")

    (computed,), (cached,) = (
        predictor.predict_all([sample]),
        predictor.predict_all([replace(sample, grade=2)]),
    )
    assert len(analysed_paths) == 1 and cached.sample.grade == 2
    assert cached.analysis.to_json("") == computed.analysis.to_json("")
    assert cached.matches.hits.tolist() == computed.matches.hits.tolist()
    assert (cached.pixel_histograms != computed.pixel_histograms).nnz == 0

    (entry,) = (tmp_path / "cache" / engine.model).iterdir()
    entry.write_bytes(entry.read_bytes()[:100])
    predictor.predict_all([sample])
    write_mask(tmp_path / "HE.png", eye.pixels.shape[:2], 20)
    (changed,) = predictor.predict_all([sample])
    assert len(analysed_paths) == 3 and changed.matches.truths[1].tolist() == [[600, 600, 620, 620]]


def test_lesions_of_a_rejected_photograph_are_false_negatives(engine, tmp_path):
    cv2.imwrite(str(path := tmp_path / "black.png"), np.zeros((800, 800, 3), np.uint8))
    sample = Sample(path, "clinic", Split.TEST, masks={"HE": write_mask(tmp_path / "HE.png", (800, 800), 8)})
    (prediction,) = CachedPredictor(engine, tmp_path).predict_all([sample])
    assert prediction.analysis.scene is None and prediction.matches.lesion_counts == (0, 1, 0, 0)
    assert score_pixels([prediction])["AUPR, HE"].value == pytest.approx(8**2 / 800**2)
