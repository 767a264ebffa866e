"""Report text shared by all export formats."""

import datetime

from redlesion.domain.findings import UNNAMED_DISEASE, Findings, Laser, Sign
from redlesion.domain.grades import Eye, Grade
from redlesion.domain.lesions import KINDS, Candidates
from redlesion.domain.outcomes import Outcome
from redlesion.domain.rules import (
    SEVERE_HAEMORRHAGES,
    ReferralReason,
    is_referable,
    is_severe_by_haemorrhages,
)
from redlesion.domain.wording import format_eye, format_reasons
from redlesion.exports.report import Report
from redlesion.grading.landmarks import count_haemorrhages_by_quadrant

GRADE_LABELS = {
    Grade.NONE: "No apparent retinopathy",
    Grade.MILD: "Mild non-proliferative retinopathy",
    Grade.MODERATE: "Moderate non-proliferative retinopathy",
    Grade.SEVERE: "Severe non-proliferative retinopathy",
    Grade.PROLIFERATIVE: "Proliferative retinopathy",
}
"""The ICDR scale's terms, which LOINC also uses."""

_MACULA = {
    None: "Macular risk not assessed",
    0: "Macular risk 0: no hard exudate",
    1: "Macular risk 1: hard exudate, away from the fovea",
    2: "Macular risk 2: hard exudate within a disc diameter of the fovea",
}


LIMITS = "The software does not detect new vessels, venous beading or IRMA, so it cannot rule them out."


def format_date(value: datetime.date | None) -> str:
    """Format a date with the month's name, which is unambiguous in every locale."""
    return f"{value.day} {value:%B %Y}" if value else ""


def list_eyes(report: Report) -> list[Eye | None]:
    """Return both eyes, followed by None if photographs of unknown laterality have a verdict."""
    return [eye for eye in (Eye.RIGHT, Eye.LEFT, None) if eye or None in report.eyes]


def describe_grade(report: Report, eye: Eye | None) -> str:
    """Describe the eye's grade, or why it has none. Proliferative is "suspected" until confirmed."""
    signed = report.findings.get(eye)
    if eye not in report.eyes:
        if eye in report.absent:
            return "Absent"
        if photographs := report.list_eye_photographs(eye):
            return (
                "Not shown" if any(photograph.machine for photograph in photographs) else "Not analysed yet"
            )
        return "No photograph known to show it" if None in report.eyes else "Not photographed"
    if (found := report.eyes[eye].grade) is None:
        return "Cannot be photographed" if signed and signed.cannot_photograph else "Ungradable"
    return GRADE_LABELS[found] + " suspected" * report.is_proliferative_suspected(eye)


def describe_macula(report: Report, eye: Eye | None) -> str:
    if eye in report.eyes:
        return _MACULA[report.eyes[eye].macular_risk]
    return "" if eye in report.absent else _MACULA[None]


def describe_findings(report: Report, eye: Eye | None) -> list[str]:
    if (verdict := report.eyes.get(eye)) is None:
        return []
    photographs, signed = report.list_eye_photographs(eye), report.findings.get(eye, Findings(None, None))
    lines = [f"{_capitalise_first(line)}." for line in _describe_reader_findings(report, eye)]
    if photographs:
        worst = photographs[0]
        lines += _describe_marks(report, eye)
        if verdict.grade is None and worst.reason:
            lines.append(f"Cannot be judged: {worst.reason}.")
        elif worst.scene and not worst.read_by_clinician and (faults := worst.scene.quality.faults):
            lines.append(f"The disease may be worse than it looks: {'; '.join(faults)}.")
    if verdict.shows_through:
        lines.append("Referable disease shows in a photograph too poor to grade.")
    if signed.reason:
        lines.append(f"Graded by the reader: {signed.reason}")
    if not report.signature:
        lines += dict.fromkeys(warning for photograph in photographs for warning in photograph.warnings)
    return lines


def format_notes(report: Report) -> str:
    """Join the current readers' notes, prefixed by name if there are several."""
    named = len(report.notes) > 1
    return "\n".join(f"{signer}: " * named + " ".join(note.split()) for signer, note in report.notes)


