"""Path patterns, such as `{patient}/{date}_{eye}_*`, that extract a patient, date and eye."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from redlesion.domain import dates
from redlesion.storage import text
from redlesion.storage.errors import RecordsError

DATE = rf"{dates.DATE_PATTERN}|(?<!\d)(?:(?:19|20)\d\d[01]\d[0-3]\d|[0-3]\d[0-3]\d(?:19|20)\d\d)"
EYE = r"(?<![a-z])(?:(?:left|right)(?:[-_ ]?eye)?|o[dsu]|[lr]e?|both)(?![a-z])"
_ANY_DATE = rf"(?:{DATE})(?:T?\d{{4}}|T?\d{{6}})??|\d\d?[-_.]\d\d?[-_.]\d\d|\d{{6}}"
_FIELD_EXPRESSIONS = {"date": _ANY_DATE, "born": _ANY_DATE, "eye": EYE}
_FREE_TEXT_TOKENS = ("{patient}", "{name}", "*")
_FIELDS = ("patient", "date", "eye", "name", "born")
_TOKEN = re.compile(r"\{[^{}]*\}|\*\*/|\*+|.", re.DOTALL)
_MAX_LENGTH, _MAX_WILDCARDS = 200, 6


@dataclass(unsafe_hash=True)
class PathPattern:
    """`*` matches within one path component, `**/` any directories. Case and extension are ignored."""

    text: str

    def __init__(self, source: str) -> None:
        self.text = (
            text.clean_line(source, "pattern", _MAX_LENGTH).replace("\\", "/").removeprefix("./").strip("/")
        )
        tokens = [re.sub(r"^\*+$", "*", token).lower() for token in _TOKEN.findall(self.text)]
        _validate_tokens(tokens)
        pieces = [_compile_token(tokens, index) for index in range(len(tokens))]
        if tokens[-1] == "*" and tokens[-2] in "_- ":  # a first photograph often has no number
            pieces[-2:] = [f"(?:{pieces[-2]}{pieces[-1]})?"]
        self._expression = re.compile("".join(pieces), re.IGNORECASE)

    @property
    def has_patient(self) -> bool:
        return "{patient}" in self.text.lower()

    def without_patient(self) -> "PathPattern | None":
        """Return the pattern that reads only the date and eye, or None if it reads neither."""
        source = re.sub(r"(?i)\{(patient|name|born)\}", "*", self.text)
        source = re.sub(r"(?<!\*)\*([^/{}*]+\*)+(?!\*)", "*", source)  # stay within the wildcard limit
        return PathPattern(source) if "{" in source else None

    def match_fields(self, path: str) -> dict[str, str] | None:
        """Return the raw field values in the relative `path`, or None if it does not match."""
        path = text.sanitise_text(path)
        variants = [strip_extension(path), *([path] if "." in self.text.rpartition("/")[2] else [])]
        match = next(filter(None, map(self._expression.fullmatch, variants)), None)
        if match is None:
            return None
        fields = {name: value.strip() for name, value in match.groupdict().items()}
        return fields | {
            name: re.sub(r"(?i)(?<=\d{8})T?\d+$", "", fields[name]) for name in {"date"} & set(fields)
        }

    def count_matches(self, paths: Iterable[str]) -> int:
        return sum(self.match_fields(path) is not None for path in paths)


def strip_extension(path: str) -> str:
    """Remove the extension, a part number such as `#2`, and `.zip` from directory components."""
    return re.sub(r"(?i)\.zip(?=/)|\.(?!(o[ds]|left|[lr]e)$)[a-z][a-z0-9]{1,3}(#\d+)?$", "", path)


def _validate_tokens(tokens: list[str]) -> None:
    fields = [token for token in tokens if token[0] in "{}"]
    known = [f"{{{name}}}" for name in _FIELDS]
    if unknown := [field for field in fields if field not in known]:
        raise RecordsError(f"The pattern has {unknown[0]}. It may have {', '.join(known)} and *.")
    if not fields:
        raise RecordsError("The pattern needs {patient}, {date} or {eye}, as in {patient}/{date}_{eye}_*.")
    if tokens.count("*") + tokens.count("**/") > _MAX_WILDCARDS:
        raise RecordsError(f"The pattern has more than the limit of {_MAX_WILDCARDS} stars.")
    for left, right in pairwise(tokens):
        if left in _FREE_TEXT_TOKENS and right in _FREE_TEXT_TOKENS:
            raise RecordsError(
                f"The pattern needs a character between {left} and {right}, to tell where one ends."
            )


def _compile_token(tokens: list[str], index: int) -> str:
    token, name = tokens[index], tokens[index][1:-1]
    if token == "**/":
        return "(?:[^/]+/)*"
    if token == "*":
        return "[^/]*?"
    if token[0] != "{":
        return re.escape(token)
    if token in tokens[:index]:  # as in {patient}/{patient}_{eye}, where the two must agree
        return f"(?P={name})"
    # Next to another free-text token, only the delimiter between them bounds the id.
    sides = (tokens[max(index - 2, 0) : index], tokens[index + 1 : index + 3][::-1])
    delimiters = "".join(
        side[1] for side in sides if len(side) == 2 and side[0] in _FREE_TEXT_TOKENS and len(side[1]) == 1
    )
    free = f"[^/{re.escape(delimiters) if name == 'patient' else ''}]+?"
    return f"(?P<{name}>{_FIELD_EXPRESSIONS.get(name, free)})"
