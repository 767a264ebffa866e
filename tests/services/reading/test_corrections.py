"""A correction starts from the signed reading, and a signed report never changes by itself."""

from dataclasses import replace
from datetime import date, timedelta

import pytest

from redlesion.domain.clinical_context import ClinicalContext
from redlesion.domain.diseases import Disease
from redlesion.domain.drafts import Draft, MarkEdits
from redlesion.domain.findings import UNNAMED_DISEASE, Laser, MachineFlag
from redlesion.domain.grades import Eye, Grade
from redlesion.domain.lesions import Candidates, Lesion, LesionKind
from redlesion.domain.outcomes import Outcome, OutcomeRule, OutcomeTable, Plan, Situation
from redlesion.domain.reader_audit import audit_readings
from redlesion.domain.workflow import ReadingPolicy, ReviewStatus, Urgency
from redlesion.services import access, patients, preferences
from redlesion.services.reading import absence, decisions, results, review, visits
from redlesion.storage import schema
from redlesion.storage.accounts import Role
from redlesion.storage.errors import ConflictError, RecordsError
from redlesion.storage.store import Store
from tests.filler import create_analysis
from tests.stores import (
    DAY,
    add_analysed_photograph,
    add_analysed_visit,
    assert_store_consistent,
    count_rows,
    create_account_actor,
    get_photograph_visit,
    sign_visit,
)

NONE, MILD, MODERATE, SEVERE, PROLIFERATIVE = Grade
LEFT, LEFT_ID = Eye.LEFT, 2
NEXT_YEAR = date(2026, 1, 31)
MODERATE_IN_RECALL = OutcomeTable({Situation.MODERATE: OutcomeRule(Outcome.EARLY_RECALL, 6)})
MARKS = [Lesion(LesionKind.HAEMORRHAGE, 0.9, x, 300, (x - 5, 295, x + 5, 305), 80) for x in (300, 340, 380)]


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path) as opened:
        yield opened


@pytest.fixture
def readers(store):
    return [create_account_actor(store, name, Role.GRADER) for name in ("ann", "bob", "cy")]


def create_marked_analysis(marks, confident=0.5, model="made-up"):
    analysis, lesions = create_analysis(MODERATE, LEFT, model), Candidates.from_lesions(marks)
    assessment = replace(analysis.assessment, confident=dict.fromkeys(LesionKind, confident))
    return replace(analysis, assessment=assessment, candidates=lesions, lesions=lesions)


def add_visit_with_left_analysis(actor, analysis):
    add_analysed_photograph(actor, eye=Eye.RIGHT)
    return add_analysed_photograph(actor, analysis=analysis)


def evaluate_case(actor, visit_id):
    case = review.open_case(actor, visit_id)
    return decisions.evaluate_draft(case.visit, case.draft)


def get_summary(store, visit_id):
    with store.read() as db:
        return db.execute(schema.visits.select().filter_by(id=visit_id)).one()


def test_note_correction_keeps_signed_outcome_after_table_change(admin):
    signed = sign_visit(admin, add_analysed_visit(admin, NONE, MODERATE).id)
    preferences.set_outcome_table(admin, MODERATE_IN_RECALL)
    case = review.open_case(admin, signed.id)
    corrected = review.sign_visit(admin, case.visit, replace(case.draft, note="Typo"))
    assert corrected.plan == signed.plan == Plan(Outcome.REFER, date(2025, 4, 30))
    case = review.open_case(admin, signed.id)
    with_laser = decisions.evaluate_draft(case.visit, case.draft.with_eye(LEFT, laser=Laser.STABLE))
    assert (with_laser.plan, with_laser.validation_error) == (signed.plan, None)


def test_withdrawing_a_referral_requires_a_reason(admin):
    case = review.open_case(admin, sign_visit(admin, add_analysed_visit(admin, NONE, NONE).id, SEVERE).id)
    draft = Draft()  # agrees with the machine, so no grade needs a reason
    with pytest.raises(RecordsError, match="reason for changing the outcome"):
        review.sign_visit(admin, case.visit, draft)
    draft = decisions.choose_plan_reason(case.visit, draft, "The earlier reading was wrong")
    (reading,) = review.sign_visit(admin, case.visit, draft).current_readings
    assert (reading.plan.outcome, reading.reason) == (Outcome.ROUTINE_RECALL, "The earlier reading was wrong")


