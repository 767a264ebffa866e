"""Evaluates a draft: what would be signed, and what prevents signing. Nothing here is stored."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date

from redlesion.domain import photos
from redlesion.domain.drafts import Draft, EyeDraft, GradeOverride, MarkPreview, PlanChoice
from redlesion.domain.findings import (
    Findings,
    MachineFlag,
    apply_signs,
    describe_other_disease,
    join_unique,
)
from redlesion.domain.grades import Eye, Grade
from redlesion.domain.lesions import Candidates
from redlesion.domain.outcomes import Outcome, Plan
from redlesion.domain.override_reasons import ARTEFACT_REASON
from redlesion.domain.photos import EYES, VisitPhotograph
from redlesion.domain.rules import is_referable
from redlesion.domain.verdicts import UNGRADABLE_VERDICT, Verdict
from redlesion.domain.visits import Visit
from redlesion.domain.wording import format_eye
from redlesion.exports.wording import describe_lesion_counts
from redlesion.grading.contradictions import compute_contradiction_mask
from redlesion.services.reading import plans
from redlesion.services.reading.previews import compute_preview


@dataclass(frozen=True)
class Decision:
    """A draft as it would be signed.

    Attributes:
        previews: The edited marks, by photograph id.
        mark_verdicts: Each eye's verdict from its marks alone. Empty if the machine's opinion is hidden.
        machine_flags: Each eye's warning of other disease, whether or not the reader dismissed it.
        eyes: The findings that would be signed.
        table_proposal: The outcome table's proposal, which the reading records.
        proposed: The plan without the reader's choice. A correction starts from the signed plan.
        date_range: The earliest and latest date, inclusive, for the outcome of `plan`.
        contradicted_marks: The counted marks that the reader's grade contradicts, by photograph id.
        conflicts: A message for each eye that has such marks.
        ungraded_eyes: The eyes that the reader has yet to grade, because the machine's opinion is hidden.
        unconfirmed_eyes: The eyes in which proliferative disease is only the machine's suspicion.
        overridden_eyes: The eyes in which the reader newly overrules the machine, which needs a reason.
        plan_overridden: The plan needs a reason.
        unchanged: The draft equals the signed reading, so signing it stores nothing.
    """

    previews: Mapping[int, MarkPreview]
    mark_verdicts: Mapping[Eye | None, Verdict]
    machine_flags: Mapping[Eye | None, MachineFlag]
    eyes: Mapping[Eye | None, Findings]
    table_proposal: Plan
    proposed: Plan
    plan: Plan
    date_range: tuple[date, date]
    contradicted_marks: Mapping[int, Candidates]
    conflicts: Mapping[Eye | None, str]
    ungraded_eyes: tuple[Eye | None, ...]
    unconfirmed_eyes: tuple[Eye | None, ...]
    overridden_eyes: tuple[Eye | None, ...]
    plan_overridden: bool
    reason: str
    unchanged: bool

    @property
    def eyes_needing_reason(self) -> tuple[Eye | None, ...]:
        return tuple(eye for eye in self.overridden_eyes if not self.eyes[eye].reason)

    @property
    def plan_needs_reason(self) -> bool:
        return self.plan_overridden and not self.reason

    @property
    def date_error(self) -> str | None:
        """The message for a chosen date outside `date_range`."""
        earliest, latest = self.date_range
        if self.plan == self.proposed or earliest <= self.plan.due <= latest:
            return None
        if self.plan.due < earliest:
            return "The outcome's date cannot be before the visit."
        return f"{self.plan.outcome.label}: the date cannot be after {latest.day} {latest:%B %Y}."

    @property
    def validation_error(self) -> str | None:
        """The first problem that prevents signing, as a message for the reader."""
        errors = [
            *(f"Choose a grade: {format_eye(eye).lower()}." for eye in self.ungraded_eyes),
            *self.conflicts.values(),
            *(
                f"Confirm proliferative disease, or choose another grade: {format_eye(eye).lower()}."
                for eye in self.unconfirmed_eyes
            ),
            *(f"Give a reason for the grade: {format_eye(eye).lower()}." for eye in self.eyes_needing_reason),
            self.date_error,
            *["Give a reason for changing the outcome or putting off its date."] * self.plan_needs_reason,
        ]
        return next(filter(None, errors), None)


def evaluate_draft(visit: Visit, draft: Draft) -> Decision:
    """Return the decision that `draft` gives on the reader's view of `visit`."""
    previews = {photo.id: compute_preview(photo, draft.get_edits(photo.id)) for photo in visit.photographs}
    verdicts = _compute_eye_verdicts(visit, previews)
    mark_verdicts = {} if visit.machine_hidden else verdicts
    default_verdicts = _compute_eye_verdicts(visit, previews | _preview_without_settings(visit, draft))
    flags = {eye: _get_machine_flag(visit, eye, verdict) for eye, verdict in verdicts.items()}
    all_findings = {
        eye: _build_findings(verdicts.get(eye), flags.get(eye, MachineFlag.NONE), draft.get_eye(eye))
        for eye in EYES
        if eye in verdicts or (eye and _has_findings(draft.get_eye(eye)))
    }
    relevant = photos.filter_relevant_eyes({eye: f.verdict for eye, f in all_findings.items()}, visit.absent)

    eyes, overridden_eyes, contradicted_marks = {}, [], {}
    for eye in relevant:
        findings, signed = all_findings[eye], _get_retained_findings(visit, eye, all_findings[eye])
        if (
            not signed
            and eye in mark_verdicts
            and _is_overridden(findings, verdicts[eye], default_verdicts[eye])
        ):
            overridden_eyes.append(eye)
        else:
            findings = replace(findings, reason=signed.reason if signed else "")
        eyes[eye] = findings
        for photo in visit.photographs:
            preview = previews[photo.id]
            if photo.eye is not eye or not (preview.scene and draft.get_eye(eye).override):
                continue
            mask = compute_contradiction_mask(preview.counted, preview.scene, findings.verdict)
            if mask.any() and not (signed and _has_signed_marks(photo, preview)):
                contradicted_marks[photo.id] = preview.counted[mask]

    resolved = plans.resolve_plan(visit, eyes, draft.choice)
    return Decision(
        previews=previews,
        mark_verdicts=mark_verdicts,
        machine_flags=flags,
        eyes=eyes,
        table_proposal=resolved.table_proposal,
        proposed=resolved.default,
        plan=resolved.plan,
        date_range=plans.get_date_range(visit, resolved.plan.outcome),
        contradicted_marks=contradicted_marks,
        conflicts=_describe_conflicts(visit, contradicted_marks),
        ungraded_eyes=tuple(
            eye
            for eye in eyes
            if visit.machine_hidden and eye in verdicts and not _is_graded(draft.get_eye(eye))
        ),
        unconfirmed_eyes=tuple(eye for eye in eyes if _is_unconfirmed(eyes[eye], draft.get_eye(eye))),
        overridden_eyes=tuple(overridden_eyes),
        plan_overridden=resolved.overridden,
        reason=resolved.reason,
        unchanged=resolved.plan == visit.signed_plan and _equals_signed_reading(visit, draft, eyes, previews),
    )


