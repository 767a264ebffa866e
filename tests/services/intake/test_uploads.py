import io
import tempfile
from datetime import date
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from redlesion.domain.patient import PatientDetails
from redlesion.services import access, patients
from redlesion.services.intake import batches, conflicts, execution, merging, planning, unassigned, uploads
from redlesion.services.intake.plan import FileAction
from redlesion.services.intake.request import DatePolicy, ImportRequest
from redlesion.services.intake.scanning import FileSet
from redlesion.storage import clinical_context, schema
from redlesion.storage.accounts import Role
from redlesion.storage.errors import RecordsError
from redlesion.storage.store import Store
from tests.services.intake import channels
from tests.services.intake.channels import build_request, get_filed, import_upload, make_files, make_zip
from tests.stores import assert_store_consistent, count_rows, create_account_actor

PATHS = ["001/2025-03-24_OD_1.jpg", "001/2025-03-24_OS_1.jpg", "002/2025-03-24_OD_1.jpg", "stray.jpg"]
LIST = (
    b"MRN,Name,DOB,Address\n001,Ann Example,1960-03-12,1 High St\n"
    b"002,Bob Sample,1955-01-20,\n003,Cy Later,,\n"
)
DAY_FILES = make_files(*(f"day/{path}" for path in PATHS)) | {"list.csv": LIST}


def describe_plan(plan):
    """Return each file's patient, date and eye as the preview shows them."""
    patient_of = {file.index: plan.get_patient(file) for file in plan.files}
    return [
        (file.name, patient and (patient.details.full_code, patient.details.name), file.day, file.eye)
        for file in plan.files
        for patient in [patient_of[file.index]]
        if file.action is not FileAction.REJECT
    ]


def describe_batch(actor, batch_id):
    entries = [entry for entry in batches.iterate_entries(actor, batch_id) if entry.photograph_id]
    return [
        (each.file, each.patient and (each.patient.full_code, each.patient.name), each.day, each.eye)
        for each in entries
    ]


def get_attributes(actor, code):
    with actor.store.read() as db:
        return clinical_context.load_patient_attributes(db, patients.find_by_code(db, code)[0].id)


@pytest.mark.parametrize("files", [DAY_FILES, {"day.zip": make_zip(DAY_FILES)}], ids=["directory", "zip"])
def test_preview_stores_nothing_and_is_executed_exactly(store, admin, files):
    patients.register_patient(admin, PatientDetails("002", "Someone Else"))
    request = build_request(admin, files)
    plan, day, ann = planning.build_plan(admin, request), date(2025, 3, 24), ("001", "Ann Example")
    assert request.rules.pattern.text == "{patient}/{date}_{eye}_*"
    expected = [(ann, day, "right"), (ann, day, "left"), (None, day, "right"), (None, date.today(), None)]
    assert [each[1:] for each in describe_plan(plan)] == expected
    assert plan.summarise_files() == "2 files as 1 visit of 1 patient (1 new), 2 unassigned"
    assert plan.summarise_rows() == "Patients in the list: 2 new, 1 left out."
    assert [
        count_rows(store, each) for each in (schema.photographs, schema.patients, schema.id_conflicts)
    ] == [0, 1, 0]

    assert describe_batch(admin, uploads.execute_upload(admin, request, plan)) == describe_plan(plan)
    found, total = unassigned.find_unassigned(admin, "002/")
    assert (total, found[0].path.endswith(PATHS[2]), conflicts.count_open_conflicts(admin)) == (1, True, 1)


FILES = st.lists(
    st.tuples(
        st.sampled_from(["7", "007", "8"]),
        st.sampled_from(["", "Baker^Tom", "Chen^Li"]),
        st.sampled_from(["", "N", "S"]),
        st.sampled_from(["", "19600201", "19700304"]),
    ),
    min_size=1,
    max_size=5,
)


