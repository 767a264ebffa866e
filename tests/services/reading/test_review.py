"""Signing, correcting, and second and third readings."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date

import pytest

from redlesion.domain.drafts import Draft
from redlesion.domain.grades import Eye, Grade
from redlesion.domain.outcomes import Outcome, Plan
from redlesion.domain.workflow import ReadingPolicy, ReadingRound, ReviewStatus, Urgency
from redlesion.services import access, export_visits, exporting, preferences
from redlesion.services.jobs import jobs
from redlesion.services.reading import absence, decisions, results, review, worklist
from redlesion.services.reading.worklist import WorklistQuery, WorklistView
from redlesion.storage.accounts import Role
from redlesion.storage.errors import ConflictError, ForbiddenError, RecordsError
from tests.filler import create_analysis
from tests.stores import (
    DAY,
    add_analysed_photograph,
    add_analysed_visit,
    assert_store_consistent,
    create_account_actor,
    get_photograph_visit,
    sign_visit,
    upload_photograph,
)

NONE, MILD, MODERATE, SEVERE, PROLIFERATIVE = Grade


@pytest.fixture
def readers(store):
    return [create_account_actor(store, name, Role.GRADER) for name in ("ann", "bob", "cy")]


@pytest.fixture
def healthy_visit(admin):
    return add_analysed_visit(admin, NONE, NONE)


def reanalyse_photograph(actor, photograph_id, analysis):
    with actor.store.write() as db:
        results.add_result(db, photograph_id, analysis)
    return get_photograph_visit(actor, photograph_id)


def test_retinal_detachment_is_referred_same_day_without_changing_grade(admin, healthy_visit):
    draft = Draft(note="Phoned.").with_eye(Eye.LEFT, disease_note="Retinal detachment")
    assert decisions.evaluate_draft(healthy_visit, draft).plan == Plan(Outcome.REFER, date(2025, 2, 28))
    draft = decisions.choose_plan(healthy_visit, draft, Outcome.SAME_DAY)
    with pytest.raises(RecordsError, match="reason for changing the outcome"):
        review.sign_visit(admin, healthy_visit, draft)
    draft = decisions.choose_plan(healthy_visit, draft, Outcome.SAME_DAY, reason="Macula still on")
    visit = review.sign_visit(admin, healthy_visit, draft)
    assert (visit.verdict.grade, visit.plan) == (NONE, Plan(Outcome.SAME_DAY, date.today()))
    (line,) = worklist.get_page(admin, WorklistQuery(WorklistView.REFERRED)).rows
    assert (line.urgency, line.outcome, line.reasons) == (0, Outcome.SAME_DAY, ("other_disease",))
    table = exporting.create_download(admin, "csv").data.decode()
    assert table.count("same_day") == 2 and table.count("other_disease") == 1
    again = sign_visit(admin, visit.id)
    assert (again.plan, again.findings, again.notes) == (visit.plan, visit.findings, visit.notes)


def test_correction_appends_reading(admin, healthy_visit):
    with pytest.raises(RecordsError, match="reason for the grade: left eye"):
        review.sign_visit(
            admin, healthy_visit, decisions.choose_grade(healthy_visit, Draft(), Eye.LEFT, SEVERE)
        )
    assert get_photograph_visit(admin, 1) == healthy_visit
    assert not sign_visit(admin, healthy_visit.id, MILD, note="First.").amended
    assert review.open_case(admin, healthy_visit.id).correction
    visit = sign_visit(admin, healthy_visit.id, SEVERE, note="Second.")
    assert [(r.title, r.note) for r in visit.readings] == [
        ("First reading", "First."),
        ("Correction", "Second."),
    ]
    assert (visit.amended, visit.notes, visit.verdict.grade) == (True, [("Admin", "Second.")], SEVERE)
    assert visit.photographs[0].analysis.grade is NONE


def test_chosen_date_is_clearable_and_yields_to_worse_findings(admin, healthy_visit):
    late = sign_visit(admin, healthy_visit.id, due=date(2027, 1, 1))
    start = review.open_case(admin, healthy_visit.id).initial_draft
    assert (
        decisions.evaluate_draft(late, start).plan
        == late.plan
        == Plan(Outcome.ROUTINE_RECALL, date(2027, 1, 1))
    )
    earlier = decisions.choose_plan(late, start, due=date(2026, 1, 31))
    assert decisions.evaluate_draft(late, earlier).validation_error is None
    assert decisions.choose_plan(late, earlier) == start
    assert sign_visit(admin, healthy_visit.id, PROLIFERATIVE).plan == Plan(
        Outcome.REFER_URGENTLY, date(2025, 2, 14)
    )
    with pytest.raises(RecordsError, match="before the visit"):
        sign_visit(admin, healthy_visit.id, due=date(2024, 1, 1))


def test_concurrent_signatures_conflict(admin, readers):
    visit = add_analysed_photograph(admin)

    def sign(actor):
        try:
            return review.sign_visit(actor, visit).signed
        except ConflictError:
            return False

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(sign, readers[:2])) == [False, True]
    assert len(get_photograph_visit(admin, 1).readings) == 1


def test_signing_requires_all_photographs_analysed_and_loaded(admin):
    visit = add_analysed_photograph(admin)
    late = upload_photograph(admin, eye=Eye.RIGHT)
    with pytest.raises(ConflictError):
        review.sign_visit(admin, visit)
    assert "waiting" in review.open_case(admin, visit.id).blocked_reason
    jobs.finish_job(admin.store, jobs.AnalysisJob(late.photograph_id, ""), create_analysis(NONE, Eye.RIGHT))
    assert sign_visit(admin, visit.id).plan.outcome is Outcome.ROUTINE_RECALL
    visit = add_analysed_photograph(admin, SEVERE)
    assert (visit.review, visit.plan.outcome) == (ReviewStatus.UNSIGNED, Outcome.REFER)


def test_retake_keeps_findings_and_drops_ungradable_override(admin):
    visit = add_analysed_visit(admin, NONE, MILD)
    draft = decisions.choose_grade(visit, Draft(note="Cataract?"), Eye.LEFT, None)
    draft = decisions.choose_grade(visit, draft, Eye.RIGHT, MILD)
    review.sign_visit(
        admin, visit, draft.with_eye(Eye.LEFT, reason="Dark").with_eye(Eye.RIGHT, reason="A dot")
    )
    assert add_analysed_photograph(admin, NONE).plan.outcome is Outcome.RETAKE
    visit = sign_visit(admin, visit.id)
    assert (visit.get_grade(Eye.RIGHT), visit.get_grade(Eye.LEFT), visit.notes) == (
        MILD,
        MILD,
        [("Admin", "Cataract?")],
    )
    assert visit.plan.outcome is Outcome.EARLY_RECALL


def test_second_reader_is_blinded_and_third_reader_decides(store, admin, readers):
    ann, bob, cy = readers
    visit = add_analysed_visit(admin, MILD, MILD)
    assert sign_visit(ann, visit.id, SEVERE, ask_second=True, note="Ann's note").review is ReviewStatus.SECOND
    assert [worklist.count_visits(actor)[WorklistView.SECOND] for actor in (ann, bob)] == [0, 1]

    case = review.open_case(bob, visit.id)
    (line,) = worklist.get_page(bob, WorklistQuery(WorklistView.ALL)).rows
    assert (case.round, case.visit.plan, case.visit.verdict, case.initial_draft) == (
        ReadingRound.SECOND,
        None,
        None,
        Draft(),
    )
    assert (line.grade, line.urgency, line.outcome, line.has_referral_outcome) == (
        None,
        Urgency.BLINDED,
        None,
        False,
    )
    assert "Ann" not in repr(case)
    with pytest.raises(ForbiddenError, match="blind"):
        next(export_visits.load_visits_for_export(bob, "pdf", [visit.id]))
    with pytest.raises(ForbiddenError):
        review.request_second_reading(bob, visit.id, requested=False)

    disputed = sign_visit(bob, visit.id, NONE)
    assert (disputed.review, disputed.verdict.grade) == (ReviewStatus.DISPUTED, SEVERE)
    assert disputed.plan == Plan(Outcome.REFER, date(2025, 3, 31))
    assert [worklist.count_visits(actor)[WorklistView.THIRD] for actor in readers] == [0, 0, 1]
    final = sign_visit(cy, visit.id, MODERATE, note="Cy's note")
    assert (final.signed, final.verdict.grade, final.notes) == (True, MODERATE, [("Cy", "Cy's note")])
    assert sign_visit(cy, visit.id, note="Mended").readings[-1].title == "Correction"
    add_analysed_photograph(admin)
    for actor in (ann, bob):
        with pytest.raises(ForbiddenError, match="third reader"):
            sign_visit(actor, visit.id, note="Mine after all")
    assert_store_consistent(store)


def test_agreeing_readings_keep_both_notes_and_earlier_date(readers, healthy_visit):
    ann, bob, _ = readers
    sign_visit(ann, healthy_visit.id, MILD, due=date(2025, 3, 1), note="Pregnant.")
    review.request_second_reading(bob, healthy_visit.id)
    assert sign_visit(ann, healthy_visit.id).review is ReviewStatus.SECOND  # one reader cannot be both
    visit = sign_visit(bob, healthy_visit.id, MILD, note="Agreed.")
    assert (visit.signed, visit.plan.due) == (True, date(2025, 3, 1))
    assert visit.notes == [("Ann", "Pregnant."), ("Bob", "Agreed.")]
    with pytest.raises(RecordsError, match="only one of each"):
        review.request_second_reading(ann, visit.id)
    again = sign_visit(bob, healthy_visit.id, MODERATE)
    assert (again.plan.due, again.notes) == (visit.plan.due, [("Bob", "Pregnant.\nAgreed.")])


def test_urgent_referral_is_not_blinded(readers, healthy_visit):
    ann, bob, _ = readers
    plan = sign_visit(ann, healthy_visit.id, PROLIFERATIVE, ask_second=True).plan
    (line,) = worklist.get_page(bob, WorklistQuery(WorklistView.REFERRED)).rows
    case = review.open_case(bob, healthy_visit.id)
    assert (line.outcome, case.visit.plan, case.round) == (Outcome.REFER_URGENTLY, plan, ReadingRound.SECOND)
    assert (case.visit.readings_hidden, case.initial_draft) == (False, Draft())
    assert (
        next(export_visits.load_visits_for_export(bob, "pdf", [healthy_visit.id])).verdict.grade
        is PROLIFERATIVE
    )
    assert not sign_visit(bob, healthy_visit.id).readings[-1].blinded


def test_first_reader_can_cancel_second_reading(store):
    alone = access.create_local_actor(store, "Dr Simulated")
    visit = sign_visit(alone, add_analysed_photograph(alone).id, MILD, ask_second=True)
    review.request_second_reading(alone, visit.id, requested=False)
    assert review.open_case(alone, visit.id).visit.signed


def test_policy_selects_all_disease_and_fraction_of_normals(admin):
    preferences.set_reading_policy(admin, ReadingPolicy(all_disease=True))
    reviews = [
        sign_visit(admin, add_analysed_visit(admin, NONE, grade, grade.name).id).review
        for grade in (NONE, MILD)
    ]
    assert reviews == [ReviewStatus.SIGNED, ReviewStatus.SECOND]
    preferences.set_reading_policy(admin, ReadingPolicy(share_of_normals=1))
    assert sign_visit(admin, add_analysed_visit(admin, NONE, NONE).id).review is ReviewStatus.SECOND
    picked = [
        ReadingPolicy(share_of_normals=0.1).selects_visit(f"lot {n}", disease=False) for n in range(2000)
    ]
    assert 160 < sum(picked) < 240


def test_policy_hides_machine_from_second_reader(admin, readers):
    ann, bob, _ = readers
    preferences.set_reading_policy(admin, ReadingPolicy(all_disease=True, hide_machine=True))
    add_analysed_photograph(
        admin, analysis=create_analysis(None, Eye.RIGHT, other_disease=True), eye=Eye.RIGHT
    )
    visit = sign_visit(ann, add_analysed_photograph(admin, SEVERE).id)
    case = review.open_case(bob, visit.id)
    shown = [
        (p.verdict, p.reason, p.state, p.scene.evidence.other_disease, p.analysis.grade)
        for p in case.visit.photographs
    ]
    assert shown == [(None, None, "graded", (), None)] * 2
    with pytest.raises(RecordsError, match="Choose a grade: right eye"):
        review.sign_visit(bob, case.visit)
    draft = case.initial_draft
    for eye in Eye:
        draft = decisions.choose_grade(case.visit, draft, eye, NONE)
    first, second = review.sign_visit(bob, case.visit, draft).readings
    assert (first.saw_machine, second.saw_machine, second.plan.outcome) == (
        True,
        False,
        Outcome.ROUTINE_RECALL,
    )


def test_absent_eye_persists_and_hides_no_disease(store, admin):
    visit = add_analysed_photograph(admin)
    assert visit.plan.outcome is Outcome.RETAKE
    absence.set_eye_absent(admin, visit.patient.id, Eye.RIGHT, DAY)
    assert get_photograph_visit(admin, 1).plan.outcome is Outcome.ROUTINE_RECALL
    assert add_analysed_visit(admin, None, NONE, day=date(2026, 1, 1)).plan.outcome is Outcome.ROUTINE_RECALL
    assert add_analysed_visit(admin, SEVERE, NONE, day=date(2026, 2, 1)).plan.outcome is Outcome.REFER
    assert add_analysed_photograph(admin, day=date(2024, 1, 1)).incomplete
    assert_store_consistent(store)


def test_draft_survives_retake_and_reanalysis_until_signature(readers, admin, healthy_visit):
    ann, bob, _ = readers
    draft = decisions.choose_grade(healthy_visit, Draft(note="Half-typ"), Eye.LEFT, SEVERE)
    draft = decisions.choose_plan(healthy_visit, draft, due=date(2025, 2, 3))
    review.save_draft(ann, healthy_visit, draft)
    assert [review.open_case(actor, healthy_visit.id).draft for actor in (ann, bob)] == [draft, Draft()]
    add_analysed_photograph(admin, MILD)
    reanalyse_photograph(admin, 1, create_analysis(MILD, Eye.RIGHT, "newer"))
    assert review.open_case(ann, healthy_visit.id).draft == draft
    review.discard_draft(ann, healthy_visit.id)
    assert review.open_case(ann, healthy_visit.id).draft == Draft()
    review.save_draft(ann, healthy_visit, draft)
    sign_visit(bob, healthy_visit.id)
    case = review.open_case(ann, healthy_visit.id)
    assert case.draft == case.initial_draft


def test_reanalysis_preserves_signed_grade_and_eye(admin):
    visit = sign_visit(
        admin, add_analysed_photograph(admin, eye=None, analysis=create_analysis(SEVERE, Eye.LEFT)).id
    )
    later = reanalyse_photograph(admin, 1, create_analysis(NONE, None, "newer"))
    assert [result.verdict.grade for result in later.photographs[0].results] == [SEVERE, NONE]
    assert (later.signed, later.readings, later.eyes) == (True, visit.readings, visit.eyes)
    assert sign_visit(admin, visit.id).eyes == visit.eyes


@pytest.mark.parametrize(("old", "new"), [(SEVERE, NONE), (NONE, SEVERE)])
def test_model_disagreement_warns_until_read(admin, old, new):
    visit = add_analysed_photograph(admin, old)
    if old is NONE:
        review.sign_visit(admin, visit)
    visit = reanalyse_photograph(admin, 1, create_analysis(new, Eye.LEFT, "newer"))
    assert visit.photographs[0].warnings == ("Another model graded it severe.",)
    assert sign_visit(admin, visit.id, NONE).photographs[0].warnings == ()


def test_case_includes_previous_visit(admin):
    sign_visit(admin, add_analysed_visit(admin, MILD, NONE, day=date(2024, 1, 1)).id)
    assert review.open_case(admin, add_analysed_photograph(admin).id).previous.get_grade(Eye.RIGHT) is MILD


def test_text_over_length_limit_is_rejected(admin, healthy_visit):
    with pytest.raises(RecordsError, match="longer than the limit"):
        review.sign_visit(
            admin, healthy_visit, replace(Draft().with_eye(Eye.LEFT, disease_note="x" * 10_001), note="a")
        )
    assert get_photograph_visit(admin, 1) == healthy_visit
