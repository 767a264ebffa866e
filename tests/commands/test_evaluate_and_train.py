import json

import cv2
import numpy as np
import pytest

from redlesion import Engine
from redlesion.cli import main
from redlesion.imaging import simulate
from redlesion.paths import MODELS


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A clinic's folder of three simulated eyes."""
    root = tmp_path_factory.mktemp("clinic")
    (root / "images").mkdir()
    for grade in (0, 2, 3):
        eye = simulate.simulate_grade(grade, seed=grade)
        (root / f"images/eye{grade}.jpg").write_bytes(eye.jpeg())
        for kind in {lesion.kind for lesion in eye.lesions}:
            mask = np.zeros(eye.pixels.shape[:2], np.uint8)
            for x0, y0, x1, y1 in (lesion.box for lesion in eye.lesions if lesion.kind is kind):
                cv2.ellipse(mask, (((x0 + x1) / 2, (y0 + y1) / 2), (x1 - x0, y1 - y0), 0), 255, -1)
            (root / "masks" / kind.code).mkdir(parents=True, exist_ok=True)
            cv2.imwrite(root / "masks" / kind.code / f"eye{grade}_{kind.code}.png", mask)
    (root / "labels.csv").write_text("file,grade\neye0.jpg,0\neye2.jpg,2\neye3.jpg,3\n")
    return root


def test_a_clinics_folder_gives_figures_and_plots(folder, tmp_path):
    assert main(["evaluate", "--data", str(folder), "--out", str(tmp_path)]) == 0
    (figures,) = json.loads((tmp_path / "figures.json").read_text())["figures"].values()
    assert figures["sensitivity"] == {
        "value": 1,
        "low": pytest.approx(0.025**0.5),
        "high": 1,
        "n": 2,
        "count": 2,
    }
    assert figures["AUPR, HE"]["value"] > 0.4
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(f'"text":"{title}' in page for title in ("Pixels", "FROC", "Calibration", "ROC", "Confusion"))


def test_tuning_writes_models_that_the_engine_loads(folder, tmp_path, engine):
    command = ["train", "--data", str(folder), "--work", str(tmp_path / "work"), "--steps", "10"]
    assert main([*command, "--out", str(MODELS)]) == 2  # it will not replace the models in use
    assert main([*command, "--out", str(tmp_path / "tuned")]) == 0
    tuned = Engine(models=tmp_path / "tuned")
    assert tuned.model != engine.model
    assert tuned.analyse(folder / "images/eye3.jpg").refer


@pytest.mark.parametrize("command", ["train", "evaluate"])
def test_a_wrong_folder_is_explained(command, tmp_path, capsys):
    assert main([command, "--data", str(tmp_path), "--out", str(tmp_path / "out")]) == 2
    assert "labels.csv" in capsys.readouterr().err
