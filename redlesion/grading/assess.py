"""Grade a set of lesions: the forests' prediction, then the clinical rules."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np
from scipy.special import expit, logit

from redlesion.domain.analysis import Analysis, Assessment
from redlesion.domain.grades import Grade, Status
from redlesion.domain.lesions import KINDS, Candidates, LesionKind
from redlesion.domain.marks import ConfidenceThresholds, compute_blemish_mask, compute_counted_mask
from redlesion.domain.rules import is_referable
from redlesion.domain.scene import CameraSettings, Scene
from redlesion.grading import features
from redlesion.grading.clinical_rules import (
    apply_clinical_rules,
    compute_minimum_grade,
    find_grade_regions,
    is_mild_by_definition,
)
from redlesion.grading.explain import EARLIER_MODEL_NOTE
from redlesion.grading.forest import predict_forests
from redlesion.grading.selection import split_by_score
from redlesion.inference.cards import Card, get_model_name
from redlesion.inference.errors import ModelError
from redlesion.paths import MODELS

QUESTIONS = (
    (Grade.NONE, Grade.MODERATE, Grade.PROLIFERATIVE),
    (Grade.NONE, Grade.MILD, Grade.MILD),
    (Grade.MODERATE, Grade.SEVERE, Grade.PROLIFERATIVE),
    (Grade.SEVERE, Grade.PROLIFERATIVE, Grade.PROLIFERATIVE),
)
"""One forest per (low, cut, high): it predicts P(grade >= cut) among eyes with low <= grade <= high."""

_MAX_REGION_FACTOR = 1.1  # on the lesion network's probability; less clears referable validation eyes

CONTRACT = {
    "features": features.get_feature_names(),
    "questions": [list(map(int, question)) for question in QUESTIONS],
}


@dataclass(frozen=True)
class Thresholds:
    """The forest's operating point.

    Attributes:
        refer, mild, severe, proliferative: The decision threshold for each of `QUESTIONS`.
        through: The referral probability from which disease counts as visible in a degraded photograph.
        borderline_margin: The distance in logits from the referral threshold that is borderline.
        confident: The score, for each lesion kind, from which a mark counts.
    """

    refer: float
    mild: float
    severe: float = 0.5
    proliferative: float = 0.5
    through: float = 0.0
    borderline_margin: float = 0.0
    confident: ConfidenceThresholds = field(default_factory=lambda: dict.fromkeys(KINDS, 0.0))


def compute_referral_probability(
    predictions: np.ndarray, lesions: Candidates, scene: Scene, thresholds: Thresholds
) -> float:
    """Return the number that the referral threshold is applied to.

    It is the forest's prediction, except that it is 1 if the scale demands a referable grade, and 0 if
    there is neither a mark beyond microaneurysms nor a region to show for one. If only a region supports it,
    it is limited by the lesion network's own probability, since every photograph has a strongest region.
    """
    mask = compute_counted_mask(lesions, scene, thresholds.confident)
    if is_referable(
        compute_minimum_grade(lesions[lesions.confirmed if scene.quality.faults else mask], scene)
    ):
        return 1.0
    probability = float(predictions[0])
    if is_mild_by_definition(lesions, scene):
        return 0.0
    if not lesions[mask].beyond_mild.any():
        if not find_grade_regions(Grade.MODERATE, lesions[~mask], scene):
            return 0.0
        if scene.evidence.lesion_grade_logits:
            _, moderate_logit, *_ = features.blend_grade_logits(scene)
            probability = min(probability, _MAX_REGION_FACTOR * float(expit(moderate_logit)))
    return round(probability, 4)


def compute_grade_probabilities(predictions: np.ndarray) -> np.ndarray:
    """Convert the `(4,)` conditional predictions for `QUESTIONS` to `(5,)` grade probabilities."""
    refer, mild, severe, proliferative = predictions
    referable = refer * np.array([1 - severe, severe * (1 - proliferative), severe * proliferative])
    return np.append((1 - refer) * np.array([1 - mild, mild]), referable)


def assess_predictions(
    predictions: np.ndarray, lesions: Candidates, scene: Scene, thresholds: Thresholds
) -> Assessment:
    """Apply `thresholds` and the clinical rules to the forests' `(4,)` predictions for blemish-free marks."""
    _, mild, severe, proliferative = predictions
    threshold = thresholds.refer if scene.camera.threshold is None else scene.camera.threshold
    probability = compute_referral_probability(predictions, lesions, scene, thresholds)
    visible_from = max(threshold, thresholds.through) if scene.quality.is_degraded else threshold
    if scene.quality.problems or (scene.quality.doubts and probability < visible_from):
        opinion = Assessment(None, None, (), referral_threshold=threshold, confident={})
        return apply_clinical_rules(opinion, lesions, scene)
    if probability < threshold:
        is_mild = mild >= thresholds.mild and find_grade_regions(Grade.MILD, lesions, scene)
        grade = Grade.MILD if is_mild else Grade.NONE
    elif severe < thresholds.severe:
        grade = Grade.MODERATE
    else:
        grade = Grade.PROLIFERATIVE if proliferative >= thresholds.proliferative else Grade.SEVERE
    opinion = Assessment(
        grade,
        None,
        (),
        probabilities=tuple(compute_grade_probabilities(predictions).round(4).tolist()),
        referral_probability=probability,
        referral_threshold=threshold,
        borderline=bool(abs(logit(probability) - logit(threshold)) < thresholds.borderline_margin),
        confident=thresholds.confident,
    )
    return apply_clinical_rules(opinion, lesions, scene)


