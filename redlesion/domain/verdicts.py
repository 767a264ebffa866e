"""The clinical result of a photograph, an eye or a visit, and the rules that combine results."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from redlesion.domain.grades import Grade, Priority
from redlesion.domain.rules import ReferralReason, get_referral_reasons, is_referable


@dataclass(frozen=True)
class Verdict:
    """A machine's or a reader's result.

    Attributes:
        grade: None if the retina cannot be judged.
        macular_risk: 0, 1 or 2; None if the macula cannot be judged.
        reasons: The referral reasons, in the order of `ReferralReason`.
        emergency: The eye may need same-day care. `reasons` then includes other disease.
    """

    grade: Grade | None
    macular_risk: int | None
    reasons: tuple[ReferralReason, ...]
    emergency: bool = False

    @staticmethod
    def from_findings(
        grade: Grade | None,
        macular_risk: int | None,
        *,
        other_disease: bool = False,
        shows_through: bool = False,
        emergency: bool = False,
    ) -> "Verdict":
        """Derive the reasons. `shows_through` adds retinopathy, whatever the `grade`."""
        reasons = get_referral_reasons(grade, macular_risk, other_disease=other_disease or emergency)
        reasons += (ReferralReason.RETINOPATHY,) * shows_through
        return Verdict(grade, macular_risk, _sort_reasons(reasons), emergency)

    @property
    def refer(self) -> bool:
        """Whether there is a referral reason. The visit's outcome decides what is done about it."""
        return bool(self.reasons)

    @property
    def disease_seen(self) -> bool:
        """Whether there is a referral reason other than ungradability."""
        return any(reason is not ReferralReason.UNGRADABLE for reason in self.reasons)

    @property
    def ungradable(self) -> bool:
        return ReferralReason.UNGRADABLE in self.reasons

    @property
    def other_disease(self) -> bool:
        return ReferralReason.OTHER_DISEASE in self.reasons

    @property
    def shows_through(self) -> bool:
        """Whether referable retinopathy is known only from a photograph too poor to grade."""
        return ReferralReason.RETINOPATHY in self.reasons and not is_referable(self.grade)

    @property
    def priority(self) -> Priority:
        if self.emergency:
            return Priority.EMERGENCY
        if self.other_disease or (self.grade or Grade.NONE) >= Grade.SEVERE:
            return Priority.URGENT
        return Priority.SOON if self.refer else Priority.ROUTINE

    @property
    def severity(self) -> tuple[int, ...]:
        """A sort key that increases with the severity of disease."""
        grade = -1 if self.grade is None else self.grade
        return self.emergency, self.disease_seen, grade, self.macular_risk or 0


UNGRADABLE_VERDICT = Verdict(None, None, (ReferralReason.UNGRADABLE,))


def combine_photographs(photographs: Collection[Verdict]) -> Verdict:
    """Return the worst verdict of one eye's photographs, ignoring ungradable ones without disease."""
    combined = combine_worst([each for each in photographs if each.grade is not None or each.disease_seen])
    return Verdict.from_findings(
        combined.grade,
        combined.macular_risk,
        other_disease=combined.other_disease,
        shows_through=combined.shows_through,
        emergency=combined.emergency,
    )


def combine_worst(verdicts: Collection[Verdict]) -> Verdict:
    """Return the worst of several eyes' or readers' verdicts. Any `ungradable` reason is preserved."""
    return Verdict(
        max((each.grade for each in verdicts if each.grade is not None), default=None),
        max((each.macular_risk for each in verdicts if each.macular_risk is not None), default=None),
        _sort_reasons(reason for each in verdicts for reason in each.reasons),
        any(each.emergency for each in verdicts),
    )


def _sort_reasons(reasons: Iterable[ReferralReason]) -> tuple[ReferralReason, ...]:
    return tuple(sorted(set(reasons), key=list(ReferralReason).index))
