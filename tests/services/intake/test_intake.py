import io
import zipfile
from datetime import date

import pytest

from redlesion.domain.grades import Eye, Grade
from redlesion.domain.patient import PatientDetails
from redlesion.services import patients
from redlesion.services.intake import batches, receiving
from redlesion.services.intake.labels import Label
from redlesion.storage import schema
from redlesion.storage.accounts import Role
from redlesion.storage.errors import RecordsError
from tests.filler import create_analysis
from tests.services.intake.channels import make_dicom_header
from tests.stores import (
    DAY,
    add_analysed_photograph,
    assert_store_consistent,
    count_rows,
    create_account_actor,
    get_photograph_visit,
    upload_photograph,
)

ZOE = PatientDetails("007", "Zoë Simulated", date(1960, 2, 1))


def test_one_patients_files_of_one_day_form_one_visit(admin):
    entries = [upload_photograph(admin, code) for code in ("ab1", " AB1 ", "ＡＢ１")]
    assert len({entry.visit_id for entry in entries}) == 1
    assert upload_photograph(admin, "ab1", day=None).visit_id != entries[0].visit_id
    assert upload_photograph(admin, None).visit_id != upload_photograph(admin, None).visit_id


def test_ids_differing_in_leading_zeros_give_two_patients_and_a_warning(admin):
    first, second = upload_photograph(admin, "007"), upload_photograph(admin, "7")
    assert (first.patient.code, second.patient.code, first.warnings) == ("007", "7", ())
    assert "leading zeros" in second.warnings[0]


def test_repeated_file_is_stored_once(store, admin):
    first = upload_photograph(admin, data=b"same")
    for again in (
        upload_photograph(admin, data=b"same", day=None),
        upload_photograph(admin, None, data=b"same"),
    ):
        assert (again.duplicate, again.photograph_id) == (True, first.photograph_id)
    assert count_rows(store, schema.jobs) == count_rows(store, schema.visits) == 1


def test_repeated_unassigned_photograph_is_assigned(store, admin):
    add_analysed_photograph(admin, Grade.SEVERE, None, None, data=b"same", day=None)
    entry = upload_photograph(admin, ZOE, Eye.RIGHT, data=b"same")
    visit = get_photograph_visit(admin, entry.photograph_id)
    assert (visit.patient.code, visit.day, visit.get_grade(Eye.RIGHT)) == ("007", DAY, Grade.SEVERE)
    assert (count_rows(store, schema.visits), count_rows(store, schema.jobs)) == (1, 0)


def test_photograph_under_two_patients_warns_on_both(admin):
    first, second = (upload_photograph(admin, code, data=b"same") for code in "AB")
    assert second.warnings == ("The same photograph is also filed under another patient.",)
    assert get_photograph_visit(admin, first.photograph_id).photographs[0].warnings == second.warnings


def test_stated_eye_wins_with_a_mismatch_warning(admin):
    (photo,) = add_analysed_photograph(
        admin, eye=Eye.LEFT, analysis=create_analysis(Grade.NONE, Eye.RIGHT)
    ).photographs
    assert (photo.eye, photo.warnings) == (
        Eye.LEFT,
        ("Filed as the left eye, but it looks like a right eye.",),
    )


@pytest.mark.parametrize(
    "other",
    [
        PatientDetails("007", "Zoë Simulated", date(1970, 1, 1)),
        PatientDetails("007", "Al Else"),
        PatientDetails("007", "Al Simulated", ZOE.birth_date),
    ],
)
def test_conflicting_details_leave_the_file_unassigned(admin, other):
    upload_photograph(admin, ZOE)
    entry = upload_photograph(admin, other, data=b"doubtful")
    assert entry.patient is None
    assert "Left unassigned" in entry.warnings[0]
    corrected = upload_photograph(admin, ZOE, data=b"doubtful")
    assert (corrected.photograph_id, corrected.patient.name) == (entry.photograph_id, ZOE.name)
    assert corrected.warnings == ("Another person may have this patient id too.",)


def test_dicom_tags_fill_gaps_and_contradictions_warn(admin):
    upload_photograph(admin, "007")
    entry = upload_photograph(admin, None, None, None, make_dicom_header())
    assert (entry.patient.id, entry.patient.name, entry.eye) == (1, "Simulated, Zoë", Eye.RIGHT)
    assert get_photograph_visit(admin, entry.photograph_id).day == date(2024, 5, 6)
    entry = upload_photograph(admin, ZOE, Eye.LEFT, DAY, make_dicom_header(SeriesNumber=2))
    assert (entry.patient.id, entry.eye, entry.day) == (1, Eye.LEFT, DAY)
    assert all(words in entry.warnings[0] for words in ("right eye", "2024-05-06"))


def test_placeholder_id_registers_no_patient(admin):
    for code in ("Anonymous", "ANONYMIZED", "0"):
        assert upload_photograph(admin, None, data=make_dicom_header(PatientID=code)).patient is None
        assert upload_photograph(admin, code).patient is None
    with pytest.raises(RecordsError, match="anybody may be given"):
        patients.register_patient(admin, PatientDetails("0"))


