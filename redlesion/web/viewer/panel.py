"""Serialize a case's findings, signatures and outcome for the viewer's right-hand panel."""

from typing import Any

from redlesion.domain import photos
from redlesion.domain.diseases import Disease, DiseaseUrgency
from redlesion.domain.findings import Findings, Laser, MachineFlag, Sign
from redlesion.domain.grades import Eye, Grade
from redlesion.domain.outcomes import Outcome, Plan
from redlesion.domain.override_reasons import GRADE_REASONS, OUTCOME_REASONS
from redlesion.domain.photos import PhotographState, VisitPhotograph
from redlesion.domain.verdicts import Verdict
from redlesion.domain.visits import Visit
from redlesion.domain.wording import format_eye, format_reasons
from redlesion.domain.workflow import ReadingRound, ReviewStatus
from redlesion.storage.accounts import Role
from redlesion.web import formatting
from redlesion.web.components.context import RequestContext
from redlesion.web.formatting import make_chip
from redlesion.web.viewer.case_controller import CaseController

_UNSELECTED = "unselected"  # matches no button; None is the value of "Ungradable"
_URGENCY_HEADINGS = {
    DiseaseUrgency.SAME_DAY: Outcome.SAME_DAY.label,
    DiseaseUrgency.URGENT: Outcome.REFER_URGENTLY.label,
    DiseaseUrgency.STANDARD: Outcome.REFER.label,
}


def _build_choices(labels: dict[Any, str]) -> list[dict[str, Any]]:
    return [{"value": value, "label": label} for value, label in labels.items()]


CHOICES = {
    "grades": _build_choices(
        {grade: formatting.format_grade(grade, signed=True) for grade in (*Grade, None)}
    ),
    "macula": _build_choices({0: "None", 1: "Beyond 1 DD", 2: "Within 1 DD", None: "Not assessed"}),
    "signs": _build_choices({sign: sign.label for sign in Sign}),
    "lasers": _build_choices({None: "No laser"} | {laser: f"Laser, {laser}" for laser in Laser}),
    "outcomes": _build_choices({outcome: outcome.label for outcome in Outcome}),
    "diseases": [
        {"value": disease, "label": disease.label, "urgency": _URGENCY_HEADINGS[disease.urgency]}
        for disease in Disease
    ],
    "gradeReasons": GRADE_REASONS,
    "outcomeReasons": OUTCOME_REASONS,
}


def serialize_eye(controller: CaseController, eye: Eye | None) -> dict[str, Any]:
    visit, decision, eye_draft = controller.visit, controller.decision, controller.draft.get_eye(eye)
    findings, ungraded = decision.eyes.get(eye, Findings(None, None)), eye in decision.ungraded_eyes
    eye_photos = [photo for photo in controller.photos if photo.eye is eye]
    absent, waiting = eye in visit.absent, any(photo.state is PhotographState.WAITING for photo in eye_photos)
    graded = eye in decision.eyes and bool(eye_photos) and not (waiting or ungraded)
    return {
        "side": eye or "",
        "name": format_eye(eye),
        "chip": _build_grade_chip(controller, eye, findings, eye_photos),
        "caption": " · ".join(
            [format_eye(eye), *(_summarise_eye(controller, eye, findings.verdict) if graded else ())]
        ),
        "last": describe_last_visit(controller.case.previous, eye),
        "findings": {
            "grade": _UNSELECTED if ungraded else findings.grade,
            "macular_risk": _UNSELECTED if ungraded else findings.macular_risk,
            "signs": [sign for sign in Sign if sign in eye_draft.signs],
            "laser": eye_draft.laser,
            "diseases": sorted(eye_draft.diseases),
            "disease_note": eye_draft.disease_note,
            "flag_dismissed": eye_draft.flag_dismissed,
            "cannot_photograph": eye_draft.cannot_photograph,
            "shows_through": findings.shows_through,
            "reason": eye_draft.reason,
        },
        "photographed": bool(eye_photos),
        "mayLackPhotograph": bool(eye) and (findings.grade is None or eye_draft.cannot_photograph or absent),
        "mayBeAbsent": bool(visit.patient),
        "absent": absent,
        "flagged": decision.machine_flags.get(eye, MachineFlag.NONE) is not MachineFlag.NONE,
        "needsConfirmation": eye in decision.unconfirmed_eyes,
        "asksReason": eye in decision.overridden_eyes,
    }


