"""The forest's features: lesion kinds, scores, areas and distances, and both networks' grade logits."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from redlesion.detectors.default import LesionPredictions
from redlesion.domain.grades import Grade
from redlesion.domain.lesions import KINDS, Candidates, LesionKind
from redlesion.domain.macula import compute_fovea_distances
from redlesion.domain.scene import Scene
from redlesion.grading.landmarks import count_by_quadrant
from redlesion.imaging.fundus import DIAMETER

_FAR = 6.0  # disc diameters: the distance used when there is no such lesion
_HEALTHY_LOGIT = -4.0  # a grade logit at or below this is no evidence of disease
_GRADE_STEPS = ("mild or worse", "moderate or worse", "severe or worse", "proliferative")
_CONDITIONAL_STEPS = ("severe given moderate", "proliferative given severe")
_FULL_WEIGHT_MARK_COUNT = 3
# Each of these is reached as a photograph's resolution falls from the working size to 0.
_MAX_IMAGE_NETWORK_WEIGHT = 0.6  # in the blend of both networks' logits
_MAX_LOGIT_OFFSET = 0.5


def get_monotonic_direction(feature: str) -> int:
    """Return 1 if a higher value may only raise the grade, -1 if it may only lower it."""
    return -1 if feature in ("EX to fovea", "resolution") else 1


def is_used_for_grade(feature: str, grade: Grade) -> bool:
    """Return whether the forest that predicts "`grade` or worse" may use `feature`.

    Microaneurysms do not decide referral: by the scale they are mild, and sensor dust mimics them.
    The image network's own logits tell the referable grades apart, but cost specificity on a new camera.
    No mark shows proliferative disease, and such eyes often have fewer marks than severe ones.
    """
    if grade is Grade.PROLIFERATIVE:
        return "proliferative" in feature
    if feature.startswith("image logit") or feature in _CONDITIONAL_STEPS:
        return grade is Grade.SEVERE
    is_mild_evidence = {"MA", "red", "mild"} & set(feature.split()) and not feature.startswith("beyond")
    return not (is_mild_evidence and grade is Grade.MODERATE)


def add_score_summary(scene: Scene, marks: Candidates, faint: Candidates) -> Scene:
    """Return `scene` with the number of `marks` and the summed scores of the `faint` candidates below θ."""
    faint_scores = tuple(np.bincount(faint.kinds, faint.scores, len(KINDS)).tolist())
    return replace(scene, evidence=replace(scene.evidence, faint_scores=faint_scores, mark_count=len(marks)))


def add_lesion_evidence(
    scene: Scene, predictions: LesionPredictions, marks: Candidates, faint: Candidates
) -> Scene:
    """Return `scene` with the lesion network's grade logits and regions, and with `add_score_summary`."""
    evidence = replace(
        scene.evidence, lesion_grade_logits=predictions.grade_logits, grade_regions=predictions.grade_regions
    )
    return add_score_summary(replace(scene, evidence=evidence), marks, faint)


def get_feature_names() -> list[str]:
    return list(compute_features(Candidates.from_lesions(), Scene(1, None, None, None)))


def compute_features(lesions: Candidates, scene: Scene) -> dict[str, float]:
    """Return named features in a fixed order. Adding a lesion moves each only in its monotonic direction."""
    groups = {kind.code: lesions.filter_by_kind(kind) for kind in KINDS}
    groups |= {"red": lesions[lesions.red], "beyond MA": lesions[lesions.beyond_mild]}
    features: dict[str, float] = {}
    for name, group in groups.items():
        features |= {
            f"{name} expected count": group.scores.sum(),
            f"{name} confident count": (group.scores**4).sum(),
            f"{name} area": group.areas @ group.scores / scene.field_diameter**2 * 1e4,
        }
    haemorrhages, red = (count_by_quadrant(groups[name], scene).sum(axis=1) for name in ("HE", "red"))
    exudates = lesions.filter_by_kind(LesionKind.HARD_EXUDATE)
    features |= {
        "EX to fovea": compute_fovea_distances(exudates, scene).min(initial=_FAR),
        "HE in emptiest quadrant": haemorrhages.min(),
        "HE in median quadrant": np.median(haemorrhages),
        "red in emptiest quadrant": red.min(),
        "largest HE": groups["HE"].areas.max(initial=0) / scene.field_diameter**2 * 1e4,
        "resolution": scene.quality.resolution,
    }
    # Unmarked evidence is weighted down with the last marks, so the grade follows a reader who rejects them.
    full_weight_count = min(_FULL_WEIGHT_MARK_COUNT, scene.evidence.mark_count)
    weight = min(1, len(lesions) / full_weight_count) if full_weight_count else 1
    features |= {name: value * weight for name, value in _compute_unmarked_features(scene).items()}
    return {name: float(value) for name, value in features.items()}


def blend_grade_logits(scene: Scene) -> np.ndarray:
    """Return the lesion network's `(4,)` grade logits, corrected for a photograph's low resolution.

    That network sees less in a small photograph, so its logits are raised and the image network's blended in.
    """
    lesion_logits = _fill_logits(scene.evidence.lesion_grade_logits)
    difference = _fill_logits(scene.evidence.image_grade_logits) - lesion_logits
    shortfall = max(0, 1 - scene.quality.resolution / DIAMETER)
    return lesion_logits + shortfall * (_MAX_IMAGE_NETWORK_WEIGHT * difference + _MAX_LOGIT_OFFSET)


def _fill_logits(logits: tuple[float, ...]) -> np.ndarray:
    return np.array(logits or (_HEALTHY_LOGIT,) * len(_GRADE_STEPS))


def _compute_unmarked_features(scene: Scene) -> dict[str, float]:
    image_logits = _fill_logits(scene.evidence.image_grade_logits)
    features = {
        f"{name} of {step}": np.maximum(0, logit - _HEALTHY_LOGIT)
        for name, logits in (("logit", blend_grade_logits(scene)), ("image logit", image_logits))
        for step, logit in zip(_GRADE_STEPS, logits, strict=True)
    }
    cumulative = expit((_fill_logits(scene.evidence.lesion_grade_logits) + image_logits) / 2)
    # The last two forests predict conditional probabilities, and a tree cannot form a ratio.
    features |= dict(zip(_CONDITIONAL_STEPS, np.minimum(1, cumulative[2:] / cumulative[1:-1]), strict=True))
    faint_scores = zip(KINDS, scene.evidence.faint_scores, strict=True)
    return features | {f"faint {kind.code}": score for kind, score in faint_scores}
