from datetime import date, timedelta

import pytest

from redlesion.domain.grades import Grade
from redlesion.domain.lesions import Settings
from redlesion.domain.outcomes import Outcome, OutcomeRule, OutcomeTable, Situation
from redlesion.domain.patient import PatientDetails
from redlesion.domain.workflow import Urgency
from redlesion.services import access, export_visits, patients, preferences
from redlesion.services.intake import filing
from redlesion.services.reading import review, worklist
from redlesion.services.reading.worklist import WorklistQuery, WorklistView
from redlesion.storage import schema, text
from redlesion.storage.store import Store
from tests.filler import populate_store
from tests.stores import (
    DAY,
    add_analysed_photograph,
    add_analysed_visit,
    assert_store_consistent,
    count_rows,
    sign_visit,
)

TODAY = date.today()


def list_patient_codes(actor, view=WorklistView.ALL, search="", **filters):
    lines = worklist.get_page(actor, WorklistQuery(view, search, **filters)).rows
    return [line.patient.code if line.patient else line.file for line in lines]


def test_views_and_their_order(admin):
    review.sign_visit(admin, add_analysed_visit(admin, Grade.NONE, Grade.NONE, "signed", day=TODAY))
    add_analysed_visit(admin, Grade.MODERATE, Grade.NONE, "new", day=TODAY)
    add_analysed_visit(admin, Grade.NONE, Grade.MODERATE, "old")
    add_analysed_visit(admin, None, Grade.MILD, "dark", day=TODAY)
    add_analysed_photograph(admin, Grade.SEVERE, None, name="IMG_0042.jpg")
    assert list_patient_codes(admin) == ["IMG_0042.jpg", "old", "new", "dark", "signed"]
    assert list_patient_codes(admin, WorklistView.UNSIGNED) == list_patient_codes(admin)[:4]
    assert list_patient_codes(admin, WorklistView.REFERRED) == list_patient_codes(admin)[:3]
    assert list_patient_codes(admin, WorklistView.UNGRADABLE) == ["dark"]
    assert (
        list_patient_codes(admin, WorklistView.UNASSIGNED)
        == list_patient_codes(admin, search="img 42")
        == ["IMG_0042.jpg"]
    )
    assert list_patient_codes(admin, WorklistView.OVERDUE) == ["old"]
    assert list_patient_codes(admin, urgencies=(Urgency.REFER,), since=TODAY) == ["new"]
    assert (
        list_patient_codes(admin, WorklistView.UNGRADABLE, "old")
        == list_patient_codes(admin, until=DAY - timedelta(1))
        == []
    )
    assert worklist.count_visits(admin) == {
        view: len(list_patient_codes(admin, view)) for view in WorklistView
    }


@pytest.mark.parametrize("few", [1, 1000], ids=["as common words", "as rare words"])
def test_search_finds_patients_as_people_type_them(admin, monkeypatch, few):
    monkeypatch.setattr(text, "_SELECTIVE_MATCH_COUNT", few)
    add_analysed_photograph(admin, patient=PatientDetails("AB-00123", "Zoë O'Neil-Łukasz", date(1961, 5, 4)))
    add_analysed_photograph(admin, patient=PatientDetails("9", "山田太郎"))
    add_analysed_photograph(admin, patient=PatientDetails("77", "Иванова Мария"))
    for typed in ("ab-00123", "AB00123", "123", "zoe", "ONEIL", "o'neil, z", "lukasz", "04/05/1961"):
        assert (
            list_patient_codes(admin, search=typed)
            == [p.code for p in patients.search_patients(admin, typed)]
            == ["AB-00123"]
        )
    assert (list_patient_codes(admin, search="太郎"), list_patient_codes(admin, search="мар")) == (
        ["9"],
        ["77"],
    )
    for typed in ("zoe smith", "z%x", "'; DROP TABLE visits", "x\0" * 5000):
        assert list_patient_codes(admin, search=typed) == []


