"""Parse dates typed by users. An ambiguous date raises an error and is never guessed."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import date

DATE_ORDERS = ("dmy", "mdy", "ymd")
_MAX_AGE_YEARS = 110

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_TIME = re.compile(r"[t ,]+\d{1,2}:\d\d.*|^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\bof\b")
_MONTH = f"(?:{'|'.join([*_MONTHS, 'sept', *(month[:3] for month in _MONTHS)])})"

DATE_PATTERN = (
    r"(?<!\d)(?:\d{4}[-_./ ]\d\d?[-_./ ]\d\d?|\d\d?[-_./ ]\d\d?[-_./ ]\d{4}"
    rf"|\d\d?(?:st|nd|rd|th)?[-_./ ]?{_MONTH}[-_./, ]{{0,2}}\d{{4}}"
    rf"|{_MONTH}[-_. ]{{0,2}}\d\d?(?:st|nd|rd|th)?[-_, ]{{1,2}}\d{{4}})(?!\d)"
)
"""A regular expression for a date within other text, with separators and the year in full."""


class AmbiguousDateError(ValueError):
    """The date is valid in more than one order of day, month and year."""


def infer_date_orders(texts: Iterable[str]) -> tuple[str, ...]:
    """Infer the field order of a column of dates. For example, one 25/03/2024 rules out "mdy".

    Returns:
        The orders ("dmy", "mdy", "ymd") that are consistent with every date in `texts`.
    """
    consistent_orders = set(DATE_ORDERS)
    for parts in map(_split_date, set(texts)):
        if parts and all(part.isdigit() for part in parts) and len(parts[0]) < 4:
            consistent_orders &= {
                order for order in DATE_ORDERS if _interpret_parts(parts, order, _MAX_AGE_YEARS)
            } or consistent_orders
    return tuple(consistent_orders) or DATE_ORDERS


def parse_date(text: str, orders: Iterable[str] = DATE_ORDERS, *, birth: bool = False) -> date:
    """Parse `text` as exactly one date.

    Args:
        orders: The field orders to accept.
        birth: Whether a two-digit year may lie up to 110 years back instead of 99.

    Raises:
        ValueError: `text` is invalid or ambiguous. The message is a predicate ("is not a date"),
            to which the caller prepends the subject.
    """
    days = list_interpretations(text, orders, birth=birth)
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):
        raise ValueError("is a spreadsheet's day number. Give the column a date format")
    if not days:
        raise ValueError("is not a date. Write it as YYYY-MM-DD")
    if len(days) > 1:
        options = " or ".join(f"{day.day} {day:%B %Y}" for day in days)
        error_type = AmbiguousDateError if len({(day.month, day.day) for day in days}) > 1 else ValueError
        raise error_type(f"could be {options}. Write it as YYYY-MM-DD")
    return days[0]


def list_interpretations(
    text: str, orders: Iterable[str] = DATE_ORDERS, *, birth: bool = False
) -> list[date]:
    """Return every date that `text` can denote, sorted. The arguments are as for parsing one date."""
    parts, orders = _split_date(text), set(orders)
    if parts and len(parts[0]) == 4 and parts[0].isdigit():
        orders = {"ymd"}
    elif not all(part.isdigit() for part in parts):  # a month name determines the order
        orders = {"mdy"} if parts[0].isalpha() else {"ymd"} if orders == {"ymd"} else {"dmy"}
    return sorted(
        {day for order in orders for day in _interpret_parts(parts, order, _MAX_AGE_YEARS if birth else 99)}
    )


def find_months(word: str) -> list[int]:
    """Return the numbers (1 to 12) of the months whose English name starts with the lower-case `word`.

    `word` needs at least three letters to match.
    """
    return [number for number, name in enumerate(_MONTHS, 1) if len(word) >= 3 and name.startswith(word)]


def _split_date(text: str) -> list[str]:
    text = _TIME.sub("", unicodedata.normalize("NFKC", text[:100]).casefold()).strip()
    # No month number is 19 or 20, so at most one of these patterns matches.
    for pattern in (r"((?:19|20)\d\d)([01]\d)(\d\d)", r"(\d\d)(\d\d)((?:19|20)\d\d|\d\d)"):
        if compact := re.fullmatch(pattern, text):
            return list(compact.groups())
    return re.findall(r"\d+|[a-z]+", text)


def _interpret_parts(parts: list[str], order: str, years_back: int) -> list[date]:
    """Return the dates that `parts` denote in `order`. A two-digit year may match several centuries."""
    if len(parts) != 3:
        return []
    day, month, year = (parts[order.index(letter)] for letter in "dmy")
    month_numbers = find_months(month)
    this_year, dates = date.today().year, []
    with suppress(ValueError, OverflowError):
        recent_years = [y for y in range(this_year, this_year - years_back - 1, -1) if y % 100 == int(year)]
        for full_year in {4: [int(year)], 2: recent_years}.get(len(year), []):
            dates.append(date(full_year, month_numbers[0] if month_numbers else int(month), int(day)))
    return dates
