from dataclasses import replace
from datetime import date

import pytest

from redlesion.domain.findings import Findings, Laser, Sign
from redlesion.domain.grades import Eye, Grade
from redlesion.domain.outcomes import Outcome, Plan
from redlesion.domain.verdicts import Verdict
from redlesion.exports import wording
from tests.exports.reports import CONTEXT, create_photograph, create_report, create_verdict

RIGHT, LEFT = Eye.RIGHT, Eye.LEFT


def create_eye_photograph(eye, found):
    shown = replace(create_photograph(0, RIGHT), eye=eye, verdict=found)
    return shown if found else replace(shown, status="waiting", machine=None)


@pytest.mark.parametrize(
    ("left", "advice", "because"),
    [
        (create_verdict(1, 1), "Early recall: no referral", "Neither eye"),
        (create_verdict(2), "Refer to", "Left eye: moderate"),
        (create_verdict(1, 2), "Refer to", "Left eye: macula at risk"),
        (create_verdict(4), "Refer urgently", "Left eye: proliferative retinopathy suspected"),
        (create_verdict(None, None), "Retake", "Left eye: ungradable"),
        (create_verdict(0, None), "Retake", "Left eye: the macula cannot be judged"),
        (Verdict.from_findings(Grade.NONE, 0, shows_through=True), "Refer to", "too poor to grade"),
        (
            Verdict.from_findings(Grade.NONE, 0, other_disease=True),
            "Refer to",
            "Left eye: does not look healthy",
        ),
        (None, "Screening is incomplete", "Left eye: not analysed yet"),
    ],
)
def test_the_recommendation_names_its_cause(left, advice, because):
    found = wording.describe_recommendation(
        create_report(create_eye_photograph(RIGHT, create_verdict(0)), create_eye_photograph(LEFT, left))
    )
    assert found[0].startswith(advice) and because in found[1]


def test_a_visit_is_not_cleared_on_one_eye_or_with_a_photograph_waiting():
    right, left = (
        create_eye_photograph(RIGHT, create_verdict(0)),
        create_eye_photograph(LEFT, create_verdict(0)),
    )
    assert wording.describe_recommendation(create_report(right)) == (
        "Retake: screening is incomplete",
        "Left eye: not photographed.",
    )
    assert (
        wording.describe_recommendation(create_report(right, left, create_eye_photograph(None, None)))[0]
        == "Screening is incomplete"
    )


def test_only_a_clinician_says_proliferative():
    assert (
        wording.describe_grade(
            create_report(create_eye_photograph(LEFT, create_verdict(4)), signed=True), LEFT
        )
        == "Proliferative retinopathy"
    )


def test_findings_are_those_of_the_worst_photograph():
    visit = create_report(
        create_photograph(0, RIGHT), create_photograph(3, RIGHT), eyes={RIGHT: create_verdict(3, 2)}
    )
    assert wording.describe_findings(visit, RIGHT)[0] == (
        "Marked on the worst of 2 photographs: 55 microaneurysms, 110 haemorrhages, 70 hard exudates, "
        "6 soft exudates."
    )


def test_an_ungradable_eye_is_never_said_to_have_no_lesion():
    assert wording.describe_findings(create_report(create_photograph(None, LEFT)), LEFT) == [
        "Cannot be judged: the photograph is blurred."
    ]


def test_the_recommendation_follows_the_outcome_and_not_the_grade():
    found = Findings(Grade.NONE, 0, other_disease="Retinal detachment")
    visit = create_report(
        create_eye_photograph(RIGHT, create_verdict(0)),
        create_eye_photograph(LEFT, found.verdict),
        signed=True,
        findings={LEFT: found},
    )
    visit = replace(visit, plan=Plan(Outcome.SAME_DAY, date(2025, 3, 8)), reason="Macula on")
    assert wording.describe_recommendation(visit) == (
        "Same-day referral to an ophthalmologist",
        "Left eye: other disease: Retinal detachment. The reader's decision: Macula on.",
    )
    kept = replace(create_report(), plan=Plan(Outcome.EARLY_RECALL, date(2025, 9, 8)))
    assert (wording.describe_recommendation(kept)[0], kept.is_referral_or_ungradable) == (
        "Early recall: no referral",
        False,
    )


def test_a_readers_findings_are_named_and_no_lesion_is_not_said_of_a_sick_eye():
    found = Findings(Grade.PROLIFERATIVE, 0, frozenset([Sign.IRMA, Sign.NEW_VESSELS]), Laser.ACTIVE)
    visit = create_report(
        create_eye_photograph(LEFT, found.verdict),
        signed=True,
        findings={LEFT: found},
        absent=frozenset([RIGHT]),
    )
    assert wording.describe_findings(visit, LEFT) == ["New vessels.", "IRMA.", "Earlier laser, active."]
    assert (wording.describe_grade(visit, RIGHT), wording.describe_macula(visit, RIGHT)) == ("Absent", "")


@pytest.mark.parametrize("found", [create_verdict(0), create_verdict(1), create_verdict(2, 0)])
def test_marks_that_the_signed_verdict_denies_are_not_reported(found):
    """The first format could sign "no hard exudate" over 70 of them."""
    lines = " ".join(
        wording.describe_findings(
            create_report(replace(create_photograph(3, RIGHT), verdict=found), signed=True), RIGHT
        )
    )
    assert "hard exudate" not in lines and "more than 20" not in lines
    assert ("microaneurysms" in lines, "haemorrhages" in lines) == (found.grade >= 1, found.grade >= 2)


def test_reduced_acuity_and_an_emergency_are_named_as_reasons():
    emergency = Verdict.from_findings(Grade.NONE, 0, emergency=True)
    photographs = create_eye_photograph(RIGHT, emergency), create_eye_photograph(LEFT, create_verdict(0))
    assert wording.describe_recommendation(create_report(*photographs, context=CONTEXT)) == (
        "Same-day referral to an ophthalmologist",
        "Right eye: does not look healthy; possible emergency. Left eye: visual acuity below 6/12 (6/18).",
    )
