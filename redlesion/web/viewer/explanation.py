"""Serialize the evidence for the machine's grade of one photograph, for assets/explanation.js."""

from typing import Any

from redlesion.domain.analysis import Assessment
from redlesion.domain.grades import Grade
from redlesion.domain.scene import Scene
from redlesion.web import formatting


def serialize_explanation(heading: str, assessment: Assessment, scene: Scene) -> dict[str, Any]:
    chips = [formatting.make_verdict_chip(assessment), *[formatting.BORDERLINE_CHIP] * assessment.borderline]
    marks_grade = assessment.marks_grade
    grades = [
        {
            "label": formatting.format_grade(grade, signed=True),
            "probability": probability,
            "text": _format_probability(probability),
            "tone": formatting.GRADE_TONES[grade],
        }
        for grade, probability in zip(Grade, assessment.probabilities or (), strict=False)
    ]
    return {
        "heading": heading,
        "chips": chips,
        "grades": grades,
        "referral": _serialize_referral(assessment, scene),
        "marksGrade": None if marks_grade is None else formatting.make_grade_chip(marks_grade, signed=True),
        "lines": assessment.explanation,
    }


def serialize_regions(assessment: Assessment, scene: Scene) -> list[dict[str, Any]]:
    """Return the regions to look at, each with a label that says why."""
    return [
        vars(region)
        | {"label": "Look here" if region in scene.evidence.other_disease else "The grade rests here"}
        for region in assessment.look_at
    ]


def _serialize_referral(assessment: Assessment, scene: Scene) -> dict[str, Any] | None:
    probability, threshold = assessment.referral_probability, assessment.referral_threshold
    if probability is None or threshold is None:
        return None
    owner = "Model's" if scene.camera.threshold is None else "This camera's"
    return {
        "probability": probability,
        "threshold": threshold,
        "tone": "yellow" if probability >= threshold else "green",
        "text": f"Moderate or worse: {_format_probability(probability)}",
        "thresholdText": f"{owner} threshold: {_format_probability(threshold)}",
    }


def _format_probability(probability: float) -> str:
    """Format as a percentage that never rounds to certainty."""
    return "<1%" if probability < 0.005 else ">99%" if probability >= 0.995 else f"{probability:.0%}"