def choose_grade(visit: Visit, draft: Draft, eye: Eye | None, grade: Grade | None) -> Draft:
    """Set the `grade` of `eye`; None is ungradable. Choosing the proliferative grade confirms it.

    The macular risk follows, because no retinopathy and mild retinopathy have no exudate.
    """
    decision = evaluate_draft(visit, draft)
    draft = draft.with_eye(eye, proliferative_confirmed=grade is Grade.PROLIFERATIVE)
    marks = decision.mark_verdicts.get(eye)
    if marks and grade is marks.grade and not marks.shows_through:
        return draft.with_eye(eye, override=None)
    if grade is None:
        return _set_override(draft, eye, GradeOverride(None, None), marks)
    risk = decision.eyes[eye].macular_risk if eye in decision.eyes else None
    scenes = (decision.previews[photo.id].scene for photo in visit.photographs if photo.eye is eye)
    if visit.machine_hidden and not visit.readings_hidden and is_referable(grade):
        # No mark and no earlier reader has assessed the macula, so only this reader can clear it.
        risk = risk if eye in decision.eyes and is_referable(decision.eyes[eye].grade) else None
    elif risk is not None or any(scene and scene.fovea for scene in scenes):
        risk = (risk or 0) if is_referable(grade) else 0
    return _set_override(draft, eye, GradeOverride(grade, risk), marks)


