"""A reader's findings for one eye."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum, StrEnum

from redlesion.domain import verdicts
from redlesion.domain.diseases import Disease, DiseaseUrgency
from redlesion.domain.grades import Grade
from redlesion.domain.rules import ReferralReason
from redlesion.domain.verdicts import Verdict
from redlesion.domain.wording import format_reasons

UNNAMED_DISEASE = format_reasons([ReferralReason.OTHER_DISEASE])
"""The description of other disease that the machine flagged and no reader has named."""


class Sign(StrEnum):
    """Signs that the machine does not detect. Each sets a minimum grade on the international scale."""

    NEW_VESSELS = "new_vessels"
    VITREOUS_HAEMORRHAGE = "vitreous_haemorrhage"
    PRERETINAL_HAEMORRHAGE = "preretinal_haemorrhage"
    VENOUS_BEADING = "venous_beading"
    IRMA = "irma"

    @property
    def label(self) -> str:
        return _SIGNS[self][0]

    @property
    def grade(self) -> Grade:
        """The minimum grade of an eye with this sign."""
        return _SIGNS[self][1]


_SIGNS = {
    Sign.NEW_VESSELS: ("New vessels", Grade.PROLIFERATIVE),
    Sign.VITREOUS_HAEMORRHAGE: ("Vitreous haemorrhage", Grade.PROLIFERATIVE),
    Sign.PRERETINAL_HAEMORRHAGE: ("Preretinal haemorrhage", Grade.PROLIFERATIVE),
    Sign.VENOUS_BEADING: ("Venous beading", Grade.SEVERE),
    Sign.IRMA: ("IRMA", Grade.SEVERE),
}


class Laser(StrEnum):
    """The state of an eye that has had laser treatment."""

    STABLE = "stable"
    ACTIVE = "active"

    @property
    def label(self) -> str:
        return f"Earlier laser, {self}"


class MachineFlag(IntEnum):
    """The machine's warning about disease other than diabetic retinopathy. The values are stored."""

    NONE = 0
    ABNORMAL = 1
    EMERGENCY = 2

    @classmethod
    def from_verdict(cls, verdict: Verdict) -> "MachineFlag":
        return cls.EMERGENCY if verdict.emergency else cls.ABNORMAL if verdict.other_disease else cls.NONE


@dataclass(frozen=True)
class Findings:
    """What is signed for one eye.

    Attributes:
        grade: None if the retina cannot be judged.
        macular_risk: 0, 1 or 2; None if the macula cannot be judged.
        other_disease: The text that reports print, from `describe_other_disease`; empty if there is none.
        shows_through: Referable retinopathy is visible in a photograph too poor to grade.
        reason: Why the reader overruled the verdict of the marks.
        diseases: The coded diseases that the reader chose.
        disease_note: The reader's free text about other disease.
        flag: The machine's warning, unless the reader dismissed it.
    """

    grade: Grade | None
    macular_risk: int | None
    signs: frozenset[Sign] = frozenset()
    laser: Laser | None = None
    other_disease: str = ""
    cannot_photograph: bool = False
    shows_through: bool = False
    reason: str = ""
    diseases: frozenset[Disease] = frozenset()
    disease_note: str = ""
    flag: MachineFlag = MachineFlag.NONE

    @classmethod
    def from_verdict(cls, verdict: Verdict) -> "Findings":
        """Return the findings of a reader who agrees with the machine's `verdict`."""
        flag = MachineFlag.from_verdict(verdict)
        return cls(
            verdict.grade,
            verdict.macular_risk,
            other_disease=describe_other_disease((), "", flag),
            shows_through=verdict.shows_through,
            flag=flag,
        )

    @property
    def verdict(self) -> Verdict:
        return Verdict.from_findings(
            self.grade,
            self.macular_risk,
            other_disease=bool(self.other_disease),
            shows_through=self.shows_through,
            emergency=self.flag is MachineFlag.EMERGENCY
            or any(disease.urgency is DiseaseUrgency.SAME_DAY for disease in self.diseases),
        )


def describe_other_disease(diseases: Collection[Disease], note: str, flag: MachineFlag) -> str:
    """Return the labels of `diseases` and the `note`; without either, the wording of `flag`, or ""."""
    named = join_unique([*(disease.label for disease in Disease if disease in diseases), note])
    return named or (UNNAMED_DISEASE if flag else "")


def apply_signs(grade: Grade | None, signs: Iterable[Sign]) -> Grade | None:
    """Return `grade`, raised to the minimum grade of each of `signs`."""
    return max((each for each in (grade, *(sign.grade for sign in signs)) if each is not None), default=None)


def merge_findings(findings: Sequence[Findings]) -> Findings:
    """Return the union of several readers' `findings` for one eye, with the worst grade and macular risk."""
    worst = verdicts.combine_worst([each.verdict for each in findings])
    diseases = frozenset(disease for each in findings for disease in each.diseases)
    disease_note = join_unique(each.disease_note for each in findings)
    named = join_unique(each.other_disease for each in findings if each.diseases or each.disease_note)
    flag = max(each.flag for each in findings)
    return Findings(
        worst.grade,
        worst.macular_risk,
        frozenset(sign for each in findings for sign in each.signs),
        max((each.laser for each in findings if each.laser), key=list(Laser).index, default=None),
        named or describe_other_disease((), "", flag),
        any(each.cannot_photograph for each in findings),
        worst.shows_through,
        join_unique(each.reason for each in findings),
        diseases,
        disease_note,
        flag,
    )


def join_unique(texts: Iterable[str], separator: str = "; ") -> str:
    """Join the non-empty `texts` in order, omitting duplicates."""
    return separator.join(dict.fromkeys(filter(None, texts)))
