"""From a reader's edits to what is signed."""

from dataclasses import replace
from datetime import date

import pytest

from redlesion.domain.diseases import Disease
from redlesion.domain.drafts import Draft, GradeOverride, MarkEdits
from redlesion.domain.findings import Laser, Sign
from redlesion.domain.grades import Eye, Grade
from redlesion.domain.lesions import Candidates, Lesion, LesionKind
from redlesion.domain.outcomes import Outcome
from redlesion.domain.scene import Point
from redlesion.grading.assess import assess
from redlesion.inference.cards import get_model_name
from redlesion.services import access, export_visits, exporting, preferences
from redlesion.services.reading import decisions, previews, review
from redlesion.storage.errors import RecordsError
from redlesion.storage.store import Store
from tests.filler import create_analysis
from tests.stores import add_analysed_photograph, add_analysed_visit, sign_visit

LEFT, PHOTOGRAPH_ID = Eye.LEFT, 2
NONE, MILD, MODERATE, SEVERE, PROLIFERATIVE = Grade


def create_mark(kind, x, y, score=0.9):
    return Lesion(kind, score, x, y, (x - 5, y - 5, x + 5, y + 5), 80)


FOVEAL_EXUDATES = [create_mark(LesionKind.HARD_EXUDATE, 800 + 20 * n, 720) for n in range(3)]
MICROANEURYSMS = [create_mark(LesionKind.MICROANEURYSM, 300 + 40 * n, 300) for n in range(4)]


@pytest.fixture
def actor(tmp_path):
    with Store(tmp_path) as store:
        yield access.create_operator_actor(store)


def create_visit_with_marks(actor, marks, grade=None):
    """A healthy right eye, and a left one graded from these marks, or else given `grade`."""
    lesions, analysis = Candidates.from_lesions(marks), create_analysis(grade or NONE, LEFT, get_model_name())
    assessment = assess(lesions, analysis.scene) if grade is None else analysis.assessment
    assessment = replace(assessment, confident=dict.fromkeys(LesionKind, 0.7))
    add_analysed_photograph(actor, eye=Eye.RIGHT)
    return add_analysed_photograph(
        actor, analysis=replace(analysis, assessment=assessment, candidates=lesions, lesions=lesions)
    )


@pytest.fixture
def diseased_visit(actor):
    return create_visit_with_marks(actor, FOVEAL_EXUDATES + MICROANEURYSMS)


def test_grade_follows_edits_and_signed_result_matches_preview(actor, diseased_visit):
    photo = diseased_visit.photographs[1]
    assert diseased_visit.eyes[LEFT].macular_risk == 2
    edits = (
        MarkEdits().reject_marks(*photo.lesions).add_mark(photo.analysis, LesionKind.MICROANEURYSM, 500.04, 1)
    )
    assert previews.compute_preview(photo, edits).verdict.grade is MILD
    edits = edits.retype_mark(edits.added[0], LesionKind.HAEMORRHAGE)
    shown = previews.compute_preview(photo, edits)
    assert [(mark.kind, mark.x, mark.box[1]) for mark in shown.lesions] == [(LesionKind.HAEMORRHAGE, 500, 0)]

    draft = Draft(note="Seen.").with_edits(PHOTOGRAPH_ID, edits)
    signed = review.sign_visit(actor, diseased_visit, draft).photographs[1]
    assert (signed.verdict, list(signed.lesions)) == (shown.verdict, list(shown.lesions))
    assert (signed.result, list(signed.rejected)) == (photo.result, FOVEAL_EXUDATES + MICROANEURYSMS)
    assert review.open_case(actor, diseased_visit.id).initial_draft == draft
    with pytest.raises(RecordsError, match="must lie on"):
        edits.add_mark(photo.analysis, LesionKind.HAEMORRHAGE, -1, 5)


