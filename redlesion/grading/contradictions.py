"""Marks that contradict a grade or a macular risk."""

import numpy as np

from redlesion.domain.grades import Grade
from redlesion.domain.lesions import Candidates, LesionKind
from redlesion.domain.rules import MACULA_AT_RISK, ReferralReason
from redlesion.domain.scene import Scene
from redlesion.domain.verdicts import Verdict
from redlesion.grading.landmarks import compute_macular_risk


def compute_contradiction_mask(lesions: Candidates, scene: Scene, verdict: Verdict) -> np.ndarray:
    """Return the `(n,)` mask of `lesions` that cannot be real if their eye's `verdict` is correct."""
    mask = np.zeros(len(lesions), bool)
    if not {ReferralReason.RETINOPATHY, ReferralReason.MACULOPATHY} & set(verdict.reasons):
        mask |= lesions.beyond_mild | (verdict.grade is not Grade.MILD)
    if verdict.macular_risk not in (None, MACULA_AT_RISK):
        for row in np.flatnonzero(~mask & (lesions.kinds == LesionKind.HARD_EXUDATE.channel)):
            mask[row] = (compute_macular_risk(lesions[row : row + 1], scene) or 1) > (
                verdict.macular_risk or 0
            )
    return mask
