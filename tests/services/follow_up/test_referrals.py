from datetime import date, timedelta

import pytest

from redlesion.domain.care import CareState, PatientStatus
from redlesion.domain.follow_up import ReferralState
from redlesion.domain.grades import Eye, Grade
from redlesion.domain.outcomes import Outcome
from redlesion.domain.patient import PatientDetails
from redlesion.services import patients
from redlesion.services.follow_up import recall, referrals
from redlesion.services.intake import filing, merging
from redlesion.services.reading import worklist
from redlesion.storage.errors import ConflictError, RecordsError
from tests import stores
from tests.programme import (
    TODAY,
    create_signed_visit,
    days_ago,
    get_due_dates,
    get_referral,
    list_open_referrals,
    list_unsent,
    record_step,
)


def test_only_signed_referrals_are_listed_in_order_of_deadline(admin):
    stores.add_analysed_visit(admin, Grade.PROLIFERATIVE, Grade.SEVERE, "unsigned")
    create_signed_visit(admin, Grade.NONE, "healthy")
    create_signed_visit(admin, Grade.PROLIFERATIVE, "urgent", 1)
    create_signed_visit(admin, Grade.MODERATE, "late", 200)
    create_signed_visit(admin, Grade.NONE, "chosen", 2, outcome=Outcome.REFER)
    assert [code for code, _ in list_open_referrals(admin)] == ["late", "urgent", "chosen"]
    assert [each.days_late > 0 for each in referrals.list_referrals(admin).rows] == [True, False, False]
    assert referrals.count_referrals(admin) == referrals.ReferralCounts(3, 1, 3, 0)


def test_a_referral_stays_open_through_a_missed_appointment_and_ends_in_a_recall(admin):
    visit = create_signed_visit(admin, Grade.MODERATE, age_days=120)
    for state, day in (
        ("sent", days_ago(118)),
        ("booked", days_ago(60)),
        ("did_not_attend", days_ago(60)),
        ("booked", days_ago(-5)),
    ):
        record_step(admin, visit, state, day)
        assert (list_open_referrals(admin), get_due_dates(admin)) == ([("P1", state)], {})
    record_step(admin, visit, "seen", days_ago(1), note="Observed.")
    assert (list_open_referrals(admin), get_due_dates(admin)) == ([], {"P1": TODAY + timedelta(200)})
    [seen] = referrals.list_referrals(admin, ReferralState.SEEN).rows
    assert (seen.referral.steps[-1].note, len(seen.referral.steps)) == ("Observed.", 5)
    assert seen.days_late == (days_ago(1) - visit.plan.due).days > 0

    record_step(admin, visit, "booked", days_ago(-5))  # it was another patient who had been seen
    assert (list_open_referrals(admin), get_due_dates(admin)) == ([("P1", "booked")], {})


@pytest.mark.parametrize("url", [None])
def test_invalid_and_stale_steps_are_rejected(admin):
    visit = create_signed_visit(admin, Grade.MODERATE)
    for state, options, message in (
        ("sent", {"day": days_ago(11)}, "before the visit"),
        ("seen", {"day": days_ago(-1)}, "future"),
        ("seen", {"note": " "}, "finding"),
        ("declined", {"recall_on": days_ago(1)}, "screen again"),
        ("to_cancel", {}, "reading is changed"),
    ):
        with pytest.raises(RecordsError, match=message):
            record_step(admin, visit, state, **options)
    expected = get_referral(admin, visit)
    referrals.record_step(admin, expected, ReferralState.SENT, TODAY)
    with pytest.raises(ConflictError):
        referrals.record_step(admin, expected, ReferralState.SENT, TODAY)


