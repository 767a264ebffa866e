"""Lesion masks, and signed photographs as a labelled directory for `evaluate` and `train`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import cv2
import numpy as np

from redlesion.domain.lesions import KINDS, Candidates, Lesion, LesionKind
from redlesion.exports.image_files import encode_without_metadata
from redlesion.exports.parallel import map_parallel
from redlesion.exports.report import ExportFile, Report, ReportPhotograph
from redlesion.imaging.loader import load_photograph
from redlesion.storage.errors import DamagedOriginalError


def write_labelled_directory(reports: Iterable[Report]) -> Iterator[ExportFile]:
    """Yield `images/`, `masks/` and `labels.csv` for the signed, graded photographs.

    The images have none of their originals' tags. A photograph whose original is damaged is omitted.
    """
    rows = []
    for row, files in filter(None, map_parallel(_write_photograph_files, _list_graded_photographs(reports))):
        rows.append(row)
        yield from files
    if rows:
        yield ExportFile("labels.csv", "".join(["file,grade,other_disease,outcome\n", *rows]).encode())


def _list_graded_photographs(reports: Iterable[Report]) -> Iterator[tuple[ReportPhotograph, str]]:
    """Yield each distinct photograph with its label columns."""
    seen = set()
    for report in reports:
        for photograph in report.photographs if report.signature else ():
            verdict = photograph.verdict
            if photograph.scene and verdict and verdict.grade is not None and photograph.sha256 not in seen:
                seen.add(photograph.sha256)
                other_disease = report.eyes.get(photograph.eye, verdict).other_disease
                labels = f"{verdict.grade},{other_disease:d},{report.plan.outcome if report.plan else ''}"
                yield replace(photograph, lesions=report.filter_consistent_lesions(photograph)), labels


def _write_photograph_files(graded: tuple[ReportPhotograph, str]) -> tuple[str, list[ExportFile]] | None:
    """Return a photograph's row of labels.csv and its files, or None if its original is damaged."""
    photograph, labels = graded
    try:
        data = photograph.read_original()
    except DamagedOriginalError:
        return None
    stem, pixels = photograph.sha256[:16], load_photograph(data).pixels
    suffix, image = encode_without_metadata(data, pixels)
    files = [ExportFile(f"images/{stem}{suffix}", image)]
    if len(photograph.lesions):
        for kind, mask in zip(KINDS, compute_masks(pixels, photograph.lesions), strict=True):
            if len(photograph.lesions.filter_by_kind(kind)):
                png = cv2.imencode(".png", mask, [cv2.IMWRITE_PNG_BILEVEL, 1])[1].tobytes()
                files.append(ExportFile(f"masks/{kind.code}/{stem}_{kind.code}.png", png))
    return f"{files[0].name},{labels}\n", files


def compute_masks(pixels: np.ndarray, lesions: Candidates) -> np.ndarray:
    """Reconstruct lesion masks from the stored point, box and area.

    Each mask is the `area` darkest pixels of the box (brightest for exudates) that connect to the point.

    Args:
        pixels: The full-size photograph, `(height, width, 3)` uint8 RGB.
        lesions: In the pixel coordinates of `pixels`.

    Returns:
        `(len(KINDS), height, width)` uint8, 1 inside a lesion.
    """
    masks = np.zeros((len(KINDS), *pixels.shape[:2]), np.uint8)
    for lesion in lesions:
        left, top, right, bottom = np.maximum(lesion.box, 0)
        green = pixels[top:bottom, left:right, 1]
        if green.size:
            point = np.clip((int(lesion.y) - top, int(lesion.x) - left), 0, np.subtract(green.shape, 1))
            masks[KINDS.index(lesion.kind), top:bottom, left:right] |= _segment_lesion(
                green, lesion, tuple(point)
            )
    return masks


def _segment_lesion(green: np.ndarray, lesion: Lesion, point: tuple[int, ...]) -> np.ndarray:
    values = cv2.GaussianBlur(green.astype(np.float32), (0, 0), 1 + min(green.shape) / 30)
    if lesion.kind in (LesionKind.MICROANEURYSM, LesionKind.HAEMORRHAGE):
        values = -values
    y, x = (np.linspace(-1, 1, side, dtype=np.float32) for side in green.shape)
    scores = values / (values.std() + 1) - (x**2 + y[:, None] ** 2)  # a vessel may cross a corner
    excluded_count = int(np.clip(green.size - lesion.area, 0, green.size - 1))
    mask = (scores >= np.partition(scores.ravel(), excluded_count)[excluded_count]).astype(np.uint8)
    best = np.unravel_index(scores.argmax(), scores.shape)
    cv2.line(mask, (int(point[1]), int(point[0])), (int(best[1]), int(best[0])), 1)
    components = cv2.connectedComponents(mask)[1]
    return components == components[point]