@settings(max_examples=15)
@given(st.lists(FILES, min_size=1, max_size=3))
def test_any_sequence_of_imports_matches_its_previews_and_mixes_no_two_people(imports):
    with tempfile.TemporaryDirectory() as home, Store(Path(home)) as store:
        actor, names, tags = (
            access.create_operator_actor(store),
            {},
            ("PatientID", "PatientName", "IssuerOfPatientID", "PatientBirthDate"),
        )
        for number, rows in enumerate(imports):
            names |= (current := {f"{number}-{index}.dcm": row for index, row in enumerate(rows)})
            files = {
                name: channels.make_dicom_header(**dict(zip(tags, row, strict=True)))
                for name, row in current.items()
            }
            plan = planning.build_plan(actor, request := build_request(actor, files))
            assert describe_batch(actor, uploads.execute_upload(actor, request, plan)) == describe_plan(plan)
        filed = get_filed(actor, schema.patients.c.id)
        for patient_id in filter(None, filed.values()):
            rows = [names[name] for name, each in filed.items() if each == patient_id]
            assert all(len(set(filter(None, values))) <= 1 for values in zip(*rows, strict=True))
        assert_store_consistent(store)


def test_plan_is_refused_if_the_records_changed_after_it_was_shown(store, admin):
    plan = planning.build_plan(admin, request := build_request(admin, DAY_FILES))
    patients.register_patient(admin, PatientDetails("001", "Someone Else"))
    with pytest.raises(execution.StalePlanError):
        uploads.execute_upload(admin, request, plan)
    assert (count_rows(store, schema.photographs), count_rows(store, schema.batches)) == (0, 0)


def test_unattended_import_plans_the_remainder_again_when_the_records_change(admin):
    request = build_request(admin, make_files("11_R.jpg", "12_R_Li_Chen.jpg"), "{patient}_{eye}_*")

    def register_midway(_, description):
        if description == "Storing 2 of 2…":
            patients.register_patient(admin, PatientDetails("12", "Tom Baker"))

    batch_id = execution.create_batch(admin, batches.BatchKind.IMPORT)
    assert len(execution.run_unattended(admin, request, batch_id, progress=register_midway)) == 2
    assert [each[:2] for each in describe_batch(admin, batch_id)] == [
        ("11_R.jpg", ("11", "")),
        ("12_R_Li_Chen.jpg", None),
    ]


def test_file_that_changes_after_the_scan_is_rejected_and_the_rest_are_stored(admin, tmp_path):
    source = channels.write_files(tmp_path / "in", make_files("a.jpg", "b.jpg", "c.jpg", "d.jpg"), None)
    request = ImportRequest(FileSet(source.iterate_items), dates=channels.TODAY)
    plan = planning.build_plan(admin, request)
    (tmp_path / "in" / "a.jpg").unlink()
    (tmp_path / "in" / "c.jpg").write_bytes(channels.make_jpeg_stub("another photograph"))
    entries = batches.iterate_entries(admin, uploads.execute_upload(admin, request, plan))
    assert [entry.state for entry in entries] == ["rejected", "waiting", "rejected", "waiting"]


def test_undated_upload_cannot_be_executed(store, admin):
    request = build_request(admin, make_files("11_R.jpg"), "{patient}_{eye}", dates=DatePolicy())
    plan = planning.build_plan(admin, request)
    assert [file.name for file in plan.undated_files] == ["11_R.jpg"]
    with pytest.raises(RecordsError, match="which day"):
        uploads.execute_upload(admin, request, plan)
    assert count_rows(store, schema.photographs) == 0


def test_ids_that_differ_in_leading_zeros_are_flagged_in_the_preview(admin):
    files = make_files("777_R.jpg", "00777_L.jpg") | {"list.csv": b"id,name\n88,Al Else\n088,Al Else\n"}
    plan = planning.build_plan(admin, build_request(admin, files, "{patient}_{eye}"))
    assert [
        "leading zeros" in each for each in (*(file.warnings[0] for file in plan.files), *plan.row_warnings)
    ] == [True] * 4