def list_visit_notices(controller: CaseController) -> list[dict[str, str]]:
    case, visit = controller.case, controller.visit
    notices = [f"{case.also_open_by} has this visit open too."] if case.also_open_by else []
    if visit.readings_hidden:
        hidden = "The first, and the machine's opinion, are" if visit.machine_hidden else "The first is"
        notices.append(f"Second reading. {hidden} hidden until you sign.")
    elif visit.for_second_reader:
        notices.append("Second reading, not blinded: the referral has already been released.")
    elif visit.machine_hidden:
        notices.append("The machine's opinion is hidden until you sign.")
    elif case.round is ReadingRound.THIRD and not case.correction:
        notices.append("Third reading. The two below differ, and you decide.")
    if visit.review is ReviewStatus.UNSIGNED and visit.current_readings:
        notices.append("The photographs, date, absent eyes or acuity have changed since the signature below.")
    return [make_chip(text, "blue") for text in notices]


def list_analysis_notices(reason: str | None, verdict: Verdict | None) -> list[dict[str, str]]:
    """Return the `reason` why a photograph has no grade, and the machine's warning of other disease."""
    notices = [make_chip(formatting.format_sentence(reason), "yellow")] if reason else []
    if verdict and verdict.emergency:
        notices.insert(0, make_chip("The machine suspects an emergency. Read this eye now.", "red"))
    elif verdict and verdict.other_disease:
        notices.append(make_chip("To the machine this eye does not look healthy.", "yellow"))
    return notices


def list_photo_notices(controller: CaseController, photo: VisitPhotograph) -> list[dict[str, str]]:
    preview, findings = controller.decision.previews[photo.id], controller.decision.eyes.get(photo.eye)
    scene, warnings = preview.scene, []
    if scene and not scene.fovea and findings and findings.macular_risk is None:
        warnings.append("The macula is out of view, so the eye is not cleared. If you can see it, press F.")
    if scene and not photo.eye:
        warnings.append("The side is in doubt.")
    chips = [make_chip(text, "yellow") for text in (*warnings, *photo.warnings)]
    return list_analysis_notices(photo.reason, preview.assessment) + chips


def serialize_readings(controller: CaseController) -> list[dict[str, Any]]:
    """Return every reading, newest first. A superseded one is kept, and labelled."""
    visit = controller.visit
    effective_ids = {reading.id for reading in visit.current_readings}
    return [
        {
            "title": f"{reading.title} by {reading.signer}",
            "when": formatting.format_timestamp(reading.signed_at)
            + ("" if reading.id in effective_ids else " · no longer stands"),
            "isEffective": reading.id in effective_ids,
            "expanded": reading.id in effective_ids and not controller.case.correction,
            "eyes": [
                f"{format_eye(side)}: {formatting.format_findings(findings)}"
                for side, findings in reading.eyes.items()
            ],
            "plan": serialize_plan(reading.plan),
            "comments": [text for text in (reading.reason, reading.note) if text],
        }
        for reading in reversed(visit.readings)
    ]


