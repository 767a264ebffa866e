from datetime import date

from redlesion.domain.grades import Eye, Grade
from redlesion.domain.outcomes import Outcome
from redlesion.domain.patient import PatientDetails
from redlesion.domain.workflow import ReviewStatus
from redlesion.services import patients
from redlesion.services.intake import filing
from redlesion.services.reading import review
from redlesion.storage import schema
from tests.stores import (
    add_analysed_photograph,
    add_analysed_visit,
    assert_store_consistent,
    count_rows,
    get_photograph_visit,
    sign_visit,
)


def test_reading_stays_with_original_patient(store, admin):
    visit = sign_visit(
        admin, add_analysed_visit(admin, Grade.NONE, Grade.NONE).id, Grade.SEVERE, note="Mrs One is pregnant."
    )
    other = patients.register_patient(admin, PatientDetails("P2"))
    filing.move_photograph(admin, 1, other.id)
    left_behind = get_photograph_visit(admin, 2)
    assert (left_behind.review, left_behind.plan.outcome) == (ReviewStatus.UNSIGNED, Outcome.REFER)
    assert list(left_behind.findings) == [Eye.LEFT]
    filing.move_photograph(admin, 2, other.id)
    assert "Mrs One" not in repr(patients.get_history(admin, other.id))
    assert get_photograph_visit(admin, 1).review is ReviewStatus.UNSIGNED

    (withdrawn,) = patients.get_history(admin, visit.patient.id).visits
    assert (withdrawn.review, withdrawn.plan, withdrawn.readings) == (
        ReviewStatus.WITHDRAWN,
        None,
        visit.readings,
    )
    assert "filed elsewhere" in review.open_case(admin, visit.id).blocked_reason
    assert_store_consistent(store)
    for photograph_id in (1, 2):
        filing.move_photograph(admin, photograph_id, visit.patient.id)
    assert (get_photograph_visit(admin, 1).signed, get_photograph_visit(admin, 1).plan) == (True, visit.plan)


def test_refiled_photograph_keeps_urgent_outcome_until_read(store, admin):
    sign_visit(admin, add_analysed_photograph(admin).id, outcome=Outcome.SAME_DAY, note="Detached.")
    filing.move_photograph(admin, 1, patients.register_patient(admin, PatientDetails("P2")).id)
    visit = get_photograph_visit(admin, 1)
    assert (visit.plan.outcome, visit.signed_plan, visit.notes) == (Outcome.SAME_DAY, None, [])
    assert visit.photographs[0].warnings == ("It was refiled from a visit signed as: same-day referral.",)
    assert_store_consistent(store)
    assert sign_visit(admin, visit.id, outcome=Outcome.REFER).plan.outcome is Outcome.REFER


def test_reading_follows_unassigned_photograph_to_patient(store, admin):
    sign_visit(
        admin, add_analysed_photograph(admin, patient=None).id, outcome=Outcome.SAME_DAY, note="Detached."
    )
    patient = patients.register_patient(admin, PatientDetails("P2"))
    filing.move_photograph(admin, 1, patient.id)
    assert get_photograph_visit(admin, 1).signed

    theirs = sign_visit(admin, add_analysed_photograph(admin, eye=Eye.RIGHT).id, note="Fine.")
    sign_visit(
        admin,
        add_analysed_photograph(admin, patient=None).id,
        outcome=Outcome.SAME_DAY,
        note="Also detached.",
    )
    filing.move_photograph(admin, 3, theirs.patient.id)
    joined = get_photograph_visit(admin, 3)
    assert (joined.id, joined.review, joined.plan.outcome) == (
        theirs.id,
        ReviewStatus.UNSIGNED,
        Outcome.SAME_DAY,
    )
    signed = sign_visit(admin, joined.id)
    assert (signed.plan.outcome, signed.notes) == (Outcome.SAME_DAY, [("Admin", "Fine.\nAlso detached.")])
    assert_store_consistent(store)


def test_findings_follow_corrected_eye(admin):
    sign_visit(admin, add_analysed_photograph(admin).id, Grade.PROLIFERATIVE)
    filing.set_eye(admin, 1, Eye.RIGHT)
    visit = get_photograph_visit(admin, 1)
    assert (visit.signed, list(visit.eyes), visit.plan.outcome) == (
        False,
        [Eye.RIGHT],
        Outcome.REFER_URGENTLY,
    )
    assert sign_visit(admin, visit.id).get_grade(Eye.RIGHT) is Grade.PROLIFERATIVE


def test_corrected_date_keeps_findings_and_requires_signature(admin):
    visit = sign_visit(admin, add_analysed_visit(admin, Grade.NONE, Grade.NONE).id, Grade.MILD)
    for photograph_id in (1, 2):
        filing.move_photograph(admin, photograph_id, visit.patient.id, date(2024, 1, 1))
    moved = get_photograph_visit(admin, 1)
    assert (moved.review, moved.verdict.grade) == (ReviewStatus.UNSIGNED, Grade.MILD)
    assert sign_visit(admin, moved.id).plan.due == date(2024, 7, 1)


def test_readings_are_erased_with_last_photograph(store, admin):
    sign_visit(admin, add_analysed_visit(admin, Grade.NONE, Grade.NONE).id)
    filing.erase_photograph(admin, 1)
    assert (get_photograph_visit(admin, 2).review, count_rows(store, schema.readings)) == (
        ReviewStatus.UNSIGNED,
        1,
    )
    filing.erase_photograph(admin, 2)
    assert [count_rows(store, table) for table in (schema.visits, schema.readings, schema.findings)] == [
        0,
        0,
        0,
    ]
