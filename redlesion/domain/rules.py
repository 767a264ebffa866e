"""The clinical rules that turn findings into reasons for referral."""

from collections.abc import Iterable
from enum import StrEnum

from redlesion.domain.grades import Grade

SEVERE_HAEMORRHAGES = 20
"""A haemorrhage count above this in each of the four quadrants is severe disease."""

MACULA_AT_RISK = 2
"""The macular risk of a hard exudate within a disc diameter of the fovea."""


class ReferralReason(StrEnum):
    RETINOPATHY = "retinopathy"
    MACULOPATHY = "maculopathy"
    OTHER_DISEASE = "other_disease"
    UNGRADABLE = "ungradable"


def is_referable(grade: int | None) -> bool:
    """Whether a grade is moderate or worse."""
    return grade is not None and grade >= Grade.MODERATE


def is_severe_by_haemorrhages(quadrant_counts: Iterable[int]) -> bool:
    return min(quadrant_counts) > SEVERE_HAEMORRHAGES


def get_referral_reasons(
    grade: Grade | None, macular_risk: int | None, *, other_disease: bool = False, shows_through: bool = False
) -> tuple[ReferralReason, ...]:
    """Return the referral reasons for these findings. An eye is cleared only if there are none.

    `grade` is None if the retina cannot be judged, and `macular_risk` if the macula cannot.
    `shows_through` says that referable retinopathy is visible in a photograph too poor to grade.
    """
    applies = {
        ReferralReason.RETINOPATHY: shows_through if grade is None else is_referable(grade),
        ReferralReason.MACULOPATHY: macular_risk == MACULA_AT_RISK,
        ReferralReason.OTHER_DISEASE: other_disease,
        ReferralReason.UNGRADABLE: grade is None or macular_risk is None,
    }
    return tuple(reason for reason in ReferralReason if applies[reason])
