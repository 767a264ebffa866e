"""Programme statistics for any period."""

from collections import Counter
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
from sqlalchemy import Connection

from redlesion.domain.grades import Grade
from redlesion.metrics.agreement import compute_quadratic_kappa
from redlesion.metrics.proportions import Proportion
from redlesion.services.access import Actor
from redlesion.services.statistics import tallies
from redlesion.services.statistics.counting import (
    NEW_PATIENTS,
    ONE_EYE,
    UNGRADABLE,
    VISITS,
    ReferralResult,
    make_key,
)
from redlesion.storage.accounts import Role

_MAX_DAILY_PERIOD = timedelta(90)


@dataclass(frozen=True)
class AgreementMatrix:
    """A 6×6 confusion matrix of eyes: grades 0 to 4, then ungradable. The columns are the reference."""

    matrix: tuple[tuple[int, ...], ...]

    @property
    def exact(self) -> Proportion:
        return Proportion(int(np.trace(self.matrix)), int(np.sum(self.matrix)))

    @property
    def kappa(self) -> float | None:
        """Quadratic weighted kappa over the eyes that both sides graded; None if undefined."""
        value = compute_quadratic_kappa(np.array(self.matrix, float)[:UNGRADABLE, :UNGRADABLE])
        return None if np.isnan(value) else value

    @property
    def sensitivity(self) -> Proportion:
        """The fraction of reference grades ≥ moderate that the rows grade ≥ moderate or ungradable."""
        referable = np.array(self.matrix)[:, Grade.MODERATE : UNGRADABLE]
        return Proportion(int(referable[Grade.MODERATE :].sum()), int(referable.sum()))

    @property
    def specificity(self) -> Proportion:
        not_referable = np.array(self.matrix)[:, : Grade.MODERATE]
        return Proportion(int(not_referable[: Grade.MODERATE].sum()), int(not_referable.sum()))


@dataclass(frozen=True)
class ProgrammeStatistics:
    """The statistics of one period.

    Attributes:
        referred, ungradable: Proportions of the signed visits.
        signed_grades: Visit counts by the worse eye's grade, then `UNGRADABLE`, then `ONE_EYE`.
        machine_grades: The same, for visits without a reading.
        volume: Visit counts by day, or by month if `monthly`.
        machine: The machine (rows) against the final reading.
        readers: First readers (rows) against blinded second readers.
    """

    new_patients: int
    photographs: int
    signed: Proportion
    referred: Proportion
    ungradable: Proportion
    signed_grades: tuple[int, ...]
    machine_grades: tuple[int, ...]
    referrals: dict[ReferralResult, int]
    volume: dict[date, int]
    monthly: bool
    machine: AgreementMatrix
    readers: AgreementMatrix

    @property
    def visits(self) -> int:
        return self.signed.n


def get_recent_period(days: int) -> tuple[date, date]:
    """Return the first and last date of the period of `days` days that ends today."""
    return date.today() - timedelta(days - 1), date.today()


def compute_overview(
    actor: Actor, since: date | None = None, until: date | None = None
) -> ProgrammeStatistics:
    """Compute the statistics of the visits from `since` to `until`, both inclusive. None is unbounded."""
    with actor.read(Role.GRADER) as db:
        since, until = clamp_period(db, since, until)
        monthly = until - since > _MAX_DAILY_PERIOD
        sums = tallies.sum_counts(db, since, until)
        volume = tallies.get_time_series(db, VISITS, since, until, monthly=monthly)
    signed, unsigned = (
        tuple(sums[make_key(prefix, n)] for n in range(ONE_EYE + 1)) for prefix in ("signed", "unsigned")
    )
    return ProgrammeStatistics(
        sums[NEW_PATIENTS],
        sums["photographs"],
        Proportion(sum(signed), sums[VISITS]),
        Proportion(sums["referred"], sum(signed)),
        Proportion(sums["ungradable"], sum(signed)),
        signed,
        unsigned,
        {end: sums[make_key("referral", end.name)] for end in ReferralResult},
        volume,
        monthly,
        _build_agreement_matrix(sums, "machine"),
        _build_agreement_matrix(sums, "readers"),
    )


def clamp_period(db: Connection, since: date | None, until: date | None) -> tuple[date, date]:
    """Clamp the period to the dates that have data."""
    first, last = tallies.get_date_range(db) or (date.today(), date.today())
    return max(since or first, first), min(until or last, last)


def _build_agreement_matrix(sums: Counter[str], name: str) -> AgreementMatrix:
    grades = range(UNGRADABLE + 1)
    return AgreementMatrix(
        tuple(tuple(sums[make_key(name, row, column)] for column in grades) for row in grades)
    )