@pytest.mark.parametrize("url", [None])
def test_corrections_escalate_or_flag_a_referral_but_never_close_it(admin):
    visit = create_signed_visit(admin, Grade.MODERATE)
    stores.sign_visit(admin, visit.id, Grade.NONE)
    assert list_open_referrals(admin) == [("P1", "to_cancel")]
    stores.sign_visit(admin, visit.id, Grade.MODERATE)
    assert list_open_referrals(admin) == [("P1", "to_send")]
    record_step(admin, visit, "sent")
    stores.sign_visit(admin, visit.id, Grade.PROLIFERATIVE)
    assert list_open_referrals(admin) == [("P1", "to_send")]
    record_step(admin, visit, "sent")
    stores.add_analysed_photograph(admin, Grade.NONE, eye=Eye.LEFT, day=visit.day)  # a retake
    assert list_open_referrals(admin) == [("P1", "sent")]
    stores.sign_visit(admin, visit.id, Grade.NONE)
    assert (list_open_referrals(admin), list(get_due_dates(admin))) == ([("P1", "to_cancel")], [])
    record_step(admin, visit, "cancelled")
    assert (list_open_referrals(admin), list(get_due_dates(admin))) == ([], ["P1"])
    stores.sign_visit(admin, visit.id, Grade.MODERATE)
    assert (list_open_referrals(admin), get_due_dates(admin)) == ([("P1", "to_send")], {})


@pytest.mark.parametrize("url", [None])
def test_a_referral_stays_with_its_person_when_photographs_are_refiled(admin):
    visit = stores.sign_visit(admin, stores.add_analysed_photograph(admin, Grade.SEVERE, day=days_ago(9)).id)
    record_step(admin, visit, "sent")
    other = stores.add_analysed_photograph(admin, Grade.NONE, eye=Eye.RIGHT, day=days_ago(8))
    filing.move_photograph(admin, visit.photographs[0].id, visit.patient.id, other.day)
    assert [
        (each.referral.visit_id, each.referral.state) for each in referrals.list_referrals(admin).rows
    ] == [(other.id, "sent")]
    filing.move_photograph(
        admin, visit.photographs[0].id, patients.register_patient(admin, PatientDetails("P2")).id
    )
    assert list_open_referrals(admin) == [("P1", "to_cancel")]


def test_recall_lists_each_patient_once_between_two_dates(admin):
    create_signed_visit(admin, Grade.NONE, "twice", 800)
    dates = {
        code: create_signed_visit(admin, Grade.NONE, code, days).plan.due
        for code, days in (("twice", 30), ("late", 400))
    }
    assert get_due_dates(admin) == dates and list(get_due_dates(admin)) == ["late", "twice"]
    assert list(get_due_dates(admin, dates["twice"], dates["twice"])) == ["twice"]
    assert get_due_dates(admin, dates["late"] + timedelta(1), dates["twice"] - timedelta(1)) == {}


@pytest.mark.parametrize("url", [None])
@pytest.mark.parametrize("status", list(PatientStatus)[1:])
def test_status_suspends_recall_until_the_next_visit(admin, status):
    patient = create_signed_visit(admin, Grade.NONE, age_days=500).patient
    recall.set_status(admin, patient.id, status, days_ago(100))
    assert get_due_dates(admin) == {} and worklist.count_visits(admin)[worklist.WorklistView.OVERDUE] == 0
    recall.set_status(admin, patient.id, PatientStatus.SCREENING, TODAY)
    assert get_due_dates(admin)["P1"] < TODAY

    recall.set_status(admin, patient.id, status, days_ago(100))
    create_signed_visit(admin, Grade.NONE, age_days=1)
    care = recall.get_care_summary(admin, patient.id)
    assert (care.status, get_due_dates(admin)) == (PatientStatus.SCREENING, {"P1": care.next_date})


@pytest.mark.parametrize("url", [None])
def test_no_status_closes_a_referral_and_death_withholds_letters(admin):
    visit = create_signed_visit(admin, Grade.SEVERE)
    recall.set_status(admin, visit.patient.id, PatientStatus.MOVED, TODAY)
    assert len(list_open_referrals(admin)) == 1 and len(list_unsent(admin)) == 2
    recall.set_status(admin, visit.patient.id, PatientStatus.DEAD, TODAY)
    [listed] = referrals.list_referrals(admin).rows
    assert (listed.patient_status, list_unsent(admin)) == (PatientStatus.DEAD, [])
    record_step(admin, visit, "seen", days_ago(1), hospital_care=True)  # reported after the death
    assert recall.get_care_summary(admin, visit.patient.id).state is CareState.OUT_OF_SCREENING


