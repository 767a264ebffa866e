"""Proportions with exact (Clopper-Pearson) 95% intervals, so that 4 of 4 is not taken for certain."""

from collections.abc import Iterable
from dataclasses import dataclass

from scipy.special import betaincinv

_TAIL_PROBABILITY = 0.025


@dataclass(frozen=True)
class Proportion:
    """`count` of `n`. Of none at all, the value is NaN and the interval runs from 0 to 1.

    >>> print(Proportion(4, 4))
    4 of 4, 100% (40–100%)
    """

    count: int
    n: int

    @classmethod
    def from_flags(cls, flags: Iterable[object]) -> "Proportion":
        """How many of the flags are true."""
        truths = [bool(flag) for flag in flags]
        return cls(sum(truths), len(truths))

    @property
    def value(self) -> float:
        return self.count / self.n if self.n else float("nan")

    @property
    def low(self) -> float:
        return (
            float(betaincinv(self.count, self.n - self.count + 1, _TAIL_PROBABILITY)) if self.count else 0.0
        )

    @property
    def high(self) -> float:
        return 1 - self.complement.low

    @property
    def complement(self) -> "Proportion":
        """Those that are not counted."""
        return Proportion(self.n - self.count, self.n)

    @property
    def percentages(self) -> str:
        """The value and its interval."""
        return f"{self.value:.0%} ({100 * self.low:.0f}–{self.high:.0%})"

    def __str__(self) -> str:
        return f"{self.count} of {self.n}, {self.percentages}" if self.n else "none to measure"