def test_signed_reasons_are_retained_only_for_what_they_explained(admin):
    visit = sign_visit(admin, add_analysed_visit(admin, NONE, NONE).id, MILD, outcome=Outcome.SAME_DAY)
    visit = sign_visit(admin, visit.id, note="Phoned")
    assert (visit.readings[-1].reason, visit.findings[LEFT].reason) == ("My judgement", "As I see it")

    case = review.open_case(admin, visit.id)
    recalled = decisions.choose_plan(case.visit, case.draft, Outcome.ROUTINE_RECALL)
    assert decisions.evaluate_draft(case.visit, recalled).plan_needs_reason
    regraded = decisions.choose_grade(case.visit, case.draft, LEFT, SEVERE)
    assert decisions.evaluate_draft(case.visit, regraded).eyes_needing_reason == (LEFT,)
    explained = decisions.choose_plan_reason(case.visit, recalled, "Known and stable")
    assert decisions.choose_plan(case.visit, explained, Outcome.REFER).choice.reason == ""


def test_signing_an_unchanged_visit_adds_no_reading(store, admin):
    visit = add_visit_with_left_analysis(admin, create_marked_analysis(MARKS))
    draft = Draft(note="Seen").with_edits(LEFT_ID, MarkEdits().reject_marks(MARKS[0]).confirm_mark(MARKS[1]))
    signed = review.sign_visit(admin, visit, draft.with_eye(LEFT, diseases=frozenset([Disease.CATARACT])))
    event_count = count_rows(store, schema.audit)
    assert review.sign_visit(admin, signed) == signed
    assert count_rows(store, schema.audit) == event_count
    requested = sign_visit(admin, visit.id, ask_second=True)
    assert (requested.review, requested.readings) == (ReviewStatus.SECOND, signed.readings)


def test_note_correction_does_not_request_or_blind_a_second_reading(store, admin, readers):
    ann, bob, cy = readers
    preferences.set_reading_policy(admin, ReadingPolicy(all_disease=True))
    visit = add_analysed_visit(admin, NONE, MODERATE)
    assert sign_visit(ann, visit.id).is_blinded
    assert sign_visit(bob, visit.id).readings[-1].blinded
    assert sign_visit(ann, visit.id, note="Typo").signed

    regraded = sign_visit(ann, visit.id, SEVERE)
    assert (regraded.review, regraded.is_blinded) == (ReviewStatus.SECOND, False)
    assert (get_summary(store, visit.id).signed_outcome, count_rows(store, schema.referrals)) == ("refer", 1)
    assert not sign_visit(cy, visit.id).readings[-1].blinded


def test_loading_is_blinded_for_every_user_but_the_author(admin, readers):
    ann, bob, _ = readers
    visit = sign_visit(ann, add_analysed_visit(admin, NONE, NONE).id, SEVERE, ask_second=True)
    for actor, reading_count in ((ann, 1), (bob, 0), (admin, 1)):
        with actor.read(Role.GRADER) as db:
            views = [
                *visits.load_visits(db, [visit.id]),
                visits.get_visit(db, visit.id),
                visits.get_visit_and_photograph(db, LEFT_ID)[0],
            ]
        assert [len(view.readings) for view in views] == [reading_count] * 3


