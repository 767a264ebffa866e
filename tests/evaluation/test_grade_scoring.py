from redlesion.domain.grades import Eye
from redlesion.evaluation import grade_scoring
from tests.evaluation.predictions import create_prediction, get_counts


def test_ungraded_photograph_counts_as_referred_and_other_findings_are_excluded():
    estimates = grade_scoring.score_photographs(
        [
            create_prediction(2, 2),
            create_prediction(3, None),
            create_prediction(2, 1),
            create_prediction(1, 0, maculopathy=True),
            create_prediction(0, 0),
            create_prediction(0, None),
            create_prediction(0, 0, result={"other_disease": True}),
            create_prediction(1, 0),
            create_prediction(1, 1),
            create_prediction(0, 2, diagnoses=("glaucoma",)),
        ]
    )
    assert get_counts(estimates, "sensitivity", "specificity", "specificity, for retinopathy", "graded") == [
        (2, 4),
        (3, 5),
        (4, 5),
        (7, 9),
    ]
    assert get_counts(estimates, "missed, mild", "missed, moderate", "missed, severe") == [
        (1, 2),
        (2, 3),
        (0, 1),
    ]
    assert "missed, proliferative" not in estimates


def test_patient_is_referred_for_any_reason_but_a_retake():
    patients = {
        "found in one eye": [(2, 2), (0, 0)],
        "missed, with a retake": [(2, 0), (2, None)],
        "healthy, with a retake": [(0, 0), (0, None)],
        "healthy, false positive": [(0, 0), (0, 2)],
        "mild, graded mild": [(1, 1), (0, 0)],
        "mild, missed": [(1, 0), (1, 0)],
        "one eye unlabelled": [(0, 2), (None, 2)],
    }
    predictions = [
        create_prediction(label, grade, patient=patient, eye=eye)
        for patient, photographs in patients.items()
        for eye, (label, grade) in zip(Eye, photographs, strict=True)
    ]
    names = ("sensitivity", "specificity", "mild found", "healthy graded none")
    assert get_counts(grade_scoring.score_patients(predictions), *names) == [(1, 2), (3, 4), (1, 2), (1, 2)]
    assert get_counts(grade_scoring.score_eyes(predictions), *names) == [(1, 3), (8, 10), (1, 3), (4, 7)]


def test_no_group_figures_without_patient_labels():
    predictions = [create_prediction(2, 2, eye=Eye.LEFT)]
    assert grade_scoring.score_patients(predictions) == grade_scoring.score_eyes(predictions) == {}


def test_borderline_fraction_and_its_fraction_of_wrong_decisions():
    estimates = grade_scoring.score_borderline(
        [
            create_prediction(0, 2, borderline=True),
            create_prediction(2, 0),
            create_prediction(0, 0, result={"other_disease": True}),
            create_prediction(2, 2, borderline=True),
            create_prediction(0, 0),
        ]
    )
    assert get_counts(estimates, *estimates) == [(2, 5), (1, 3), (1, 2)]
