"""Creates the draft that a case opens with: from the machine's result, a signed reading or a saved draft."""

from dataclasses import replace

from sqlalchemy import Connection, select

from redlesion.domain.drafts import Draft, EyeDraft, GradeOverride, MarkEdits
from redlesion.domain.findings import Findings, MachineFlag, apply_signs, join_unique
from redlesion.domain.grades import Eye, Grade
from redlesion.domain.lesions import Settings
from redlesion.domain.photos import VisitPhotograph
from redlesion.domain.verdicts import UNGRADABLE_VERDICT, Verdict
from redlesion.domain.visits import Visit
from redlesion.services.reading import decisions
from redlesion.services.reading.draft_records import deserialize_draft, serialize_draft
from redlesion.services.reading.previews import select_machine_marks
from redlesion.storage import schema


def create_initial_draft(visit: Visit, preset: Settings | None) -> Draft:
    """Return the draft that reproduces the signed reading for a correction, else the machine's result.

    It holds no reason and no choice of plan: `evaluate_draft` retains the signed ones only while they
    still apply. `preset` is the clinic's θ and NMS for unread photographs.
    """
    draft = Draft({photo.id: MarkEdits(preset) for photo in visit.photographs if preset})
    if not visit.is_correctable:
        return draft
    for photo in visit.photographs:
        if photo.read:
            draft = draft.with_edits(photo.id, _restore_edits(photo))
    decision = decisions.evaluate_draft(visit, draft)
    for eye, signed in visit.findings.items():
        marks = decision.mark_verdicts.get(eye, UNGRADABLE_VERDICT)
        flag = decision.machine_flags.get(eye, MachineFlag.NONE)
        draft = draft.with_eye(eye, **vars(_restore_eye_draft(signed, marks, flag)))
    draft = _adapt_to_new_photographs(visit, draft, {photo.eye for photo in visit.unread_photographs})
    return replace(draft, note=join_unique((note for _, note in visit.notes), "\n"))


def save_draft(db: Connection, reader: str, visit: Visit, draft: Draft) -> None:
    delete_draft(db, reader, visit.id)
    content = {
        "basis": _get_reading_ids(visit),
        "covers": list(visit.photograph_eyes.items()),
        **serialize_draft(draft),
    }
    db.execute(schema.drafts.insert(), {"visit_id": visit.id, "reader": reader, "content": content})


def delete_draft(db: Connection, reader: str, visit_id: int) -> None:
    db.execute(schema.drafts.delete().filter_by(visit_id=visit_id, reader=reader))


def load_draft(db: Connection, reader: str, visit: Visit, initial: Draft) -> Draft | None:
    """Return the draft that `reader` saved, or None once anyone signs. New photographs use `initial`."""
    query = select(schema.drafts.c.content).filter_by(visit_id=visit.id, reader=reader)
    content = db.scalar(query.order_by(schema.drafts.c.id.desc()))
    if content is None or content["basis"] != _get_reading_ids(visit):
        return None
    saved_draft = deserialize_draft(content)
    saved_eyes = {photo_id: eye and Eye(eye) for photo_id, eye in content["covers"]}
    draft = replace(
        saved_draft,
        edits={},
        eyes={e: eye_draft for e, eye_draft in saved_draft.eyes.items() if e not in saved_eyes.values()},
    )
    for photo in visit.photographs:
        draft = draft.with_edits(
            photo.id, (saved_draft if photo.id in saved_eyes else initial).get_edits(photo.id)
        )
        if photo.id in saved_eyes and saved_eyes[photo.id] in saved_draft.eyes:
            draft = draft.with_eye(photo.eye, **vars(saved_draft.get_eye(saved_eyes[photo.id])))
    regrouped = {eye for id_, eye in visit.photograph_eyes.items() if (id_, eye) not in saved_eyes.items()}
    return _adapt_to_new_photographs(visit, draft, regrouped)


def _get_reading_ids(visit: Visit) -> list[int]:
    return [reading.id for reading in visit.current_readings]


def _adapt_to_new_photographs(visit: Visit, draft: Draft, eyes: set[Eye | None]) -> Draft:
    """Remove any earlier input for `eyes` that would hide what a new photograph shows."""
    mark_verdicts = decisions.evaluate_draft(visit, draft).mark_verdicts if eyes else {}
    for eye in eyes & draft.eyes.keys():
        eye_draft, marks = draft.get_eye(eye), mark_verdicts.get(eye)
        override = eye_draft.override
        if override and marks and override.grade is not None and override.grade > (marks.grade or 0):
            risks = (risk for risk in (override.macular_risk, marks.macular_risk) if risk is not None)
            override = GradeOverride(override.grade, max(risks, default=None), marks.shows_through)
        elif override and marks and (override.macular_risk or 0) > (marks.macular_risk or 0):
            override = GradeOverride(marks.grade, override.macular_risk, marks.shows_through)
        else:
            override = None
        draft = draft.with_eye(
            eye,
            override=override,
            flag_dismissed=False,
            cannot_photograph=eye_draft.cannot_photograph and not (marks and not marks.ungradable),
            reason=eye_draft.reason if override else "",
        )
    return draft


def _restore_edits(photo: VisitPhotograph) -> MarkEdits:
    if photo.read is None or photo.analysis is None:
        return MarkEdits()
    settings = None if photo.read.settings == photo.analysis.settings else photo.read.settings
    marks = set(select_machine_marks(photo.analysis, settings))
    signed, retained = list(photo.read.lesions), {*photo.read.lesions, *photo.read.doubtful}
    added = tuple(lesion for lesion in signed if lesion not in marks)
    return MarkEdits(settings, frozenset(marks - retained), added, photo.read.fovea)


def _restore_eye_draft(signed: Findings, marks: Verdict, flag: MachineFlag) -> EyeDraft:
    override = GradeOverride(signed.grade, signed.macular_risk, signed.shows_through)
    from_marks = GradeOverride(
        apply_signs(marks.grade, signed.signs), marks.macular_risk, marks.shows_through
    )
    return EyeDraft(
        override=None if override == from_marks else override,
        signs=signed.signs,
        laser=signed.laser,
        diseases=signed.diseases,
        disease_note=signed.disease_note,
        flag_dismissed=bool(flag and not signed.flag),
        cannot_photograph=signed.cannot_photograph,
        proliferative_confirmed=signed.grade is Grade.PROLIFERATIVE
        and apply_signs(None, signed.signs) is not Grade.PROLIFERATIVE,
    )