@pytest.mark.parametrize("hide_machine", [False, True])
def test_agreeing_second_reading_keeps_first_readers_marks(admin, readers, hide_machine):
    ann, bob, _ = readers
    preferences.set_reading_policy(admin, ReadingPolicy(all_disease=True, hide_machine=hide_machine))
    visit = add_visit_with_left_analysis(admin, create_marked_analysis(MARKS))
    analysis = visit.get_photograph(LEFT_ID).analysis
    first_edits = MarkEdits().reject_marks(MARKS[0]).add_mark(analysis, LesionKind.HAEMORRHAGE, 500, 500)
    review.sign_visit(ann, visit, Draft().with_edits(LEFT_ID, first_edits))

    case = review.open_case(bob, visit.id)
    draft = case.draft.with_edits(LEFT_ID, MarkEdits().add_mark(analysis, LesionKind.HAEMORRHAGE, 600, 600))
    for eye, grade in ((Eye.RIGHT, NONE), (LEFT, MODERATE)):
        draft = decisions.choose_grade(case.visit, draft, eye, grade)
    final = review.sign_visit(bob, case.visit, draft)
    assert final.signed
    assert sorted(mark.x for mark in final.get_photograph(LEFT_ID).lesions) == [340, 380, 500, 600]
    assert evaluate_case(ann, visit.id).unchanged


def test_adding_a_mark_or_a_newer_model_leaves_other_marks_statuses(store, admin):
    doubtful = replace(MARKS[0], score=0.3)
    visit = add_visit_with_left_analysis(admin, create_marked_analysis([doubtful, MARKS[1]]))
    edits = MarkEdits().add_mark(visit.get_photograph(LEFT_ID).analysis, LesionKind.HAEMORRHAGE, 500, 500)
    signed = review.sign_visit(admin, visit, Draft().with_edits(LEFT_ID, edits)).get_photograph(LEFT_ID)
    assert ([mark.x for mark in signed.lesions], list(signed.read.doubtful)) == ([500, 340], [doubtful])
    with store.write() as db:
        results.add_result(db, LEFT_ID, create_marked_analysis([MARKS[2]], confident=0.95, model="newer"))
    corrected = sign_visit(admin, visit.id, note="Typo").get_photograph(LEFT_ID)
    assert list(corrected.lesions) == list(signed.lesions)


def test_absence_changed_at_a_later_visit_leaves_the_signed_visit(store, admin):
    visit = add_analysed_photograph(admin)
    absence.set_eye_absent(admin, visit.patient.id, Eye.RIGHT, DAY)
    signed = sign_visit(admin, visit.id)
    add_analysed_photograph(admin, day=NEXT_YEAR)
    absence.set_eye_absent(admin, visit.patient.id, Eye.RIGHT, NEXT_YEAR, absent=False)
    earlier, later = (get_photograph_visit(admin, photograph_id) for photograph_id in (1, 2))
    assert replace(earlier, version=signed.version) == signed
    assert (earlier.absent, earlier.incomplete, later.plan.outcome) == ({Eye.RIGHT}, False, Outcome.RETAKE)
    assert evaluate_case(admin, visit.id).unchanged

    absence.set_eye_absent(admin, visit.patient.id, Eye.RIGHT, DAY, absent=False)
    reopened = get_photograph_visit(admin, 1)
    assert (reopened.review, reopened.plan.outcome) == (ReviewStatus.UNSIGNED, Outcome.RETAKE)
    assert sign_visit(admin, visit.id).plan.outcome is Outcome.RETAKE
    assert_store_consistent(store)


def test_signed_photographs_keep_their_result_eye_and_warnings(store, admin):
    visit = add_analysed_photograph(admin, eye=None, data=b"same bytes")
    signed = sign_visit(admin, visit.id)
    with store.write() as db:
        results.add_result(db, 1, create_analysis(SEVERE, LEFT, "newer"))
    add_analysed_photograph(admin, patient="P2", data=b"same bytes")
    current = get_photograph_visit(admin, 1)
    assert current.signed and len(current.photographs[0].warnings) == 2
    assert current.restrict_to_signed().photographs == signed.photographs


def test_second_ungradable_visit_proposes_referral(store, admin):
    first = add_analysed_visit(admin, NONE, None)
    second = add_analysed_visit(admin, NONE, None, day=DAY + timedelta(30))
    assert (first.plan.outcome, second.plan) == (Outcome.RETAKE, Plan(Outcome.REFER, date(2025, 4, 2)))
    assert add_analysed_visit(admin, None, NONE, day=NEXT_YEAR).plan.outcome is Outcome.RETAKE
    sign_visit(admin, first.id, NONE)
    assert get_summary(store, second.id).outcome == Outcome.RETAKE
    assert_store_consistent(store)


