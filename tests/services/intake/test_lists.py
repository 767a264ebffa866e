from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from redlesion.domain import dates
from redlesion.domain.grades import Eye
from redlesion.domain.patient import PatientDetails, Sex
from redlesion.services.intake import labelling, lists
from redlesion.services.intake.labels import Label
from redlesion.storage.errors import RecordsError

HEADER = "file,patient,eye,date,birth date\n"


def read_manifest_rows(directory, rows, header=HEADER, order=None, id_column=None):
    (directory / "list.csv").write_text(header + rows, encoding="utf-8")
    return lists.read_manifest(directory / "list.csv", lists.ListOptions(order, id_column)).rows


@pytest.mark.parametrize(
    "typed",
    [
        *("2025-03-24", "2025/3/24", "20250324", "2025-03-24T09:30:00+01:00", "2025年3月24日", "24/03/2025"),
        *(
            "3/24/2025 9:30 AM",
            "24.03.2025",
            "24032025",
            "24 March 2025",
            "Mar 24th, 2025",
            "24-Mar-25",
            "Monday, 24 Mar 2025",
        ),
    ],
)
def test_common_date_formats_are_parsed(tmp_path, typed):
    (line,) = read_manifest_rows(tmp_path, f'a.jpg,007,O.S.,"{typed}",1960-02-01')
    assert line.label == Label(PatientDetails("007", "", date(1960, 2, 1)), date(2025, 3, 24), Eye.LEFT)


def test_ambiguous_date_is_resolved_only_by_other_rows_or_the_user(tmp_path):
    with pytest.raises(
        RecordsError, match="row 2: the date 01/02/2025 could be 2 January 2025 or 1 February 2025"
    ):
        read_manifest_rows(tmp_path, "a,1,L,01/02/2025,")
    assert read_manifest_rows(tmp_path, "a,1,L,01/02/2025,", order="mdy")[0].label.day == date(2025, 1, 2)
    assert read_manifest_rows(tmp_path, "a,1,L,01/02/2025,\nb,2,L,25/02/2025,")[0].label.day == date(
        2025, 2, 1
    )
    with pytest.raises(RecordsError, match="row 2: the date 01/02/2025 could be"):
        read_manifest_rows(tmp_path, "a,1,L,01/02/2025,\nb,2,L,25/02/2025,\nc,3,L,02/25/2025,")


@given(st.dates(date(1950, 1, 1), date(2024, 12, 31)), st.sampled_from(["%d/%m/%Y", "%m-%d-%y", "%y.%m.%d"]))
def test_date_is_parsed_correctly_or_rejected(day, date_format):
    typed = day.strftime(date_format)
    try:
        assert dates.parse_date(typed, dates.infer_date_orders([typed]), birth=True) == day
    except ValueError as error:
        assert f"{day.day} {day:%B %Y}" in str(error)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,1,L,45321,", "45321 is a spreadsheet's day number"),
        ("a,1,L,31/02/2025,", "is not a date"),
        ("a,1,L,2999-01-01,", "between 1950 and today"),
        ("a,1,L,,14-Mar-24", "could be 14 March 1924 or 14 March 2024"),
        ("a,1,L,1990-01-01,2000-01-01", "before the patient's birth"),
        ("a,1,middle,,", "the eye middle is not"),
        ("a,1.23457E+11,L,,", "spreadsheet has turned"),
        ("a,1,L,,1960-01-01\nb,1,R,,1961-01-01", "row 3: patient 1 has another birth date"),
        ("a,1,L,,\nb,1,L,,1960-01-01\nc,1,R,,1961-01-01", "row 4: patient 1 has another birth date"),
    ],
)
def test_invalid_row_aborts_the_import(tmp_path, rows, message):
    with pytest.raises(RecordsError, match=message):
        read_manifest_rows(tmp_path, rows)


def test_placeholder_ids_are_skipped_and_split_names_joined(tmp_path):
    lines = read_manifest_rows(tmp_path, "a,N/A,,\nb,12,Zoë,Null", "Image,MRN,First name,Surname\n")
    assert [line.label.patient for line in lines] == [None, PatientDetails("12", "Zoë Null")]


