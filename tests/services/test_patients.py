import random
import sqlite3
import zipfile
from contextlib import closing
from datetime import date
from pathlib import Path

import pytest
from sqlalchemy import select

from redlesion.domain.grades import Eye, Grade
from redlesion.domain.patient import PatientDetails
from redlesion.services import access, audit_trail, export_visits, patients
from redlesion.services.intake import filing, merging, receiving
from redlesion.services.reading import review, worklist
from redlesion.storage import schema
from redlesion.storage.accounts import Role
from redlesion.storage.errors import ConflictError, ForbiddenError, NotFoundError, RecordsError
from redlesion.storage.store import Store
from tests.filler import populate_store
from tests.stores import (
    DAY,
    add_analysed_photograph,
    add_analysed_visit,
    assert_store_consistent,
    count_rows,
    create_account_actor,
    get_photograph_visit,
    sign_visit,
    upload_photograph,
)


def test_history_is_in_order_of_date(admin):
    later = add_analysed_visit(admin, Grade.MODERATE, Grade.NONE)
    add_analysed_visit(admin, Grade.MILD, Grade.NONE, day=date(2024, 1, 1))
    history = patients.get_history(admin, later.patient.id)
    assert [visit.get_grade(Eye.RIGHT) for visit in history.visits] == [Grade.MILD, Grade.MODERATE]


def test_corrected_details_are_indexed_and_stale_updates_conflict(admin):
    patient = add_analysed_photograph(admin, patient=PatientDetails("1", "Mispelt")).patient
    patients.register_patient(admin, PatientDetails("taken"))
    with pytest.raises(RecordsError, match="already has that id"):
        patients.correct_details(admin, patient, PatientDetails(" TAKEN "))
    assert (
        patients.correct_details(admin, patient, PatientDetails("01", " Right\0  Name ")).name == "Right Name"
    )
    assert [
        worklist.get_page(admin, worklist.WorklistQuery(search=s)).total for s in ("right", "mispelt")
    ] == [1, 0]
    with pytest.raises(ConflictError):
        patients.correct_details(admin, patient, PatientDetails("1", "Other"))


@pytest.mark.parametrize(
    "details", [PatientDetails(" "), PatientDetails("x" * 65), PatientDetails("1", "", date(2999, 1, 1))]
)
def test_impossible_details_are_refused(admin, details):
    with pytest.raises(RecordsError):
        patients.register_patient(admin, details)


def test_moved_photograph_keeps_its_result_but_not_its_signature(store, admin):
    add_analysed_visit(admin, Grade.NONE, Grade.NONE)
    wrong = review.sign_visit(admin, add_analysed_photograph(admin, Grade.SEVERE, data=b"misfiled"))
    owner = patients.register_patient(admin, PatientDetails("P2"))
    filing.move_photograph(admin, 3, owner.id)
    filing.set_eye(admin, 3, Eye.RIGHT)
    moved = get_photograph_visit(admin, 3)
    assert (moved.patient, moved.day, moved.get_grade(Eye.RIGHT), moved.signed) == (
        owner,
        DAY,
        Grade.SEVERE,
        False,
    )
    (left,) = patients.get_history(admin, wrong.patient.id).visits
    assert (len(left.photographs), left.signed) == (2, False)
    assert upload_photograph(admin, data=b"misfiled").patient == owner
    assert_store_consistent(store)


def test_a_patient_cannot_be_given_one_photograph_twice(admin):
    first, second = (upload_photograph(admin, code, data=b"same") for code in "AB")
    with pytest.raises(RecordsError, match="already has this photograph"):
        filing.move_photograph(admin, second.photograph_id, first.patient.id)
    filing.erase_photograph(admin, second.photograph_id)
    assert filing.read_original(admin, first.photograph_id) == b"same"
    assert get_photograph_visit(admin, first.photograph_id).photographs[0].warnings == ()


