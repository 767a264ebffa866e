"""Assemble the data of an open case for assets/viewer.js."""

from collections.abc import Sequence
from typing import Any

from redlesion.domain.analysis import Analysis
from redlesion.domain.drafts import MarkEdits
from redlesion.domain.grades import Eye
from redlesion.domain.photos import VisitPhotograph
from redlesion.domain.wording import format_eye
from redlesion.web.components.context import RequestContext, load_or_compute
from redlesion.web.serialization import compute_nms_stops
from redlesion.web.viewer import panel, photographs
from redlesion.web.viewer.case_controller import CaseController

_Slot = tuple[Eye | None, VisitPhotograph | None]


def show_viewer(context: RequestContext, controller: CaseController) -> None:
    slots = _list_slots(controller)
    data = load_or_compute(controller.key, lambda: _serialize_static_data(context, controller, slots)) | {
        "seen": sorted(controller.seen),
        "open": next(index for index, (_, photo) in enumerate(slots) if photo is controller.open_photo),
        "marks": [_serialize_photo_state(controller, photo) for _, photo in slots],
        "editable": bool(controller.case.round),
        "eyes": [panel.serialize_eye(controller, eye) for eye in dict.fromkeys(eye for eye, _ in slots)],
        "notices": panel.list_visit_notices(controller),
        "readings": panel.serialize_readings(controller),
        "signature": panel.serialize_signature(context, controller),
    }
    controller.show_component("viewer", data)


def _list_slots(controller: CaseController) -> list[_Slot]:
    """List each photograph with its eye. An eye without one gets an empty slot, to record findings."""
    slots: list[_Slot] = []
    for eye in (Eye.RIGHT, Eye.LEFT):
        slots += [(eye, photo) for photo in controller.photos if photo.eye is eye] or [(eye, None)]
    return slots + [(None, photo) for photo in controller.photos if photo.eye is None]


def _get_analysis(photo: VisitPhotograph | None) -> Analysis:
    return (photo and photo.analysis) or photographs.NOT_ANALYSED


def _serialize_static_data(
    context: RequestContext, controller: CaseController, slots: Sequence[_Slot]
) -> dict[str, Any]:
    drafted = (edits.settings for edits in controller.draft.edits.values() if edits.settings)
    stops = compute_nms_stops(*drafted, *(_get_analysis(photo).settings for _, photo in slots))
    return photographs.serialize_viewer_options(stops) | {
        "choices": panel.CHOICES,
        "photographs": [
            photographs.serialize_frame(context, photo)
            | photographs.serialize_detections(_get_analysis(photo), stops)
            | {
                "side": eye or "",
                "title": photographs.format_title(photo, controller.photos) if photo else format_eye(eye),
                "editable": bool(controller.case.round and _get_analysis(photo).scene),
            }
            for eye, photo in slots
        ],
    }


def _serialize_photo_state(controller: CaseController, photo: VisitPhotograph | None) -> dict[str, Any]:
    if photo is None:
        return photographs.serialize_photo_state(photographs.NOT_ANALYSED, MarkEdits(), None, [])
    return photographs.serialize_photo_state(
        _get_analysis(photo),
        controller.draft.get_edits(photo.id),
        controller.decision.previews[photo.id].assessment,
        panel.list_photo_notices(controller, photo),
    )
