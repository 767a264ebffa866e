"""Server side of the fast lane: visits in which the machine found nothing, each signed with one key."""

from typing import Any

from redlesion.domain.grades import Grade
from redlesion.domain.outcomes import Outcome
from redlesion.domain.photos import EYES
from redlesion.domain.visits import Visit
from redlesion.domain.wording import format_eye
from redlesion.domain.workflow import ReadingRound
from redlesion.services.reading import decisions, review, worklist
from redlesion.storage.errors import NotFoundError, RecordsError
from redlesion.web import formatting
from redlesion.web.components.components import KIND_MARKS
from redlesion.web.components.context import RequestContext
from redlesion.web.serialization import serialize_marks
from redlesion.web.viewer import panel, photographs
from redlesion.web.viewer.actions import ActionReceiver

_QUEUE_LENGTH = 3  # the displayed visit, and those that the browser loads in advance


class FastLaneController(ActionReceiver):
    """Holds the next few visits open, and signs each exactly as it was sent to the browser.

    `refusals` explains each signature that failed; those visits stay on the worklist. `requested_id`
    is the visit that the reader asked to open as a full case.
    """

    def __init__(self, context: RequestContext) -> None:
        super().__init__()
        self._context = context
        self._queue: dict[int, tuple[review.Case, dict[str, Any]]] = {}
        self._attempted_ids: set[int] = set()
        self._remaining_count = 0
        self.signed: list[Visit] = []
        self.refusals: list[str] = []
        self.requested_id: int | None = None

    @property
    def is_empty(self) -> bool:
        return not self._queue

    def apply_action(self, name: str, details: dict[str, Any]) -> None:
        if name == "open_case":
            self.requested_id = details["visit"]
        elif (entry := self._queue.pop(details["visit"], None)) and name == "sign_visit":
            self._sign_case(entry[0], set(details["seen"]))

    def fill_queue(self) -> None:
        """Open the next visits. Each is audited as viewed, and other readers are offered it last."""
        with self._lock:
            ids = [i for i in worklist.list_fast_lane(self._context.actor) if i not in self._attempted_ids]
            while ids and len(self._queue) < _QUEUE_LENGTH:
                self._attempted_ids.add(visit_id := ids.pop(0))
                try:
                    case = review.open_case(self._context.actor, visit_id)
                except NotFoundError:
                    continue
                decision = decisions.evaluate_draft(case.visit, case.draft)
                if _is_normal(case, decision):
                    self._queue[visit_id] = case, self._serialize_case(case, decision)
            self._remaining_count = len(ids) + len(self._queue)

    def show_lane(self) -> None:
        previous = self.signed[-1] if self.signed else None
        data = {
            "kinds": KIND_MARKS,
            "visits": [serialized for _, serialized in self._queue.values()],
            "progress": f"Fast lane · {len(self.signed)} signed · {self._remaining_count} to go",
            "previous": previous
            and {"id": previous.id, "text": f"Signed: {panel.get_visit_name(previous)}. Reopen"},
            "refusal": " ".join(self.refusals[-2:]),
            "signer": f"You sign as {self._context.actor.full_name}.",
        }
        self.show_component("fast-lane", data)

    def _sign_case(self, case: review.Case, seen_ids: set[int]) -> None:
        try:
            if any(photo.id not in seen_ids for photo in case.visit.photographs):
                raise RecordsError("Not every photograph was displayed.")
            self.signed.append(review.sign_visit(self._context.actor, case.visit, case.draft))
        except RecordsError as error:
            self.refusals.append(f"{panel.get_visit_name(case.visit)}: {error}")

    def _serialize_case(self, case: review.Case, decision: decisions.Decision) -> dict[str, Any]:
        visit = case.visit
        assert visit.patient
        photos = sorted(visit.photographs, key=lambda photo: EYES.index(photo.eye))
        history = [
            (format_eye(eye), panel.describe_last_visit(case.previous, eye)) for eye in formatting.EYES
        ]
        facts = [
            ("Visit", formatting.format_date(visit.day)),
            *((f"{eye}, before", text) for eye, text in history if text),
            *visit.context.format_lines(),
        ]
        return {
            "id": visit.id,
            "name": panel.get_visit_name(visit),
            "identity": formatting.format_identity(visit.patient),
            "facts": facts,
            "plan": panel.serialize_plan(decision.plan),
            "photographs": [
                photographs.serialize_frame(self._context, photo)
                | {
                    "title": photographs.format_title(photo, photos),
                    "doubtful": serialize_marks(decision.previews[photo.id].lesions),
                }
                for photo in photos
            ],
        }


def _is_normal(case: review.Case, decision: decisions.Decision) -> bool:
    """Whether signing `case` would record a first reading of "no DR, routine recall" and nothing else.

    The list's summary can be older than the case, and knows nothing of a reader's draft or the preset θ.
    """
    return (
        case.round is ReadingRound.FIRST
        and case.visit.machine_normal
        and case.draft == case.initial_draft
        and not decision.validation_error
        and decision.plan.outcome is Outcome.ROUTINE_RECALL
        and all(findings.grade is Grade.NONE for findings in decision.eyes.values())
        and not any(len(preview.counted) for preview in decision.previews.values())
    )
