import pytest

from redlesion.evaluation import image_scoring
from tests.evaluation.predictions import create_prediction, get_counts


def test_emergencies_other_disease_and_poor_photographs():
    estimates = image_scoring.score_findings(
        [
            create_prediction(None, 0, diagnoses=("Rhegmatogenous RD",), result={"emergency": True}),
            create_prediction(None, 0, diagnoses=("RAO",)),
            create_prediction(None, 0, diagnoses=("Preretinal hemorrhage",), result={"emergency": True}),
            create_prediction(1, 1, result={"emergency": True}),
            create_prediction(0, 0),
            create_prediction(None, 0, diagnoses=("cataract",)),
            create_prediction(None, None, diagnoses=("cataract",)),
        ]
    )
    expected = {
        "detachments and artery occlusions given emergency": (1, 2),
        "all emergencies given emergency": (2, 3),
        "healthy and mild eyes given emergency": (1, 2),
        "other disease, not referred": (1, 3),
        "healthy eyes flagged as other disease": (0, 1),
        "poor photographs cleared": (1, 2),
    }
    assert get_counts(estimates, *expected) == list(expected.values())


def test_withheld_fovea_is_not_counted_as_wrong_without_doubt():
    estimates = image_scoring.score_landmarks(
        [
            create_prediction(0, 0, fovea=(800, 700)),
            create_prediction(0, 0, fovea=(810, 700)),
            create_prediction(0, 0, fovea=(820, 700)),
            create_prediction(0, 0, fovea=(800, 1100)),
            create_prediction(0, 0, fovea=(800, 700), result={"macula": False}),
        ]
    )
    assert get_counts(estimates, "fovea over a disc diameter wrong, with no doubt shown") == [(1, 5)]
    assert estimates["fovea error, median"].value == pytest.approx(0.1)
