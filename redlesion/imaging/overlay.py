"""Draw lesions and landmarks on a photograph."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from redlesion.domain.lesions import Lesion, LesionKind
from redlesion.domain.scene import Scene
from redlesion.imaging.outlines import trace_outline
from redlesion.imaging.photograph import Photograph


@dataclass(frozen=True)
class MarkStyle:
    shape: str
    colour: str

    @property
    def rgb(self) -> tuple[int, ...]:
        return tuple(bytes.fromhex(self.colour[1:]))


MARK_STYLES = {
    LesionKind.MICROANEURYSM: MarkStyle("circle", "#00E5FF"),
    LesionKind.HAEMORRHAGE: MarkStyle("square", "#7CFF4F"),
    LesionKind.HARD_EXUDATE: MarkStyle("diamond", "#5B8CFF"),
    LesionKind.SOFT_EXUDATE: MarkStyle("hexagon", "#FF8AF0"),
}
"""The colours do not occur in a retina, and the shapes distinguish small marks without colour."""


def _create_unit_polygon(vertex_count: int) -> np.ndarray:
    angles = np.arange(vertex_count) * 2 * np.pi / vertex_count
    return np.column_stack([np.cos(angles), np.sin(angles)])


SHAPES = {
    "circle": _create_unit_polygon(24) * 1.42,
    "square": np.array([[-1.0, -1], [1, -1], [1, 1], [-1, 1]]),
    "diamond": _create_unit_polygon(4) * 1.6,
    "hexagon": _create_unit_polygon(6) * 1.3,
}
"""Each shape's vertices, `(n, 2)`, around a lesion that extends from -1 to 1."""

_WHITE: tuple[int, ...] = (255, 255, 255)
_SUBPIXEL_BITS = 4
_BORDER = (20, 20, 20)
_MIN_TRACED_RADIUS = 0.008  # of the field; a smaller lesion has no visible contour, and gets its kind's shape
_MIN_RADIUS = 0.003  # of the field


def draw_overlay(photograph: Photograph, lesions: Iterable[Lesion], scene: Scene | None) -> np.ndarray:
    """Return a copy of `photograph.pixels` with the lesions outlined and the landmarks in white.

    The landmarks are the disc, the fovea, and a ring one disc diameter around the fovea. A solid
    white circle marks a region of suspected other disease. Lines run outside the lesions, and marks
    of one kind that touch share one line. Input coordinates are in the original's pixels.
    """
    canvas = photograph.pixels.copy()
    scale = np.array([canvas.shape[1] / photograph.width, canvas.shape[0] / photograph.height])
    field = scene.field_diameter if scene else max(photograph.width, photograph.height)
    width = max(1, round(field * scale[0] / 450))
    rows = list(lesions)
    if scene:
        _draw_lines(
            canvas, [line * scale for line in _build_landmark_lines(scene)], _WHITE, max(width - 1, 1)
        )
    for kind in sorted(MARK_STYLES, key=lambda kind: -kind.typical_radius):  # small marks end up on top
        mask: np.ndarray = np.zeros(canvas.shape[:2], np.uint8)
        for lesion in (row for row in rows if row.kind is kind):
            polygon = _to_fixed_point(_build_polygon(photograph, lesion, field) * scale)
            cv2.fillPoly(mask, [polygon], 1, shift=_SUBPIXEL_BITS)
        mask = cv2.dilate(mask, _create_disc(2 * width))
        if kind is LesionKind.HARD_EXUDATE:  # they cluster, and a line around each would hide the macula
            mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, _create_disc(4 * width))
        contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        _draw_lines(canvas, [contour[:, 0] + 0.5 for contour in contours], MARK_STYLES[kind].rgb, width)
    for lesion in rows:  # restore each small lesion that a neighbour's line crosses
        if _get_radius(lesion) < _MIN_TRACED_RADIUS * field:
            left, top, right, bottom = np.maximum(np.round(lesion.box * np.tile(scale, 2)), 0).astype(int)
            canvas[top:bottom, left:right] = photograph.pixels[top:bottom, left:right]
    return canvas


def _create_disc(radius: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))


def _get_radius(lesion: Lesion) -> float:
    left, top, right, bottom = lesion.box
    return max(right - left, bottom - top) / 2


def _build_polygon(photograph: Photograph, lesion: Lesion, field: float) -> np.ndarray:
    """Return the traced outline or, for a small lesion, its kind's shape: `(n, 2)` original pixels."""
    radius = _get_radius(lesion)
    if radius >= _MIN_TRACED_RADIUS * field:
        return trace_outline(photograph, lesion)
    centre = np.reshape(lesion.box, (2, 2)).mean(axis=0)
    return centre + SHAPES[MARK_STYLES[lesion.kind].shape] * max(radius, _MIN_RADIUS * field)


def _to_fixed_point(points: np.ndarray) -> np.ndarray:
    return np.round((points - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32)


def _draw_lines(canvas: np.ndarray, lines: list[np.ndarray], colour: tuple[int, ...], width: int) -> None:
    """Draw closed polylines, with a dark border that gives contrast on any background."""
    fixed = [_to_fixed_point(line) for line in lines]
    for stroke in ((_BORDER, width + 1), (colour, width)):
        cv2.polylines(canvas, fixed, True, *stroke, cv2.LINE_AA, _SUBPIXEL_BITS)


def _build_landmark_lines(scene: Scene) -> list[np.ndarray]:
    """Return polylines, each `(n, 2)` in the original's pixels."""
    disc, fovea = scene.disc, scene.fovea
    lines = [
        np.array([position.x, position.y]) + position.radius * _create_unit_polygon(64)
        for position in scene.evidence.other_disease
    ]
    if disc:
        lines += _build_dashed_circle(np.array([disc.x, disc.y]), disc.radius, 16)
    if fovea:
        centre, arm = np.array([fovea.x, fovea.y]), scene.field_diameter / 100
        lines += [centre + np.outer([0.5, 1.3], direction) * arm for direction in _create_unit_polygon(4)]
        if disc:
            lines += _build_dashed_circle(centre, 2 * disc.radius, 32)
    return lines


def _build_dashed_circle(centre: np.ndarray, radius: float, count: int) -> list[np.ndarray]:
    return list((centre + radius * _create_unit_polygon(2 * count)).reshape(count, 2, 2))