@dataclass(frozen=True)
class Grader:
    forest: Mapping[str, np.ndarray]
    thresholds: Thresholds

    def predict_probabilities(self, lesions: Candidates, scene: Scene) -> np.ndarray:
        """Return one probability for each of `QUESTIONS`."""
        row = np.array(list(features.compute_features(lesions, scene).values()))
        if not np.isfinite(row).all():  # a forest would treat NaN as the absence of disease
            raise ModelError("this photograph has non-finite features, so it cannot be graded")
        return predict_forests(self.forest, row)

    def assess(self, lesions: Candidates, scene: Scene) -> Assessment:
        lesions = lesions[~compute_blemish_mask(lesions, scene)]
        return assess_predictions(self.predict_probabilities(lesions, scene), lesions, scene, self.thresholds)

    def compute_referral_probability(self, lesions: Candidates, scene: Scene) -> float:
        """Return the referral probability, even for a photograph that gets no grade."""
        lesions = lesions[~compute_blemish_mask(lesions, scene)]
        predictions = self.predict_probabilities(lesions, scene)
        return compute_referral_probability(predictions, lesions, scene, self.thresholds)


@cache
def load_grader(directory: Path = MODELS) -> Grader:
    card = Card.read("forest", directory, CONTRACT)
    confident = {LesionKind(kind): score for kind, score in card.operating_point["confident"].items()}
    return Grader(
        card.load_weights(directory), replace(Thresholds(**card.operating_point), confident=confident)
    )


def assess(lesions: Candidates, scene: Scene) -> Assessment:
    """Grade `lesions` with the forest in use. For a stored result, call `reassess`."""
    return load_grader().assess(lesions, scene)


def reassess(analysis: Analysis, lesions: Candidates, scene: Scene) -> Assessment:
    """Grade a stored result again after its marks or its scene have changed.

    A forest is valid only for the detector that it was fitted to. If another model made `analysis`,
    its opinion is kept and only the clinical rules are applied.

    Args:
        analysis: The stored result. It must have an assessment.
        lesions: The marks to grade.
        scene: The stored scene, with any change to the fovea or the camera settings.
    """
    if analysis.model == get_model_name():
        return assess(lesions, scene)
    assert analysis.assessment
    assessment = apply_clinical_rules(
        analysis.assessment, lesions[~compute_blemish_mask(lesions, scene)], scene
    )
    return replace(assessment, explanation=(*assessment.explanation, EARLIER_MODEL_NOTE))


def apply_camera_settings(analysis: Analysis, camera: CameraSettings) -> Analysis:
    """Return `analysis` regraded with a camera's blemishes and threshold. No network runs."""
    if analysis.scene is None:
        return analysis
    if analysis.model != get_model_name():  # its grade is kept, and so is the threshold that produced it
        camera = replace(camera, threshold=analysis.scene.camera.threshold)
    scene = replace(analysis.scene, camera=camera)
    candidates = analysis.candidates[~compute_blemish_mask(analysis.candidates, scene)]
    scene = features.add_score_summary(
        scene, *split_by_score(candidates, analysis.settings, scene.field_diameter)
    )
    assessment = reassess(analysis, analysis.lesions, scene)
    status, reason = get_status(assessment, scene)
    return replace(analysis, status=status, reason=reason, scene=scene, assessment=assessment)


def get_status(assessment: Assessment, scene: Scene) -> tuple[Status, str | None]:
    """Return the status, and the reason if the photograph is ungradable."""
    if assessment.grade is None:
        return Status.UNGRADABLE, "; ".join(scene.quality.faults)
    return Status.GRADED, None
