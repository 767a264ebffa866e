"""Compile Typst templates to PDF, with Typst's bundled fonts and the system's.

prelude.typ is prepended to each template and exposes the data as `content`. Text is passed as data, never
as markup, and nothing is written to disk.
"""

import itertools
import json
import logging
import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files
from typing import Any

import typst

_PAGES_PER_BATCH = 5  # Typst caches the images of its last ten compilations
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_CJK = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "BOPOMOFO", "IDEOGRAPHIC", "FULLWIDTH", "HALFWIDTH")

log = logging.getLogger(__name__)


def render_template(template: str, pages: Iterable[dict[str, Any]], **shared: Any) -> Iterator[bytes]:
    """Yield a deterministic PDF in chunks, in constant memory.

    Text with missing glyphs is replaced by the name of the font to install, which is also logged.

    Args:
        template: A file name in this package.
        pages: Passed to the template in batches, as `content.pages`.
        shared: Further fields of `content`.
    """
    source, pages = _read_template(template), iter(pages)
    batches = iter(lambda: list(itertools.islice(pages, _PAGES_PER_BATCH)), [])
    documents = (_compile_source(source, _sanitise_text({"pages": batch, **shared})) for batch in batches)
    first = list(itertools.islice(documents, 2))
    if len(first) < 2:
        yield from first
    else:
        from redlesion.exports.pdf_joining import concatenate_pdfs

        yield from concatenate_pdfs(itertools.chain(first, documents))


def find_missing_fonts(content: Any) -> list[str]:
    """Return the fonts that must be installed to print the text in the JSON-serializable `content`."""
    characters = dict.fromkeys(_CONTROL.sub("", json.dumps(content, ensure_ascii=False)))
    missing = (character for character in characters if not (character.isascii() or _has_glyph(character)))
    return list(dict.fromkeys(map(_get_font_name, missing)))


def _read_template(name: str) -> bytes:
    return files("redlesion.exports").joinpath(name).read_bytes()


def _compile_source(source: bytes, content: dict[str, Any], **options: Any) -> bytes:
    inputs = {"content": json.dumps(content)}
    return typst.compile(
        _read_template("prelude.typ") + source, font_paths=_load_fonts(), sys_inputs=inputs, **options
    )


@cache
def _load_fonts() -> typst.Fonts:
    return typst.Fonts()


def _sanitise_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _sanitise_text(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_sanitise_text(item) for item in value]
    if not isinstance(value, str) or (value.startswith("<svg") and value.isascii()):
        return value
    return re.sub(r"[^\x00-\x7f]+(?: [^\x00-\x7f]+)*", _replace_missing_glyphs, _CONTROL.sub(" ", value))


def _replace_missing_glyphs(words: re.Match[str]) -> str:
    """Replace the whole run if any glyph is missing, because a partial name could be misread."""
    fonts = dict.fromkeys(_get_font_name(letter) for letter in words[0] if not _has_glyph(letter))
    if not fonts:
        return words[0]
    for font in fonts:
        _warn_missing_font(font)
    return f"[install the font {' and '.join(fonts)} to print this]"


@cache
def _warn_missing_font(font: str) -> None:
    log.warning("Some text could not be printed. Install the font %s, then start redlesion again.", font)


@cache
def _has_glyph(letter: str) -> bool:
    try:  # PDF/A makes a missing glyph an error
        probe = _compile_source(b"#content.letter", {"letter": letter}, pdf_standards="a-2b")
    except typst.TypstError:
        return False
    # macOS's LastResort font draws boxes, and Typst's math font cannot shape letters.
    return b"LastResort" not in probe and not (letter.isalpha() and b"NewCMMath" in probe)


def _get_font_name(letter: str) -> str:
    """Return the Noto font for `letter`, derived from its Unicode script."""
    words = re.split("[ -]", unicodedata.name(letter, "LATIN"))
    if words[0] in _CJK:
        return "Noto Sans CJK"
    if unicodedata.category(letter)[0] in "SP" and words[0] not in ("ARABIC", "DEVANAGARI", "ETHIOPIC"):
        return "Noto Emoji" if unicodedata.east_asian_width(letter) == "W" else "Noto Sans Symbols"
    if words[0] in ("LATIN", "GREEK", "CYRILLIC", "COMBINING", "MODIFIER"):
        return "Noto Sans"
    return f"Noto Sans {words[0].title()}"
