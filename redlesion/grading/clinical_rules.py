"""The explicit clinical rules that apply to a fitted model's opinion. They hold for any model's marks."""

from dataclasses import replace

import numpy as np

from redlesion.domain.analysis import Assessment
from redlesion.domain.grades import Grade
from redlesion.domain.lesions import Candidates
from redlesion.domain.marks import compute_counted_mask
from redlesion.domain.rules import is_referable, is_severe_by_haemorrhages
from redlesion.domain.scene import Anatomy, Region, Scene
from redlesion.domain.verdicts import Verdict
from redlesion.grading.explain import explain_grade
from redlesion.grading.landmarks import compute_macular_risk, count_haemorrhages_by_quadrant

_MAX_REGIONS = 3
_MIN_REGION_RADIUS = 0.04  # as a fraction of the field diameter


def compute_marks_grade(counted: Candidates, anatomy: Anatomy) -> Grade:
    """Return the grade on the international scale if the `counted` marks were the eye's only lesions."""
    if is_severe_by_haemorrhages(count_haemorrhages_by_quadrant(counted, anatomy)):
        return Grade.SEVERE
    return Grade.MODERATE if counted.beyond_mild.any() else Grade.MILD if len(counted) else Grade.NONE


def compute_minimum_grade(counted: Candidates, anatomy: Anatomy) -> Grade:
    """Return the lowest grade that the `counted` marks allow, whatever the forest predicts.

    A reader's marks set the grade by the scale. An isolated machine mark may be a druse or pigment, so it
    does not force a referral; but a red one is at least mild, since a dot haemorrhage and a
    microaneurysm look alike.
    """
    if compute_marks_grade(counted, anatomy) is Grade.SEVERE:
        return Grade.SEVERE
    confirmed_grade = compute_marks_grade(counted[counted.confirmed], anatomy)
    return max(confirmed_grade, Grade.MILD if counted.red.any() else Grade.NONE)


def is_mild_by_definition(lesions: Candidates, scene: Scene) -> bool:
    """Return whether a reader has left confirmed microaneurysms, and nothing else, in a good photograph."""
    return len(lesions) > 0 and not scene.quality.faults and (lesions.confirmed & ~lesions.beyond_mild).all()


def find_grade_regions(grade: Grade, doubtful: Candidates, scene: Scene) -> tuple[Region, ...]:
    """Return the regions that support a `grade` above the marks: the network's, or else doubtful marks."""
    if scene.evidence.grade_regions:
        return scene.evidence.grade_regions[:_MAX_REGIONS]
    relevant = doubtful[doubtful.beyond_mild if is_referable(grade) else doubtful.red]
    min_radius = _MIN_REGION_RADIUS * scene.field_diameter
    return tuple(
        Region(mark.x, mark.y, round(max(min_radius, mark.area**0.5), 1))
        for mark in relevant[np.argsort(-relevant.scores, kind="stable")[:_MAX_REGIONS]]
    )


def apply_clinical_rules(opinion: Assessment, lesions: Candidates, scene: Scene) -> Assessment:
    """Complete a model's opinion.

    Args:
        opinion: Its grade, probabilities and thresholds are used, and whether disease shows through.
        lesions: The marks, without those on a blemish.
        scene: The photograph's scene.

    Returns:
        `opinion` with the final grade, the macular risk, reasons, regions and explanation.
    """
    mask = compute_counted_mask(lesions, scene, opinion.confident)
    counted, doubtful = lesions[mask], lesions[~mask]
    minimum_grade = compute_minimum_grade(counted, scene)
    grade, marks_grade, risk = opinion.grade, None, compute_macular_risk(counted, scene)
    look_at = scene.evidence.other_disease
    if grade is None:
        risk = risk or None  # the absence of exudates in a poor photograph says nothing about the macula
    else:
        grade = Grade.MILD if is_mild_by_definition(lesions, scene) else max(grade, minimum_grade)
        marks_grade = compute_marks_grade(counted, scene)
        if grade > marks_grade:
            look_at += find_grade_regions(grade, doubtful, scene)
    verdict = Verdict.from_findings(
        grade,
        risk,
        other_disease=bool(scene.evidence.other_disease),
        shows_through=grade is None and (opinion.shows_through or is_referable(minimum_grade)),
        emergency=scene.evidence.emergency,
    )
    assessment = replace(opinion, **vars(verdict), marks_grade=marks_grade, look_at=look_at)
    return replace(assessment, explanation=explain_grade(assessment, counted, len(doubtful), scene))
