"""Format grades, dates and user-supplied text for display."""

import re
from datetime import UTC, date, datetime

from redlesion.domain.findings import Findings, Sign
from redlesion.domain.grades import Eye, Grade
from redlesion.domain.outcomes import Outcome, Plan
from redlesion.domain.patient import PatientDetails
from redlesion.domain.rules import is_referable
from redlesion.domain.verdicts import Verdict
from redlesion.domain.workflow import ReviewStatus, Urgency

GRADE_TONES = dict(zip(Grade, ("green", "blue", "yellow", "orange", "red"), strict=True))
UNGRADABLE_TONE = "violet"
BORDERLINE_CHIP = {"text": "Borderline", "tone": "orange"}
EYES = (Eye.RIGHT, Eye.LEFT)
"""In the order that clinicians write them."""

_OUTCOME_TONES = dict(zip(Outcome, ("green", "blue", UNGRADABLE_TONE, "yellow", "red", "red"), strict=True))
_URGENCY_TONES = {
    Urgency.SAME_DAY: "red",
    Urgency.URGENT: "red",
    Urgency.SEVERE: "orange",
    Urgency.OTHER_DISEASE: "orange",
    Urgency.REFER: "yellow",
    Urgency.RETAKE: UNGRADABLE_TONE,
    Urgency.EARLY: "blue",
    Urgency.ROUTINE: "green",
}
_MACULA = {None: "macula not assessed", 1: "hard exudate beyond one disc diameter", 2: "macula at risk"}


def escape_markdown(text: object) -> str:
    """Escape `text` so that Markdown renders it verbatim. Use it for all user-supplied text in labels.

    Streamlit detects links, icons, emoji and arrows after Markdown has removed the escapes, so their
    trigger characters are wrapped in invisible word joiners. A plain id gets none, and can be copied.
    """
    broken = re.sub(r"[:@<>=]|(?<=-)-|(?<=www)\.", "\u2060\\g<0>\u2060", str(text), flags=re.IGNORECASE)
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", " ".join(broken.split()))


def make_chip(text: str, tone: str) -> dict[str, str]:
    return {"text": text, "tone": tone}


def format_badge(label: dict[str, str]) -> str:
    """Format a chip as a Markdown badge. The text is not escaped, so it must not be user input."""
    return f":{label['tone']}-badge[{label['text']}]"


def format_grade(grade: Grade | None, *, signed: bool = False) -> str:
    """Name a grade. Unless `signed`, the top grade reads "Proliferative suspected"."""
    if grade is None:
        return "Ungradable"
    if grade is Grade.NONE:
        return "No DR"  # "None" could be read as no result
    return (grade.name if signed else grade.label).capitalize()


def make_grade_chip(grade: Grade | None, *, signed: bool = False) -> dict[str, str]:
    return make_chip(
        format_grade(grade, signed=signed), UNGRADABLE_TONE if grade is None else GRADE_TONES[grade]
    )


def make_verdict_chip(verdict: Verdict, *, signed: bool = False) -> dict[str, str]:
    """Build an eye's grade chip. Its tone is never green or blue if there is a referral reason."""
    plain = make_grade_chip(verdict.grade, signed=signed)
    if verdict.other_disease:
        return make_chip(
            f"{plain['text']}; other disease", plain["tone"] if is_referable(verdict.grade) else "yellow"
        )
    if verdict.shows_through:
        return make_chip(f"{plain['text']}; disease shows through", "yellow")
    if verdict.grade is not None and verdict.macular_risk is None and not verdict.disease_seen:
        return make_chip(f"{plain['text']}; {_MACULA[None]}", UNGRADABLE_TONE)
    return plain


def format_findings(found: Findings) -> str:
    """Format all recorded findings of one eye on one line."""
    parts = (
        format_grade(found.grade, signed=True),
        found.grade is not None and _MACULA.get(found.macular_risk),
        found.shows_through and "disease shows through",
        *(sign.label for sign in Sign if sign in found.signs),
        found.laser and found.laser.label.lower(),
        found.other_disease,
        found.cannot_photograph and "cannot be photographed",
    )
    return ", ".join(part for part in parts if part) + (f" ({found.reason})" if found.reason else "")


def format_due_date(plan: Plan) -> str:
    return f"{plan.outcome.date_label.lower()} {format_date(plan.due)}"


def format_date(when: date | None) -> str:
    """Format a date with an abbreviated month name, which is unambiguous in every locale."""
    return f"{when.day} {when:%b %Y}" if when else ""


def format_count(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def format_timestamp(when: datetime) -> str:
    """Format a stored UTC timestamp in the server's time zone."""
    local = when.replace(tzinfo=UTC).astimezone()
    return f"{format_date(local)}, {local:%H:%M}"


def format_percent(fraction: float | None) -> str:
    return "–" if fraction is None else f"{fraction:.0%}"


def format_sentence(text: str) -> str:
    return text[:1].upper() + text[1:].rstrip(".") + "."


def format_identity(patient: PatientDetails) -> str:
    """Format the id and birth date, which distinguish patients who have the same name."""
    return (
        f"{patient.full_code} · born {format_date(patient.birth_date)}"
        if patient.birth_date
        else patient.full_code
    )


def make_patient_cell(patient: PatientDetails) -> dict[str, str]:
    return {"text": patient.name or "No name", "detail": format_identity(patient)}


def make_urgency_chip(urgency: Urgency) -> dict[str, str]:
    return make_chip(urgency.label, _URGENCY_TONES.get(urgency, "gray"))


def make_outcome_chip(outcome: Outcome) -> dict[str, str]:
    return make_chip(outcome.label, _OUTCOME_TONES[outcome])


def make_review_chip(review: ReviewStatus) -> dict[str, str]:
    tones = {ReviewStatus.SIGNED: "green", ReviewStatus.DISPUTED: "orange"}
    return make_chip(review.capitalize(), tones.get(review, "gray"))
