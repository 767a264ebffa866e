"""Phrases shared by every screen, report and command."""

from collections.abc import Iterable

from redlesion.domain.grades import Eye
from redlesion.domain.rules import ReferralReason

NOTICE = "redlesion supports a clinician's decision. It is not a certified medical device."

_REASONS = {
    ReferralReason.RETINOPATHY: "retinopathy",
    ReferralReason.MACULOPATHY: "macula at risk",
    ReferralReason.OTHER_DISEASE: "does not look healthy",
    ReferralReason.UNGRADABLE: "cannot be judged",
}


def format_eye(eye: Eye | None) -> str:
    return f"{eye.capitalize()} eye" if eye else "Eye not known"


def format_reasons(reasons: Iterable[ReferralReason]) -> str:
    """Join the labels of `reasons`. Like the machine, they name no disease but diabetic retinopathy."""
    return ", ".join(_REASONS[reason] for reason in reasons)
