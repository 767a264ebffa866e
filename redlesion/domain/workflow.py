"""The stages of reading a visit, the worklist's order, and the clinic's reading policy."""

import random
from dataclasses import dataclass
from enum import IntEnum, StrEnum

from redlesion.domain.errors import RecordsError
from redlesion.domain.outcomes import Outcome


class Urgency(IntEnum):
    """The worklist's sort key. The values are stored."""

    SAME_DAY = 0
    URGENT = 1
    SEVERE = 2
    OTHER_DISEASE = 3
    REFER = 4
    RETAKE = 5
    WAITING = 6
    BLINDED = 7
    INCOMPLETE = 8
    EARLY = 9
    ROUTINE = 10
    WITHDRAWN = 11

    @property
    def label(self) -> str:
        return _URGENCY_LABELS[self]


_URGENCY_LABELS = {
    Urgency.SAME_DAY: Outcome.SAME_DAY.label,
    Urgency.URGENT: Outcome.REFER_URGENTLY.label,
    Urgency.SEVERE: f"{Outcome.REFER.label}: severe",
    Urgency.OTHER_DISEASE: f"{Outcome.REFER.label}: other disease",
    Urgency.REFER: Outcome.REFER.label,
    Urgency.RETAKE: Outcome.RETAKE.label,
    Urgency.WAITING: "Being analysed",
    Urgency.BLINDED: "Hidden until read",
    Urgency.INCOMPLETE: f"{Outcome.RETAKE.label}: an eye is missing",
    Urgency.EARLY: Outcome.EARLY_RECALL.label,
    Urgency.ROUTINE: Outcome.ROUTINE_RECALL.label,
    Urgency.WITHDRAWN: "Withdrawn",
}


class ReadingRound(IntEnum):
    """A second reading checks the first independently, and a third arbitrates if they disagree."""

    FIRST = 1
    SECOND = 2
    THIRD = 3


class ReviewStatus(StrEnum):
    """A visit returns to UNSIGNED when its photographs change, and is WITHDRAWN when all are refiled."""

    UNSIGNED = "unsigned"
    SECOND = "awaiting second reading"
    DISPUTED = "awaiting third reading"
    SIGNED = "signed"
    WITHDRAWN = "withdrawn"


@dataclass(frozen=True)
class ReadingPolicy:
    """Which visits get a second reading automatically, and who sees the machine's opinion.

    Attributes:
        all_disease: Select every visit with disease.
        share_of_normals: The fraction of the other visits to select, in [0, 1].
        hide_machine: Hide the machine's opinion from a blinded second reader.
        hide_machine_from_first: Hide the machine's opinion of a visit until its first reading is signed.
    """

    all_disease: bool = False
    share_of_normals: float = 0.0
    hide_machine: bool = False
    hide_machine_from_first: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.share_of_normals <= 1:
            raise RecordsError("The share of normal visits lies between 0% and 100%.")

    def selects_visit(self, seed: str, *, disease: bool) -> bool:
        """Return whether a visit is selected. The draw depends only on `seed`, so it is repeatable."""
        return (disease and self.all_disease) or random.Random(seed).random() < self.share_of_normals