def test_erasure_leaves_only_numbers_in_the_audit_trail(store, admin):
    details = PatientDetails("XQ-4471", "Quixote Zyzzyva", date(1933, 3, 3))
    visit = add_analysed_photograph(admin, patient=details, name="Zyzzyva.jpg", data=b"Zyzzyva's retina")
    sign_visit(admin, visit.id, note="Zyzzyva has cataract.")
    receiving.import_files(admin, [(("Zyzzyva.zip", b"PK\x03\x04 cut off"), receiving.Label(details))])
    patients.correct_details(admin, visit.patient, PatientDetails(details.code, "Quixote Zyzzyva-Smith"))
    next(export_visits.load_visits_for_export(admin, "pdf", [visit.id]))
    upload_photograph(admin, details, data=b"shared")
    kept = upload_photograph(admin, "other", data=b"shared")

    patients.erase_patient(admin, visit.patient.id)
    with store.read() as db:
        rows = str([db.execute(select(table)).all() for table in schema.metadata.sorted_tables])
    files = b"".join(path.read_bytes() for path in store.home.rglob("*") if path.is_file())
    for identifier in ("zyzzyva", "quixote", "xq-4471", "1933-03-03", visit.photographs[0].sha256):
        assert identifier not in rows.lower()
        assert identifier.encode() not in files.lower()
    assert filing.read_original(admin, kept.photograph_id) == b"shared"
    assert (count_rows(store, schema.results), count_rows(store, schema.readings)) == (0, 0)
    trail = audit_trail.list_events(admin, patient_id=visit.patient.id)
    assert {event.action for event in trail} == {"added", "viewed", "signed", "changed", "exported", "erased"}
    assert (
        audit_trail.list_events(admin, patient_id=visit.patient.id, before=trail[0].id, limit=2) == trail[1:3]
    )
    with pytest.raises(NotFoundError):
        review.open_case(admin, visit.id)
    assert_store_consistent(store)


def test_erased_rows_are_absent_from_a_large_database_file(tmp_path):
    with Store(tmp_path) as store:
        populate_store(store, 2000)
        actor = access.create_operator_actor(store)
        codes = [f"SIM{number:06}" for number in random.Random(0).sample(range(1, 501), 8)]
        for code in codes:
            patients.erase_patient(actor, patients.search_patients(actor, code)[0].id)
    data = (tmp_path / "records.sqlite").read_bytes().upper()
    assert [code for code in codes if code.encode() in data] == []
    assert b"SIM000500" in data


def test_search_matches_a_birth_date_in_any_format(admin):
    for code, born in (("A", date(1960, 3, 12)), ("B", date(1960, 12, 3))):
        add_analysed_photograph(admin, patient=PatientDetails(code, "Ann Example", born))
    for query in ("12 Mar 1960", "1960-03-12", "ann march 12, 1960", "19600312"):
        assert [patient.code for patient in patients.search_patients(admin, query)] == ["A"]
        assert worklist.get_page(admin, worklist.WorklistQuery(search=query)).total == 1
    assert len(patients.search_patients(admin, "12/03/1960")) == 2


def test_migration_indexes_birth_dates_and_preserves_the_id_sequence(tmp_path):
    with zipfile.ZipFile(Path(__file__).parents[1] / "storage" / "store-0001.zip") as archive:
        archive.extract("records.sqlite", tmp_path)
    with closing(sqlite3.connect(tmp_path / "records.sqlite")) as db, db:
        db.execute("UPDATE patients SET birth_date = '1960-03-12'")
        db.execute("UPDATE sqlite_sequence SET seq = 9 WHERE name = 'patients'")  # as after erasures
    with Store(tmp_path) as store:
        actor = access.create_operator_actor(store)
        assert [patient.code for patient in patients.search_patients(actor, "12 Mar 1960")] == ["007"]
        assert (
            worklist.get_page(actor, worklist.WorklistQuery(worklist.WorklistView.ALL, "12 Mar 1960")).total
            == 1
        )
        assert patients.register_patient(actor, PatientDetails("8")).id == 10


def list_photographs(visit):
    return [(visit, photo) for photo in visit.photographs]