def test_only_a_patients_latest_visit_can_be_overdue(admin):
    add_analysed_visit(admin, Grade.NONE, Grade.NONE)
    recent = add_analysed_photograph(admin, day=TODAY)
    assert list_patient_codes(admin, WorklistView.OVERDUE) == []
    filing.move_photograph(admin, recent.photographs[0].id, None)
    assert list_patient_codes(admin, WorklistView.OVERDUE) == ["P1"]


def test_the_outcome_table_reaches_unsigned_visits_and_leaves_signed_ones(store, admin):
    add_analysed_visit(admin, Grade.MODERATE, Grade.NONE, "unsigned")
    sign_visit(admin, add_analysed_visit(admin, Grade.MODERATE, Grade.NONE, "signed").id)
    england = OutcomeTable({Situation.MODERATE: OutcomeRule(Outcome.EARLY_RECALL, 6)})
    preferences.set_outcome_table(admin, england)
    assert (list_patient_codes(admin, WorklistView.REFERRED), preferences.get_outcome_table(admin)) == (
        ["signed"],
        england,
    )
    assert_store_consistent(store)


def test_a_preset_changes_no_stored_grade(admin):
    visit = add_analysed_photograph(admin, Grade.MILD)
    for preset in (Settings().replace(theta=0.9), None):
        preferences.set_preset(admin, preset)
        assert (preferences.get_preset(admin), review.open_case(admin, visit.id).visit) == (preset, visit)


def test_next_visit_advances_and_defers_visits_open_elsewhere(store, admin):
    first, second, third = (add_analysed_photograph(admin, grade, grade.name) for grade in list(Grade)[:1:-1])
    other, query = access.create_operator_actor(store, "Other"), WorklistQuery()
    assert [worklist.find_next_visit(admin, query, after=v.id) for v in (first, third)] == [
        second.id,
        first.id,
    ]
    assert worklist.find_next_visit(admin, query, skipped={first.id}) == second.id
    review.open_case(other, first.id)
    assert worklist.find_next_visit(admin, query) == second.id
    for visit in (second, third):
        review.sign_visit(admin, visit)
    assert worklist.find_next_visit(admin, query, after=third.id) == first.id
    assert review.open_case(admin, first.id).also_open_by == other.name
    sign_visit(admin, first.id)
    assert worklist.find_next_visit(admin, query, after=first.id) is None


def test_pages_and_exports_cover_every_visit_once(store, admin, monkeypatch):
    populate_store(store, 240)
    assert_store_consistent(store)
    monkeypatch.setattr(worklist, "COUNT_LIMIT", 30)
    pages = [
        worklist.get_page(admin, WorklistQuery(WorklistView.ALL), offset=offset, limit=50)
        for offset in (0, 50, 100, 150)
    ]
    assert [(page.total, page.is_exact) for page in pages] == [
        (80, False),
        (120, True),
        (120, True),
        (120, True),
    ]
    lines = [line for page in pages for line in page.rows]
    assert lines == sorted(lines, key=lambda line: (line.urgency, line.day))
    everyone = [visit.id for visit in export_visits.load_visits_for_export(admin, "csv")]
    assert sorted(line.visit_id for line in lines) == everyone == list(range(1, 121))
    assert [
        visit.id for visit in export_visits.load_visits_for_export(admin, "pdf", everyone[::-1])
    ] == everyone[::-1]
    assert count_rows(store, schema.audit) == 240


def test_no_list_sorts_or_scans_the_whole_store(tmp_path):
    with Store(tmp_path) as store, store.read() as db:
        actor = access.create_operator_actor(store)
        for query in (
            *map(WorklistQuery, WorklistView),
            *(WorklistQuery(view, "rare") for view in WorklistView),
        ):
            sql = worklist._select_visit_ids(actor, db, query).compile(
                db, compile_kwargs={"literal_binds": True}
            )
            plan = " ".join(row[-1] for row in db.exec_driver_sql(f"EXPLAIN QUERY PLAN {sql}"))
            assert "(rowid=?)" in plan if query.search else "INDEX" in plan and "TEMP B-TREE" not in plan
