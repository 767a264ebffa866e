import csv
import io
import tracemalloc
import zipfile
from datetime import datetime

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from redlesion.services.intake import tables
from redlesion.services.intake.tables import Headings, TableError, read_table

COLUMNS = {
    "file": Headings("file, image name"),
    "patient": Headings("patient, patient id"),
    "name": Headings("name"),
}
CLEAN = "file,patient,name\na.jpg,007,Zoë Müller\nb.jpg,8,José Ibáñez\n"
EXPECTED = [
    {"file": "a.jpg", "patient": "007", "name": "Zoë Müller"},
    {"file": "b.jpg", "patient": "8", "name": "José Ibáñez"},
]


def read_cells(directory, data):
    (directory / "list.csv").write_bytes(data.encode() if isinstance(data, str) else data)
    return [row.cells for row in read_table(directory / "list.csv", COLUMNS, ["file", "patient"]).rows]


@pytest.mark.parametrize(
    "data",
    [
        CLEAN,
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
        *(CLEAN.replace(",", delimiter) for delimiter in (";", "\t", "|", " , ")),
        *(CLEAN.replace("\n", ending) for ending in ("\r\n", "\r", ",,\n,,,,\n", "\n\n")),
        "sep=;\nScreening, March\n\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("file,patient", '"Image name",PATIENT_ID (MRN)'),
        CLEAN.replace("007", '="007"'),
        CLEAN.replace("007", "'007"),
        CLEAN.replace("ë", "e\u0308"),
        CLEAN.replace("\nb", "\nfile,patient,name\nb"),
    ],
)
def test_csv_variants_give_the_same_rows(tmp_path, data):
    assert read_cells(tmp_path, data) == EXPECTED


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("", "no header row with the columns file, patient"),
        ("a.jpg,007\n", "no header row"),
        ("file,patient,Patient ID\n", "patient and Patient ID both mean patient"),
        (CLEAN.replace("Zoë Müller", "Müller, Zoë"), "row 2 has more values"),
        (CLEAN.replace("Zoë", '"Zoë'), "row 2: a quotation mark is never closed"),
        pytest.param(CLEAN.replace("Zoë", "x" * 200_000), "row 2: the cell under name is longer", id="long"),
        (b"\xd0\xcf\x11\xe0 old", "Save it as .xlsx"),
        (b"PK\x03\x04 cut off", "not a readable Excel workbook"),
    ],
)
def test_malformed_file_raises_with_the_cause(tmp_path, data, message):
    with pytest.raises(TableError, match=message):
        read_cells(tmp_path, data)


def test_excel_cells_are_read_as_displayed(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes only"])
    sheet = book.create_sheet("List")
    for row in (
        ["March"],
        [],
        ["File", "Patient", "Name"],
        ["a", 7, datetime(2025, 2, 1, 9)],
        ["b"],
        ["c", 8.0],
    ):
        sheet.append(row)
    sheet["B4"].number_format = "00000"
    sheet.merge_cells("B4:B5")
    sheet["Z1000000"] = " "
    book.save(saved := io.BytesIO())
    rows = [tuple(cells.values()) for cells in read_cells(tmp_path, saved.getvalue())]
    assert rows == [("a", "00007", "2025-02-01"), ("b", "00007", ""), ("c", "8", "")]


def test_unevaluated_formula_is_not_read_as_empty(tmp_path):
    book = openpyxl.Workbook()
    for row in (["file", "patient"], ["a", "=1+1"]):
        book.active.append(row)
    book.save(saved := io.BytesIO())
    with pytest.raises(TableError, match="row 2: a formula has no saved value"):
        read_cells(tmp_path, saved.getvalue())


def test_oversized_file_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 10)
    with pytest.raises(TableError, match="limit"):
        read_cells(tmp_path, CLEAN)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.text('ab0,;"é山 ', min_size=1).map(str.strip).filter(bool), max_size=5),
    st.sampled_from(",;\t"),
)
def test_csv_round_trip(tmp_path, values, delimiter):
    saved = io.StringIO()
    csv.writer(saved, delimiter=delimiter).writerows([["file", "patient"], *([v, v] for v in values)])
    assert [cells["patient"] for cells in read_cells(tmp_path, saved.getvalue())] == values


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("Łukasz Wałęsa", "cp1250"),
        ("Мария Иванова", "cp1251"),
        ("Şükrü Yılmaz", "cp1254"),
        ("山田太郎", "cp932"),
    ],
)
def test_windows_code_page_is_detected_and_reported(name, encoding):
    table = read_table(
        ("list.csv", f"file,patient,name\na.jpg,7,{name}\n".encode(encoding)), COLUMNS, ["file"]
    )
    assert table.rows[0].cells["name"] == name
    assert f"If any of {name.split()[0]}" in table.notes[0]


def test_long_cell_in_an_unread_column_is_ignored(tmp_path):
    assert read_cells(tmp_path, f"file,patient,notes\na,7,{'x' * 200_000}\n")[0]["patient"] == "7"


def build_workbook(value=123, number_format="General", before=b"</sheetData>", after=b"</sheetData>"):
    """With one row, and `after` in place of `before` in the sheet's XML."""
    book = openpyxl.Workbook()
    for row in (["file", "patient"], ["a", value]):
        book.active.append(row)
    book.active["B2"].number_format = number_format
    book.save(saved := io.BytesIO())
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(changed := io.BytesIO(), "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(before, after))
    return changed.getvalue()


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (123, '"A"00000', "A00123"),
        (123, "\\B00000", "B00123"),
        (123456, '"A"000', "A123456"),
        (123, '"X-"General', "X-123"),
        (1234567890, "000\\ 000\\ 0000", "123 456 7890"),
        (1234567, "000-00-0000", "001-23-4567"),
        (1234, "#,##0.00_);[Red](#,##0.00)", "1234"),
        ("77", '"N"@', "N77"),
        (77, "@", "77"),
    ],
)
def test_id_follows_its_number_format(tmp_path, value, number_format, expected):
    assert read_cells(tmp_path, build_workbook(value, number_format))[0]["patient"] == expected


def test_conditional_format_error_names_the_row(tmp_path):
    with pytest.raises(TableError, match="row 2: a number has a format with conditions"):
        read_cells(tmp_path, build_workbook(number_format='[<100]"A"000;"B"000'))


def test_cached_formula_value_is_read(tmp_path):
    assert (
        read_cells(tmp_path, build_workbook(before=b"<v>123", after=b"<f>100+23</f><v>123"))[0]["patient"]
        == "123"
    )


def test_empty_merged_and_formatted_cells_use_no_memory(tmp_path):
    empty = b"".join(
        b'<row r="%d" s="1" customFormat="1"><c r="A%d" s="1"/></row>' % (n, n) for n in range(3, 20_000)
    )
    data = build_workbook(
        after=empty + b'</sheetData><mergeCells><mergeCell ref="B2:B1048576"/></mergeCells>'
    )
    read_cells(tmp_path, build_workbook())  # so that imports are not counted
    tracemalloc.start()
    try:
        assert read_table(("list.xlsx", data), COLUMNS, ["file"]).rows[0].cells["patient"] == "123"
        assert tracemalloc.get_traced_memory()[1] < tables.MAX_BYTES / 30
    finally:
        tracemalloc.stop()