@pytest.mark.parametrize("url", [None])
def test_hospital_care_ends_when_its_step_is_corrected_or_the_patient_is_discharged(admin):
    visit = create_signed_visit(admin, Grade.SEVERE)
    recall_on = TODAY + timedelta(200)
    record_step(admin, visit, "seen", hospital_care=True)
    assert len(recall.list_patients(admin, CareState.HOSPITAL_CARE).rows) == 1 and get_due_dates(admin) == {}
    record_step(admin, visit, "seen")
    assert get_due_dates(admin) == {"P1": recall_on}
    record_step(admin, visit, "seen", hospital_care=True)
    recall.set_status(admin, visit.patient.id, PatientStatus.SCREENING, TODAY)
    assert get_due_dates(admin) == {"P1": recall_on}


def test_merge_keeps_the_open_referral_beside_a_cancelled_duplicate(admin):
    kept, duplicate = (create_signed_visit(admin, Grade.PROLIFERATIVE, code) for code in ("P1", "P2"))
    record_step(admin, kept, "sent")
    record_step(admin, duplicate, "cancelled")
    merging.merge_patients(admin, duplicate.patient, kept.patient)
    listed = referrals.list_patient_referrals(admin, kept.patient.id)
    assert [row.referral.state for row in listed] == ["cancelled", "sent"]
    assert list_open_referrals(admin) == [("P1", "sent")]


@pytest.mark.parametrize("url", [None])
def test_milder_correction_postpones_only_through_an_explicit_step(admin):
    urgent = create_signed_visit(admin, Grade.PROLIFERATIVE)
    record_step(admin, urgent, "booked", days_ago(-2))
    corrected = stores.sign_visit(admin, urgent.id, Grade.MODERATE)
    referral = get_referral(admin, urgent)
    assert (referral.plan, referral.can_postpone) == (urgent.plan, True)
    with pytest.raises(RecordsError, match="Say why"):
        referrals.postpone_referral(admin, referral, " ")
    referrals.postpone_referral(admin, referral, "Regraded.")
    referral = get_referral(admin, urgent)
    assert (referral.plan, referral.state, referral.can_postpone) == (corrected.plan, "booked", False)
    assert ("P1", "referral") in list_unsent(admin)


@pytest.mark.parametrize("url", [None])
def test_referral_outlives_its_erased_photograph(admin):
    visit = stores.sign_visit(admin, stores.add_analysed_photograph(admin, Grade.SEVERE).id)
    filing.erase_photograph(admin, visit.photographs[0].id)
    [listed] = referrals.list_referrals(admin).rows
    assert (listed.referral.visit_id, listed.referral.state) == (None, "to_cancel")
    referrals.record_step(admin, listed.referral, ReferralState.CANCELLED, TODAY, note="Erased.")
    assert recall.get_care_summary(admin, visit.patient.id).state is CareState.NEVER_SCREENED


@pytest.mark.parametrize("url", [None])
def test_default_recall_counts_from_the_date_seen_in_every_list(admin):
    visit = stores.sign_visit(admin, stores.add_analysed_visit(admin, Grade.SEVERE, Grade.SEVERE).id)
    record_step(admin, visit, "seen", date(2025, 3, 10), recall_on=None)
    [row] = worklist.get_page(admin, worklist.WorklistQuery(worklist.WorklistView.ALL)).rows
    assert get_due_dates(admin)["P1"] == row.due == date(2026, 3, 10)


@pytest.mark.parametrize("url", [None])
def test_summary_lists_the_most_urgent_referral_first_and_is_overdue_by_the_earliest(admin):
    older, newer = (
        create_signed_visit(admin, Grade.MODERATE, age_days=200),
        create_signed_visit(admin, Grade.PROLIFERATIVE),
    )
    care = recall.get_care_summary(admin, older.patient.id)
    assert [referral.plan for referral in care.open_referrals] == [newer.plan, older.plan]
    assert (care.next_date, care.is_overdue(TODAY)) == (older.plan.due, True)


@pytest.mark.parametrize("url", [None])
def test_referral_step_does_not_invalidate_an_open_case(admin):
    visit = create_signed_visit(admin, Grade.MODERATE)
    record_step(admin, visit, "sent")
    assert stores.get_photograph_visit(admin, visit.photographs[0].id).version == visit.version
