"""The drop box on the first page, and the viewer for a photograph that is analysed but not stored."""

from typing import Any

import streamlit as st

from redlesion.domain.analysis import Analysis
from redlesion.domain.drafts import MarkEdits
from redlesion.domain.wording import format_eye
from redlesion.grading.assess import reassess
from redlesion.services import preferences
from redlesion.services.reading.previews import select_machine_marks
from redlesion.web import formatting
from redlesion.web.components.context import RequestContext, go_to_page, load_or_compute
from redlesion.web.serialization import compute_nms_stops, deserialize_edits
from redlesion.web.server.unsaved import UnsavedPhotograph, hold_photograph
from redlesion.web.viewer import panel, photographs
from redlesion.web.viewer.actions import ActionReceiver


def show_drop_box(context: RequestContext, key: str) -> None:
    """Open one dropped photograph in the viewer. Anything else is passed to the Upload page."""
    dropped = st.file_uploader(
        "Drop a photograph", accept_multiple_files=True, key=key, label_visibility="collapsed"
    )
    if not dropped:
        return
    files = [(file.name, file.getvalue()) for file in dropped]
    # A clinic that hides the machine's opinion from first readers does not show it here either.
    if len(files) == 1 and not preferences.get_reading_policy(context.actor).hide_machine_from_first:
        from redlesion.engine import get_shared_engine

        with st.spinner("Analysing…"):
            analysis = get_shared_engine().analyse(files[0][1])
        if analysis.width:  # it was decoded
            unsaved = UnsavedPhotograph(*files[0], analysis)
            hold_photograph(context.session, unsaved)
            go_to_page("preview", id=unsaved.id)
    st.session_state["dropped_files"] = files
    go_to_page("upload")


class PreviewController(ActionReceiver):
    """Holds the sliders' state for an unsaved photograph."""

    def __init__(self, photograph: UnsavedPhotograph) -> None:
        super().__init__()
        self._photograph = photograph
        self._edits = MarkEdits()

    def apply_action(self, name: str, details: dict[str, Any]) -> None:
        if name == "marks":
            self._edits = MarkEdits(
                deserialize_edits(details["state"], self._photograph.analysis, ()).settings
            )

    def show_viewer(self, context: RequestContext) -> None:
        analysis = self._photograph.analysis
        assessment, scene = analysis.assessment, analysis.scene
        if scene and self._edits.settings:
            assessment = reassess(analysis, select_machine_marks(analysis, self._edits.settings), scene)
        notices = panel.list_analysis_notices(analysis.reason, assessment)
        state = photographs.serialize_photo_state(analysis, self._edits, assessment, notices)
        data = load_or_compute(self.key, lambda: self._serialize_static_data(context))
        self.show_component("viewer", data | {"marks": [state]})

    def _serialize_static_data(self, context: RequestContext) -> dict[str, Any]:
        analysis = self._photograph.analysis
        stops = compute_nms_stops(analysis.settings)
        eye = _serialize_eye(analysis)
        photograph = {
            "id": self._photograph.id,
            "url": context.build_file_url(f"unsaved/{self._photograph.id}"),
            "outlines": "outlines",
            "side": eye["side"],
            "title": eye["name"],
            "editable": False,
        }
        photograph |= photographs.serialize_geometry(analysis) | photographs.serialize_detections(
            analysis, stops
        )
        return photographs.serialize_viewer_options(stops) | {
            "choices": panel.CHOICES,
            "photographs": [photograph],
            "open": 0,
            "seen": [],
            "editable": False,
            "eyes": [eye],
            "notices": [],
            "readings": [],
            "signature": None,
        }


def _serialize_eye(analysis: Analysis) -> dict[str, Any]:
    eye, assessment = analysis.scene.eye if analysis.scene else None, analysis.assessment
    return {
        "side": eye or "",
        "name": format_eye(eye),
        "chip": formatting.make_verdict_chip(assessment)
        if assessment
        else formatting.make_chip("No grade", "gray"),
        "caption": " · ".join(
            [format_eye(eye), *([panel.describe_reasons(assessment)] if assessment else ())]
        ),
        "last": "",
    }
