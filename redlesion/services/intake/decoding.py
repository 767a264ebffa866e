"""Decode a CSV file. Spreadsheets save it in the system's code page, and do not record which."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(f"cp{page}" for page in (*range(1250, 1259), 874, 932, 949)),
    *("gb18030", "big5hkscs"),
)
_PRIOR_WEIGHTS = {"Windows-1252": 1.8}  # the commonest, and names of mixed origin fit no language model
_MIN_RELATIVE_SCORE = 1 / 3  # of the best encoding's, for another to be plausible
_MAX_EXAMPLES = 5


@dataclass(frozen=True)
class DecodedText:
    """`note` tells the user the encoding, unless the text is ASCII or valid Unicode.

    If plausible encodings give different text, `alternatives` has some words in each, the likeliest first.
    """

    content: str
    note: str | None = None
    alternatives: Mapping[str, str] = field(default_factory=dict)


def decode_text(data: bytes, encoding: str | None = None) -> DecodedText:
    """Decode `data`. If it is not Unicode, use `encoding`, or else the detected one."""
    import chardet

    detected = chardet.detect_all(
        data, ignore_threshold=True, max_bytes=len(data) + 1, include_encodings=_ENCODINGS
    )
    scores = {
        each["encoding"] or "UTF-8": each["confidence"] * _PRIOR_WEIGHTS.get(each["encoding"] or "", 1)
        for each in detected
    }
    best, *others = sorted(scores, key=scores.__getitem__, reverse=True)
    content = data.decode(best, errors="replace")
    if content.isascii() or (best.lower().startswith("utf") and "\ufffd" not in content):
        return DecodedText(content)
    if encoding:
        return DecodedText(data.decode(encoding, errors="replace"), f"read as {encoding}.")
    encodings = {content: best}
    for other in others:
        if scores[other] >= _MIN_RELATIVE_SCORE * scores[best]:
            encodings.setdefault(data.decode(other, errors="replace"), other)
    note = f"read as {best}. If any of {_list_examples(content)} is misspelt, save it as CSV UTF-8."
    alternatives = {name: _list_examples(decoded) for decoded, name in encodings.items()}
    return DecodedText(content, note, alternatives if len(alternatives) > 1 else {})


def _list_examples(content: str) -> str:
    """Return a few words, each with a different non-ASCII character."""
    matches = re.finditer(r"[A-Za-z]{0,20}([^\0-\x7f])[^\0-@\[-`{-\x7f]{0,20}", content)
    return ", ".join(list({match[1]: match[0] for match in matches}.values())[:_MAX_EXAMPLES])
