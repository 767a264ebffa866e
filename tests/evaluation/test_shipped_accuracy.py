"""Guard the shipped weights on a small fixed subset of every source. docs/accuracy.md has all figures.

New weights must stay within these limits.
"""

import csv
import math
from collections import defaultdict

import pytest

from redlesion.evaluation.predictions import CachedPredictor
from redlesion.evaluation.samples import Sample, Split
from redlesion.evaluation.sections import score_source
from redlesion.training.data.sources import read_sources
from redlesion.training.data.titles import SOURCE_TITLES
from redlesion.training.prepare import prepare

STRIDES = {
    "idrid-lesions": 3,
    "ddr-lesions": 16,
    "idrid": 2,
    "ddr": 4,
    "deepdrid": 8,
    "paraguay": 3,
    "hrf": 1,
    "chase": 1,
    "odir": 12,
    "jsiec": 4,
    "new-camera": 4,
}
"""A subset is every so many of a source's reported photographs."""

_RED_MARKS, _FLAGGED = "red marks on a healthy eye, median", "healthy eyes flagged as other disease"
_CALIBRATION = "share of marks scored 0.4 to 0.6 that are true"
MINIMUMS = {
    "idrid-lesions": {"AUPR, mean": 0.72, "CPM, MA": 0.34, "CPM, HE": 0.48, _CALIBRATION: 0.33},
    "ddr-lesions": {"AUPR, mean": 0.35},
    "idrid": {
        "quadratic kappa": 0.8,
        "referable AUC": 0.92,
        "sensitivity": 0.92,
        "specificity": 0.75,
        "healthy eyes graded none": 0.65,
        "eye right": 0.97,
    },
    "ddr": {"sensitivity": 0.8},
    "deepdrid": {"sensitivity": 0.92, "specificity, for retinopathy": 0.7, "graded": 0.95},
    "paraguay": {"sensitivity": 0.88, "specificity, for retinopathy": 0.88, "graded": 0.95},
    "hrf": {"specificity, for retinopathy": 0.85, "graded": 0.95},
    "chase": {"specificity, for retinopathy": 0.9, "graded": 0.95},
    "odir": {"sensitivity": 0.5, "graded": 0.9},
    "jsiec": {"other disease, flagged as such": 0.85},
    "new-camera": {"sensitivity": 0.9, "specificity": 0.7},
}
MAXIMUMS = {
    "idrid-lesions": {_CALIBRATION: 0.7},
    "idrid": {"disc error, median": 0.04, "fovea error, median": 0.08},
    **{source: {_RED_MARKS: 1, _FLAGGED: 0.13} for source in ("deepdrid", "paraguay", "hrf", "chase")},
    "jsiec": {
        "other disease, not referred": 0.06,
        "detachments and artery occlusions, not referred": 0,
        "poor photographs cleared": 0,
    },
}


@pytest.fixture(scope="module")
def subsets(data, tmp_path_factory):
    """The splits are settled first, which drops the test photographs that duplicate a training one."""
    by_source = defaultdict(list)
    for sample in prepare(read_sources(data), tmp_path_factory.mktemp("manifest"), write_copies=False):
        if sample.split in (Split.TEST, Split.EXTERNAL):
            by_source[sample.source].append(sample)
    return {name: samples[:: STRIDES[name]] for name, samples in by_source.items()}


def test_subsets_have_the_sizes_for_which_the_limits_were_set(subsets):
    expected = {"idrid-lesions": 9, "idrid": 50, "paraguay": 27, "hrf": 11, "chase": 12, "jsiec": 40}
    assert {source: len(subsets[source]) for source in expected} == expected


@pytest.mark.parametrize("source", SOURCE_TITLES)
def test_accuracy_is_within_limits(subsets, engine, tmp_path, source):
    if source not in subsets:
        pytest.skip(f"needs the source {source} in the data directory")
    assert_within_limits(subsets[source], engine, tmp_path, MINIMUMS[source], MAXIMUMS.get(source, {}))


def test_accuracy_on_small_photographs_is_within_limits(data, engine, tmp_path):
    directory = data / "deepdrid-512"
    rows = csv.DictReader((directory / "labels.csv").read_text("utf-8").splitlines())
    samples = [
        Sample(directory / row["file"], "deepdrid", Split.TEST, int(row["grade"]))
        for row in rows
        if row["split"] == "test"
    ]
    minimums = {"sensitivity": 0.92, "specificity, for retinopathy": 0.88, "graded": 0.95}
    assert_within_limits(samples[:: STRIDES["deepdrid"]], engine, tmp_path, minimums, MAXIMUMS["deepdrid"])


def assert_within_limits(samples, engine, cache_directory, minimums, maximums):
    predictions = CachedPredictor(engine, cache_directory).predict_all(samples)
    section = next(score_source(predictions, engine.settings))
    print(section)
    values = {name: section.estimates[name].value for name in minimums | maximums}
    assert values, "every source needs a limit"
    violations = {
        name: value
        for name, value in values.items()
        if not minimums.get(name, -math.inf) <= value <= maximums.get(name, math.inf)
    }
    assert violations == {}