def choose_macular_risk(visit: Visit, draft: Draft, eye: Eye | None, risk: int | None) -> Draft:
    """Set the macular `risk` of `eye`. The grade follows: an eye with hard exudate is at least moderate."""
    marks = evaluate_draft(visit, draft).mark_verdicts.get(eye)
    current = draft.get_eye(eye).override or marks or UNGRADABLE_VERDICT
    grade = max(current.grade, Grade.MODERATE) if risk and current.grade is not None else current.grade
    return _set_override(
        draft, eye, GradeOverride(grade, risk, current.shows_through and not is_referable(grade)), marks
    )


def choose_plan(
    visit: Visit,
    draft: Draft,
    outcome: Outcome | None = None,
    due: date | None = None,
    reason: str | None = None,
) -> Draft:
    """Set the reader's `outcome` and date. With neither, the plan returns to the proposal.

    If `reason` is None, the draft's reason is retained only if the outcome stays the same.
    """
    decision = evaluate_draft(visit, draft)
    if reason is None:
        same_outcome = (outcome or decision.proposed.outcome) is decision.plan.outcome
        reason = draft.choice.reason if draft.choice and same_outcome and (outcome or due) else ""
    outcome = None if outcome is decision.proposed.outcome else outcome
    choice = PlanChoice(outcome, due, reason, decision.proposed) if outcome or due or reason else None
    return replace(draft, choice=choice)


def choose_plan_reason(visit: Visit, draft: Draft, reason: str) -> Draft:
    """Set the `reason` for the plan that `draft` gives now, without changing that plan."""
    decision = evaluate_draft(visit, draft)
    if draft.choice and decision.plan != decision.proposed:
        return replace(draft, choice=replace(draft.choice, reason=reason))
    return choose_plan(visit, draft, reason=reason)


def reject_contradicted_marks(visit: Visit, draft: Draft) -> Draft:
    """Resolve every conflict in favour of the reader's grade, by rejecting the marks that it contradicts."""
    for photo_id, lesions in evaluate_draft(visit, draft).contradicted_marks.items():
        eye = visit.photograph_eyes[photo_id]
        draft = draft.with_edits(photo_id, draft.get_edits(photo_id).reject_marks(*lesions))
        draft = reject_contradicted_marks(
            visit, draft.with_eye(eye, reason=draft.get_eye(eye).reason or ARTEFACT_REASON)
        )
    return draft


def drop_conflicting_grades(visit: Visit, draft: Draft) -> Draft:
    """Resolve every conflict in favour of the marks, by removing the reader's grade."""
    for eye in evaluate_draft(visit, draft).conflicts:
        draft = draft.with_eye(eye, override=None, reason="")
    return draft


def _set_override(draft: Draft, eye: Eye | None, override: GradeOverride, marks: Verdict | None) -> Draft:
    agrees = marks and override == GradeOverride(marks.grade, marks.macular_risk, marks.shows_through)
    return draft.with_eye(eye, override=None if agrees else override)


def _compute_eye_verdicts(visit: Visit, previews: Mapping[int, MarkPreview]) -> dict[Eye | None, Verdict]:
    return photos.compute_eye_verdicts(
        (photo, previews[photo.id].verdict or UNGRADABLE_VERDICT) for photo in visit.photographs
    )


def _preview_without_settings(visit: Visit, draft: Draft) -> dict[int, MarkPreview]:
    return {
        photo.id: compute_preview(photo, replace(edits, settings=None))
        for photo in visit.photographs
        if (edits := draft.get_edits(photo.id)).settings
    }


def _get_machine_flag(visit: Visit, eye: Eye | None, verdict: Verdict) -> MachineFlag:
    """A signed warning is retained in a correction, whatever a newer model says of the same photographs."""
    signed = visit.findings.get(eye) if visit.is_correctable else None
    if not (signed and signed.flag):
        return MachineFlag.from_verdict(verdict)
    unread = (photo.verdict for photo in visit.unread_photographs if photo.eye is eye)
    return max([signed.flag, *(MachineFlag.from_verdict(each) for each in unread if each)])