def test_one_id_from_two_issuers_is_two_patients(admin):
    def upload_dicom(name, **tags):
        return upload_photograph(
            admin, None, None, None, make_dicom_header(PatientName=name, PatientBirthDate="", **tags)
        )

    ann = upload_dicom("Example^Ann", IssuerOfPatientID="NORTH", PatientSex="F").patient
    bob = upload_dicom("Example^Bob", IssuerOfPatientID="SOUTH", PatientSex="M").patient
    assert [(each.full_code, each.sex) for each in (ann, bob)] == [
        ("007 (NORTH)", "female"),
        ("007 (SOUTH)", "male"),
    ]
    assert (upload_dicom("Example^Bob").patient, upload_dicom("", IssuerOfPatientID="north").patient) == (
        bob,
        ann,
    )
    assert "several patients" in upload_photograph(admin, "007").warnings[0]
    assert upload_photograph(admin, bob).patient == bob
    assert patients.search_patients(admin, "007 (north)")[0] == ann
    with admin.store.read() as db, pytest.raises(RecordsError, match="Give its issuer"):
        patients.find_unique_patient(db, "007")
    with pytest.raises(RecordsError, match="already has that id"):
        patients.register_patient(admin, PatientDetails("007"))


def test_conflicting_details_do_not_update_the_record(admin):
    first = upload_photograph(
        admin, None, None, None, make_dicom_header(PatientName="Sample^Cy", PatientBirthDate="19000101")
    )
    for name, born in (("Other^Di", "19000101"), ("Sample^Di", "19700304")):
        assert (
            upload_photograph(
                admin, None, None, None, make_dicom_header(PatientName=name, PatientBirthDate=born)
            ).patient
            is None
        )
    assert patients.search_patients(admin) == [first.patient]
    assert first.patient.birth_date is None


def test_tags_that_contradict_the_stated_patient_leave_the_file_unassigned(admin):
    assert upload_photograph(admin, ZOE, None, None, make_dicom_header(PatientName="Else^Al")).patient is None
    by_pattern = Label(PatientDetails("8"), from_path=True)
    (entry,) = batches.iterate_entries(
        admin, receiving.import_files(admin, [(("8.dcm", make_dicom_header()), by_pattern)])
    )
    assert (entry.patient, "another patient id" in entry.warnings[0]) == (None, True)


def test_repeated_file_with_another_eye_or_date_reports_what_was_kept(admin):
    upload_photograph(admin, data=b"same")
    assert upload_photograph(admin, data=b"same").warnings == ()
    (warning,) = upload_photograph(admin, eye=Eye.RIGHT, day=date(2025, 2, 2), data=b"same").warnings
    assert warning.startswith("It stays filed on 2025-01-31 and as the left eye.")


def test_impossible_dicom_dates_do_not_block_the_import(admin):
    data = make_dicom_header(StudyDate="20990101", PatientBirthDate="18500203")
    entry = upload_photograph(admin, None, None, None, data)
    assert (entry.patient.birth_date, get_photograph_visit(admin, entry.photograph_id).day) == (
        None,
        date.today(),
    )
    assert all(words in entry.warnings[0] for words in ("impossible date", "impossible birth date"))


def test_rejected_file_stores_nothing_and_does_not_stop_the_batch(store, admin):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        writer.writestr("left/ü.jpg", b"one")
    files = [
        (("future.jpg", b"two"), Label(PatientDetails("new"), date(2999, 1, 1))),
        (("cut.zip", archive.getvalue()[:-9]), Label()),
        (("good.zip", archive.getvalue()), Label()),
    ]
    batch_id = receiving.import_files(admin, files)
    outcomes = [
        (entry.file, entry.state, bool(entry.reason)) for entry in batches.iterate_entries(admin, batch_id)
    ]
    assert outcomes == [
        ("future.jpg", "rejected", True),
        ("cut.zip", "rejected", True),
        ("good.zip/left/ü.jpg", "waiting", False),
    ]
    batch = batches.get_batch(admin, batch_id)
    assert (batch.file_count, batch.waiting_count, batch.rejected_count, patients.search_patients(admin)) == (
        3,
        1,
        2,
        [],
    )
    assert_store_consistent(store)


@pytest.mark.parametrize(("grade", "expected"), [(Grade.MODERATE, False), (Grade.PROLIFERATIVE, True)])
def test_photographer_learns_that_a_result_is_urgent_but_not_its_grade(store, grade, expected):
    photographer = create_account_actor(store, "p", Role.PHOTOGRAPHER)
    add_analysed_photograph(photographer, grade)
    (entry,) = batches.iterate_entries(photographer, batches.list_recent_batches(photographer)[0].id)
    assert (entry.is_urgent, entry.verdict) == (expected, None)
