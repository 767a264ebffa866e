"""`redlesion evaluate` on a manifest, as the public sets are scored and published."""

import csv
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest

from redlesion import Engine
from redlesion.cli import main
from redlesion.evaluation.figures import Figures
from redlesion.evaluation.samples import Sample, Split
from redlesion.grading.tradeoffs import Tradeoffs, get_tradeoffs_path, load_lesion_tables
from redlesion.imaging import simulate
from redlesion.paths import MODELS
from redlesion.training.manifest import write_manifest


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    directory, samples = tmp_path_factory.mktemp("sets"), []
    for source, split, grade in (("first", Split.TEST, 3), ("second", Split.EXTERNAL, 0)):
        eye = simulate.simulate_grade(grade, seed=grade)
        (path := directory / f"{source}.jpg").write_bytes(eye.jpeg())
        samples.append(Sample(path, source, split, grade, patient="=1+1"))
    mask = np.zeros(eye.pixels.shape[:2], np.uint8)
    mask[600:620, 600:620] = 255
    cv2.imwrite(str(directory / "HE.png"), mask)
    samples[0] = replace(samples[0], masks={"HE": directory / "HE.png"})
    samples.append(Sample(directory / "never read.jpg", "first", Split.TRAIN, 2))
    write_manifest(samples, directory / "manifest.jsonl")
    return directory / "manifest.jsonl"


def test_publishing_writes_every_source_for_the_pages(manifest, tmp_path, monkeypatch):
    models = shutil.copytree(
        MODELS, tmp_path / "models", ignore=shutil.ignore_patterns("*.npz", "figures.json")
    )
    engine = Engine(models=models)
    monkeypatch.setattr("redlesion.engine.get_shared_engine", lambda: engine)
    command = ["evaluate", "--data", str(manifest), "--out", str(tmp_path), "--publish"]
    assert main([*command, "--parts", "lesions", "grades"]) == 0
    assert main([*command, "--parts", "lesions", "--sources", "first", "--detector", "haemorrhage-svm"]) == 0

    figures = Figures.read(models, engine.model)
    assert list(figures.sources) == ["first", "second"]
    assert {"first, by patient", "all sources", "first, haemorrhage-svm"} <= set(figures.sections)
    tables = Tradeoffs.load(get_tradeoffs_path(models))
    assert tables.sources.tolist() == ["first", "second"]
    assert tables.snap_to_grid(engine.settings) == engine.settings
    assert {source: set(detectors) for source, detectors in load_lesion_tables(models).items()} == {
        "first": {"default", "haemorrhage-svm"}
    }

    rows = list(csv.DictReader((tmp_path / "predictions.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["source"], row["patient"], row["label_grade"]) for row in rows] == [
        ("first", "'=1+1", "3"),
        ("second", "'=1+1", "0"),
    ]
    assert [row["refer"] == "true" for row in rows] == tables.get_referrals(engine.settings) == [True, False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--publish", "--sources", "first"], "every public source"),
        (["--publish", "--parts", "lesions"], "every public source"),
        (["--sources", "third"], "no source 'third'; choose from first, second"),
    ],
)
def test_invalid_selection_is_refused(manifest, tmp_path, capsys, options, message):
    assert main(["evaluate", "--data", str(manifest), "--out", str(tmp_path), *options]) == 2
    assert message in capsys.readouterr().err
