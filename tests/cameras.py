"""Synthetic analyses from one camera, with marks at given positions, graded by the shipped forest."""

import itertools
from dataclasses import replace
from functools import cache

import numpy as np

from redlesion.domain.grades import Grade
from redlesion.domain.lesions import Candidates, Lesion, LesionKind
from redlesion.domain.scene import CameraSettings, Disc, NetworkEvidence, Point
from redlesion.grading.assess import apply_camera_settings, load_grader
from redlesion.grading.calibration import CameraSample, GradedEye
from redlesion.imaging.fingerprint import Fingerprint
from redlesion.inference.cards import get_model_name
from tests.filler import create_analysis

CAMERA = Fingerprint("", "", "", 1411, 1411, 1400)
DUST_POINTS = ((520, 330), (700, 1000), (1010, 250), (430, 920))
_GRADE_LOGIT_OFFSETS = (0, 1, 5, 8)  # below the logit for mild or worse, for grade >= 1, 2, 3 and 4
_analysis_counter = itertools.count()


def create_camera_analysis(specks=(), haemorrhages=0, *, width=1411):
    """Return an analysis with randomly placed haemorrhages. Its disc position repeats every 49 calls.

    The grade logits are derived from the forest in use. The referral probability is 0 without
    haemorrhages, and at least 0.03 with one. With 20 or more it exceeds both 0.5 and the model's threshold.
    """
    number = next(_analysis_counter)
    marks = _create_marks(specks, haemorrhages, number)
    base_analysis = create_analysis(Grade.NONE, None, get_model_name())
    disc = Disc(200 + number % 7 * 30, 600 + number // 7 % 7 * 30, 100)
    scene = replace(base_analysis.scene, disc=disc, fovea=Point(750, 700))
    if haemorrhages:
        referable_probability = max(0.5, load_grader().thresholds.refer) + 0.05
        evidence = (
            _find_evidence(20, referable_probability) if haemorrhages >= 20 else _find_evidence(1, 0.03)
        )
        scene = replace(scene, evidence=evidence)
    return apply_camera_settings(
        replace(base_analysis, width=width, scene=scene, candidates=marks, lesions=marks), CameraSettings()
    )


def create_separable_sample(sick=30):
    """Return a sample that the machine classifies perfectly at every threshold."""
    eyes = [GradedEye(1.0, False, "", 2)] * sick + [GradedEye(0.0, False, "", 0)] * 30
    return CameraSample(CAMERA, get_model_name(), "a test", tuple(eyes))


def _create_marks(specks, haemorrhage_count, seed):
    """Every mark has the score 1, so it counts under any model's confidence thresholds."""
    haemorrhage_points = np.random.default_rng(seed).integers(200, 1200, (haemorrhage_count, 2)).tolist()
    return Candidates.from_lesions(
        Lesion(kind, 1.0, x, y, (x - radius, y - radius, x + radius, y + radius), 3 * radius**2)
        for kind, radius, points in (
            (LesionKind.MICROANEURYSM, 4, specks),
            (LesionKind.HAEMORRHAGE, 8, haemorrhage_points),
        )
        for x, y in points
    )


@cache
def _find_evidence(haemorrhage_count, min_probability):
    """Return the lowest grade logits at which the referral probability reaches `min_probability`.

    The forest is monotonic, so further haemorrhages can only raise the probability.
    """
    marks, scene = _create_marks((), haemorrhage_count, 0), create_analysis(Grade.NONE, None).scene
    for mild_logit in np.arange(-4, 20, 0.25).tolist():
        logits = tuple(mild_logit - offset for offset in _GRADE_LOGIT_OFFSETS)
        evidence = NetworkEvidence(
            lesion_grade_logits=logits, image_grade_logits=logits, mark_count=haemorrhage_count
        )
        probability = load_grader().compute_referral_probability(marks, replace(scene, evidence=evidence))
        if probability >= min_probability:
            return evidence
    raise AssertionError(f"{haemorrhage_count} haemorrhages never reach min_probability={min_probability}")