def test_proliferative_grade_requires_confirmation(admin):
    visit = add_analysed_visit(admin, NONE, PROLIFERATIVE)
    for draft in (
        Draft(),
        decisions.choose_macular_risk(visit, Draft(), LEFT, 1).with_eye(LEFT, reason="Seen"),
    ):
        with pytest.raises(RecordsError, match=r"Confirm proliferative disease.*left eye"):
            review.sign_visit(admin, visit, draft)
    signed = review.sign_visit(admin, visit, decisions.choose_grade(visit, Draft(), LEFT, PROLIFERATIVE))
    assert signed.plan.outcome is Outcome.REFER_URGENTLY
    assert evaluate_case(admin, visit.id).validation_error is None


@pytest.mark.parametrize(
    ("outcome", "max_days"),
    [
        (Outcome.SAME_DAY, 0),
        (Outcome.REFER_URGENTLY, 28),
        (Outcome.REFER, 181),
        (Outcome.ROUTINE_RECALL, 1095),
    ],
)
def test_chosen_date_is_limited_by_outcome(admin, outcome, max_days):
    visit = add_analysed_visit(admin, NONE, NONE, day=date.today())
    with pytest.raises(RecordsError, match="cannot be after"):
        sign_visit(admin, visit.id, outcome=outcome, due=visit.day + timedelta(max_days + 4))
    due = visit.day + timedelta(max_days)
    assert sign_visit(admin, visit.id, outcome=outcome, due=due).plan == Plan(outcome, due)


def test_machine_emergency_proposes_same_day_until_dismissed_with_reason(admin):
    visit = add_visit_with_left_analysis(admin, create_analysis(NONE, LEFT, emergency=True))
    assert (visit.plan, visit.urgency) == (Plan(Outcome.SAME_DAY, DAY), Urgency.SAME_DAY)
    decision = evaluate_case(admin, visit.id)
    assert (decision.eyes[LEFT].other_disease, decision.eyes[LEFT].disease_note) == (UNNAMED_DISEASE, "")

    named = Draft().with_eye(LEFT, diseases=frozenset([Disease.CATARACT]), disease_note="dense")
    decision = decisions.evaluate_draft(visit, named)
    assert (decision.eyes[LEFT].other_disease, decision.plan.outcome) == ("Cataract; dense", Outcome.SAME_DAY)
    dismissed = decisions.evaluate_draft(visit, named.with_eye(LEFT, flag_dismissed=True))
    assert (dismissed.plan.outcome, dismissed.eyes_needing_reason) == (Outcome.REFER, (LEFT,))
    signed = review.sign_visit(admin, visit, named)
    assert signed.findings[LEFT].flag is MachineFlag.EMERGENCY
    assert signed.get_photograph(LEFT_ID).verdict.emergency


def set_left_acuity(store, visit, text):
    with store.write() as db:
        db.execute(
            schema.context_entries.insert().values(
                visit_id=visit.id, name="left_acuity", value=text, recorded_by=""
            )
        )


def test_reduced_acuity_proposes_referral_and_the_signed_context_is_retained(store, admin):
    visit = add_analysed_visit(admin, NONE, NONE)
    set_left_acuity(store, visit, "6/12")
    signed = sign_visit(admin, visit.id)
    assert signed.plan.outcome is Outcome.ROUTINE_RECALL
    set_left_acuity(store, visit, "6/9")
    current = get_photograph_visit(admin, 1)
    assert current.signed and current.context == ClinicalContext.from_record({"left_acuity": "6/12"})

    set_left_acuity(store, visit, "6/18")
    current = get_photograph_visit(admin, 1)
    assert (current.review, current.plan) == (ReviewStatus.UNSIGNED, Plan(Outcome.REFER, date(2025, 2, 28)))
    corrected = sign_visit(admin, visit.id)
    assert (corrected.signed, corrected.plan, corrected.context.left_acuity.text) == (
        True,
        current.plan,
        "6/18",
    )