def match_patients(directory, rows, names):
    guide = labelling.FilingRules(lists.ParsedList(read_manifest_rows(directory, rows)))
    found = labelling.label_paths({name: name for name in names}, guide, on_disk=True)
    return {name: label.patient.code for name, label in found.labels.items()}, [
        each.file for each in found.missing
    ]


def test_manifest_rows_match_path_suffixes(tmp_path):
    names = [
        "in/A.JPG",
        "in/p1/left.jpg",
        "in/p2/left.jpg",
        "in/x.zip/Zoe\u0308.png",
        "in/r.pdf#1",
        "in/b.tif",
    ]
    rows = "a.jpg,1\n.\\p1\\left.jpg,2\nzoë.png,3\nr.pdf,4\nb,5\np3/left.jpg,6"
    found, missing = match_patients(tmp_path, rows, names)
    assert [found.get(name) for name in names] == ["1", "2", None, "3", "4", "5"]
    assert missing == ["p3/left.jpg"]
    found, _ = match_patients(tmp_path, "C:\\Export\\p1\\left.jpg,1\nC:\\Export\\p2\\left.jpg,2", names)
    assert found == {"in/p1/left.jpg": "1", "in/p2/left.jpg": "2"}


@pytest.mark.parametrize(
    ("rows", "message"), [("left.jpg,1", "Give its folder"), ("a.jpg,1\nA.jpg,2", "twice")]
)
def test_ambiguous_manifest_match_is_rejected(tmp_path, rows, message):
    with pytest.raises(RecordsError, match=message):
        match_patients(tmp_path, rows, ["p1/left.jpg", "p2/left.jpg", "a.jpg"])


def test_row_counter_is_not_used_as_the_id(tmp_path):
    assert (
        read_manifest_rows(tmp_path, "1,00123,a.jpg", "ID,Chart No,File\n")[0].label.patient.code == "00123"
    )
    for rows in ("1,00123,a.jpg", "57,00123,a.jpg\n58,00123,b.jpg\n60,00007,c.jpg"):
        with pytest.raises(lists.AmbiguousIdColumnError, match="ID counts the rows") as raised:
            read_manifest_rows(tmp_path, rows, "ID,Akte,File\n")
        assert raised.value.headings == ["Akte", "ID"]
        assert (
            read_manifest_rows(tmp_path, rows, "ID,Akte,File\n", id_column="akte")[0].label.patient.code
            == "00123"
        )
    assert (
        read_manifest_rows(tmp_path, "4471,63,a\n902,58,b", "ID,Age,File\n")[0].label.patient.code == "4471"
    )


@pytest.mark.parametrize(
    ("header", "row"), [("MRN,NHS number,File\n", "1,2,a"), ("Patient,ID,File\n", "Ann Example,4471,a")]
)
def test_ambiguous_id_column_raises(tmp_path, header, row):
    with pytest.raises(lists.AmbiguousIdColumnError):
        read_manifest_rows(tmp_path, row, header)


def test_notes_report_the_column_mapping():
    data = b"patient,file,exam_eye,Acquisition Date,Camera,\n00123,a.jpg,left,2019-03-24,CR-2,odd\n"
    listing = lists.read_manifest(("list.csv", data), lists.ListOptions())
    assert listing.rows[0].label == Label(PatientDetails("00123"), date(2019, 3, 24), Eye.LEFT)
    assert listing.notes == (
        "list.csv: read patient as patient, file as file, exam_eye as eye, Acquisition Date as date. "
        "Not read: Camera, column 6.",
    )


