"""Explain an assessment in a clinician's words."""

from collections.abc import Iterator

from redlesion.domain.analysis import Assessment
from redlesion.domain.grades import Grade
from redlesion.domain.lesions import KINDS, Candidates, LesionKind
from redlesion.domain.macula import compute_fovea_distances
from redlesion.domain.rules import SEVERE_HAEMORRHAGES, is_referable, is_severe_by_haemorrhages
from redlesion.domain.scene import Scene
from redlesion.grading.landmarks import count_haemorrhages_by_quadrant

EARLIER_MODEL_NOTE = (
    "Another model graded this photograph. Its grade changes only where the scale demands it."
)

_GRADE_NAMES = {
    Grade.NONE: "no retinopathy",
    Grade.MILD: "mild retinopathy",
    Grade.MODERATE: "moderate retinopathy",
    Grade.SEVERE: "severe retinopathy",
    Grade.PROLIFERATIVE: "proliferative retinopathy",
}


def explain_grade(
    assessment: Assessment, counted: Candidates, doubtful_count: int, scene: Scene
) -> tuple[str, ...]:
    """Return the sentences for `assessment`, given the marks that count and the number that do not."""
    return (
        *_describe_flags(scene),
        _describe_marks(counted, doubtful_count),
        *_describe_locations(counted, scene),
        *_describe_grade(assessment, scene),
    )


def _describe_flags(scene: Scene) -> Iterator[str]:
    if scene.evidence.emergency:
        yield "This may be an emergency. Read this eye now."
    if scene.evidence.other_disease:
        yield "This eye does not look healthy. Look for another disease where it is circled."
    if scene.evidence.laser_scars:
        yield "This eye seems to have laser scars."


def _describe_marks(counted: Candidates, doubtful_count: int) -> str:
    counts = [(kind, len(counted.filter_by_kind(kind))) for kind in KINDS]
    parts = [f"{count} {kind.label}{'s' if count > 1 else ''}" for kind, count in counts if count]
    subject = "marks do" if doubtful_count > 1 else "mark does"
    suffix = f" {doubtful_count} doubtful {subject} not count unless confirmed." if doubtful_count else ""
    if not parts:
        return f"No lesion is marked{' for sure' if doubtful_count else ''}.{suffix}"
    return f"Marked: {', '.join(parts[:-1])}{' and ' if parts[:-1] else ''}{parts[-1]}.{suffix}"


def _describe_locations(counted: Candidates, scene: Scene) -> Iterator[str]:
    haemorrhages = count_haemorrhages_by_quadrant(counted, scene)
    if is_severe_by_haemorrhages(haemorrhages):
        yield f"More than {SEVERE_HAEMORRHAGES} haemorrhages in each quadrant is severe disease or worse."
    elif haemorrhages.sum() > 1:
        yield f"Haemorrhages lie in {(haemorrhages > 0).sum()} of the 4 quadrants."
    distances = compute_fovea_distances(counted.filter_by_kind(LesionKind.HARD_EXUDATE), scene)
    if scene.fovea is None:
        yield "The macula is out of view, so this photograph cannot clear the eye."
    elif len(distances):
        risk = ", so the macula is at risk" if distances.min() <= 1 else ""
        yield f"The nearest hard exudate is {distances.min():.1f} disc diameters from the fovea{risk}."


def _describe_grade(assessment: Assessment, scene: Scene) -> Iterator[str]:
    grade, marks_grade, faults = assessment.grade, assessment.marks_grade, "; ".join(scene.quality.faults)
    if grade is None or marks_grade is None:
        yield f"No grade is given: {faults}."
        return
    yield f"On the international scale, the marks alone support {_GRADE_NAMES[marks_grade]}."
    if grade > marks_grade:
        has_regions = len(assessment.look_at) > len(scene.evidence.other_disease)
        evidence = "look where it is circled" if has_regions else "it rests on the whole photograph"
        yield f"The machine's grade, {grade.label}, goes beyond the marks: {evidence}."
    elif grade < marks_grade:
        yield "The rest of the photograph makes that unlikely. Confirm a mark if it is a lesion."
    probability, threshold = assessment.referral_probability, assessment.referral_threshold
    if probability is not None and threshold is not None and 0 < probability < 1:
        owner = "the model's" if scene.camera.threshold is None else "this camera's"
        yield (
            f"The chance of moderate disease or worse is put at {probability:.0%}; "
            f"{owner} threshold for referral is {threshold:.0%}."
        )
    if assessment.borderline:
        yield "This is borderline: so near the threshold, the machine is often wrong."
    if is_referable(grade):
        yield "New vessels, venous beading and IRMA are not marked; look for them."
    if faults:
        yield f"The disease may be worse than it looks: {faults}."
