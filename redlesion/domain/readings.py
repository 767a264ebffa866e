"""A reading is one reader's signed decision on a whole visit. Readings are append-only."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import cached_property

from redlesion.domain.clinical_context import ClinicalContext
from redlesion.domain.findings import Findings
from redlesion.domain.grades import Eye
from redlesion.domain.lesions import Candidates, Settings
from redlesion.domain.outcomes import Plan
from redlesion.domain.scene import Point
from redlesion.domain.verdicts import Verdict, combine_worst
from redlesion.domain.workflow import ReadingRound


@dataclass(frozen=True)
class SignedPhotograph:
    """One photograph as a reader signed it.

    Attributes:
        result_id: The machine's result at signing; None if the analysis had failed.
        fovea: The reader's position for the fovea, if they moved it.
        caution: The photograph's filing warning at signing.
        filed_elsewhere: Whether another patient had the same file at signing.
    """

    result_id: int | None
    verdict: Verdict
    settings: Settings | None
    fovea: Point | None
    packed_lesions: bytes = field(repr=False)
    packed_doubtful: bytes | None = field(repr=False)
    caution: str | None = None
    filed_elsewhere: bool = False

    @cached_property
    def lesions(self) -> Candidates:
        """The marks that count."""
        return Candidates.from_bytes(self.packed_lesions)

    @cached_property
    def doubtful(self) -> Candidates:
        """The marks that do not count, and that the reader neither confirmed nor rejected."""
        return (
            Candidates.from_bytes(self.packed_doubtful) if self.packed_doubtful else Candidates.from_lesions()
        )

    def with_marks(self, marks: Candidates) -> "SignedPhotograph":
        """Return a copy in which `marks` count too, except those at the position of a counted mark."""
        positions = {(mark.x, mark.y) for mark in self.lesions}
        added = {(mark.x, mark.y): mark for mark in marks if (mark.x, mark.y) not in positions}
        if not added:
            return self
        doubtful = [mark for mark in self.doubtful if (mark.x, mark.y) not in added]
        return replace(
            self,
            packed_lesions=Candidates.from_lesions([*self.lesions, *added.values()]).to_bytes(),
            packed_doubtful=Candidates.from_lesions(doubtful).to_bytes(),
        )


@dataclass(frozen=True)
class Reading:
    """Everything that a signed report prints, apart from the patient's identity.

    Attributes:
        disputes: This is a second reading that disagrees with the first.
        answers: Ids of the readings that this one replaces or, in the second round, checks.
        photograph_eyes: The eye of each photograph that the visit had at signing, by photograph id.
        visit_day: The visit's date at signing.
        proposed: The outcome table's proposal for these findings.
        reason: Why `plan` differs from `proposed`, or is milder than the referral that it corrects.
        blinded: This is a second reading whose reader could not see the first.
        absent: The eyes recorded as absent at signing.
        context: The clinical context at signing.
    """

    id: int
    signed_at: datetime
    reader: str
    reader_name: str
    round: ReadingRound
    correction: bool
    disputes: bool
    saw_machine: bool
    answers: tuple[int, ...]
    photograph_eyes: Mapping[int, Eye | None]
    visit_day: date
    eyes: Mapping[Eye | None, Findings]
    plan: Plan
    proposed: Plan
    reason: str
    note: str
    photographs: Mapping[int, SignedPhotograph]
    blinded: bool = False
    absent: frozenset[Eye] = frozenset()
    context: ClinicalContext = field(default_factory=ClinicalContext)

    @property
    def title(self) -> str:
        return "Correction" if self.correction else f"{self.round.name.capitalize()} reading"

    @property
    def signer(self) -> str:
        return self.reader_name or self.reader

    def agrees_with(self, eyes: Mapping[Eye | None, Findings], plan: Plan) -> bool:
        """Return whether the outcome, and each eye's grade and referral reasons, equal this reading's."""
        signed, other = (
            {eye: (findings.grade, findings.verdict.reasons) for eye, findings in each.items()}
            for each in (self.eyes, eyes)
        )
        return self.plan.outcome is plan.outcome and signed == other


def filter_unreplaced(readings: Sequence[Reading]) -> tuple[Reading, ...]:
    """Return the `readings` that no correction has replaced and no third reader has overruled."""
    replaced_ids = {id_ for each in readings if each.round is not ReadingRound.SECOND for id_ in each.answers}
    return tuple(each for each in readings if each.id not in replaced_ids)


def filter_current(readings: Sequence[Reading], photograph_ids: Collection[int]) -> tuple[Reading, ...]:
    """Return the unreplaced `readings` that cover at least one of `photograph_ids`."""
    return tuple(
        each
        for each in filter_unreplaced(readings)
        if not each.photograph_eyes.keys().isdisjoint(photograph_ids)
    )


def is_disputed(current: Sequence[Reading]) -> bool:
    """Return whether one of the `current` readings disputes another."""
    return any(second.disputes and first.id in second.answers for second in current for first in current)


def merge_signed_photographs(current: Sequence[Reading], photograph_id: int) -> SignedPhotograph | None:
    """Combine the `current` readings of one photograph, oldest first. Return None if none covers it.

    The base is the first reading, or in a dispute the one that found more disease. The other reading
    adds the marks that its reader drew or confirmed, and all of its marks if the base reader could not
    see the machine's. Accepting the machine's marks therefore never restores one that the base rejected.
    """
    covering = [reading for reading in current if photograph_id in reading.photographs]
    if not covering:
        return None
    disputed, base = is_disputed(covering), covering[0]
    if disputed:
        base = max(covering, key=lambda reading: reading.photographs[photograph_id].verdict.severity)
    merged = base.photographs[photograph_id]
    for reading in covering:
        if reading is not base:
            other = reading.photographs[photograph_id]
            merged = merged.with_marks(
                other.lesions[other.lesions.confirmed] if base.saw_machine else other.lesions
            )
            if disputed or reading.saw_machine:  # otherwise it has only its eye's verdict
                merged = replace(merged, verdict=combine_worst([merged.verdict, other.verdict]))
    return merged