def describe_recommendation(report: Report) -> tuple[str, str]:
    """Return the advice and its reasons. A visit with an unanalysed photograph is never cleared."""
    reasons = [
        f"{format_eye(eye)}: {concern}."
        for eye in list_eyes(report)
        if (concern := _describe_concerns(report, eye))
    ]
    if report.is_awaiting_analysis:
        reasons.append("A photograph is still waiting to be analysed.")
    if (outcome := report.outcome) is None:
        return "Screening is incomplete", report.pending_message or " ".join(reasons)
    if report.reason:
        reasons.append(f"The reader's decision: {report.reason.rstrip('.')}.")
    if not reasons and outcome.rank < Outcome.RETAKE.rank:
        reasons.append(f"{'No' if report.absent else 'Neither eye shows'} referable retinopathy.")
    return _describe_outcome(outcome), " ".join([*reasons, report.pending_message]).strip()


def _describe_outcome(outcome: Outcome) -> str:
    if outcome.is_referral:
        return f"{outcome.label} to an ophthalmologist"
    return f"{outcome.label}: {'screening is incomplete' if outcome is Outcome.RETAKE else 'no referral'}"


def _describe_concerns(report: Report, eye: Eye | None) -> str:
    concerns = _list_photograph_concerns(report, eye)
    acuity = report.context.get_acuity(eye)
    if acuity and acuity.is_reduced and eye not in report.absent:
        concerns.append(f"visual acuity below 6/12 ({acuity.text})")
    return "; ".join(concerns)


def _list_photograph_concerns(report: Report, eye: Eye | None) -> list[str]:
    if (verdict := report.eyes.get(eye)) is None:
        return [] if eye in report.absent else [describe_grade(report, eye).lower()]
    concerns = [describe_grade(report, eye).lower()] * (verdict.grade is None or is_referable(verdict.grade))
    concerns += _describe_reader_findings(report, eye)
    if ReferralReason.MACULOPATHY in verdict.reasons:
        concerns.append(format_reasons([ReferralReason.MACULOPATHY]))
    if verdict.emergency:
        concerns.append("possible emergency")
    if verdict.shows_through:
        concerns.append("disease shows in a photograph too poor to grade")
    if verdict.ungradable and verdict.grade is not None:
        unseen = verdict.macular_risk is None
        concerns.append("the macula cannot be judged" if unseen else "one reading could not judge it")
    return concerns


def _describe_reader_findings(report: Report, eye: Eye | None) -> list[str]:
    """List the findings that have no mark: signs, laser scars and other disease."""
    signed = report.findings.get(eye, Findings(None, None))
    labels = [
        finding.label for finding in (*Sign, *Laser) if finding in signed.signs or finding is signed.laser
    ]
    found = [label if label.isupper() else label.lower() for label in labels]
    if signed.cannot_photograph and report.eyes[eye].grade is not None:
        found.append("cannot be photographed well")
    if report.eyes[eye].other_disease:
        words = signed.other_disease.rstrip(".") or UNNAMED_DISEASE
        found.append(words if words == UNNAMED_DISEASE else f"other disease: {words}")
    return found


def _describe_marks(report: Report, eye: Eye | None) -> list[str]:
    """Describe the marks of the worst photograph only, because an eye's fields overlap."""
    photographs, verdict = report.list_eye_photographs(eye), report.eyes[eye]
    lesions, scene = report.filter_consistent_lesions(photographs[0]), photographs[0].scene
    if scene is None or not (len(lesions) or verdict.grade is Grade.NONE):
        return []
    if not len(lesions):
        return [] if verdict.disease_seen else ["Marked: no lesion."]
    of_several = f" on the worst of {len(photographs)} photographs" * (len(photographs) > 1)
    lines, quadrants = (
        [f"Marked{of_several}: {describe_lesion_counts(lesions)}."],
        count_haemorrhages_by_quadrant(lesions, scene),
    )
    if quadrants.sum() > 1:
        severe = is_severe_by_haemorrhages(quadrants) and (verdict.grade or 0) >= Grade.SEVERE
        severity_note = f", more than {SEVERE_HAEMORRHAGES} in each" * bool(severe)
        lines.append(f"Haemorrhages lie in {(quadrants > 0).sum()} of the 4 quadrants{severity_note}.")
    return lines


def describe_lesion_counts(lesions: Candidates) -> str:
    counts = ((kind, len(lesions.filter_by_kind(kind))) for kind in KINDS)
    return ", ".join(f"{n:,} {kind.label}{'s' * (n > 1)}" for kind, n in counts if n)


def _capitalise_first(words: str) -> str:
    return words[:1].upper() + words[1:]