def _has_findings(eye_draft: EyeDraft) -> bool:
    named = eye_draft.diseases or eye_draft.disease_note.strip()
    return bool(named or eye_draft.signs or eye_draft.laser or eye_draft.cannot_photograph)


def _is_graded(eye_draft: EyeDraft) -> bool:
    return bool(eye_draft.override or eye_draft.signs or eye_draft.cannot_photograph)


def _is_unconfirmed(findings: Findings, eye_draft: EyeDraft) -> bool:
    confirmed = eye_draft.proliferative_confirmed or apply_signs(None, findings.signs) is Grade.PROLIFERATIVE
    return findings.grade is Grade.PROLIFERATIVE and not confirmed


def _build_findings(marks: Verdict | None, flag: MachineFlag, eye_draft: EyeDraft) -> Findings:
    """An eye without a photograph (`marks` is None) gets a grade only from a sign."""
    source = (eye_draft.override or marks) if marks else UNGRADABLE_VERDICT
    grade = apply_signs(source.grade, eye_draft.signs)
    flag = MachineFlag.NONE if eye_draft.flag_dismissed else flag
    disease_note = eye_draft.disease_note.strip()
    return Findings(
        grade=grade,
        macular_risk=source.macular_risk,
        signs=eye_draft.signs,
        laser=eye_draft.laser,
        other_disease=describe_other_disease(eye_draft.diseases, disease_note, flag),
        cannot_photograph=eye_draft.cannot_photograph,
        shows_through=source.shows_through and not is_referable(grade),
        reason=eye_draft.reason.strip(),
        diseases=eye_draft.diseases,
        disease_note=disease_note,
        flag=flag,
    )


def _get_retained_findings(visit: Visit, eye: Eye | None, findings: Findings) -> Findings | None:
    """Return the signed findings of `eye` if a correction leaves its photographs and verdict as they are."""
    signed = visit.findings.get(eye) if visit.is_correctable else None
    has_new_photograph = any(photo.eye is eye for photo in visit.unread_photographs)
    return signed if signed and signed.verdict == findings.verdict and not has_new_photograph else None


def _is_overridden(findings: Findings, marks: Verdict, default: Verdict) -> bool:
    """Return whether the reader overruled `marks`, or lowered the `default` verdict with θ or NMS."""
    verdict = findings.verdict
    return (
        (findings.grade, findings.macular_risk)
        != (apply_signs(marks.grade, findings.signs), marks.macular_risk)
        or not {*marks.reasons, *default.reasons} <= set(verdict.reasons)
        or (marks.emergency and not verdict.emergency)
        or (verdict.grade or 0) < (default.grade or 0)
    )


def _has_signed_marks(photo: VisitPhotograph, preview: MarkPreview) -> bool:
    return set(preview.counted) == set(photo.lesions) and preview.scene == photo.scene


def _equals_signed_reading(
    visit: Visit, draft: Draft, eyes: Mapping[Eye | None, Findings], previews: Mapping[int, MarkPreview]
) -> bool:
    """A changed HbA1c is not a correction of an earlier visit. Acknowledging a newer model's warning is."""
    if not (visit.is_correctable and visit.has_up_to_date_reading):
        return False
    signed_eyes, draft_eyes = (
        {eye: replace(findings, other_disease="") for eye, findings in each.items()}
        for each in (visit.findings, eyes)
    )
    return (
        signed_eyes == draft_eyes
        and draft.note.strip() == join_unique((note for _, note in visit.notes), "\n")
        and replace(visit.current_context, patient_attributes=())
        == replace(visit.context, patient_attributes=())
        and all(
            _has_signed_marks(photo, previews[photo.id]) and not photo.model_warnings
            for photo in visit.photographs
        )
    )


def _describe_conflicts(visit: Visit, contradicted_marks: Mapping[int, Candidates]) -> dict[Eye | None, str]:
    conflicts = {}
    for eye in EYES:
        marks = [
            mark
            for photo_id, lesions in contradicted_marks.items()
            if visit.photograph_eyes[photo_id] is eye
            for mark in lesions
        ]
        if marks:
            counts = describe_lesion_counts(Candidates.from_lesions(marks))
            conflicts[eye] = f"{format_eye(eye)}: your grade contradicts the marks ({counts})."
    return conflicts
