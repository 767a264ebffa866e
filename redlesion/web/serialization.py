"""Convert a photograph's `MarkEdits` to and from the JSON state in assets/draft.js.

The state has `settings` (the sliders); `changed` (candidate index to the new kind's index, or null
if rejected); `added` (marks drawn by the reader); and `fovea` (null unless it was moved).
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from redlesion.domain.analysis import Analysis
from redlesion.domain.drafts import MarkEdits
from redlesion.domain.lesions import KINDS, Candidates, Lesion, Settings
from redlesion.domain.marks import compute_blemish_mask
from redlesion.domain.scene import Point
from redlesion.grading.selection import compute_nms_masks


def serialize_edits(edits: MarkEdits, analysis: Analysis) -> dict[str, Any]:
    drawn = list(edits.added)
    changed: dict[str, int | None] = {}
    for index, candidate in enumerate(analysis.candidates if edits.rejected else ()):
        if candidate in edits.rejected:
            retyped = next(
                (own for own in drawn if own == replace(candidate, kind=own.kind, score=1.0, confirmed=True)),
                None,
            )
            changed[str(index)] = (
                None if retyped is None else KINDS.index(drawn.pop(drawn.index(retyped)).kind)
            )
    return {
        "settings": serialize_settings(edits.settings or analysis.settings),
        "changed": changed,
        "added": [_serialize_circle(lesion) for lesion in drawn],
        "fovea": edits.fovea and vars(edits.fovea),
    }


def deserialize_edits(state: Mapping[str, Any], analysis: Analysis, known: Collection[Lesion]) -> MarkEdits:
    """Parse the browser's `state`. A drawn circle that matches a `known` lesion keeps that exact shape."""
    sliders, fovea = state["settings"], state["fovea"]
    settings = Settings(dict(zip(KINDS, sliders["theta"], strict=True)), sliders["small"], sliders["large"])
    edits = MarkEdits(None if settings == analysis.settings else settings, fovea=fovea and Point(**fovea))
    touched = analysis.candidates[np.array(list(state["changed"]), int)]
    for lesion, kind in zip(touched, state["changed"].values(), strict=True):
        edits = edits.reject_marks(lesion) if kind is None else edits.retype_mark(lesion, KINDS[kind])
    circles = [(_serialize_circle(lesion), lesion) for lesion in known]
    for mark in state["added"]:
        if same := next((lesion for circle, lesion in circles if circle == mark), None):
            edits = replace(edits, added=(*edits.added, same))
        else:
            edits = edits.add_mark(analysis, KINDS[mark["kind"]], mark["x"], mark["y"], mark["radius"])
    return edits


def serialize_settings(settings: Settings) -> dict[str, Any]:
    theta = [settings.theta[kind] for kind in KINDS]
    return {"theta": theta, "small": settings.nms_small, "large": settings.nms_large}


def compute_nms_stops(*settings: Settings) -> list[float]:
    """Return the NMS slider's positions: every tenth, and the values in `settings`."""
    limits = {limit for each in settings for limit in (each.nms_small, each.nms_large)}
    return sorted(limits | {tenth / 10 for tenth in range(11)})


def serialize_marks(lesions: Candidates) -> dict[str, list[float]]:
    """Serialize marks as columns: kind, box centre and half the box's longer side, in pixels."""
    low, high = lesions.boxes[:, :2], lesions.boxes[:, 2:]
    x, y = ((low + high) / 2).T.tolist()
    return {"kind": lesions.kinds.tolist(), "x": x, "y": y, "radius": ((high - low).max(axis=1) / 2).tolist()}


def serialize_candidates(analysis: Analysis, stops: Sequence[float]) -> dict[str, list[float]]:
    """Serialize candidates as columns. Bit i of `survives` is set if NMS at `stops[i]` keeps it."""
    large, kept = compute_nms_masks(
        analysis.candidates, stops, analysis.scene.field_diameter if analysis.scene else 1
    )
    blemish = compute_blemish_mask(analysis.candidates, analysis.scene) if analysis.scene else np.zeros(0)
    return serialize_marks(analysis.candidates) | {
        "score": analysis.candidates.scores.tolist(),
        "blemish": blemish.astype(int).tolist(),
        "large": large.astype(int).tolist(),
        "survives": (1 << np.arange(len(stops))).dot(kept).tolist(),
    }


def _serialize_circle(lesion: Lesion) -> dict[str, float]:
    return {name: column[0] for name, column in serialize_marks(Candidates.from_lesions([lesion])).items()}
