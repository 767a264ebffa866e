"""Metrics of the whole-photograph outputs: other disease, emergencies, gradability and landmarks."""

from collections.abc import Sequence

import numpy as np

from redlesion.domain.analysis import Analysis
from redlesion.domain.grades import Grade, Priority
from redlesion.domain.macula import get_disc_diameter
from redlesion.domain.rules import MACULA_AT_RISK, ReferralReason
from redlesion.evaluation.diagnoses import LIKE_EXUDATES, OTHER_DISEASE, Finding
from redlesion.evaluation.figures import Estimates, estimate_proportions
from redlesion.evaluation.grade_scoring import compute_median
from redlesion.evaluation.predictions import Prediction
from redlesion.metrics.intervals import bootstrap_metric


def score_findings(predictions: Sequence[Prediction]) -> Estimates:
    """Score the outputs for findings other than retinopathy, and their false positives."""

    def filter_by_finding(*findings: Finding) -> list[Analysis]:
        return [p.analysis for p in predictions if p.sample.findings.intersection(findings)]

    def filter_by_only(*findings: Finding) -> list[Prediction]:
        return [p for p in predictions if p.sample.findings and p.sample.findings.issubset(findings)]

    other_disease, poor = filter_by_finding(*OTHER_DISEASE), filter_by_finding(Finding.POOR)
    healthy = [p.analysis for p in predictions if p.sample.healthy]
    not_referable = [p.analysis for p in predictions if p.reference_grade in (Grade.NONE, Grade.MILD)]
    drusen = [p.analysis for p in filter_by_only(*LIKE_EXUDATES) if not p.sample.grade]
    detachments = [
        p.analysis
        for p in predictions
        if Finding.EMERGENCY in p.sample.findings and "preretinal" not in " ".join(p.sample.diagnoses).lower()
    ]
    return estimate_proportions(
        {
            "other disease, not referred": [not analysis.refer for analysis in other_disease],
            "other disease, flagged as such": map(_has_other_disease, other_disease),
            "healthy eyes flagged as other disease": map(_has_other_disease, healthy),
            "detachments and artery occlusions, not referred": [not a.refer for a in detachments],
            "detachments and artery occlusions given emergency": map(_is_emergency, detachments),
            "all emergencies given emergency": map(_is_emergency, filter_by_finding(Finding.EMERGENCY)),
            "healthy and mild eyes given emergency": map(_is_emergency, not_referable),
            "laser scars recognised": map(_has_laser_scars, filter_by_finding(Finding.LASER)),
            "only laser scars, flagged as other disease": [
                _has_other_disease(p.analysis) for p in filter_by_only(Finding.LASER)
            ],
            "poor photographs given a grade": [analysis.grade is not None for analysis in poor],
            "poor photographs cleared": [analysis.refer is False for analysis in poor],
            "only drusen, given macular risk 2": [_get_macular_risk(a) == MACULA_AT_RISK for a in drusen],
        }
    )


def score_landmarks(predictions: Sequence[Prediction]) -> Estimates:
    """Score the disc, fovea, side and macular risk. Position errors are in disc diameters."""
    errors = {
        name: [_compute_position_error(p, name) for p in predictions if getattr(p.sample, name)]
        for name in ("disc", "fovea")
    }
    sides = [
        (p.sample.eye, p.analysis.scene.eye)
        for p in predictions
        if p.sample.eye and p.analysis.scene and not p.sample.findings
    ]
    medians = {
        f"{name} error, median": bootstrap_metric(compute_median, e) for name, e in errors.items() if e
    }
    return medians | estimate_proportions(
        {
            "fovea over a disc diameter wrong, with no doubt shown": [
                1 < e < np.inf for e in errors["fovea"]
            ],
            "eye right": [predicted is label for label, predicted in sides],
            "eye wrong, with no doubt shown": [predicted not in (label, None) for label, predicted in sides],
            "macular risk right": [
                _get_macular_risk(p.analysis) == p.sample.macular_risk
                for p in predictions
                if p.sample.macular_risk is not None
            ],
        }
    )


def _compute_position_error(prediction: Prediction, landmark: str) -> float:
    """Return infinity if the machine withheld the landmark."""
    scene, (x, y) = prediction.analysis.scene, getattr(prediction.sample, landmark)
    if scene is None or (point := getattr(scene, landmark)) is None:
        return np.inf
    return float(np.hypot(point.x - x, point.y - y) / get_disc_diameter(scene))


def _has_other_disease(analysis: Analysis) -> bool:
    return analysis.assessment is not None and ReferralReason.OTHER_DISEASE in analysis.assessment.reasons


def _has_laser_scars(analysis: Analysis) -> bool:
    return bool(analysis.scene and analysis.scene.evidence.laser_scars)


def _is_emergency(analysis: Analysis) -> bool:
    return analysis.priority is Priority.EMERGENCY


def _get_macular_risk(analysis: Analysis) -> int | None:
    return analysis.assessment.macular_risk if analysis.assessment else None
