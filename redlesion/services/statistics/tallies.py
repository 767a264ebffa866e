"""Counts aggregated by day, month and year, so that any period is summed from a few dozen rows."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from datetime import date, timedelta
from typing import Any

from sqlalchemy import Connection, func, select

from redlesion.storage.schema import AnyRow, tallied, tallies

Contribution = tuple[date, Mapping[str, int]]
"""The counts that one visit or patient contributes, and the date that they are added to."""

_Changes = dict[tuple[str, date], Counter[str]]


def replace_contributions(
    db: Connection, owner_column: str, contributions: Mapping[int, Contribution | None]
) -> None:
    """Replace each owner's contribution; None removes it. `owner_column` is "visit_id" or "patient_id"."""
    stored = defaultdict(list)
    for row in db.execute(select(tallied).where(tallied.c[owner_column].in_(list(contributions)))):
        stored[getattr(row, owner_column)].append(row)
    removed, added = [], []
    for owner_id, contribution in contributions.items():
        if [(row.date, row.counts) for row in stored[owner_id]] != ([contribution] if contribution else []):
            removed += stored[owner_id]
            added += (
                [{owner_column: owner_id, "date": contribution[0], "counts": contribution[1]}]
                if contribution
                else []
            )
    _apply_changes(db, removed, added)


def delete_orphaned_aggregates(db: Connection) -> None:
    """Subtract the contributions of deleted visits and patients."""
    orphaned = select(tallied).where(tallied.c.visit_id.is_(None), tallied.c.patient_id.is_(None))
    _apply_changes(db, list(db.execute(orphaned)), [])


def get_date_range(db: Connection) -> tuple[date, date] | None:
    """Return the first and last date that have any count, or None if there is none."""
    first, last = (
        db.scalar(select(end(tallies.c.start)).where(tallies.c.span == "day")) for end in (func.min, func.max)
    )
    return (first, last) if first and last else None


def sum_counts(db: Connection, since: date, until: date) -> Counter[str]:
    """Sum every count from `since` to `until`, both inclusive."""
    sums: Counter[str] = Counter()
    for span, first, last in _split_period(since, until):
        query = select(tallies.c.counts).where(tallies.c.span == span, tallies.c.start.between(first, last))
        for counts in db.scalars(query):
            sums.update(counts)
    return sums


def get_time_series(db: Connection, name: str, since: date, until: date, *, monthly: bool) -> dict[date, int]:
    """Return the count `name` by day or by month. Partial months include only days within the period."""
    sums: Counter[date] = Counter()
    count = tallies.c.counts[name].as_integer()
    for span, first, last in _split_period(since, until, ("month",) if monthly else ()):
        query = select(tallies.c.start, count).where(
            tallies.c.span == span, tallies.c.start.between(first, last)
        )
        for start, value in db.execute(query):
            sums[start.replace(day=1) if monthly else start] += value or 0
    return dict(sorted((+sums).items()))


def _truncate_date(span: str, day: date) -> date:
    return {"day": day, "month": day.replace(day=1), "year": day.replace(month=1, day=1)}[span]


def _split_period(
    since: date, until: date, spans: tuple[str, ...] = ("year", "month")
) -> Iterator[tuple[str, date, date]]:
    """Yield (span, first, last) ranges that cover the period, using the coarsest spans possible."""
    if since > until:
        return
    if not spans:
        yield "day", since, until
        return
    span, finer_spans, day = spans[0], spans[1:], timedelta(1)
    first = _truncate_date(span, _truncate_date(span, since - day) + (366 if span == "year" else 31) * day)
    end = _truncate_date(span, until + day)
    if first >= end:
        yield from _split_period(since, until, finer_spans)
    else:
        yield from _split_period(since, first - day, finer_spans)
        yield span, first, end - day
        yield from _split_period(end, until, finer_spans)


def _apply_changes(db: Connection, removed: list[AnyRow], added: list[dict[str, Any]]) -> None:
    if not removed and not added:
        return
    changes: _Changes = defaultdict(Counter)
    for span in ("day", "month", "year"):
        for row in removed:
            changes[span, _truncate_date(span, row.date)].subtract(row.counts)
        for contribution in added:
            changes[span, _truncate_date(span, contribution["date"])].update(contribution["counts"])
    if removed:
        db.execute(tallied.delete().where(tallied.c.id.in_([row.id for row in removed])))
    if added:
        db.execute(tallied.insert(), added)

    affected = tallies.c.span.in_(("day", "month", "year")) & tallies.c.start.in_(
        list({day for _, day in changes})
    )
    for span, start, counts in db.execute(tallies.delete().where(affected).returning(tallies)).all():
        changes[span, start].update(counts)
    sums = [{"span": span, "start": start, "counts": +counts} for (span, start), counts in changes.items()]
    if sums := [row for row in sums if row["counts"]]:
        db.execute(tallies.insert(), sums)
