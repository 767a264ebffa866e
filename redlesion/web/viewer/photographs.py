"""Serialize a photograph, its candidates and the machine's opinion for the viewer components."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from redlesion import detectors
from redlesion.domain.analysis import Analysis, Assessment
from redlesion.domain.drafts import MarkEdits
from redlesion.domain.grades import Status
from redlesion.domain.lesions import KINDS, Settings
from redlesion.domain.marks import compute_macular_exudate_mask
from redlesion.domain.photos import PhotographState, VisitPhotograph
from redlesion.domain.wording import format_eye
from redlesion.grading.tradeoffs import Tradeoffs
from redlesion.web.components.components import KIND_MARKS
from redlesion.web.components.context import RequestContext
from redlesion.web.serialization import serialize_candidates, serialize_edits, serialize_settings
from redlesion.web.viewer import explanation

NOT_ANALYSED = Analysis(Status.REJECTED, None, None, None, "", "", Settings())


def format_title(photo: VisitPhotograph, photos: Sequence[VisitPhotograph]) -> str:
    """Name `photo` by its eye, with a number if `photos` has several of that eye."""
    ids = [other.id for other in photos if other.eye is photo.eye]
    return format_eye(photo.eye) + (f" {ids.index(photo.id) + 1}" if len(ids) > 1 else "")


def serialize_geometry(analysis: Analysis) -> dict[str, Any]:
    """Return the size and landmarks, in the original's pixels."""
    width, height, scene = analysis.width or 1, analysis.height or 1, analysis.scene
    return {
        "width": width,
        "height": height,
        "field": scene.field_diameter if scene else max(width, height),
        "disc": scene and scene.disc and vars(scene.disc),
        "fovea": scene and scene.fovea and vars(scene.fovea),
    }


def serialize_frame(context: RequestContext, photo: VisitPhotograph | None) -> dict[str, Any]:
    """Return a stored photograph's URL and geometry. `missing` says why there is nothing to display."""
    result = photo.result if photo else None
    analysis = result.outline if result else NOT_ANALYSED
    if photo is None:
        missing = "This visit has no photograph of this eye."
    elif photo.state is PhotographState.WAITING:
        missing = "Waiting to be analysed…"
    else:
        missing = "This file cannot be shown."
    return serialize_geometry(analysis) | {
        "id": photo and photo.id,
        "url": photo and context.build_file_url(f"photographs/{photo.id}"),
        "outlines": result and f"outlines/{result.id}",
        "missing": None if analysis.width else missing,
    }


def serialize_viewer_options(stops: Sequence[float]) -> dict[str, Any]:
    """Return the lesion kinds, the NMS slider's `stops` and the optional detectors."""
    other_detectors = detectors.list_detectors()[1:]
    return {
        "kinds": KIND_MARKS,
        "stops": stops,
        "detectors": other_detectors,
        "vessels": "two-stream" in other_detectors,
    }


def serialize_detections(analysis: Analysis, stops: Sequence[float]) -> dict[str, Any]:
    """Return the candidates and the settings that made the stored grade. Edits do not change them."""
    return {
        "candidates": serialize_candidates(analysis, stops),
        "stored": serialize_settings(analysis.settings),
    }


def serialize_photo_state(
    analysis: Analysis, edits: MarkEdits, assessment: Assessment | None, notices: list[dict[str, str]]
) -> dict[str, Any]:
    """Return everything that depends on `edits`.

    Args:
        analysis: The machine's result.
        edits: The reader's edits of it.
        assessment: The assessment of the edited marks; None if there is none or it is hidden.
        notices: Chips to show beside the photograph.
    """
    state = {"state": serialize_edits(edits, analysis), "notices": notices}
    if assessment is None or analysis.scene is None:
        return state | {"confident": [], "macular": [], "froc": [], "regions": [], "explanation": None}
    if edits.settings not in (None, analysis.settings):
        heading = "What-if"
    else:
        heading = "With your edits" if edits.rejected or edits.added or edits.fovea else "Machine's grade"
    scene = edits.apply_fovea(analysis.scene)
    is_macular = compute_macular_exudate_mask(analysis.candidates, scene, assessment.confident)
    return state | {
        "confident": [assessment.confident.get(kind) for kind in KINDS],
        "macular": is_macular.nonzero()[0].tolist(),
        "froc": _serialize_froc(edits.settings or analysis.settings),
        "regions": explanation.serialize_regions(assessment, analysis.scene),
        "explanation": explanation.serialize_explanation(heading, assessment, analysis.scene),
    }


def _serialize_froc(settings: Settings) -> list[dict[str, list[float]] | None]:
    results = Tradeoffs.load_shipped()
    curves = (
        np.round(results.get_froc(kind, settings), 3).tolist() if kind in results.kinds else None
        for kind in KINDS
    )
    return [curve and {"fpi": curve[0], "sensitivity": curve[1]} for curve in curves]