def test_patient_list_provides_every_detail():
    data = (
        b"Patient #,Name,Surname,Date (birth),Gender,Address 1,Town,Post code,Usual GP,Practice,Issuer\n"
        b"007,Ann,Example,12 Mar 1960,F,1 High St,Ely,CB7 4AA,Dr Who,Fen Surgery,NORTH\n"
        b"007,Bob,Sample,1900-01-01,M,,,,,,SOUTH\n0,Walk,In,,,,,,,,\nTotal: 3\n"
    )
    is_manifest, listing = lists.read_any_list(("list.csv", data), lists.ListOptions())
    address, doctor = "1 High St\nEly\nCB7 4AA", "Dr Who\nFen Surgery"
    assert [line.label.patient for line in listing.rows] == [
        PatientDetails("007", "Ann Example", date(1960, 3, 12), "NORTH", Sex.FEMALE, address, doctor),
        PatientDetails("007", "Bob Sample", None, "SOUTH", Sex.MALE),
    ]
    assert not is_manifest
    assert ["row 4: not read" in listing.notes[1], "row 5: not read" in listing.notes[2]] == [True, True]


def test_unknown_sex_coding_is_ignored():
    listing = lists.read_patient_list(
        ("list.csv", b"id,name,sex\nA7,Ana,M\nB9,Hugo,H\n"), lists.ListOptions()
    )
    assert [line.label.patient.sex for line in listing.rows] == [None, None]
    assert "the sex H is not" in listing.notes[1]


@pytest.mark.parametrize(("header", "is_manifest"), [("Akte,File", True), ("Akte,Name", False)])
def test_unknown_id_heading_offers_the_existing_headings(header, is_manifest):
    source = ("list.csv", f"{header}\n77,a\n```\n".encode())
    with pytest.raises(lists.AmbiguousIdColumnError) as raised:
        lists.read_any_list(source, lists.ListOptions())
    assert raised.value.headings == header.split(",")
    found, listing = lists.read_any_list(source, lists.ListOptions(id_column="Akte"))
    assert (found, [line.label.patient.code for line in listing.rows]) == (is_manifest, ["77"])


def test_escaped_line_breaks_and_formula_errors_do_not_reach_details():
    data = (
        'id,name,address,town,GP,HbA1c\nA1,Ann Example,"Flat #2_x000D_\n1 High St_x000D_",Ely,#N/A,#DIV/0!\n'
        "A2,#NAME?,#REF!,Ely,Dr Who,48\n"
    )
    parsed = lists.read_patient_list(("list.csv", data.encode()), lists.ListOptions())
    assert [(row.label.patient, row.label.attributes) for row in parsed.rows] == [
        (PatientDetails("A1", "Ann Example", address="Flat #2\n1 High St\nEly"), ()),
        (PatientDetails("A2", doctor="Dr Who"), (("HbA1c", "48"),)),
    ]
    assert parsed.notes[1].startswith("list.csv, row 2: it has a spreadsheet error")


def test_ambiguous_encoding_must_be_confirmed():
    source = ("list.csv", "MRN,Name\n1,Ayşe Demir\n".encode("cp1254"))
    with pytest.raises(lists.EncodingChoiceError) as raised:
        lists.read_patient_list(source, lists.ListOptions())
    assert raised.value.samples.items() >= {"Windows-1252": "Ayþe", "Windows-1254": "Ayşe"}.items()
    (row,) = lists.read_patient_list(source, lists.ListOptions(encoding="Windows-1254")).rows
    assert row.label.patient.name == "Ayşe Demir"


@pytest.mark.parametrize(("encoding", "stated"), [("cp1252", None), ("utf-8", "cp1250")])
def test_unambiguous_text_is_read_without_a_question(encoding, stated):
    source = ("list.csv", "MRN,Name,DOB\n1,Jürgen Müller,1960-03-12\n".encode(encoding))
    (row,) = lists.read_patient_list(source, lists.ListOptions(encoding=stated)).rows
    assert row.label.patient.name == "Jürgen Müller"


@pytest.mark.parametrize("footer", ["Total,,106", "Average,,53", "Total 2,,106"])
def test_summary_row_is_not_a_patient(footer):
    data = f"id,name,HbA1c\nA1,Ann Example,48\nA2,,58\n{footer}\n".encode()
    parsed = lists.read_patient_list(("list.csv", data), lists.ListOptions())
    assert [row.label.patient.code for row in parsed.rows] == ["A1", "A2"]