def test_draft_round_trips_through_storage(actor, diseased_visit):
    analysis = diseased_visit.photographs[1].analysis
    edits = (
        MarkEdits(analysis.settings.replace(theta=0.3), fovea=Point(10.5, 20))
        .reject_marks(FOVEAL_EXUDATES[0])
        .confirm_mark(MICROANEURYSMS[0])
    )
    draft = Draft(note="Zoë\n記録", ask_second=True).with_edits(PHOTOGRAPH_ID, edits)
    draft = draft.with_eye(
        LEFT, override=GradeOverride(None, 2, True), signs=frozenset(Sign), laser=Laser.ACTIVE
    )
    draft = draft.with_eye(
        Eye.RIGHT,
        flag_dismissed=True,
        diseases=frozenset(Disease),
        disease_note="Pale",
        cannot_photograph=True,
        reason="Why",
    )
    draft = decisions.choose_plan(diseased_visit, draft, Outcome.SAME_DAY, date(2025, 2, 1), "Because")
    review.save_draft(actor, diseased_visit, draft)
    assert review.open_case(actor, diseased_visit.id).draft == draft


def test_grade_lowered_by_settings_requires_reason(actor, diseased_visit):
    strict = diseased_visit.photographs[1].analysis.settings.replace(theta=0.95)
    draft = Draft().with_edits(PHOTOGRAPH_ID, MarkEdits(strict))
    with pytest.raises(RecordsError, match="reason for the grade: left eye"):
        review.sign_visit(actor, diseased_visit, draft)
    draft = draft.with_eye(LEFT, reason="Dust")
    reset = decisions.evaluate_draft(diseased_visit, draft.with_edits(PHOTOGRAPH_ID, MarkEdits())).eyes[LEFT]
    assert (reset.verdict, reset.reason) == (diseased_visit.eyes[LEFT], "")
    signed = review.sign_visit(actor, diseased_visit, draft)
    assert (signed.findings[LEFT].reason, signed.photographs[1].read.settings) == ("Dust", strict)


def test_grade_lowered_by_preset_requires_reason(actor, diseased_visit):
    preferences.set_preset(actor, diseased_visit.photographs[1].analysis.settings.replace(theta=0.95))
    with pytest.raises(RecordsError, match="reason"):
        review.sign_visit(actor, diseased_visit)


@pytest.mark.parametrize(("grade", "left"), [(NONE, []), (MILD, MICROANEURYSMS), (None, [])])
def test_grade_conflict_is_resolved_in_one_step(actor, diseased_visit, grade, left):
    draft = Draft().with_eye(
        LEFT, override=GradeOverride(grade, None if grade is None else 0), reason="Drusen"
    )
    with pytest.raises(RecordsError, match=r"contradicts the marks.*3 hard exudates"):
        review.sign_visit(actor, diseased_visit, draft)
    assert decisions.drop_conflicting_grades(diseased_visit, draft) == Draft()
    signed = review.sign_visit(
        actor, diseased_visit, decisions.reject_contradicted_marks(diseased_visit, draft)
    )
    assert signed.get_grade(LEFT) is grade and list(signed.photographs[1].lesions) in (left, [])


def test_macular_risk_follows_moved_fovea(actor, diseased_visit):
    away = decisions.choose_macular_risk(diseased_visit, Draft(), LEFT, 1)
    assert (
        list(decisions.evaluate_draft(diseased_visit, away).contradicted_marks[PHOTOGRAPH_ID])
        == FOVEAL_EXUDATES
    )
    moved = Draft().with_edits(PHOTOGRAPH_ID, MarkEdits(fovea=Point(800, 1200)))
    signed = review.sign_visit(actor, diseased_visit, moved)
    assert signed.eyes[LEFT].macular_risk != 2 and signed.photographs[1].scene.fovea == Point(800, 1200)
    with pytest.raises(RecordsError, match="fovea"):
        review.sign_visit(actor, signed, Draft().with_edits(PHOTOGRAPH_ID, MarkEdits(fovea=Point(-1, 0))))


