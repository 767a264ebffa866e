"""Find new, vanished and persisting lesions between two photographs of one eye."""

from dataclasses import dataclass, replace

import numpy as np

from redlesion.domain.analysis import Analysis
from redlesion.domain.lesions import KINDS, Candidates, Settings
from redlesion.domain.marks import MarkStatus, compute_blemish_mask
from redlesion.domain.photos import VisitPhotograph
from redlesion.imaging.alignment import Alignment, AlignmentError, align_photographs
from redlesion.imaging.fundus import DIAMETER, Fundus, normalise_fundus
from redlesion.imaging.loader import load_photograph
from redlesion.imaging.photograph import UnreadableError

__all__ = ["AlignmentError", "Comparison", "compare_photographs", "find_uncounted_evidence"]

_MATCH_TOLERANCE = 0.005  # fraction of the field diameter, about 65 µm: alignment plus detection error
_MIN_SUBTHRESHOLD_SCORE = 0.3  # the lowest score that counts as evidence of a lesion


@dataclass(frozen=True)
class Comparison:
    """Lesions in the later original's pixel coordinates.

    `matrix` is the `(2, 3)` affine transform from the earlier original to the later one. `not_compared`
    holds lesions of either visit that lie outside the other photograph, or in a part too poor to match.
    """

    matrix: np.ndarray
    new: Candidates
    vanished: Candidates
    persisting: Candidates
    not_compared: Candidates


def compare_photographs(
    earlier: bytes,
    earlier_lesions: Candidates,
    later: bytes,
    later_lesions: Candidates,
    *,
    earlier_faint: Candidates | None = None,
    later_faint: Candidates | None = None,
) -> Comparison:
    """Align two photographs and classify their lesions.

    A lesion persists if the other visit has one of the same colour (red or bright) at the same position,
    because a microaneurysm is often classified as a dot haemorrhage at another visit.

    Args:
        earlier, later: The original files.
        earlier_lesions, later_lesions: The counted marks, each in its own original's pixels.
        earlier_faint, later_faint: See `find_uncounted_evidence`. A lesion that matches one
            persists, because only its score or status changed.

    Raises:
        AlignmentError: If the photographs cannot be aligned.
    """
    alignment = align_photographs(_load_fundus(earlier, "earlier"), _load_fundus(later, "later"))
    tolerance = _MATCH_TOLERANCE * alignment.later_fundus.field.diameter
    before = _transform_lesions(earlier_lesions, alignment)
    faint_before = _transform_lesions(earlier_faint or Candidates.from_lesions(), alignment)

    was_there = _compute_match_mask(later_lesions, before, tolerance) | _compute_match_mask(
        later_lesions, faint_before, tolerance
    )
    marked_again = _compute_match_mask(before, later_lesions, tolerance)
    still_faint = ~marked_again & _compute_match_mask(
        before, later_faint or Candidates.from_lesions(), tolerance
    )
    gone = ~marked_again & ~still_faint
    seen_before = alignment.get_inverse().compute_overlap_mask(later_lesions.points)
    seen_later = alignment.compute_overlap_mask(earlier_lesions.points)
    return Comparison(
        alignment.affine_matrix,
        new=later_lesions[~was_there & seen_before],
        vanished=before[gone & seen_later],
        persisting=Candidates.from_lesions([*later_lesions[was_there], *before[still_faint]]),
        not_compared=Candidates.from_lesions(
            [*later_lesions[~was_there & ~seen_before], *before[gone & ~seen_later]]
        ),
    )


def find_subthreshold_candidates(
    analysis: Analysis, lesions: Candidates, settings: Settings | None = None
) -> Candidates:
    """Return the candidates below θ that may still be lesions, given the counted `lesions`.

    Excluded are candidates near one that passed θ (in the stored settings or the reader's `settings`),
    because that position was already reviewed; candidates on a camera blemish; and candidates of a
    colour that does not occur in `lesions`.
    """
    if analysis.scene is None:
        return Candidates.from_lesions()
    candidates, tolerance = analysis.candidates, _MATCH_TOLERANCE * analysis.scene.field_diameter
    thetas = [[each.theta[kind] for kind in KINDS] for each in (analysis.settings, settings) if each]
    judged = candidates[candidates.scores >= np.min(thetas, axis=0)[candidates.kinds]]
    weak = candidates[(candidates.scores >= _MIN_SUBTHRESHOLD_SCORE) & np.isin(candidates.red, lesions.red)]
    return weak[~_compute_match_mask(weak, judged, tolerance) & ~compute_blemish_mask(weak, analysis.scene)]


def find_uncounted_evidence(photo: VisitPhotograph) -> Candidates:
    """Return what may be a lesion in `photo` but does not count: doubtful marks and weak candidates.

    A mark that counts at one visit and matches one of these at the other is neither new nor vanished.
    What a reader rejected, and what lies on a camera blemish, is no evidence.
    """
    if photo.analysis is None or photo.analysis.scene is None:
        return Candidates.from_lesions()
    analysis, signed = photo.analysis, photo.read
    doubtful = [status is MarkStatus.DOUBTFUL for status in analysis.mark_statuses]
    marks = signed.doubtful if signed else analysis.lesions[np.flatnonzero(doubtful)]
    weak = find_subthreshold_candidates(analysis, photo.lesions, signed.settings if signed else None)
    return Candidates.from_lesions([*marks[~compute_blemish_mask(marks, photo.analysis.scene)], *weak])


def _load_fundus(data: bytes, which: str) -> Fundus:
    try:
        return normalise_fundus(load_photograph(data, min_side=DIAMETER))
    except UnreadableError as error:
        raise AlignmentError(f"The {which} photograph cannot be aligned: {error}.") from error


def _transform_lesions(lesions: Candidates, alignment: Alignment) -> Candidates:
    corners = alignment.transform_points(lesions.boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 2)).reshape(
        -1, 4, 2
    )
    return replace(
        lesions,
        points=alignment.transform_points(lesions.points).astype(np.float32),
        boxes=np.round(np.hstack([corners.min(axis=1), corners.max(axis=1)])).astype(np.int32),
        areas=np.ceil(lesions.areas * abs(np.linalg.det(alignment.affine_matrix[:, :2]))).astype(np.int32),
    )


def _compute_match_mask(lesions: Candidates, others: Candidates, tolerance: float) -> np.ndarray:
    """Return a mask of the `lesions` that have one of `others`, of the same colour, at their position."""
    same_colour = lesions.red[:, None] == others.red
    return (
        same_colour
        & (
            _compute_containment(lesions, others, tolerance)
            | _compute_containment(others, lesions, tolerance).T
        )
    ).any(axis=1)


def _compute_containment(points: Candidates, boxes: Candidates, tolerance: float) -> np.ndarray:
    """`(points, boxes)`: whether each point lies in each box, widened by `tolerance`."""
    x, y = points.points.T[..., None]
    left, top, right, bottom = boxes.boxes.T
    return (x > left - tolerance) & (x < right + tolerance) & (y > top - tolerance) & (y < bottom + tolerance)
