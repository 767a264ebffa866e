from datetime import date

import pytest

from redlesion.domain.capture import CaptureState
from redlesion.domain.grades import Eye, Grade
from redlesion.domain.outcomes import Outcome
from redlesion.domain.workflow import ReadingPolicy
from redlesion.services import preferences, today
from redlesion.storage.accounts import Role
from redlesion.storage.errors import NotFoundError
from tests.filler import create_analysis
from tests.stores import (
    add_analysed_photograph,
    add_analysed_visit,
    create_account_actor,
    sign_visit,
    upload_photograph,
)

DONE, ANALYSING, RETAKE, MISSING, _ = CaptureState
TODAY = date.today()


@pytest.fixture
def url():
    return None


@pytest.fixture
def photographer(store):
    return create_account_actor(store, "bo", Role.PHOTOGRAPHER)


def get_only_visit(actor):
    (visit,), _ = today.list_visits(actor)
    return visit


def get_states(actor):
    return [capture.state for capture in get_only_visit(actor).eyes]


def test_each_eye_is_ticked_once_it_has_a_gradable_photograph_of_the_macula(admin, photographer):
    add_analysed_photograph(admin, None, eye=Eye.RIGHT, day=TODAY)
    assert get_states(photographer) == [RETAKE, MISSING]
    assert get_only_visit(photographer).eyes[0].retake_reason == "too dark"
    add_analysed_photograph(admin, Grade.NONE, eye=Eye.RIGHT, day=TODAY)
    add_analysed_photograph(admin, analysis=create_analysis(Grade.NONE, Eye.LEFT, macula=False), day=TODAY)
    assert get_states(photographer) == [DONE, RETAKE]
    assert "macula" in get_only_visit(photographer).eyes[1].retake_reason
    upload_photograph(admin, day=TODAY)
    assert get_states(photographer) == [DONE, ANALYSING]


@pytest.mark.parametrize(
    ("grade", "options", "expected"),
    [
        (Grade.NONE, {}, False),
        (Grade.MODERATE, {}, False),
        (Grade.PROLIFERATIVE, {}, True),
        (Grade.NONE, {"emergency": True}, True),
        (None, {"other_disease": True}, True),
    ],
)
def test_an_emergency_or_urgent_result_asks_for_a_grader(admin, photographer, grade, options, expected):
    add_analysed_photograph(admin, analysis=create_analysis(grade, Eye.LEFT, **options), day=TODAY)
    assert get_only_visit(photographer).needs_grader is expected


def test_hiding_the_machine_from_readers_hides_no_emergency(admin, photographer):
    preferences.set_reading_policy(admin, ReadingPolicy(hide_machine_from_first=True))
    add_analysed_photograph(admin, analysis=create_analysis(None, Eye.LEFT, emergency=True), day=TODAY)
    assert get_only_visit(photographer).needs_grader
    assert get_states(photographer) == [MISSING, RETAKE]


def test_an_unfinished_reading_is_not_revealed_but_a_final_one_is(admin, store):
    preferences.set_reading_policy(admin, ReadingPolicy(hide_machine=True))
    first, second = (create_account_actor(store, name, Role.GRADER) for name in ("gus", "gil"))
    visit = add_analysed_visit(admin, Grade.NONE, Grade.NONE, day=TODAY)
    before = get_only_visit(second)
    sign_visit(first, visit.id, None, ask_second=True)
    assert get_only_visit(second) == before
    sign_visit(second, visit.id, None)
    assert get_states(second) == [RETAKE, RETAKE]


def test_an_urgent_signed_outcome_keeps_the_patient(admin, photographer):
    visit = add_analysed_visit(admin, Grade.MODERATE, Grade.NONE, day=TODAY)
    sign_visit(admin, visit.id, outcome=Outcome.SAME_DAY)
    assert get_only_visit(photographer).needs_grader


def test_only_visits_of_today_are_listed_and_served_newest_first(admin, photographer):
    earlier = add_analysed_photograph(admin)
    first, second, _ = (add_analysed_photograph(admin, patient=code, day=TODAY) for code in ("A", "B", "A"))
    visits, visit_count = today.list_visits(photographer)
    assert ([visit.id for visit in visits], visit_count) == ([first.id, second.id], 2)
    assert today.read_photograph(photographer, second.photographs[0].id).startswith(b"simulated")
    with pytest.raises(NotFoundError):
        today.read_photograph(photographer, earlier.photographs[0].id)
