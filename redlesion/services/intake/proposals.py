"""Infer a path pattern from sample paths. A proposal is always shown to the user for confirmation."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress

from redlesion.domain import dates
from redlesion.services.intake import path_names, patterns
from redlesion.services.intake.patterns import PathPattern
from redlesion.storage import identity
from redlesion.storage.errors import RecordsError

MAX_PHOTOGRAPHS_PER_VISIT = 14  # seven fields of each eye
_MAX_TEMPLATE_PATHS, _MAX_SCORED_PATHS = 12, 300
_COUNTER = (
    r"(?:img|dsc[fn]?|image|photo|pic|capture|scan|field|visit|day|batch|series|cam|camera|dcim)[-_ ]?\d+"
)
_PART = re.compile(
    rf"(?P<date>(?:{patterns.DATE})(?:T?\d{{6}})?(?!\d))|(?P<eye>(?<![0-9]){patterns.EYE}(?![0-9]))"
    rf"|(?P<counter>{_COUNTER}|\d{{3}}(?:canon|nikon|_\w{{4}})(?=/))|(?P<gap>[-_ ./,()]+)"
    rf"|(?P<word>(?:(?-i:[A-Z]{{1,4}})_(?=\d)(?!{patterns.DATE}))?[^-_ ./,()]+"
    rf"(?:-(?!{patterns.DATE}|{patterns.EYE})[^-_ ./,()]+)*)",
    re.IGNORECASE,
)
_NOT_AN_ID = re.compile(rf"{patterns.DATE}|{patterns.EYE}|{_COUNTER}", re.IGNORECASE)

KnownIdCounter = Callable[[Collection[str]], int]
"""Returns how many of the given ids belong to registered or listed patients."""


def propose_pattern(
    paths: Sequence[str], count_known: KnownIdCounter, recent: Sequence[str] = ()
) -> PathPattern | None:
    """Return the pattern that reads the most fields from the most `paths`. A `recent` one wins a tie."""
    scored_paths = list(paths[:: len(paths) // _MAX_SCORED_PATHS + 1])
    templates = scored_paths[:: len(scored_paths) // _MAX_TEMPLATE_PATHS + 1]
    generated = [candidate for path in templates for candidate in _generate_candidates(path)]
    scores = {}
    for candidate in dict.fromkeys([*recent, *generated]):
        with suppress(RecordsError):
            pattern = PathPattern(candidate)
            # A pattern as loose as {patient}_* matches anything, so it counts only for paths of its shape.
            is_recent = candidate in recent and (_is_anchored(pattern) or candidate in generated)
            if score := _score_pattern(pattern, scored_paths, count_known, is_recent):
                scores[pattern] = score
    return max(scores, key=scores.__getitem__, default=None)


def is_camera_card(path: str) -> bool:
    """Return whether `path` lies below `DCIM`, where the camera numbers the directories and files."""
    return "dcim" in path.lower().split("/")[:-1]


def _score_pattern(
    pattern: PathPattern, paths: list[str], count_known: KnownIdCounter, is_recent: bool
) -> tuple[float, ...] | None:
    """Return a sort key, or None if the pattern must not be proposed."""
    matches = [fields for fields in map(pattern.match_fields, paths) if fields]
    if 2 * len(matches) < len(paths) or not matches:
        return None
    if "patient" not in matches[0]:
        return False, len(matches), len(matches[0])
    ids = Counter(fields["patient"] for fields in matches)
    if all(identity.is_placeholder_id(each) or _NOT_AN_ID.fullmatch(each) for each in ids):
        return None
    if "name" in matches[0] and 2 * len({fields["name"] for fields in matches}) <= len(ids):
        return None  # constant text, such as a clinic's name
    is_known = 2 * count_known(ids) >= len(ids)
    if any(map(is_camera_card, paths)) and (not is_known or "{patient}" in pattern.text.rpartition("/")[0]):
        return None
    if not is_known and (
        any(map(path_names.contains_name, ids)) or (len(matches[0]) == 1 and _count_from_one(ids))
    ):
        return None
    is_trusted = is_recent or is_known
    largest_visit = max(Counter((fields["patient"], fields.get("date")) for fields in matches).values())
    is_plausible = (
        _is_anchored(pattern) and largest_visit <= MAX_PHOTOGRAPHS_PER_VISIT and _look_like_ids(ids)
    )
    if not (is_trusted or is_plausible):
        return None
    return True, is_trusted, len(matches), len(matches[0]), is_recent, len(ids) > 1, len(ids) < len(matches)


def _count_from_one(ids: Collection[str]) -> bool:
    """Return whether `ids` are a sequence such as P0001, P0002, with which cameras number patients."""
    numbers = sorted(int(match[1]) for each in ids if (match := re.fullmatch(r"\D*(\d{1,9})", each)))
    return numbers in (list(range(len(ids))), list(range(1, len(ids) + 1)))


def _is_anchored(pattern: PathPattern) -> bool:
    """A lone number in a file name is as likely to be a counter, so an id needs further context."""
    return pattern.text.count("{") > 1 or "{patient}" in pattern.text.rpartition("/")[0]


def _look_like_ids(ids: Counter[str]) -> bool:
    """Reject directory names such as room2 or 2026, and numbers that count the files."""
    if len(ids) == 1:
        return bool(re.fullmatch(r"(?!20\d\d$)\D*\d{3}.*", next(iter(ids))))
    numbers = [int(each) for each in ids if each.isdecimal()]
    return len(numbers) < ids.total() or max(numbers) - min(numbers) >= 2 * len(numbers)


def _generate_candidates(path: str) -> Iterator[str]:
    """Yield patterns for each token that could be the id, from the left, and then one with no id."""
    parts = [(match.lastgroup, match[0]) for match in _PART.finditer(patterns.strip_extension(path))]
    date_indices = [
        index
        for index, (kind, part) in enumerate(parts)
        if kind == "date" and dates.list_interpretations(_strip_time(part))
    ]
    eye_indices = [index for index, (kind, _) in enumerate(parts) if kind == "eye"]
    fields = dict.fromkeys(eye_indices[-1:], "{eye}")
    if date_indices:  # of two dates, the earlier may be a birth date
        fields[
            max(date_indices, key=lambda index: dates.list_interpretations(_strip_time(parts[index][1])))
        ] = "{date}"
    for index, (kind, part) in enumerate(parts):
        after_eye = (
            any(parts[before][0] == "eye" for before in range(max(index - 2, 0), index)) and len(part) < 3
        )
        is_time = (
            index - 2 in date_indices
            and "/" not in parts[index - 1][1]
            and re.fullmatch(r"[0-2]\d(-?[0-5]\d){2}", part)
        )
        if kind == "word" and re.search(r"\d", part) and not (after_eye or is_time):
            yield _format_pattern(parts, fields | {index: "{patient}"})
            if name_indices := _locate_name(parts, index):
                name_fields = dict.fromkeys(name_indices, "") | {name_indices[0]: "{name}"}
                yield _format_pattern(parts, fields | name_fields | {index: "{patient}"})
    yield _format_pattern(parts, fields)


def _locate_name(parts: list[tuple[str | None, str]], id_index: int) -> range:
    """Return the indices of a full name directly before or after the id. The range may be empty."""
    for step in (-2, 2):
        end = id_index
        while (
            0 <= end + step < len(parts)
            and parts[end + step][0] == "word"
            and path_names.extract_name_words(parts[end + step][1])
            and "/" not in parts[end + step // 2][1]
        ):
            end += step
        if abs(end - id_index) >= 4:
            return range(min(end, id_index + step), max(end, id_index + step) + 1)
    return range(0)


def _strip_time(part: str) -> str:
    return re.sub(r"(?i)(?<=\d{8})T?\d+$", "", part)


def _format_pattern(parts: list[tuple[str | None, str]], fields: dict[int, str]) -> str:
    template = "".join(
        fields.get(index, part if kind == "gap" else "*") for index, (kind, part) in enumerate(parts)
    )
    # Wildcards before the id fix its position; other runs collapse into one.
    template = re.sub(r"\*[-_ .,()*]*[*)](?![-_ .,()*]*\{patient)", "*", template)
    return re.sub(r"\*+", "*", template)
