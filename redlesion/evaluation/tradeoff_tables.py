"""Fill the trade-off tables from predictions."""

import itertools
from collections.abc import Sequence

import numpy as np
from sklearn.metrics import roc_curve

from redlesion.domain.analysis import Analysis
from redlesion.domain.grades import Grade
from redlesion.domain.lesions import KINDS, Settings
from redlesion.evaluation.grade_scoring import filter_labelled, get_referral_score
from redlesion.evaluation.matching import MatchedCandidates, list_scorable_kinds
from redlesion.evaluation.predictions import Prediction
from redlesion.grading.assess import Grader
from redlesion.grading.selection import compute_nms_masks
from redlesion.grading.tradeoffs import (
    FALSE_POSITIVE_RATES,
    NMS_THRESHOLDS,
    TENTHS,
    THETAS,
    Tradeoffs,
    move_nms,
    move_thetas,
)
from redlesion.metrics.detection import compute_froc

_GRID_NMS = (0.0, 0.5, 1.0)  # coarse: NMS seldom changes a referral, and each cell needs the forest


def compute_tradeoffs(
    title: str, predictions: Sequence[Prediction], settings: Settings, grader: Grader | None = None
) -> Tradeoffs:
    """Tabulate lesion detection and, given a `grader`, referral.

    Args:
        title: Describes the photographs to the user.
        predictions: Those with masks fill the lesion table. Those with a `reference_grade` fill the
            referral tables, in order.
        settings: The operating point, through which the referral grid passes.
        grader: The forest that was fitted to the detector of `predictions`.
    """
    rows = (move_thetas(settings, theta) for theta in sorted({*TENTHS, settings.theta[KINDS[0]]}))
    columns = (move_nms(settings, nms) for nms in sorted({*_GRID_NMS, settings.nms_small}))
    thetas = np.array([[row.theta[kind] for kind in KINDS] for row in rows])
    nms = np.array([[column.nms_small, column.nms_large] for column in columns])
    shape = (len(thetas), len(nms))

    labelled = filter_labelled(predictions) if grader else []
    decisions = [_compute_decisions(p.analysis, grader, thetas, nms) for p in labelled if grader]
    scores, referred, graded_mild = np.reshape(decisions, (len(labelled), *shape, 3)).transpose(3, 1, 2, 0)
    referable = np.array([p.is_referable for p in labelled], bool)
    curves = np.full((*shape, len(FALSE_POSITIVE_RATES)), np.nan, np.float32)
    points = np.full((*shape, 2), np.nan, np.float32)
    if referable.any() and not referable.all():
        for cell in np.ndindex(shape):
            rates, sensitivity, _ = roc_curve(referable, scores[cell], drop_intermediate=False)
            curves[cell] = np.interp(FALSE_POSITIVE_RATES, rates, sensitivity)
            points[cell] = referred[cell][referable].mean(), 1 - referred[cell][~referable].mean()
    return Tradeoffs(
        title,
        _compute_lesion_table([p.matches for p in predictions if p.matches]),
        curves,
        points,
        grades=np.array([p.reference_grade for p in labelled], int),
        referred=referred.astype(bool),
        graded_mild=graded_mild.astype(bool),
        sources=np.array([p.sample.source for p in labelled], str),
        grid_thetas=thetas,
        grid_nms=nms,
    )


def _compute_lesion_table(matches: Sequence[MatchedCandidates]) -> np.ndarray:
    size = len(NMS_THRESHOLDS)
    table = np.full((len(KINDS), size, size, 2, len(THETAS)), np.nan, np.float32)
    masks = [compute_nms_masks(m.candidates, NMS_THRESHOLDS.tolist(), m.field_diameter) for m in matches]
    for kind, small, large in itertools.product(list_scorable_kinds(matches), range(size), range(size)):
        scores = [
            match.collect_scores(kind, np.where(is_large, keep[large], keep[small]))
            for match, (is_large, keep) in zip(matches, masks, strict=True)
        ]
        table[kind, small, large] = compute_froc(scores, THETAS)
    return table


def _compute_decisions(analysis: Analysis, grader: Grader, thetas: np.ndarray, nms: np.ndarray) -> np.ndarray:
    """Return `(len(thetas), len(nms), 3)`: the referral score, and the referred and mild flags."""
    decisions = np.tile([1.0, 1.0, 0.0], (len(thetas), len(nms), 1))  # a rejected photograph is referred
    if (scene := analysis.scene) is None:
        return decisions
    candidates = analysis.candidates[np.argsort(-analysis.candidates.scores, kind="stable")]
    is_large, keep = compute_nms_masks(candidates, nms.ravel().tolist(), scene.field_diameter)
    by_selection: dict[bytes, tuple[float, bool, bool]] = {}
    for row, column in np.ndindex(decisions.shape[:2]):
        selected = np.where(is_large, keep[2 * column + 1], keep[2 * column])
        selected &= candidates.scores >= thetas[row][candidates.kinds]
        if (key := selected.tobytes()) not in by_selection:
            assessment = grader.assess(candidates[selected], scene)
            by_selection[key] = (
                get_referral_score(assessment),
                assessment.refer,
                assessment.grade is Grade.MILD,
            )
        decisions[row, column] = by_selection[key]
    return decisions
