import io

import cv2
import numpy as np
import pytest

from redlesion.cli import main
from redlesion.domain.lesions import LesionKind
from redlesion.evaluation.labelled_directory import evaluate_directory
from redlesion.grading.measured import MeasuredDirectory
from redlesion.grading.tradeoffs import Tradeoffs
from redlesion.imaging import simulate
from redlesion.imaging.loader import load_photograph

LABELS = {"Anna": 3, "copy": 3, "cut": 2, "empty": 2, "unsure": ""}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """One good photograph, with a mask of two lesions, among files that cannot be measured."""
    directory, jpeg = tmp_path_factory.mktemp("clinic"), simulate.simulate_grade(3, 50).jpeg()
    for name, data in zip(LABELS, (jpeg, jpeg, jpeg[:5000], b"", b"x"), strict=True):
        (directory / "images").mkdir(exist_ok=True)
        (directory / "images" / f"{name}.jpg").write_bytes(data)
    (directory / "forgotten.jpg").write_bytes(jpeg)
    (directory / "labels.csv").write_text("file,grade\n" + "".join(f"{n},{g}\n" for n, g in LABELS.items()))
    mask = np.zeros(load_photograph(jpeg).pixels.shape[:2], np.uint8)
    mask[:5, :5] = mask[:5, 20:25] = 255
    (directory / "masks/HE").mkdir(parents=True)
    cv2.imwrite(str(directory / "masks/HE/Anna_HE.png"), mask)
    return directory


@pytest.fixture(scope="module")
def measurement(engine, directory):
    return evaluate_directory(engine, directory, lambda done, total: None).build_measurement()


def test_every_file_is_measured_or_named(measurement, directory):
    summary, curves, _ = measurement
    assert curves.title == f"1 of the 6 photographs in {directory.name}"
    skipped = dict(summary.list_skipped_files())
    assert set(skipped) == {"copy.jpg", "cut.jpg", "empty.jpg", "unsure.jpg", "forgotten.jpg"}
    assert "damaged" in skipped["cut.jpg"] and "copy of another" in skipped["copy.jpg"]
    assert [len(sample.eyes) for sample in summary.samples] == [1]


def test_roc_is_undefined_with_only_referable_eyes(measurement, engine):
    measurement[1].save(stream := io.BytesIO())
    curves = Tradeoffs.load(io.BytesIO(stream.getvalue()))
    assert (curves.grades.tolist(), curves.get_referrals(engine.settings)) == ([3], [True])
    assert curves.get_roc(engine.settings) is None


def test_file_names_are_not_stored(measurement):
    summary, _, files = measurement
    assert "Anna" not in str([summary.to_record(), files[0].to_record()])
    assert MeasuredDirectory.from_record(summary.to_record()) == summary


@pytest.mark.parametrize("theta", [0.1, 0.5, 0.9])
def test_listed_errors_match_the_froc_curve(measurement, engine, theta):
    _, curves, (file,) = measurement
    settings = engine.settings.replace(theta=theta)
    missed, false = file.find_errors(LesionKind.HAEMORRHAGE, settings)
    assert missed == [[0, 0, 5, 5], [20, 0, 25, 5]]
    assert curves.get_froc_point(LesionKind.HAEMORRHAGE, settings) == (len(false), 0)


def test_directory_without_readable_files_is_refused(engine, tmp_path):
    (tmp_path / "a.jpg").touch()
    (tmp_path / "labels.csv").write_text("file,grade\na,2\n")
    with pytest.raises(ValueError, match=r"a\.jpg: the file is empty"):
        evaluate_directory(engine, tmp_path, lambda done, total: None)


def test_evaluate_names_an_unreadable_file_and_excludes_it_from_sensitivity(directory, tmp_path, capsys):
    assert main(["evaluate", "--data", str(directory), "--out", str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    assert "empty.jpg: left out: the file is empty" in printed
    assert "5 of the folder's files are left out" in (tmp_path / "figures.json").read_text("utf-8")
    assert next(line for line in printed.splitlines() if "sensitivity" in line).endswith("n = 1")