def test_each_directory_of_a_zip_is_asked_about_separately(admin):
    names = ("DCIM/P0001/OD/IM0001EY.JPG", "DCIM/P0001/OS/IM0002EY.JPG", "DCIM/P0002/OD/IM0003EY.JPG")
    request = build_request(admin, {"card.zip": make_zip(make_files(*names))})
    groups = uploads.group_unidentified(
        request.file_set, uploads.combine_labels(request.file_set, request.labels)
    )
    assert groups == {"card.zip/DCIM/P0001": [0, 1], "card.zip/DCIM/P0002": [2]}


def test_recent_pattern_is_proposed_unless_it_reads_a_name_as_the_id(admin):
    import_upload(admin, None, make_files("11_77_L.jpg"), "*_{patient}_{eye}")
    assert build_request(admin, make_files("12_88_R.jpg")).rules.pattern.text == "*_{patient}_{eye}"
    import_upload(admin, None, make_files("00400/OD.jpg"), "{patient}/{eye}")
    plan = import_upload(admin, None, make_files("00501 Jurgen Muller/OD.jpg"))
    assert describe_plan(plan)[0][1] == ("00501", "Jurgen Muller")


def test_report_beside_the_photographs_does_not_change_the_proposal(admin):
    files = make_files(*(f"900-15_/900-15_Retina_{eye}_20250324_101502.jpg" for eye in ("OD", "OS")))
    files["900-15_/900-15_Report_20250324.html"] = b"<html></html>"
    plan = import_upload(admin, None, files)
    assert [each[1:] for each in describe_plan(plan)] == [
        (("900-15", ""), date(2025, 3, 24), eye) for eye in ("right", "left")
    ]


def test_newer_list_renews_an_address_only_for_a_grader(store, admin):
    import_upload(admin, None, {"list.csv": LIST})
    moved = {"list.csv": LIST.replace(b"1 High St", b"2 Low Rd").replace(b"Later,", b"Later,1950-05-05")}
    plan = import_upload(create_account_actor(store, "p", Role.PHOTOGRAPHER), None, moved)
    assert plan.summarise_rows() == "Patients in the list: 2 unchanged, 1 updated."
    assert patients.search_patients(admin, "ann")[0].address == "1 High St"
    import_upload(admin, None, moved)
    assert patients.search_patients(admin, "ann")[0].address == "2 Low Rd"


def test_other_columns_of_a_workbook_in_a_zip_are_kept_renewed_and_merged(admin):
    book = openpyxl.Workbook()
    for row in (
        ["MRN", "Type of diabetes", "Last HbA1c (mmol/mol)", "Phone"],
        ["A1", "Type 2", 58, "555"],
        ["A2", None, 41],
    ):
        book.active.append(row)
    book.save(saved := io.BytesIO())
    import_upload(admin, None, {"day.zip": make_zip({"list.xlsx": saved.getvalue()})})
    assert get_attributes(admin, "A1") == {"Diabetes type": "Type 2", "HbA1c": "58 mmol/mol", "Phone": "555"}

    newer = {"list.csv": b"MRN,A1c %,Phone\nA1,7.9,\n"}
    summaries = [import_upload(admin, None, newer).summarise_rows() for _ in range(2)]
    assert summaries == ["Patients in the list: 1 updated.", "Patients in the list: 1 unchanged."]
    assert get_attributes(admin, "A1") == {"Diabetes type": "Type 2", "HbA1c": "7.9%", "Phone": "555"}
    merging.merge_patients(admin, *(patients.search_patients(admin, code)[0] for code in ("A1", "A2")))
    assert get_attributes(admin, "A2") == {"Diabetes type": "Type 2", "HbA1c": "41 mmol/mol", "Phone": "555"}
