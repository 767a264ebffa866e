"""What the photographer must still do for a visit. It reveals no grade and no unfinished reading."""

from dataclasses import dataclass
from enum import StrEnum

from redlesion.domain.grades import Eye, Priority
from redlesion.domain.photos import VisitPhotograph
from redlesion.domain.verdicts import UNGRADABLE_VERDICT, Verdict, combine_photographs
from redlesion.domain.visits import Visit


class CaptureState(StrEnum):
    """The values are the labels on screen."""

    DONE = "Done"
    ANALYSING = "Being analysed"
    RETAKE = "Retake"
    MISSING = "Not photographed"
    ABSENT = "Absent"


@dataclass(frozen=True)
class EyeCapture:
    """`eye` is None for photographs of unknown side. `retake_reason` is empty unless `state` is RETAKE."""

    eye: Eye | None
    state: CaptureState
    photograph_ids: tuple[int, ...]
    retake_reason: str = ""


def assess_capture(visit: Visit, eye: Eye | None) -> EyeCapture:
    """Judge whether `eye` has a usable photograph: by the final reading, or else by the machine."""
    photographs = [photograph for photograph in visit.photographs if photograph.eye is eye]
    verdicts = [_get_machine_verdict(photograph) for photograph in photographs]
    verdict = (
        visit.eyes.get(eye) if visit.signed else combine_photographs([each for each in verdicts if each])
    )
    ids = tuple(photograph.id for photograph in photographs)
    if photographs and verdict and not verdict.ungradable:
        return EyeCapture(eye, CaptureState.DONE, ids)
    if eye in visit.absent:
        return EyeCapture(eye, CaptureState.ABSENT, ids)
    if not photographs:
        return EyeCapture(eye, CaptureState.MISSING, ids)
    if None in verdicts:
        return EyeCapture(eye, CaptureState.ANALYSING, ids)
    return EyeCapture(eye, CaptureState.RETAKE, ids, _get_retake_reason(photographs[-1]))


def needs_grader_now(visit: Visit) -> bool:
    """Test for an urgent signed outcome, or an emergency or urgent result that no grader has read."""
    verdicts = [_get_machine_verdict(photograph) for photograph in visit.unread_photographs]
    is_urgent = any(each and each.priority in (Priority.EMERGENCY, Priority.URGENT) for each in verdicts)
    return is_urgent or bool(visit.plan and visit.plan.outcome.is_urgent)


def _get_machine_verdict(photograph: VisitPhotograph) -> Verdict | None:
    """None while the photograph waits for analysis."""
    if photograph.result:
        return photograph.result.verdict
    return UNGRADABLE_VERDICT if photograph.failure else None


def _get_retake_reason(photograph: VisitPhotograph) -> str:
    verdict = _get_machine_verdict(photograph)
    if verdict and not verdict.ungradable:
        return "the grader could not judge it"
    faults = photograph.scene.quality.faults if photograph.scene else ()
    return photograph.reason or "; ".join(faults) or "the macula is not in view"
