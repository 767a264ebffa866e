"""Lesions in relation to the disc and fovea."""

import numpy as np

from redlesion.domain.grades import Eye
from redlesion.domain.lesions import KINDS, Candidates, LesionKind
from redlesion.domain.macula import compute_fovea_distances
from redlesion.domain.rules import MACULA_AT_RISK
from redlesion.domain.scene import Anatomy


def compute_macular_risk(lesions: Candidates, anatomy: Anatomy) -> int | None:
    """Return 0 with no hard exudate, 2 with one within a disc diameter of the fovea, otherwise 1.

    None if the macula is out of view.
    """
    if anatomy.fovea is None:
        return None
    distances = compute_fovea_distances(lesions.filter_by_kind(LesionKind.HARD_EXUDATE), anatomy)
    return 0 if not len(distances) else MACULA_AT_RISK if distances.min() <= 1 else 1


def count_haemorrhages_by_quadrant(lesions: Candidates, anatomy: Anatomy) -> np.ndarray:
    return count_by_quadrant(lesions, anatomy)[:, LesionKind.HAEMORRHAGE.channel]


def count_by_quadrant(lesions: Candidates, anatomy: Anatomy) -> np.ndarray:
    """Return `(4 quadrants, 4 kinds)` counts: upper left, upper right, lower left, lower right.

    Quadrants meet at the fovea, the centre of a screening photograph; failing that, at the disc.
    """
    table = np.zeros((4, len(KINDS)), int)
    if len(lesions):
        landmark = anatomy.fovea or anatomy.disc
        centre = (landmark.x, landmark.y) if landmark else np.median(lesions.points, axis=0)
        np.add.at(table, ((lesions.points >= centre) @ (1, 2), lesions.kinds), 1)
    return table


def quadrant_counts(lesions: Candidates, anatomy: Anatomy) -> dict[str, dict[LesionKind, int]]:
    """Count lesions by quadrant name: temporal and nasal if the eye is known, otherwise left and right."""
    sides = {Eye.LEFT: ("nasal", "temporal"), Eye.RIGHT: ("temporal", "nasal"), None: ("left", "right")}
    names = [f"{half} {side}" for half in ("superior", "inferior") for side in sides[anatomy.eye]]
    rows = count_by_quadrant(lesions, anatomy).tolist()
    return {name: dict(zip(KINDS, row, strict=True)) for name, row in zip(names, rows, strict=True)}
