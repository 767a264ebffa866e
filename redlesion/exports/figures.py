"""Render photographs for Typst as JPEGs embedded in SVG, because Typst's inputs must be text."""

import base64
from dataclasses import replace

import cv2
import numpy as np
import simplejpeg

from redlesion.domain.lesions import Candidates
from redlesion.exports.report import ReportPhotograph
from redlesion.imaging import overlay
from redlesion.imaging.field import Field, find_field
from redlesion.imaging.loader import load_photograph
from redlesion.imaging.photograph import Photograph, UnreadableError
from redlesion.storage.errors import DamagedOriginalError

_MISSING_SVG = (
    '<svg xmlns="http://www.w3.org/2000/svg" width="300" height="300">'
    '<g fill="white" font-family="Libertinus Serif" font-size="20" text-anchor="middle">'
    '<text x="150" y="140">The stored photograph</text><text x="150" y="170">is missing or damaged</text>'
    "</g></svg>"
)


class ReportFigure:
    """A photograph's field, scaled to `side` pixels across. A damaged original renders as a placeholder."""

    def __init__(self, report_photograph: ReportPhotograph, side: int) -> None:
        self._photograph = report_photograph
        self._scaled: Photograph | None = None
        try:
            photograph = load_photograph(report_photograph.read_original(), min_side=side)
        except DamagedOriginalError:
            return
        field = _find_field_or_frame(photograph)
        scale = side / max(field.diameter, photograph.width / 3, photograph.height / 3)
        size = round(photograph.width * scale), round(photograph.height * scale)
        shrink = photograph.pixels.shape[1] / size[0]
        method = cv2.INTER_AREA if shrink > 2 else cv2.INTER_LINEAR if shrink > 1 else cv2.INTER_CUBIC
        pixels = cv2.resize(photograph.pixels, size, interpolation=method)
        self._scaled = Photograph(pixels, photograph.width, photograph.height)
        left, top, width, height = cv2.boundingRect(np.maximum(field.outline * scale, 0).astype(np.int32))
        self._window = slice(top, top + height), slice(left, left + width)

    def render_marked(self, lesions: Candidates | None = None) -> str:
        """Return an SVG with the landmarks and `lesions` (default: all of the photograph's)."""
        if not self._scaled:
            return _MISSING_SVG
        marks = self._photograph.lesions if lesions is None else lesions
        if scene := self._photograph.scene:
            scene = replace(
                scene, evidence=replace(scene.evidence, other_disease=self._photograph.attention_regions)
            )
        return _encode_svg(overlay.draw_overlay(self._scaled, marks, scene)[self._window])

    def render_unmarked(self) -> str:
        return _encode_svg(self._scaled.pixels[self._window]) if self._scaled else _MISSING_SVG


def _find_field_or_frame(photograph: Photograph) -> Field:
    try:
        return find_field(photograph)
    except UnreadableError:  # graded by an earlier release; show the whole frame
        corners = np.array([[0, 0], [photograph.width, photograph.height]], np.float32)
        return Field(corners, max(photograph.width, photograph.height))


def _encode_svg(pixels: np.ndarray) -> str:
    jpeg = simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), quality=88, colorsubsampling="444")
    extent = f'width="{pixels.shape[1]}" height="{pixels.shape[0]}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {extent}>'
        f'<image {extent} href="data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"/></svg>'
    )
