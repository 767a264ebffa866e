"""Read a table from CSV or Excel, tolerating common variations. Every value is a string."""

import csv
import io
import re
import unicodedata
import zipfile
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from redlesion.services.intake import decoding, workbooks
from redlesion.services.intake.workbooks import NumberedRows

MAX_BYTES = 100_000_000
"""Of a CSV file, or of a workbook once unpacked."""
MAX_CELL_LENGTH = 1000
"""Characters in a cell of a column that is read."""

_MAX_HEADER_ROW = 50
_END_SENTINEL = "\ufffe"  # a Unicode noncharacter
_SENTINEL_ERRORS = {
    workbooks.UNEVALUATED_FORMULA: "a formula has no saved value. Open the file in Excel and save it",
    workbooks.UNSUPPORTED_FORMAT: "a number has a format with conditions. Save the list as CSV UTF-8",
}
csv.field_size_limit(MAX_BYTES + 2)

TableSource = Path | tuple[str, bytes]
"""A file, or an upload's name and bytes."""


class TableError(ValueError):
    """The message names the file and the cause."""


class NoHeaderError(TableError):
    """No row has the required columns. `nearest` holds the headings of the best-matching row."""

    def __init__(self, message: str, nearest: list[str]) -> None:
        super().__init__(message)
        self.nearest = nearest


class AmbiguousColumnError(TableError):
    """Each of `headings` matches `column`."""

    def __init__(self, message: str, column: str, headings: list[str]) -> None:
        super().__init__(message)
        self.column, self.headings = column, headings


@dataclass(frozen=True)
class Headings:
    """Comma-separated headings of one column. The generic ones apply only if no specific one is present."""

    specific: str
    generic: str = ""


@dataclass(frozen=True)
class TableRow:
    """`cells` has every requested column, empty if absent. `other_cells` are the rest, by heading."""

    location: str
    cells: Mapping[str, str]
    other_cells: Mapping[str, str]


@dataclass(frozen=True)
class TableSheet:
    """`headings` are by column, as written. `unread` has the first row's value under each other heading."""

    title: str
    headings: Mapping[str, str]
    generic_columns: frozenset[str]
    unread: Mapping[str, str]
    rows: list[TableRow]

    def describe_columns(self, is_kept: Callable[[str], bool]) -> str:
        """Say what each column was read as."""
        groups = {
            "read": [f"{heading} as {column}" for column, heading in self.headings.items()],
            "Also kept:": [heading for heading in self.unread if is_kept(heading)],
            "Not read:": [heading for heading in self.unread if not is_kept(heading)],
        }
        return f"{self.title}: " + " ".join(
            f"{key} {', '.join(each)}." for key, each in groups.items() if each
        )


@dataclass(frozen=True)
class ParsedTable:
    """`notes` describe the column mapping and skipped sheets. Always show them to the user.

    If the encoding is ambiguous, `encoding_samples` has some words in each, the likeliest first.
    """

    sheets: list[TableSheet]
    notes: list[str]
    encoding_samples: Mapping[str, str]

    @property
    def rows(self) -> list[TableRow]:
        return [row for sheet in self.sheets for row in sheet.rows]


