"""From photographs to eyes, and to a visit's outcome and place on the worklist."""

from datetime import date

import pytest

from redlesion.domain.analysis import Analysis
from redlesion.domain.grades import Eye, Grade, Status
from redlesion.domain.lesions import Settings
from redlesion.domain.outcomes import Outcome, Plan
from redlesion.domain.workflow import Urgency
from redlesion.services import access
from redlesion.storage.store import Store
from tests.filler import create_analysis
from tests.stores import add_analysed_photograph, add_analysed_visit, get_photograph_visit, upload_photograph

NONE, MILD, MODERATE, SEVERE, PROLIFERATIVE = Grade
NOT_A_RETINA = Analysis(Status.REJECTED, "not a retina", 900, 900, "default", "made-up", Settings())


@pytest.fixture
def actor(tmp_path):
    with Store(tmp_path) as store:
        yield access.create_operator_actor(store)


@pytest.mark.parametrize(
    ("right", "left", "grade", "refer", "urgency", "due"),
    [
        (NONE, NONE, NONE, False, Urgency.ROUTINE, "2026-01-31"),
        (MILD, NONE, MILD, False, Urgency.EARLY, "2025-07-31"),
        (NONE, MODERATE, MODERATE, True, Urgency.REFER, "2025-04-30"),
        (SEVERE, MILD, SEVERE, True, Urgency.SEVERE, "2025-03-31"),
        (None, PROLIFERATIVE, PROLIFERATIVE, True, Urgency.URGENT, "2025-02-14"),
        (NONE, None, NONE, True, Urgency.RETAKE, "2025-02-28"),
        (None, None, None, True, Urgency.RETAKE, "2025-02-28"),
    ],
)
def test_a_visit_takes_the_worse_eye(actor, right, left, grade, refer, urgency, due):
    visit = add_analysed_visit(actor, right, left)
    assert (visit.verdict.grade, visit.verdict.refer, visit.urgency) == (grade, refer, urgency)
    assert (str(visit.plan.due), visit.incomplete) == (due, None in (right, left))


def test_one_healthy_eye_does_not_clear_the_patient_for_a_year(actor):
    visit = add_analysed_photograph(actor, NONE)
    assert (visit.incomplete, visit.ungradable, visit.urgency) == (True, False, Urgency.INCOMPLETE)
    assert visit.plan == Plan(Outcome.RETAKE, date(2025, 2, 28))


def test_a_retake_makes_up_for_a_poor_photograph(actor):
    add_analysed_visit(actor, NONE, None)
    assert add_analysed_photograph(actor, NONE).urgency is Urgency.ROUTINE


def test_disease_that_shows_in_a_poor_photograph_is_referred_despite_a_clear_retake(actor):
    add_analysed_visit(actor, NONE, NONE)
    visit = add_analysed_photograph(actor, analysis=create_analysis(None, Eye.LEFT, shows_through=True))
    assert (visit.verdict.refer, visit.urgency, str(visit.plan.due)) == (True, Urgency.REFER, "2025-04-30")


def test_an_eye_is_cleared_only_by_a_gradable_photograph_of_its_macula(actor):
    add_analysed_visit(actor, NONE, None)
    visit = add_analysed_photograph(actor, analysis=create_analysis(NONE, Eye.LEFT, macula=False))
    assert (visit.get_grade(Eye.LEFT), visit.ungradable, visit.urgency) == (NONE, True, Urgency.RETAKE)
    assert add_analysed_photograph(actor, NONE).urgency is Urgency.ROUTINE


def test_an_eye_that_does_not_look_healthy_is_referred_within_a_month(actor):
    add_analysed_visit(actor, NONE, NONE)
    visit = add_analysed_photograph(actor, analysis=create_analysis(None, Eye.LEFT, other_disease=True))
    assert (visit.verdict.reasons, visit.plan) == (("other_disease",), Plan(Outcome.REFER, date(2025, 2, 28)))


def test_disease_in_a_photograph_of_an_unknown_eye_counts(actor):
    add_analysed_visit(actor, NONE, NONE)
    assert add_analysed_photograph(actor, None, eye=None).urgency is Urgency.ROUTINE
    assert add_analysed_photograph(actor, SEVERE, eye=None).urgency is Urgency.SEVERE


def test_a_picture_of_something_else_is_never_called_healthy(actor):
    alone = add_analysed_photograph(actor, eye=None, analysis=NOT_A_RETINA)
    assert (alone.verdict.grade, alone.verdict.refer, alone.urgency) == (None, True, Urgency.RETAKE)
    assert add_analysed_visit(actor, NONE, NONE).urgency is Urgency.ROUTINE


def test_a_visit_with_a_photograph_in_the_queue_is_not_routine(actor):
    add_analysed_visit(actor, NONE, NONE)
    assert get_photograph_visit(actor, upload_photograph(actor).photograph_id).urgency is Urgency.WAITING
