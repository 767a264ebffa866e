"""Derived tables follow a write at commit, without a call from the code that wrote."""

from datetime import date

import pytest
from sqlalchemy import bindparam, select

from redlesion.domain.grades import Eye, Grade
from redlesion.services.reading import results, review
from redlesion.storage import changes, schema
from redlesion.storage.store import Store
from tests.filler import create_analysis
from tests.stores import add_analysed_visit, assert_store_consistent, count_rows, get_photograph_visit


def get_summary(store, visit_id):
    with store.read() as db:
        return db.execute(select(schema.visits).filter_by(id=visit_id)).one()


def test_inserts_refresh_the_visit_once_per_transaction(store, admin):
    visit = add_analysed_visit(admin, Grade.NONE, Grade.NONE)
    with store.write() as db:
        results.add_result(db, 1, create_analysis(Grade.SEVERE, Eye.RIGHT, "newer"))
        results.add_result(db, 2, create_analysis(Grade.MILD, Eye.LEFT, "newer"))
    summary = get_summary(store, visit.id)
    assert (summary.right_grade, summary.left_grade, summary.version) == (3, 1, visit.version + 1)


def test_update_with_many_parameter_sets_refreshes_old_and_new_visit(store, admin):
    source = add_analysed_visit(admin, Grade.SEVERE, Grade.NONE)
    target = add_analysed_visit(admin, Grade.NONE, Grade.NONE, day=date(2024, 1, 1))
    statement = schema.photographs.update().where(schema.photographs.c.id == bindparam("photograph"))
    with store.write() as db:
        db.execute(statement.values(visit_id=target.id), [{"photograph": 1}, {"photograph": 2}])
    assert (get_summary(store, target.id).grade, count_rows(store, schema.visits)) == (Grade.SEVERE, 1)
    assert get_photograph_visit(admin, 1).id != source.id
    assert_store_consistent(store)


def test_rollback_and_opening_a_case_leave_the_visit_unchanged(store, admin):
    visit = add_analysed_visit(admin, Grade.SEVERE, Grade.NONE)
    with pytest.raises(ZeroDivisionError), store.write() as db:
        db.execute(schema.photographs.delete().filter_by(id=1))
        changes.flush(db)
        assert db.scalar(select(schema.visits.c.grade)) == Grade.NONE
        raise ZeroDivisionError
    review.open_case(admin, visit.id)
    assert get_photograph_visit(admin, 1) == visit


def test_visits_queued_by_a_migration_are_refreshed_on_opening(store, admin, url):
    visit = add_analysed_visit(admin, Grade.SEVERE, Grade.NONE)
    with store.write() as db:
        db.execute(schema.visits.update().values(grade=None), execution_options=changes.UNTRACKED)
        db.execute(schema.untracked.insert().values(visit_id=visit.id))
    assert get_summary(store, visit.id).grade is None
    with Store(store.home, url) as reopened:
        assert (get_summary(reopened, visit.id).grade, count_rows(reopened, schema.untracked)) == (3, 0)
