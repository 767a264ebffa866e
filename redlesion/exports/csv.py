"""CSV encoding that is safe to open in a spreadsheet."""

import codecs
import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from redlesion.exports.tables import ExportTable

_ROWS_PER_CHUNK = 500
# Positions where a spreadsheet could parse a formula. Some split cells at semicolons, even in quotes.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@＝＋－＠])")


def stream_table(table: ExportTable) -> Iterator[bytes]:
    """Yield `table` in chunks, as UTF-8 with the byte-order mark that Excel needs."""
    yield codecs.BOM_UTF8 + encode_rows([table.columns])
    rows = iter(table.rows)
    while batch := [list(map(format_cell, row)) for row in itertools.islice(rows, _ROWS_PER_CHUNK)]:
        yield encode_rows(batch)


def format_cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return _FORMULA.sub(r"\1'", value) if isinstance(value, str) else value


def encode_rows(rows: Iterable[Sequence[object]]) -> bytes:
    buffer = io.StringIO()
    csv.writer(buffer).writerows(rows)
    return buffer.getvalue().encode()