def test_moving_a_visit_is_atomic(store, admin):
    upload_photograph(admin, "P2", data=b"same")
    add_analysed_photograph(admin, eye=Eye.RIGHT)
    visit = add_analysed_photograph(admin, data=b"same")
    first = visit.photographs[0]
    for patient, day, message in (
        (patients.search_patients(admin, "P2")[0], None, "already has this photograph"),
        (PatientDetails("P3"), date(2999, 1, 1), "between 1950 and today"),
    ):
        with pytest.raises(RecordsError, match=message):
            filing.refile_photographs(admin, list_photographs(visit), patient, day, {first.id: Eye.LEFT})
        assert (get_photograph_visit(admin, first.id), count_rows(store, schema.patients)) == (visit, 2)

    (moved_to,) = set(
        filing.refile_photographs(
            admin, list_photographs(visit), PatientDetails("P3"), date(2025, 2, 2)
        ).values()
    )
    moved = get_photograph_visit(admin, first.id)
    assert (moved.id, moved.patient.code, str(moved.day), len(moved.photographs)) == (
        moved_to,
        "P3",
        "2025-02-02",
        2,
    )
    with pytest.raises(ConflictError):
        filing.refile_photographs(admin, list_photographs(visit), None)
    assert_store_consistent(store)


def test_a_whole_visit_keeps_its_reading_on_another_day(admin):
    visit = sign_visit(admin, add_analysed_visit(admin, Grade.NONE, Grade.SEVERE).id)
    filing.refile_photographs(admin, list_photographs(visit), visit.patient, date(2025, 2, 2))
    (moved,) = patients.get_history(admin, visit.patient.id).visits
    assert (str(moved.day), len(moved.readings), len(moved.photographs)) == ("2025-02-02", 1, 2)


def test_two_records_of_one_person_are_merged_with_their_signatures(store, admin):
    duplicate = sign_visit(
        admin, add_analysed_visit(admin, Grade.NONE, Grade.SEVERE, PatientDetails("7", "Ann Example", DAY)).id
    ).patient
    kept = add_analysed_photograph(
        admin, patient=PatientDetails("007", "Example, Ann"), day=date(2025, 6, 1)
    ).patient
    with pytest.raises(RecordsError, match="differ in name"):
        merging.merge_patients(
            admin, duplicate, patients.register_patient(admin, PatientDetails("8", "Bob Example"))
        )
    with pytest.raises(ForbiddenError):
        merging.merge_patients(create_account_actor(store, "g", Role.GRADER), duplicate, kept)
    assert merging.merge_patients(admin, duplicate, kept).birth_date == DAY
    assert [visit.signed for visit in patients.get_history(admin, kept.id).visits] == [True, False]
    assert [patient.code for patient in patients.search_patients(admin, "ann")] == ["007"]
    assert_store_consistent(store)


@pytest.mark.parametrize(
    ("query", "expected_codes"),
    [
        ("1001 (NORTH)", ["1001 (NORTH)"]),
        ("1001 south", ["1001 (SOUTH)"]),
        ("Mar 1960", ["1001 (NORTH)"]),
        ("december 1960", ["1001 (SOUTH)"]),
        ("mar 1971", ["7"]),
        ("mueller", ["1001 (NORTH)"]),
        ("muller", ["1001 (NORTH)"]),
        ("joe", []),
    ],
)
def test_search_matches_what_the_list_shows(searchable_store, query, expected_codes):
    actor = access.create_operator_actor(searchable_store)
    assert [patient.full_code for patient in patients.search_patients(actor, query)] == expected_codes
    rows = worklist.get_page(actor, worklist.WorklistQuery(search=query)).rows
    assert [row.patient.full_code for row in rows] == expected_codes


@pytest.fixture(scope="module")
def searchable_store(tmp_path_factory):
    with Store(tmp_path_factory.mktemp("search")) as store:
        for details in (
            PatientDetails("1001", "Jürgen Müller", date(1960, 3, 12), "NORTH"),
            PatientDetails("1001", "John Smith", date(1960, 12, 3), "SOUTH"),
            PatientDetails("7", "Maria Silva", date(1971, 6, 1)),
        ):
            add_analysed_photograph(access.create_operator_actor(store), patient=details)
        yield store
