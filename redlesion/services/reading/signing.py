"""Determines the next round, and writes a reading. Callers have checked the user's role."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from sqlalchemy import Connection

from redlesion.domain import readings, verdicts
from redlesion.domain.blinding import apply_blinding
from redlesion.domain.drafts import Draft
from redlesion.domain.findings import Findings
from redlesion.domain.photos import VisitPhotograph
from redlesion.domain.rules import MACULA_AT_RISK
from redlesion.domain.verdicts import UNGRADABLE_VERDICT, Verdict
from redlesion.domain.visits import Visit
from redlesion.domain.workflow import ReadingRound, ReviewStatus
from redlesion.services.reading import decisions, unblinded
from redlesion.services.reading.decisions import Decision
from redlesion.services.reading.loading import get_preference
from redlesion.storage import schema, text
from redlesion.storage.errors import ForbiddenError, RecordsError


def get_next_round(reader: str, view: Visit) -> tuple[ReadingRound, bool]:
    """Return the round that `reader` would sign on their `view` of a visit, and whether it is a correction.

    Raises:
        RecordsError: The reader cannot sign now.
    """
    if not view.photographs:
        raise RecordsError("This visit's photographs have been filed elsewhere.")
    if view.waiting:
        raise RecordsError("A photograph of this visit is still waiting to be analysed.")
    if view.for_second_reader:
        return ReadingRound.SECOND, False
    if reader in view.barred_readers:
        raise ForbiddenError(
            "You gave one of two readings that disagree, so the third reader has the last word."
        )
    if view.review is ReviewStatus.DISPUTED:
        return ReadingRound.THIRD, False
    return ReadingRound.THIRD if view.barred_readers else ReadingRound.FIRST, view.is_correctable


def add_reading(
    db: Connection, visit: Visit, draft: Draft, reader: str, reader_name: str, at: datetime
) -> str:
    """Validate `draft` and store it as a reading of `visit`, signed by the user `reader` at the time `at`.

    Returns:
        The reading's title for the audit trail, such as "first reading".
    """
    visit = unblinded.get_visit(db, visit.id)
    view = apply_blinding(reader, visit)
    round_, correction = get_next_round(reader, view)
    decision = _validate_draft(view, draft)
    is_second = round_ is ReadingRound.SECOND
    earlier = visit.current_readings if is_second else readings.filter_unreplaced(visit.readings)
    overruled_ids = [
        id_ for each in earlier if each.round is round_ is ReadingRound.THIRD for id_ in each.answers
    ]
    row = {
        "visit_id": visit.id,
        "signed_at": at,
        "reader": reader,
        "reader_name": reader_name,
        "round": round_,
        "correction": correction,
        "disputes": is_second and not all(each.agrees_with(decision.eyes, decision.plan) for each in earlier),
        "saw_machine": not view.machine_hidden,
        "blinded": view.readings_hidden,
        "answers": [*overruled_ids, *(each.id for each in earlier)],
        "covers": {str(photo_id): eye for photo_id, eye in view.photograph_eyes.items()},
        "visit_date": visit.day,
        "absent_eyes": sorted(visit.absent),
        "clinical_context": visit.current_context.to_record(),
        "grade": verdicts.combine_worst([eye.verdict for eye in decision.eyes.values()]).grade,
        "outcome": decision.plan.outcome.value,
        "due": decision.plan.due,
        "proposed": decision.table_proposal.outcome.value,
        "proposed_due": decision.table_proposal.due,
        "reason": text.clean_paragraph(decision.reason, "reason"),
        "note": text.clean_paragraph(draft.note, "note"),
    }
    key = {
        "reading_id": db.execute(schema.readings.insert().returning(schema.readings.c.id), row).scalar_one()
    }
    for eye, findings in decision.eyes.items():
        db.execute(schema.findings.insert(), _build_findings_row(findings) | key | {"eye": eye})
    db.execute(
        schema.read_photographs.insert(),
        [each | key for each in _build_photograph_rows(view, draft, decision)],
    )
    requested = round_ is ReadingRound.FIRST and _needs_second_reading(db, visit, draft, decision)
    db.execute(schema.visits.update().filter_by(id=visit.id).values(opened_at=None, second_wanted=requested))
    return "correction" if correction else f"{round_.name.lower()} reading"


def _validate_draft(visit: Visit, draft: Draft) -> Decision:
    if not draft.edits.keys() <= visit.photograph_eyes.keys():
        raise RecordsError("An edit belongs to a photograph of another visit.")
    for photo in visit.photographs:
        fovea, size = draft.get_edits(photo.id).fovea, photo.result and photo.result.outline
        if fovea and not (size and 0 <= fovea.x < (size.width or 0) and 0 <= fovea.y < (size.height or 0)):
            raise RecordsError("The fovea must lie on the photograph.")
    decision = decisions.evaluate_draft(visit, draft)
    if any(eye.macular_risk not in (None, *range(MACULA_AT_RISK + 1)) for eye in decision.eyes.values()):
        raise RecordsError("Macular risk is 0, 1 or 2.")
    if decision.validation_error:
        raise RecordsError(decision.validation_error)
    return decision


def _needs_second_reading(db: Connection, visit: Visit, draft: Draft, decision: Decision) -> bool:
    """A correction is sampled only if it changes the opinion. One that removes disease counts as disease."""
    if draft.ask_second or visit.review is ReviewStatus.SECOND:
        return True
    if visit.signed and all(
        each.agrees_with(decision.eyes, decision.plan) for each in visit.current_readings
    ):
        return False
    opinions = [(decision.eyes, decision.plan), *((each.eyes, each.plan) for each in visit.current_readings)]
    disease = any(
        plan.outcome.is_referral or any(eye.grade or eye.verdict.disease_seen for eye in eyes.values())
        for eyes, plan in opinions
    )
    return visit.policy.selects_visit(f"{get_preference(db, 'secret')} {visit.id}", disease=disease)


def _build_findings_row(findings: Findings) -> dict[str, Any]:
    return {
        "grade": findings.grade,
        "macular_risk": findings.macular_risk,
        "signs": sorted(findings.signs),
        "laser": findings.laser,
        "other_disease": text.clean_paragraph(findings.other_disease, "other disease"),
        "cannot_photograph": findings.cannot_photograph,
        "shows_through": findings.shows_through,
        "reason": text.clean_paragraph(findings.reason, "reason"),
        "disease_codes": sorted(findings.diseases),
        "disease_note": text.clean_paragraph(findings.disease_note, "other disease"),
        "flag": findings.flag,
    }


def _build_photograph_rows(visit: Visit, draft: Draft, decision: Decision) -> Iterator[dict[str, Any]]:
    for photo in visit.photographs:
        edits, preview = draft.get_edits(photo.id), decision.previews[photo.id]
        verdict = _compute_photograph_verdict(visit, photo, decision)
        settings = edits.settings or (photo.result.outline.settings if photo.result else None)
        yield {
            "photograph_id": photo.id,
            "result_id": photo.result.id if photo.result else None,
            "grade": verdict.grade,
            "macular_risk": verdict.macular_risk,
            "reasons": ";".join(verdict.reasons),
            "emergency": verdict.emergency,
            "caution": photo.caution,
            "filed_elsewhere": photo.filed_elsewhere,
            "settings": settings.to_dict() if settings else None,
            "fovea": edits.fovea and vars(edits.fovea),
            "lesions": preview.counted.to_bytes(),
            "doubtful": doubtful.to_bytes() if len(doubtful := preview.doubtful) else None,
        }


def _compute_photograph_verdict(visit: Visit, photo: VisitPhotograph, decision: Decision) -> Verdict:
    """Distribute an eye's signed verdict over its photographs.

    If it differs from the marks' verdict, the most diseased photograph takes it, and each other
    photograph keeps its marks' verdict, capped at the eye's.
    """
    if photo.eye not in decision.eyes:
        return UNGRADABLE_VERDICT
    eye = decision.eyes[photo.eye].verdict
    group = {p.id: decision.previews[p.id].verdict or eye for p in visit.photographs if p.eye is photo.eye}
    photo_verdict = group[photo.id]
    if eye == verdicts.combine_photographs(group.values()):
        return photo_verdict
    if photo.id == max(group, key=lambda id_: (group[id_].severity, bool(decision.previews[id_].scene))):
        return eye
    return Verdict.from_findings(
        _cap_value(photo_verdict.grade, eye.grade),
        _cap_value(photo_verdict.macular_risk, eye.macular_risk),
        other_disease=photo_verdict.other_disease and eye.other_disease,
        emergency=photo_verdict.emergency and eye.emergency,
        shows_through=photo_verdict.shows_through and eye.disease_seen,
    )


def _cap_value(value: Any, limit: Any) -> Any:
    return None if value is None or limit is None else min(value, limit)
