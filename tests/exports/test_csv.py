import io
import re
import uuid
from csv import DictReader
from dataclasses import replace
from datetime import date, datetime

import openpyxl
from hypothesis import given
from hypothesis import strategies as st

from redlesion.domain.grades import Eye
from redlesion.exports import csv, tables, xlsx
from tests.exports.reports import CONTEXT, PATIENT, create_photograph, create_report, create_verdict


def stream_results(reports, **options):
    return csv.stream_table(tables.build_results_table(reports, **options))


def stream_lesions(reports, **options):
    return csv.stream_table(tables.build_lesions_table(reports, **options))


def parse_rows(pieces):
    return list(DictReader(io.StringIO(b"".join(pieces).decode("utf-8-sig"), newline="")))


def test_a_row_a_photograph_keeps_the_readers_grade_apart_from_the_machines():
    overridden = replace(create_photograph(1, Eye.RIGHT), verdict=create_verdict(0))
    first, second = parse_rows(
        stream_results([create_report(overridden, create_photograph(None, Eye.LEFT), signed=True)])
    )
    assert first.items() >= {
        "file": "Zoë right.JPG", "sha256": overridden.sha256, "patient": "007", "date": "2025-03-08",
        "eye": "right", "status": "graded", "grade": "0", "machine_grade": "1", "refer": "false",
        "graded_by": "reader", "microaneurysms": "4", "signed_by": "Simulated Reader", "visit_refer": "true",
    }.items()  # fmt: skip
    assert [(row["referral_reasons"], row["outcome"]) for row in (first, second)] == [
        ("", "retake"),
        ("ungradable", "retake"),
    ]
    assert (second["status"], second["grade"], second["refer"]) == ("ungradable", "", "true")


def test_a_row_a_lesion():
    found, first = (
        parse_rows(stream_lesions([create_report()])),
        next(iter(create_photograph(3, Eye.RIGHT).lesions)),
    )
    assert len(found) == 241 + 4
    assert [found[0][key] for key in ("kind", "x", "y1")] == [
        "microaneurysm",
        str(first.x),
        str(first.box[3]),
    ]


def test_empty_export_has_a_header_and_byte_order_mark():
    assert b"".join(stream_results([])).startswith(b"\xef\xbb\xbfphotograph,file,sha256,")


@given(st.text('=+-@;,"\t\r\n a1＝', max_size=8))
def test_no_cell_is_a_formula_however_a_spreadsheet_splits_them(text):
    visit = create_report(
        replace(create_photograph(1, Eye.LEFT), file=text), patient=replace(PATIENT, name=text, code=text)
    )
    for row in parse_rows(stream_results([visit])) + parse_rows(stream_lesions([visit])):
        for column in ("file", "name", "patient"):
            assert row[column].replace("'", "") == text
            assert not any(
                part.lstrip(' "').startswith(tuple("=+-@＝")) for part in re.split("[;\t\r\n]", row[column])
            )


def test_the_research_form_links_a_patients_visits_and_names_nobody():
    old = replace(PATIENT, birth_date=date(1920, 1, 1), key=uuid.UUID(int=5))
    later = create_report(signed=True, date=date(2025, 3, 9), key=uuid.UUID(int=2))
    visits = [create_report(signed=True), later, create_report(patient=old, key=uuid.UUID(int=3))]
    for write in (stream_results, stream_lesions):
        text = b"".join(write(visits, deidentified=True)).decode()
        for secret in (
            "Zoë",
            ",007,",
            "1961-",
            "2025-03-08",
            "Reader",
            "note",
            later.photographs[0].sha256[:12],
        ):
            assert secret not in text
    first, second, other = parse_rows(stream_results(visits, deidentified=True))[::2]
    assert first["patient"] == second["patient"] != other["patient"]
    assert (date.fromisoformat(second["shifted_date"]) - date.fromisoformat(first["shifted_date"])).days == 1
    assert [row["age"] for row in (first, second, other)] == ["63", "64", "90"]
    assert first["photograph"] == parse_rows(stream_lesions(visits, deidentified=True))[0]["photograph"]


def test_results_have_the_probability_camera_and_clinical_context():
    photograph = create_photograph(1, Eye.LEFT)
    assessment = replace(photograph.machine.assessment, referral_probability=0.123456)
    photograph = replace(
        photograph, camera="Room 2", machine=replace(photograph.machine, assessment=assessment)
    )
    visit = create_report(photograph, context=CONTEXT)
    shared = {
        "referral_probability": "0.1235",
        "camera": "Room 2",
        "visual_acuity": "6/18",
        "dilated": "true",
    }
    identifying = {
        "accession_number": "00417",
        "pregnant": "false",
        "clinical_note": "Floaters *since* May",
        "patient_attributes": "HbA1c: 64",
    }
    assert parse_rows(stream_results([visit]))[0].items() >= (shared | identifying).items()
    (deidentified,) = parse_rows(stream_results([visit], deidentified=True))
    assert deidentified.items() >= shared.items() and not deidentified.keys() & identifying.keys()


def test_workbook_keeps_leading_zeros_and_types_and_has_no_formula(tmp_path):
    names = ["=1+1", "<r><t>x</t></r>", "https://example.test", "Zoë 王"]
    visits = [
        create_report(create_photograph(1, Eye.LEFT), patient=replace(PATIENT, name=name), context=CONTEXT)
        for name in names
    ]
    data = xlsx.write_workbook(tables.build_results_table(visits), tmp_path)
    header, *rows = openpyxl.load_workbook(io.BytesIO(data)).active.rows
    rows = [dict(zip((cell.value for cell in header), row, strict=True)) for row in rows]
    assert list(rows[0]) == list(parse_rows(stream_results(visits))[0])
    assert [(row["name"].value, row["name"].data_type) for row in rows] == [(name, "s") for name in names]
    columns = ("patient", "accession_number", "visual_acuity", "eye", "grade", "signed", "date", "signed_by")
    assert [rows[0][column].value for column in columns] == [
        "007",
        "00417",
        "6/18",
        "left",
        1,
        False,
        datetime(2025, 3, 8),
        None,
    ]
