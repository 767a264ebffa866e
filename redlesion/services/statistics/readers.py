"""Audit readers against the final reading. A grader sees only their own statistics."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from sqlalchemy import Connection, select

from redlesion.domain.readings import Reading
from redlesion.domain.visits import Visit
from redlesion.metrics.proportions import Proportion
from redlesion.services import pagination
from redlesion.services.access import Actor
from redlesion.services.pagination import Listing
from redlesion.services.reading import visits
from redlesion.services.statistics import counting, tallies
from redlesion.services.statistics.overview import clamp_period
from redlesion.storage import schema
from redlesion.storage.accounts import Role


@dataclass(frozen=True)
class ReaderStatistics:
    """One reader's statistics.

    Attributes:
        read: The number of visits read.
        agreed: The proportion of checked readings that match the final reading.
        missed: The proportion not referred, of checked readings that were finally referred.
        needless: The proportion referred, of the other checked readings.
    """

    reader: str
    name: str
    read: int
    agreed: Proportion
    missed: Proportion
    needless: Proportion


@dataclass(frozen=True)
class Disagreement:
    visit: Visit
    reading: Reading


def compute_reader_statistics(
    actor: Actor, since: date | None = None, until: date | None = None
) -> list[ReaderStatistics]:
    """Compute each reader's statistics for visits from `since` to `until`, sorted by name."""
    with actor.read(Role.GRADER) as db:
        is_administrator = actor.query_role(db) is Role.ADMINISTRATOR
        sums = tallies.sum_counts(db, *clamp_period(db, since, until))
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    names = {}
    for name, value in sums.items():
        match name.split("\t"):
            case "reader", count, reader, signer if is_administrator or reader == actor.name:
                counts[reader][count] += value
                names[reader] = signer
    return [
        ReaderStatistics(
            reader,
            names[reader],
            own_counts["read"],
            Proportion(own_counts["agreed"], own_counts["checked"]),
            Proportion(own_counts["missed"], own_counts["to refer"]),
            Proportion(own_counts["needless"], own_counts["checked"] - own_counts["to refer"]),
        )
        for reader, own_counts in sorted(
            counts.items(), key=lambda item: (names[item[0]].casefold(), item[0])
        )
    ]


def list_disagreements(
    actor: Actor, reader: str, since: date | None = None, until: date | None = None, *, offset: int = 0
) -> Listing[Disagreement]:
    """List the readings by `reader` that differ from the final one, newest visit first."""
    column = schema.disagreements.c
    ids = (
        select(column.visit_id)
        .where(column.reader == reader, column.date.between(since or date.min, until or date.max))
        .order_by(column.date.desc(), column.visit_id.desc())
    )
    with actor.read(Role.GRADER if reader == actor.name else Role.ADMINISTRATOR) as db:
        return pagination.fetch_page(db, ids, offset, lambda ids: _load_disagreements(db, ids, reader))


def _load_disagreements(db: Connection, ids: Sequence[int], reader: str) -> list[Disagreement]:
    return [
        Disagreement(visit, reading)
        for visit in visits.load_visits(db, ids)
        for reading in counting.list_overruled_readings(visit)
        if reading.reader == reader
    ]
