"""A photograph's candidates, matched against its lesion masks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from redlesion.domain.lesions import Candidates, Settings
from redlesion.grading.selection import compute_nms_mask
from redlesion.metrics.detection import DetectionScores, LesionComponents


@dataclass(frozen=True)
class MatchedCandidates:
    """Candidates with the lesions that they hit.

    Attributes:
        hits: For each candidate, the 1-based index of its lesion among those of its kind, or 0.
        truths: For each kind, the lesions' boxes, `(n, 4)` as x0, y0, x1, y1.
    """

    candidates: Candidates
    hits: np.ndarray
    truths: tuple[np.ndarray, ...]
    field_diameter: float

    @classmethod
    def from_masks(
        cls, candidates: Candidates, masks: Sequence[np.ndarray], diameter: float, width: float
    ) -> "MatchedCandidates":
        """Match against one boolean mask per kind. The field's `diameter` and `width` are in pixels."""
        hits, truths = np.zeros(len(candidates), int), []
        for kind, mask in enumerate(masks):
            components, is_kind = LesionComponents(mask, width), candidates.kinds == kind
            hits[is_kind] = components.match_points(candidates.points[is_kind])
            truths.append(components.boxes[1:])
        return cls(candidates, hits, tuple(truths), diameter)

    @property
    def lesion_counts(self) -> tuple[int, ...]:
        return tuple(map(len, self.truths))

    def collect_scores(self, kind: int, keep: np.ndarray) -> DetectionScores:
        """Return the scores of the candidates of channel `kind` where the boolean array `keep` is true."""
        rows = keep & (self.candidates.kinds == kind)
        return DetectionScores.from_hits(
            self.candidates.scores[rows], self.hits[rows], self.lesion_counts[kind]
        )

    def compute_keep_mask(self, settings: Settings) -> np.ndarray:
        """Return which candidates NMS keeps."""
        return compute_nms_mask(self.candidates, settings, self.field_diameter)


def list_scorable_kinds(matches: Sequence[MatchedCandidates]) -> list[int]:
    """Return the channels that have both a labelled lesion and a candidate."""
    labelled = {kind for match in matches for kind, count in enumerate(match.lesion_counts) if count}
    return sorted(labelled & {kind for match in matches for kind in match.candidates.kinds.tolist()})
