from math import nan
from pathlib import Path

import pytest

from redlesion.evaluation.samples import Sample, Split
from redlesion.training.configs import SamplingConfig
from redlesion.training.image_training import get_finding_labels


def create_sample(grade=None, *diagnoses):
    return Sample(Path("eye.jpg"), "odir", Split.TRAIN, grade=grade, diagnoses=diagnoses)


@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        (create_sample(0), (0, 0, 0)),
        (create_sample(3), (0, 0, nan)),
        (create_sample(4), (nan, nan, nan)),
        (create_sample(None, "CRVO"), (1, 0, 0)),
        (create_sample(None, "central retinal artery occlusion"), (1, 1, 0)),
        (create_sample(2, "laser spot"), (0, 0, 1)),
        (create_sample(None, "drusen"), (nan, 0, 0)),
    ],
)
def test_labels_of_other_disease_emergency_and_laser_scars(sample, expected):
    assert get_finding_labels(sample) == pytest.approx(expected, nan_ok=True)


def test_vein_occlusions_have_their_own_stratum():
    samples = [create_sample(None, text) for text in ("BRVO", "old central retinal vein occlusion", "RAO")]
    assert SamplingConfig({"vein occlusion": 1}).compute_weights(samples).tolist() == [0.5, 0.5, 0]
