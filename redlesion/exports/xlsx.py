"""A table as an Excel workbook, whose typed cells keep the leading zeros of ids."""

import datetime
from pathlib import Path

import xlsxwriter

from redlesion.exports.tables import ExportTable
from redlesion.storage.errors import RecordsError

_MAX_ROWS = 1_048_575  # Excel's limit, less the header


def write_workbook(table: ExportTable, work_directory: Path) -> bytes:
    """Return a workbook of one sheet. Text is never read as a formula.

    `work_directory` must be private, because the intermediate files in it hold the data.
    """
    path = work_directory / "table.xlsx"
    options = {"constant_memory": True, "tmpdir": work_directory, "default_date_format": "yyyy-mm-dd"}
    with xlsxwriter.Workbook(path, options) as workbook:
        sheet = workbook.add_worksheet("Results")
        text_format = workbook.add_format({"num_format": "@"})  # so that editing a cell keeps it text
        for index, name in enumerate(table.columns):
            sheet.set_column(index, index, max(len(name) + 2, 12))
        sheet.freeze_panes(1, 0)
        sheet.write_row(0, 0, table.columns, workbook.add_format({"bold": True}))
        for row_index, row in enumerate(table.rows, 1):
            if row_index > _MAX_ROWS:
                raise RecordsError(f"A workbook holds {_MAX_ROWS:,} rows. Export a shorter period, or CSV.")
            for column_index, value in enumerate(row):
                if isinstance(value, datetime.date) and value.year < 1900:  # Excel has no such dates
                    value = value.isoformat()
                if isinstance(value, str) and value.startswith("<r>") and value.endswith("</r>"):
                    # write_string would pass this through as rich-text XML.
                    sheet.write_rich_string(row_index, column_index, *value.partition("r"), text_format)
                elif isinstance(value, str) and value:
                    sheet.write_string(row_index, column_index, value, text_format)
                else:
                    sheet.write(row_index, column_index, value)
    return path.read_bytes()
