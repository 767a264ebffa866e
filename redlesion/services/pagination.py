"""Pagination of long lists. Queries use an index and counts are capped, so cost is independent of size."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from sqlalchemy import Connection, Select, func, select

T = TypeVar("T")

PAGE_SIZE = 25
COUNT_LIMIT = 500


@dataclass(frozen=True)
class Listing(Generic[T]):
    """One page of a list. `total` is the row count of the whole list if `exact`, and else a lower bound."""

    rows: Sequence[T]
    total: int
    exact: bool


def fetch_page(
    db: Connection, ids: Select[Any], offset: int, load: Callable[[Sequence[int]], Sequence[T]]
) -> Listing[T]:
    total = count_rows(db, ids, offset + COUNT_LIMIT)
    return Listing(
        load(db.scalars(ids.offset(offset).limit(PAGE_SIZE)).all()), total, total < offset + COUNT_LIMIT
    )


def split_pages(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    """Yield consecutive slices of at most `size` items."""
    return (items[start : start + size] for start in range(0, len(items), size))


def count_rows(db: Connection, ids: Select[Any], limit: int = COUNT_LIMIT) -> int:
    return db.execute(
        select(func.count()).select_from(ids.order_by(None).limit(limit).subquery())
    ).scalar_one()