def test_doubtful_marks_count_only_after_confirmation(actor):
    blot = create_mark(LesionKind.HAEMORRHAGE, 200, 900, 0.55)
    visit = create_visit_with_marks(actor, [*MICROANEURYSMS, blot], MILD)
    assert (
        list(visit.photographs[1].lesions)
        == list(sign_visit(actor, visit.id).photographs[1].lesions)
        == MICROANEURYSMS
    )
    case = review.open_case(actor, visit.id)
    assert case.initial_draft == Draft() and not len(case.visit.photographs[1].rejected)
    review.sign_visit(actor, case.visit, Draft().with_edits(PHOTOGRAPH_ID, MarkEdits().confirm_mark(blot)))
    table = exporting.create_download(actor, "lesions").data.decode()
    assert (table.count("reader,haemorrhage"), table.count("machine,microaneurysm")) == (1, 4)


@pytest.mark.parametrize(
    ("found", "grade", "outcome"),
    [
        ({"signs": frozenset([Sign.NEW_VESSELS])}, PROLIFERATIVE, Outcome.REFER_URGENTLY),
        ({"signs": frozenset([Sign.VITREOUS_HAEMORRHAGE])}, PROLIFERATIVE, Outcome.REFER_URGENTLY),
        ({"signs": frozenset([Sign.VENOUS_BEADING])}, SEVERE, Outcome.REFER),
        ({"signs": frozenset([Sign.IRMA])}, SEVERE, Outcome.REFER),
        ({"laser": Laser.STABLE}, NONE, Outcome.EARLY_RECALL),
        ({"laser": Laser.ACTIVE}, NONE, Outcome.REFER_URGENTLY),
        ({"signs": frozenset([Sign.PRERETINAL_HAEMORRHAGE])}, PROLIFERATIVE, Outcome.REFER_URGENTLY),
        ({"disease_note": "Naevus"}, NONE, Outcome.REFER),
        ({"diseases": frozenset([Disease.GLAUCOMA])}, NONE, Outcome.REFER),
        ({"diseases": frozenset([Disease.VEIN_OCCLUSION])}, NONE, Outcome.REFER_URGENTLY),
        ({"diseases": frozenset([Disease.RETINAL_DETACHMENT, Disease.CATARACT])}, NONE, Outcome.SAME_DAY),
    ],
)
def test_reader_findings_set_grade_and_outcome_without_reason(actor, found, grade, outcome):
    visit, draft = add_analysed_visit(actor, NONE, NONE), Draft().with_eye(LEFT, **found)
    signed = review.sign_visit(actor, visit, draft)
    assert (signed.get_grade(LEFT), signed.photographs[1].verdict.grade, signed.plan.outcome) == (
        grade,
        grade,
        outcome,
    )
    assert review.open_case(actor, visit.id).initial_draft == draft


def test_eye_that_cannot_be_photographed_is_referred(actor):
    signed = review.sign_visit(
        actor, add_analysed_photograph(actor), Draft().with_eye(Eye.RIGHT, cannot_photograph=True)
    )
    assert (signed.plan.outcome, signed.findings[Eye.RIGHT].cannot_photograph) == (Outcome.REFER, True)


def test_dismissing_machine_flag_requires_reason(actor):
    add_analysed_photograph(actor, eye=Eye.RIGHT)
    visit = add_analysed_photograph(actor, analysis=create_analysis(NONE, LEFT, other_disease=True))
    draft = Draft().with_eye(LEFT, flag_dismissed=True)
    assert decisions.evaluate_draft(visit, draft).eyes_needing_reason == (LEFT,)
    signed = review.sign_visit(actor, visit, draft.with_eye(LEFT, reason="An eyelash"))
    assert signed.plan.outcome is Outcome.ROUTINE_RECALL
    assert export_visits.build_report(actor, signed, b"").photographs[1].scene.evidence.other_disease == ()


def test_eye_override_is_distributed_over_photographs(actor):
    add_analysed_photograph(actor, NONE)
    visit = add_analysed_photograph(actor, MODERATE)
    for grade, expected in ((SEVERE, [NONE, SEVERE]), (MILD, [NONE, MILD])):
        assert [photo.verdict.grade for photo in sign_visit(actor, visit.id, grade).photographs] == expected
