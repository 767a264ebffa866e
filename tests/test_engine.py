import json

import numpy as np
import pytest
import torch

import redlesion
from redlesion.detectors import PUBLISHED_DETECTORS, DetectorUnavailableError, list_detectors
from redlesion.domain.analysis import Analysis
from redlesion.domain.grades import Eye, Grade, Status
from redlesion.domain.lesions import KINDS
from redlesion.grading.selection import select
from redlesion.grading.tradeoffs import load_lesion_tables
from redlesion.imaging import simulate


@pytest.fixture(scope="module")
def severe_eye():
    return simulate.simulate_grade(3)


@pytest.fixture(scope="module")
def analysis(engine, severe_eye):
    return engine.analyse(severe_eye.jpeg())


def compute_recall(expected, marks, margin=8):
    points = np.array([(lesion.x, lesion.y) for lesion in expected])[:, None]
    return (
        ((points >= marks.boxes[:, :2] - margin) & (points <= marks.boxes[:, 2:] + margin))
        .all(axis=2)
        .any(axis=1)
        .mean()
    )


def test_a_simulated_severe_eye_is_referred_with_its_lesions_marked(severe_eye, analysis):
    assert (analysis.status, analysis.refer, analysis.scene.eye) == (Status.GRADED, True, Eye.LEFT)
    assert compute_recall(severe_eye.lesions, analysis.lesions) > 0.7
    assert all(m.box[0] <= m.x <= m.box[2] and m.box[1] <= m.y <= m.box[3] for m in analysis.candidates)


def test_a_mirrored_healthy_eye_is_a_right_eye_and_is_cleared(engine):
    result = engine.analyse(simulate.photograph(eye=Eye.RIGHT).jpeg())
    assert (result.scene.eye, result.refer) == (Eye.RIGHT, False)


@pytest.mark.parametrize("size", ["nms_small", "nms_large"])
def test_each_nms_setting_changes_the_lesions(analysis, size):
    loose = type(analysis.settings)(**vars(analysis.settings) | {size: 0.9})
    assert len(select(analysis.candidates, loose, analysis.scene.field_diameter)) > len(analysis.lesions)


def test_settings_change_the_lesions_and_never_the_grade(engine, severe_eye, analysis):
    strict = engine.analyse(severe_eye.jpeg(), settings=engine.settings.replace(theta=1))
    assert len(strict.lesions) == 0
    assert strict.assessment == analysis.assessment
    line = strict.to_json("")
    assert (line["grade"], line["what_if_grade"]) == (analysis.grade, Grade.NONE)
    assert line["explanation"][0] == "No lesion is marked."


def test_concurrent_analyses_match_a_sequential_one(engine, severe_eye, analysis):
    results = list(
        engine.analyse_many(
            [severe_eye.jpeg(), b"", severe_eye.jpeg(), simulate.photograph().jpeg(), severe_eye.jpeg()]
        )
    )
    assert [r.to_json("") for r in results[::2]] == [analysis.to_json("")] * 3
    assert results[1].status is Status.REJECTED


def test_record_round_trips_through_json(analysis):
    record = json.loads(json.dumps(analysis.to_record()))
    again = Analysis.from_record(record, analysis.candidates, analysis.lesions)
    assert (again.scene, again.assessment, again.settings) == (
        analysis.scene,
        analysis.assessment,
        analysis.settings,
    )


def test_a_missing_file_is_rejected_with_its_cause(engine, tmp_path):
    assert "cannot be read" in engine.analyse(tmp_path / "none.jpg").reason


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_float32_reference_agrees_with_reduced_precision(severe_eye, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    exact, fast = (
        e.analyse(severe_eye.jpeg()) for e in (redlesion.Engine("cpu", exact=True), redlesion.Engine(device))
    )
    assert exact.grade == fast.grade
    assert exact.assessment.probabilities == pytest.approx(fast.assessment.probabilities, abs=0.05)
    assert (
        min(compute_recall(exact.lesions, fast.lesions, 2), compute_recall(fast.lesions, exact.lesions, 2))
        > 0.95
    )


@pytest.mark.parametrize("name", PUBLISHED_DETECTORS)
def test_published_detector_finds_lesions_and_keeps_the_grade(engine, severe_eye, analysis, name):
    steps = []
    second, _ = engine.analyse_with_maps(
        severe_eye.jpeg(), detector=name, progress=lambda fraction, step: steps.append(fraction)
    )
    assert second.assessment == analysis.assessment and second.grade >= Grade.MODERATE
    assert len(steps) > 1 and steps == sorted(steps)
    best = second.candidates[np.argsort(-second.candidates.scores)[:20]]
    assert compute_recall(best, type(best).from_lesions(severe_eye.lesions)) >= 0.6
    (tables,) = (detectors[name] for detectors in load_lesion_tables().values() if name in detectors)
    assert set(tables.kinds) >= {KINDS[kind] for kind in best.kinds}


def test_unknown_detector_error_lists_the_available_ones(engine):
    with pytest.raises(DetectorUnavailableError, match=", ".join(list_detectors())):
        engine.get_published_detector("other")