def read_table(
    source: TableSource,
    columns: Mapping[str, Headings],
    required: Collection[str],
    chosen: Mapping[str, str] | None = None,
    encoding: str | None = None,
    is_kept: Callable[[str], bool] = lambda _: False,
    is_recognised: Callable[[str], object] = lambda _: False,
) -> ParsedTable:
    """Read the rows below the header of every sheet that has one.

    Headings match regardless of case, accents, spaces and punctuation. Title rows and empty rows are
    skipped. Excel dates become YYYY-MM-DD, and numbers keep their displayed leading zeros.

    Args:
        source: A path, or an upload's name and bytes.
        columns: The accepted headings of each column.
        required: The columns that a header row must have.
        chosen: Exact headings by column, which override `columns`.
        encoding: The encoding of a CSV file that is not Unicode. By default it is detected.
        is_kept: Whether the caller uses the values under another heading. It affects only the notes.
        is_recognised: Whether another heading counts towards the two that a header row needs.

    Raises:
        TableError: If the file is unreadable, ambiguous or over a limit.
    """
    name, data = source if isinstance(source, tuple) else (source.name, _read_bytes(source))
    if len(data) > MAX_BYTES:
        raise TableError(f"{name} is larger than the limit of {MAX_BYTES // 10**6} MB.")
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise TableError(f"{name} is an old or password-protected workbook. Save it as .xlsx or CSV.")
    reader, sheets = _HeaderReader(columns, required, chosen or {}), []
    decoded = None if data.startswith(b"PK\x03\x04") else decoding.decode_text(data, encoding)
    notes = [f"{name}: {decoded.note}"] if decoded and decoded.note else []
    found = _read_csv(name, decoded.content, reader) if decoded else _read_workbook(name, data)
    for title, numbered_rows in found:
        if sheet := reader.read_sheet(title, numbered_rows, is_recognised):
            sheets.append(sheet)
            notes.append(sheet.describe_columns(is_kept))
        else:
            notes.append(f"{title}: not read, since it has no header row.")
    if not sheets:
        expected = ", ".join((chosen or {}).get(column, column) for column in required)
        seen = f" The nearest has {', '.join(reader.nearest)[:300]}." if reader.nearest else ""
        raise NoHeaderError(f"{name} has no header row with the columns {expected}.{seen}", reader.nearest)
    notes += [f"{sheet.title}: it has no rows." for sheet in sheets if not sheet.rows]
    return ParsedTable(sheets, notes, decoded.alternatives if decoded else {})


class _HeaderReader:
    def __init__(
        self, columns: Mapping[str, Headings], required: Collection[str], chosen: Mapping[str, str]
    ) -> None:
        self._columns, self._required = columns, set(required)
        self._columns_by_heading = {
            _normalise_heading(heading): (column, generic)
            for column, headings in columns.items()
            for generic, listed in enumerate((headings.specific, headings.generic))
            for heading in listed.split(", ")
            if heading and column not in chosen
        }
        self._chosen = {_clean_cell(heading).casefold(): (column, 0) for column, heading in chosen.items()}
        self.nearest: list[str] = []

    def match_heading(self, heading: str) -> tuple[str, int] | None:
        """Return the column, and 1 if the heading is generic. A parenthesised suffix is ignored."""
        heading = _clean_cell(heading[:200]).strip('"')
        forms = (
            _normalise_heading(heading),
            _normalise_heading(re.sub(r"[(\[].*", "", heading, flags=re.DOTALL)),
        )
        return self._chosen.get(heading.casefold()) or next(
            filter(None, map(self._columns_by_heading.get, forms)), None
        )

    def find_known_columns(self, cells: list[str]) -> set[str]:
        return {found[0] for found in map(self.match_heading, cells) if found}

    def read_sheet(
        self, title: str, numbered_rows: NumberedRows, is_recognised: Callable[[str], object]
    ) -> TableSheet | None:
        for _, header in islice(numbered_rows, _MAX_HEADER_ROW):
            known = self.find_known_columns(header)
            if self._required <= known and (len(known) > 1 or any(map(is_recognised, header))):
                break
            if len(known) > len(self.find_known_columns(self.nearest)):
                self.nearest = list(filter(None, map(_clean_cell, header)))
        else:
            return None
        header = [" ".join(_clean_cell(cell)[:200].split()) for cell in header]
        indices, generic = self._locate_columns(title, header)
        others = {index: header[index] for index in range(len(header)) if index not in indices.values()}
        rows, unread = [], dict.fromkeys(filter(None, others.values()), "")
        for number, cells in numbered_rows:
            location, cells = f"{title}, row {number}", cells + [""] * (len(header) - len(cells))
            if any(cell.strip() for cell in cells[len(header) :]):
                raise TableError(
                    f"{location} has more values than the header. Put quotes round any with a comma."
                )
            values = {
                column: _validate_cell(location, header[index], cells[index])
                for column, index in indices.items()
            }
            if any(values.values()) and any(
                _normalise_heading(values[c]) != _normalise_heading(header[indices[c]]) for c in indices
            ):
                other_cells = {
                    heading or f"column {index + 1}": _clean_cell(cells[index])
                    for index, heading in others.items()
                    if cells[index] not in _SENTINEL_ERRORS and len(cells[index]) <= MAX_CELL_LENGTH
                }
                rows.append(TableRow(location, dict.fromkeys(self._columns, "") | values, other_cells))
                for index, heading in others.items():
                    if cells[index].strip() and not unread.get(heading := heading or f"column {index + 1}"):
                        unread[heading] = _clean_cell(cells[index][:MAX_CELL_LENGTH])
        return TableSheet(
            title, {column: header[index] for column, index in indices.items()}, generic, unread, rows
        )

    def _locate_columns(self, title: str, header: list[str]) -> tuple[dict[str, int], frozenset[str]]:
        """Return each column's index, and the columns that matched only a generic heading."""
        matches = list(map(self.match_heading, header))
        indices, generic = {}, set()
        for column in dict.fromkeys(found[0] for found in matches if found):
            best = (column, 0) if (column, 0) in matches else (column, 1)
            duplicates = [heading for heading, found in zip(header, matches, strict=True) if found == best]
            if len(duplicates) > 1:
                message = f"{title}: the columns {' and '.join(duplicates)} both mean {column}. Rename one."
                raise AmbiguousColumnError(message, column, duplicates)
            indices[column] = matches.index(best)
            generic |= {column} if best[1] else set()
        return indices, frozenset(generic)


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            return stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise TableError(f"{path} cannot be read: {error.strerror}.") from None


