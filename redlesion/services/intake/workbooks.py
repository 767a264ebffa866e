"""Read Excel cells as displayed, in time and memory proportional to the non-empty cells."""

import io
import posixpath
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import Any
from xml.etree.ElementTree import XMLParser

import openpyxl
from defusedxml.ElementTree import fromstring
from openpyxl.utils import coordinate_to_tuple, range_boundaries

UNEVALUATED_FORMULA = "\uffff"
"""Sentinel (a Unicode noncharacter) for a formula with no cached value."""
UNSUPPORTED_FORMAT = "\ufdd0"
"""Sentinel for a number with a conditional format."""

_MAX_COLUMNS = 256
_FORMAT_PART = re.compile(r'"([^"]*)"|\\(.)|(General|[0#?@])|\[[^]]*]|[_*].|\.[0#?]+|,|(.)', re.IGNORECASE)

NumberedRows = Iterator[tuple[int, list[str]]]


def read_sheets(archive: zipfile.ZipFile, data: bytes) -> Iterator[tuple[str, NumberedRows]]:
    """Yield each visible sheet's title and its non-empty, numbered rows."""
    with warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
    parts = _locate_sheet_files(archive)
    for sheet in book.worksheets:
        if sheet.sheet_state == "visible":
            scanner = _SheetScanner()
            parser = XMLParser(target=scanner)  # openpyxl has refused any entity declarations by now
            with archive.open(parts[sheet.title]) as stream:
                while chunk := stream.read(1 << 16):
                    parser.feed(chunk)
            with warnings.catch_warnings(action="ignore"):
                lines = list(_read_rows(sheet, scanner))
            yield sheet.title, iter(lines)


class _SheetScanner:
    """Collects what openpyxl's streaming reader omits: merged cells, unevaluated formulas, the last row.

    openpyxl's full reader allocates an object for every merged or formatted cell.
    """

    def __init__(self) -> None:
        self.last_row = 0
        self.merged: list[tuple[int, ...]] = []
        self.unevaluated: set[tuple[int, int]] = set()
        self._row = 0
        self._cell: dict[str, str] = {}
        self._tag = ""

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._tag = tag = tag.rpartition("}")[2]
        if tag == "c":
            self._cell = attributes
        elif tag == "row":
            self._row = int(attributes.get("r", self._row + 1))
        elif tag == "f" and "r" in self._cell and self._cell.get("t", "n") == "n":
            self.last_row = self._row
            self.unevaluated.add(coordinate_to_tuple(self._cell["r"]))
        elif tag == "mergeCell":
            self.merged.append(range_boundaries(attributes["ref"]))

    def data(self, text: str) -> None:
        if self._tag in ("v", "t") and text.strip():
            self.last_row = self._row
            if self.unevaluated and "r" in self._cell:
                self.unevaluated.discard(coordinate_to_tuple(self._cell["r"]))


def _locate_sheet_files(archive: zipfile.ZipFile) -> dict[str, str]:
    """Map each sheet title to its file in the archive."""

    def read_relationships(owner: str) -> dict[str, tuple[str, str]]:
        directory, name = posixpath.split(owner)
        links = fromstring(archive.read(posixpath.join(directory, "_rels", f"{name}.rels")))
        return {
            link.get("Id"): (
                link.get("Type"),
                posixpath.normpath(posixpath.join(directory, link.get("Target"))),
            )
            for link in links
        }

    book = next(
        path for kind, path in read_relationships("").values() if kind.endswith("/officeDocument")
    ).lstrip("/")
    files = read_relationships(book)
    return {
        sheet.get("name"): files[value][1].lstrip("/")
        for sheet in fromstring(archive.read(book)).iterfind(".//{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id")
    }


def _read_rows(sheet: Any, scanner: _SheetScanner) -> NumberedRows:
    starts = defaultdict(list)
    for column, first, _, last in scanner.merged:
        starts[first].append((column, last))
    merged_values: dict[int, tuple[int, str]] = {}  # such as one id for both eyes' rows
    sheet.reset_dimensions()  # which some programs write wrongly
    for number, row in enumerate(sheet.iter_rows(max_row=scanner.last_row) if scanner.last_row else (), 1):
        cells = {
            column: UNEVALUATED_FORMULA
            if cell.value is None
            else _format_cell(cell.value, cell.number_format or "General")
            for column, cell in enumerate(row[:_MAX_COLUMNS], 1)
            if cell.value is not None or (number, column) in scanner.unevaluated
        }
        merged_values |= {
            column: (last, cells[column]) for column, last in starts.get(number, ()) if column in cells
        }
        if cells:
            cells |= {column: value for column, (last, value) in merged_values.items() if number <= last}
            yield number, [cells.get(column, "") for column in range(1, max(cells) + 1)]


def _format_cell(value: object, number_format: str) -> str:
    if isinstance(value, datetime):
        return value.date().isoformat()
    sections = number_format.split(";")
    if isinstance(value, str):
        return _apply_number_format(sections[-1], value) if "@" in sections[-1] else value
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    if abs(value) >= 1e15:
        return f"{value:E}"  # Excel keeps 15 digits, so the rest are lost
    if value != int(value):
        return str(value)
    if value < 0 or re.search(r"[0#]E[-+]|%", number_format):
        return str(int(value))
    return (
        UNSUPPORTED_FORMAT
        if re.search(r"\[[<>=]", number_format)
        else _apply_number_format(sections[0], str(int(value)))
    )


def _apply_number_format(number_format: str, digits: str) -> str:
    """Apply a number format: `"A"00000` shows 123 as A00123. Omit group separators and zero decimals."""
    parts = _FORMAT_PART.findall(number_format)
    digit_indices = [index for index, (_, _, placeholder, _) in enumerate(parts) if placeholder]
    output = [quoted or escaped or plain for quoted, escaped, _, plain in parts]
    for index in reversed(digit_indices):
        placeholder = parts[index][2]
        count = 1 if index != digit_indices[0] and placeholder in "0#?" else len(digits)
        output[index] = digits[len(digits) - count :] if digits else "0" * (placeholder == "0")
        digits = digits[: len(digits) - count] if digits else ""
    return "".join(output) if digit_indices else digits
