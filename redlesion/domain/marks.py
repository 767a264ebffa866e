"""The status of a mark. It follows from the mark's own score and position, never from the grade."""

from collections.abc import Mapping
from enum import StrEnum

import numpy as np

from redlesion.domain.lesions import KINDS, Candidates, LesionKind
from redlesion.domain.macula import compute_fovea_distances
from redlesion.domain.scene import Scene

ConfidenceThresholds = Mapping[LesionKind, float]
"""The score from which a machine's mark counts. No mark of a kind that is absent counts."""

MACULAR_EXUDATE_SCORE = 0.5
"""The score from which a hard exudate counts within a disc diameter of the fovea, where few are false."""


class MarkStatus(StrEnum):
    """Only a counted mark enters the counts and reports. A mark that a reader confirms always counts."""

    COUNTED = "counted"
    DOUBTFUL = "doubtful"
    BLEMISH = "blemish"


def compute_blemish_mask(lesions: Candidates, scene: Scene) -> np.ndarray:
    """Return the `(n,)` mask of unconfirmed marks that lie on one of the camera's blemishes."""
    circles = np.array([(each.x, each.y, each.radius) for each in scene.camera.blemishes]).reshape(-1, 3)
    distances = np.linalg.norm(lesions.points[:, None] - circles[:, :2], axis=2)
    return (distances <= circles[:, 2]).any(axis=1) & ~lesions.confirmed


def compute_macular_exudate_mask(
    lesions: Candidates, scene: Scene, confident: ConfidenceThresholds
) -> np.ndarray:
    """Return the `(n,)` mask of hard exudates that count by `MACULAR_EXUDATE_SCORE`."""
    kind = LesionKind.HARD_EXUDATE
    is_likely = (lesions.kinds == kind.channel) & (lesions.scores >= MACULAR_EXUDATE_SCORE)
    return is_likely & (compute_fovea_distances(lesions, scene) <= 1) & (kind in confident)


def compute_counted_mask(lesions: Candidates, scene: Scene, confident: ConfidenceThresholds) -> np.ndarray:
    """Return the `(n,)` mask of marks that are confirmed, or confident and not on a blemish."""
    thresholds = np.array([confident.get(kind, np.inf) for kind in KINDS])[lesions.kinds]
    is_confident = (lesions.scores >= thresholds) | compute_macular_exudate_mask(lesions, scene, confident)
    return lesions.confirmed | (is_confident & ~compute_blemish_mask(lesions, scene))


def get_mark_statuses(lesions: Candidates, scene: Scene, confident: ConfidenceThresholds) -> list[MarkStatus]:
    """Return one status for each of `lesions`."""
    masks = compute_counted_mask(lesions, scene, confident), compute_blemish_mask(lesions, scene)
    return [
        MarkStatus.COUNTED if counted else MarkStatus.BLEMISH if on_blemish else MarkStatus.DOUBTFUL
        for counted, on_blemish in zip(*masks, strict=True)
    ]
