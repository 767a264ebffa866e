"""Metrics against lesion masks: pixel AUPR, lesion CPM and score calibration."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from redlesion.domain.lesions import KINDS, Settings
from redlesion.evaluation.figures import Estimates
from redlesion.evaluation.matching import MatchedCandidates, list_scorable_kinds
from redlesion.evaluation.predictions import Prediction
from redlesion.metrics.detection import DetectionScores, compute_cpm
from redlesion.metrics.intervals import bootstrap_metric
from redlesion.metrics.pixels import LEVEL_COUNT, bootstrap_aupr


def stack_pixel_histograms(predictions: Sequence[Prediction]) -> dict[str, sparse.csr_array]:
    """Return a `(photograph_count, 2 * LEVEL_COUNT)` matrix by code, for each kind with a labelled pixel."""
    histograms = [p.pixel_histograms for p in predictions if p.pixel_histograms is not None]
    if not histograms:
        return {}
    stacked = sparse.vstack(histograms, "csr")
    by_code = {kind.code: stacked[kind.channel :: len(KINDS)] for kind in KINDS}
    return {code: matrix for code, matrix in by_code.items() if matrix[:, LEVEL_COUNT:].nnz}


def score_pixels(predictions: Sequence[Prediction]) -> Estimates:
    if not (histograms := stack_pixel_histograms(predictions)):
        return {}
    by_kind, mean = bootstrap_aupr(list(histograms.values()))
    return {f"AUPR, {name}": e for name, e in zip([*histograms, "mean"], [*by_kind, mean], strict=True)}


def collect_detection_scores(
    matches: Sequence[MatchedCandidates], settings: Settings
) -> dict[str, list[DetectionScores]]:
    """Return each photograph's scores after NMS, by the code of each kind that can be scored."""
    kept = [(match, match.compute_keep_mask(settings)) for match in matches]
    return {
        KINDS[kind].code: [match.collect_scores(kind, keep) for match, keep in kept]
        for kind in list_scorable_kinds(matches)
    }


def score_lesions(matches: Sequence[MatchedCandidates], settings: Settings) -> Estimates:
    """Return the CPM and the recall at θ = 0 of each kind, after NMS at `settings`."""
    estimates = {}
    for code, scores in collect_detection_scores(matches, settings).items():
        estimates[f"CPM, {code}"] = bootstrap_metric(compute_cpm, scores)
        estimates[f"candidate recall, {code}"] = bootstrap_metric(_compute_recall, scores)
    return estimates


def collect_scored_hits(matches: Sequence[MatchedCandidates], settings: Settings) -> list[np.ndarray]:
    """Return `(n, 2)` per photograph: the score of each candidate that NMS keeps, and 1 if it hits."""
    return [
        np.column_stack([m.candidates.scores, m.hits > 0])[m.compute_keep_mask(settings)] for m in matches
    ]


def compute_reliability_curve(scored_hits: Sequence[np.ndarray]) -> np.ndarray:
    """Return `(n, 2)`: the mean score and the precision in each non-empty tenth of the score range."""
    scores, hits = np.vstack(scored_hits).T
    bins = np.minimum(scores * 10, 9).astype(int)
    counts = np.bincount(bins)
    sums = np.column_stack([np.bincount(bins, scores), np.bincount(bins, hits)])
    return sums[counts > 0] / counts[counts > 0, None]


def score_calibration(matches: Sequence[MatchedCandidates], settings: Settings) -> Estimates:
    hits = [rows[np.abs(rows[:, 0] - 0.5) <= 0.1, 1] for rows in collect_scored_hits(matches, settings)]
    if not any(map(len, hits)):
        return {}
    return {"share of marks scored 0.4 to 0.6 that are true": bootstrap_metric(_compute_precision, hits)}


def _compute_recall(photographs: Sequence[DetectionScores]) -> float:
    lesion_count = sum(scores.lesion_count for scores in photographs)
    return (
        sum(len(scores.true_positives) for scores in photographs) / lesion_count if lesion_count else np.nan
    )


def _compute_precision(hits: Sequence[np.ndarray]) -> float:
    pooled = np.concatenate(hits)
    return float(pooled.mean()) if len(pooled) else np.nan
