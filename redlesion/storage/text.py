"""Sanitise user text for storage, and index it for prefix search."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from sqlalchemy import ColumnElement, Connection, Table, exists, func, or_, select

from redlesion.domain import dates
from redlesion.storage.errors import RecordsError

_CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff\u200b\ufeff]")
# Chinese, Japanese and Korean names have no spaces, so each of their characters is a word.
_WORD = re.compile(r"\d+|[\u2e80-\ud7af]|[^\W\d_\u2e80-\ud7af]+")
_STROKED = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})
_TRANSLITERATIONS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})
_DATE = re.compile(dates.DATE_PATTERN, re.IGNORECASE)
_MAX_WORD_LENGTH = 40
_MAX_SEARCH_WORDS = 12
_SELECTIVE_MATCH_COUNT = 2000


def sanitise_text(text: str) -> str:
    """Return `text` in NFC, stripped of control characters and surrounding whitespace."""
    return unicodedata.normalize("NFC", _CONTROL_CHARACTERS.sub("", text)).strip()


def clean_line(text: str, field_name: str, max_length: int = 200) -> str:
    """Return `text` sanitised, on one line, with single spaces. Raises as the multi-line version does."""
    return " ".join(clean_paragraph(text, field_name, max_length).split())


def clean_paragraph(text: str, field_name: str, max_length: int = 10_000) -> str:
    """Return `text` sanitised. Raise RecordsError, naming the field, if it exceeds the maximum length."""
    if len(text) > max_length:
        raise RecordsError(f"The {field_name} is longer than the limit of {max_length:,} characters.")
    return sanitise_text(text)


def fold_text(text: str) -> str:
    """Normalise case, character width and whitespace, to compare ids and account names."""
    return " ".join(unicodedata.normalize("NFKC", sanitise_text(text)).casefold().split())


def is_placeholder(text: str) -> bool:
    """Return whether `text` denotes a missing value, such as N/A, null or a dash."""
    return fold_text(text).strip("-–—?# ") in ("", "n/a", "na", "nan", "null", "none", "unknown", "anonymous")


def split_words(text: str) -> list[str]:
    """Split `text` into runs of letters and runs of digits, case-folded and without accents."""
    parts = unicodedata.normalize("NFKD", fold_text(text).translate(_STROKED))
    plain = unicodedata.normalize("NFC", "".join(c for c in parts if unicodedata.category(c)[0] != "M"))
    return [word[:_MAX_WORD_LENGTH] for word in _WORD.findall(plain)]


def extract_keywords(texts: Iterable[str]) -> set[str]:
    """Return the index terms.

    Besides each word, they include O'Neil as oneil, Müller as mueller, 0042 as 42, dates as YYYYMMDD.
    """
    found: set[str] = set()
    for text in texts:
        found.update(
            split_words(text),
            split_words(re.sub("['’-]", "", text)),
            split_words(fold_text(text).translate(_TRANSLITERATIONS)),
            *map(_get_date_tokens, _DATE.findall(text)),
        )
    return (found | {word.lstrip("0") for word in found}) - {""}


def update_word_index(db: Connection, table: Table, owner_id: int, texts: Iterable[str]) -> None:
    """Replace the terms of `owner_id` in the word index `table` with those of `texts`."""
    mine = table.c.owner_id == owner_id
    old, new = set(db.scalars(select(table.c.word).where(mine))), extract_keywords(texts)
    if old - new:
        db.execute(table.delete().where(mine, table.c.word.in_(old - new)))
    if new - old:
        db.execute(table.insert(), [{"word": word, "owner_id": owner_id} for word in new - old])


def build_search_filter(
    db: Connection, table: Table, owner_id: ColumnElement[int], search: str
) -> tuple[list[ColumnElement[bool]], bool]:
    """Build SQL conditions that require each word of `search` to be a prefix of an indexed term.

    The most selective word drives the query. If every word is common, scanning owners in the requested
    order until a page is full is faster. A date matches only the days that it can denote.

    Returns:
        The conditions on `owner_id`, and whether they are selective.
    """
    search = search[:1000]
    typed = [table.c.word.in_(days) for days in map(_get_date_tokens, _DATE.findall(search)) if days]
    others = split_words(_DATE.sub(lambda found: " " if _get_date_tokens(found[0]) else found[0], search))
    others = others[:_MAX_SEARCH_WORDS]
    ranges = [*typed, *(_match_prefixes(table, _expand_word(word, others)) for word in others)]
    ranges = ranges[:_MAX_SEARCH_WORDS]
    conditions: list[ColumnElement[bool]] = [
        exists().where(table.c.owner_id == owner_id, found) for found in ranges
    ]
    owners = [select(table.c.owner_id).where(found) for found in ranges]
    sizes = [
        db.scalar(select(func.count()).select_from(o.limit(_SELECTIVE_MATCH_COUNT).subquery())) or 0
        for o in owners
    ]
    if sizes and min(sizes) < _SELECTIVE_MATCH_COUNT:
        rarest = sizes.index(min(sizes))
        conditions[rarest] = owner_id.in_(owners[rarest])
        return conditions, True
    return conditions, False


def _expand_word(word: str, search_words: Sequence[str]) -> list[str]:
    """Return the prefixes that `word` stands for. Beside a year, a month's name also matches its dates."""
    years = [each for each in search_words if len(each) == 4 and each.isdigit()]
    return [word, *(f"{year}{month:02}" for month in dates.find_months(word) for year in years)]


def _match_prefixes(table: Table, prefixes: Sequence[str]) -> ColumnElement[bool]:
    return or_(*((table.c.word >= prefix) & (table.c.word < prefix + "\U0010ffff") for prefix in prefixes))


def _get_date_tokens(written: str) -> list[str]:
    return [day.isoformat().replace("-", "") for day in dates.list_interpretations(written)]