def _read_csv(title: str, content: str, reader: _HeaderReader) -> Iterator[tuple[str, NumberedRows]]:
    def read_rows(delimiter: str) -> NumberedRows:
        # An unclosed quote consumes the rest of the file, including the sentinel line.
        stream, number = io.StringIO(f"{content}\n{_END_SENTINEL}", newline=""), 0
        for number, cells in enumerate(csv.reader(stream, delimiter=delimiter, skipinitialspace=True), 1):
            if cells == [_END_SENTINEL]:
                return
            yield number, cells
        raise TableError(f"{title}, row {number}: a quotation mark is never closed.")

    def count_known_headings(delimiter: str) -> int:
        top = content[:100_000].splitlines()[:_MAX_HEADER_ROW]
        return max((len(reader.find_known_columns(line.split(delimiter))) for line in top), default=0)

    yield title, read_rows(max(",;\t|", key=count_known_headings))


def _read_workbook(name: str, data: bytes) -> list[tuple[str, NumberedRows]]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            too_large = sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES
            sheets = [] if too_large else list(workbooks.read_sheets(archive, data))
    except Exception:  # openpyxl raises many types on a corrupt file
        raise TableError(f"{name} is not a readable Excel workbook. Save it as .xlsx or CSV.") from None
    if too_large:
        raise TableError(f"{name} unpacks to more than the limit of {MAX_BYTES // 10**6} MB.")
    return [
        (f"{name}, sheet {title}" if len(sheets) > 1 else name, numbered_rows)
        for title, numbered_rows in sheets
    ]


def _validate_cell(location: str, heading: str, cell: str) -> str:
    if cell in _SENTINEL_ERRORS:
        raise TableError(f"{location}: {_SENTINEL_ERRORS[cell]}.")
    if len(cell) > MAX_CELL_LENGTH:
        raise TableError(
            f"{location}: the cell under {heading} is longer than the limit of {MAX_CELL_LENGTH:,} "
            "characters."
        )
    if "\ufffd" in cell:
        raise TableError(f"{location}: a character under {heading} is damaged. Save the list as CSV UTF-8.")
    return _clean_cell(cell)


def _clean_cell(cell: str) -> str:
    """Strip padding, and the `="007"` or `'007` notation that preserves leading zeros."""
    # Excel escapes control characters as _xHHHH_, and converters to CSV often leave that in.
    cell = re.sub(r"_x(00[01][0-9A-Fa-f])_", lambda match: chr(int(match[1], 16)), cell)
    cell = re.sub(r"[ \t]*[\r\n]\s*", "\n", cell) if "\r" in cell else cell
    value = unicodedata.normalize("NFC", re.sub("[\ufeff\u200b\x1a]", "", cell)).strip()
    return re.sub(r"""^="(.*)"$|^'(\d+)$""", r"\1\2", value)


def _normalise_heading(heading: str) -> str:
    """`Patient #` becomes `patientno`."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", heading.replace("#", "no")).casefold()))
