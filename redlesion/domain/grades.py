"""Enumerations that describe an eye and a photograph."""

from enum import IntEnum, StrEnum


class Grade(IntEnum):
    """The international (ICDR) scale."""

    NONE = 0
    MILD = 1
    MODERATE = 2
    SEVERE = 3
    PROLIFERATIVE = 4

    @property
    def label(self) -> str:
        """The label of a machine grade. New vessels are not detected, so grade 4 is only suspected."""
        return "proliferative suspected" if self is Grade.PROLIFERATIVE else self.name.lower()


class Eye(StrEnum):
    LEFT = "left"
    RIGHT = "right"


class Status(StrEnum):
    GRADED = "graded"
    UNGRADABLE = "ungradable"
    REJECTED = "rejected"


class Priority(StrEnum):
    """How soon a reader should look at a result."""

    EMERGENCY = "emergency"
    URGENT = "urgent"
    SOON = "soon"
    ROUTINE = "routine"

    @property
    def rank(self) -> int:
        """The sort order: 0 is read first."""
        return list(Priority).index(self)