def serialize_signature(context: RequestContext, controller: CaseController) -> dict[str, Any]:
    case, draft, decision = controller.case, controller.draft, controller.decision
    earliest, latest = decision.date_range
    label = "Keep" if decision.unchanged else "Correct" if case.correction else "Sign"
    plan, proposed = decision.plan, decision.proposed
    back = f"Back to the proposal: {proposed.outcome.label.lower()}, {formatting.format_date(proposed.due)}"
    return {
        "editable": bool(case.round),
        "digest": controller.digest,
        "conflicts": list(decision.conflicts.values()),
        "outcome": "" if decision.ungraded_eyes else plan.outcome,
        "tone": formatting.make_outcome_chip(plan.outcome)["tone"],
        "due": "" if decision.ungraded_eyes else plan.due.isoformat(),
        "dueLabel": ""
        if decision.ungraded_eyes
        else f"{plan.outcome.date_label} {formatting.format_date(plan.due)}",
        "earliest": min(earliest, plan.due).isoformat(),
        "latest": max(latest, plan.due).isoformat(),
        "dateHint": "Enter a date from {} to {}.".format(*map(formatting.format_date, decision.date_range)),
        "proposed": back if plan != proposed else None,
        "reason": draft.choice.reason if draft.choice else "",
        "asksReason": decision.plan_overridden,
        "note": draft.note,
        "askSecond": draft.ask_second,
        "mayAskSecond": case.round is ReadingRound.FIRST and not controller.visit.second_requested,
        "mayCancelSecond": controller.visit.review is ReviewStatus.SECOND
        and (not controller.visit.for_second_reader or context.has_role(Role.ADMINISTRATOR)),
        "label": f"{label} and next",
        "obstacle": case.blocked_reason,
        "blocker": decision.validation_error,
        "refusal": controller.refusal,
        "signer": "Nothing has changed, so nothing is filed."
        if decision.unchanged
        else f"You sign as {context.actor.full_name}.",
    }


def serialize_plan(plan: Plan) -> dict[str, str]:
    return formatting.make_outcome_chip(plan.outcome) | {"due": formatting.format_due_date(plan)}


def get_visit_name(visit: Visit) -> str:
    """Return the patient's name or id or, if the visit is unassigned, its file's name."""
    return (visit.patient.name or visit.patient.code) if visit.patient else visit.photographs[0].file


def describe_reasons(verdict: Verdict) -> str:
    return format_reasons(verdict.reasons) or "no reason to refer"


def _build_grade_chip(
    controller: CaseController, eye: Eye | None, findings: Findings, eye_photos: list[VisitPhotograph]
) -> dict[str, str]:
    if any(photo.state is PhotographState.WAITING for photo in eye_photos):
        return make_chip("Being analysed", "gray")
    if eye in controller.decision.ungraded_eyes:
        return make_chip("Not graded yet", "gray")
    if findings.grade is None and eye in controller.visit.absent:
        return make_chip("Absent", "gray")
    if findings.grade is None and not eye_photos:
        return make_chip("No photograph", formatting.UNGRADABLE_TONE)
    return formatting.make_verdict_chip(
        findings.verdict, signed=eye not in controller.decision.unconfirmed_eyes
    )


def _summarise_eye(controller: CaseController, eye: Eye | None, verdict: Verdict) -> list[str]:
    """Return the referral reasons, and the machine's grade if it differs."""
    parts = [describe_reasons(verdict)]
    results = ((photo, photo.result and photo.result.verdict) for photo in controller.photos)
    machine = photos.compute_eye_verdicts((photo, stored) for photo, stored in results if stored).get(eye)
    if machine and machine.grade is not verdict.grade:
        parts.append(f"the machine said: {formatting.format_grade(machine.grade)}")
    return parts


def describe_last_visit(previous: Visit | None, eye: Eye | None) -> str:
    if previous is None or eye is None:
        return ""
    if previous.readings_hidden or previous.machine_hidden:
        state = "hidden"
    elif eye not in previous.eyes:
        state = "no photograph"
    else:
        state = formatting.make_verdict_chip(previous.eyes[eye], signed=previous.signed)["text"]
        state += "" if previous.signed else ", unsigned"
    return f"{previous.day:%b %Y}: {state}"
