"""Distances from the fovea."""

import numpy as np

from redlesion.domain.lesions import Candidates
from redlesion.domain.scene import Anatomy

_TYPICAL_DISC_FRACTION = 0.15  # of the field's diameter


def get_disc_diameter(anatomy: Anatomy) -> float:
    return 2 * anatomy.disc.radius if anatomy.disc else _TYPICAL_DISC_FRACTION * anatomy.field_diameter


def compute_fovea_distances(lesions: Candidates, anatomy: Anatomy) -> np.ndarray:
    """Return `(n,)` distances from each box to the fovea in disc diameters; infinite without a fovea."""
    if anatomy.fovea is None:
        return np.full(len(lesions), np.inf)
    fovea = np.array([anatomy.fovea.x, anatomy.fovea.y])
    nearest = fovea.clip(lesions.boxes[:, :2], lesions.boxes[:, 2:])
    return np.linalg.norm(nearest - fovea, axis=1) / get_disc_diameter(anatomy)