def test_policy_hides_machine_from_first_reader_except_urgent_plan(store, admin, readers):
    ann = readers[0]
    severe, urgent = (add_analysed_visit(admin, None, grade, grade.name) for grade in (SEVERE, PROLIFERATIVE))
    preferences.set_reading_policy(admin, ReadingPolicy(hide_machine_from_first=True))
    summaries = [get_summary(store, visit.id) for visit in (severe, urgent)]
    assert [(each.grade, each.urgency) for each in summaries] == [
        (None, Urgency.BLINDED),
        (None, Urgency.URGENT),
    ]

    (view,) = patients.get_history(ann, severe.patient.id).visits
    assert (view.verdict, view.plan, view.get_photograph(LEFT_ID).analysis.grade) == (None, None, None)
    assert view.photographs[0].reason == "too dark"
    with pytest.raises(RecordsError, match="Choose a grade"):
        review.sign_visit(ann, view)
    draft = decisions.choose_grade(view, decisions.choose_grade(view, Draft(), LEFT, MILD), LEFT, MODERATE)
    assert decisions.evaluate_draft(view, draft).eyes[LEFT].macular_risk is None
    draft = decisions.choose_grade(view, decisions.choose_macular_risk(view, draft, LEFT, 2), LEFT, SEVERE)
    assert decisions.evaluate_draft(view, draft).eyes[LEFT].macular_risk == 2
    signed = sign_visit(ann, severe.id, MILD)
    assert (signed.readings[0].saw_machine, signed.get_photograph(LEFT_ID).analysis.grade) == (False, SEVERE)
    assert sign_visit(ann, urgent.id, NONE).plan.outcome is Outcome.REFER_URGENTLY
    assert_store_consistent(store)


def test_summary_marks_normal_and_borderline_visits(store, admin):
    analysis = create_analysis(NONE, LEFT)
    borderline = replace(analysis, assessment=replace(analysis.assessment, borderline=True))
    all_visits = [
        add_visit_with_left_analysis(admin, borderline),
        add_analysed_visit(admin, NONE, NONE, "P2"),
        add_analysed_visit(admin, NONE, MILD, "P3"),
        add_analysed_photograph(admin, NONE, "P4"),
    ]
    summaries = [get_summary(store, visit.id) for visit in all_visits]
    assert [each.borderline for each in summaries] == [True, False, False, False]
    assert [each.machine_normal for each in summaries] == [False, True, False, False]


@pytest.mark.parametrize("retake_before_third", [False, True])
def test_overruled_reading_stays_in_the_audit_after_a_retake(admin, readers, retake_before_third):
    ann, bob, cy = readers
    visit = add_analysed_visit(admin, SEVERE, SEVERE)
    sign_visit(ann, visit.id, NONE, ask_second=True)
    sign_visit(bob, visit.id)
    if not retake_before_third:
        sign_visit(cy, visit.id)
    add_analysed_photograph(admin, SEVERE)
    entries = audit_readings(sign_visit(cy, visit.id))
    actual = {e.reading.reader_name: (e.checked, e.agreed, e.referred, e.finally_referred) for e in entries}
    assert actual == {"Ann": (True, False, False, True), "Bob": (True,) * 4, "Cy": (False,) * 4}


def test_settings_edited_from_a_stale_copy_are_refused(store, admin):
    shown = preferences.get_outcome_table(admin)
    preferences.set_outcome_table(
        access.create_operator_actor(store, "Other"), MODERATE_IN_RECALL, expected=shown
    )
    with pytest.raises(ConflictError):
        preferences.set_outcome_table(admin, OutcomeTable(), expected=shown)
    assert preferences.get_outcome_table(admin) == MODERATE_IN_RECALL
    with pytest.raises(ConflictError):
        preferences.set_reading_policy(admin, ReadingPolicy(), expected=ReadingPolicy(all_disease=True))
