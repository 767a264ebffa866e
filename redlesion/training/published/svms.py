"""Fit the two SVM methods. The kernel and its penalty are chosen on the validation photographs."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from tqdm import tqdm

from redlesion.detectors.published.svm import Proposer, compute_decision_values
from redlesion.domain.lesions import LesionKind
from redlesion.metrics.detection import DetectionScores, compute_cpm
from redlesion.training.published.annotated_fundi import AnnotatedFundus

KERNELS = {0: "RBF", 1: "linear", 2: "quadratic", 3: "cubic"}
_NEGATIVES = 7000


@dataclass(frozen=True)
class _Proposals:
    features: np.ndarray
    hits: np.ndarray
    lesions: int


def fit_svm(
    features: np.ndarray, labels: np.ndarray, *, degree: int, penalty: float
) -> dict[str, np.ndarray]:
    """The arrays that `compute_decision_values` reads."""
    mean, scale, gamma = features.mean(axis=0), features.std(axis=0) + 1e-9, 1 / features.shape[1]
    svm = SVC(C=penalty, kernel="poly" if degree else "rbf", degree=degree, gamma=gamma, coef0=1)
    svm.fit((features - mean) / scale, labels)
    return {
        "mean": mean,
        "scale": scale,
        "gamma": np.array(gamma),
        "degree": np.array(degree),
        "vectors": svm.support_vectors_.astype(np.float32),
        "weights": svm.dual_coef_[0],
        "intercept": svm.intercept_,
    }


def train_svm(
    propose: Proposer,
    kind: LesionKind,
    degrees: Sequence[int],
    train: Sequence[AnnotatedFundus],
    validation: Sequence[AnnotatedFundus],
) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """Return the best SVM's arrays, and each kernel's best validation CPM."""
    train_proposals, validation_proposals = (
        [_collect_proposals(propose, kind, case) for case in tqdm(part, "candidates")]
        for part in (train, validation)
    )
    features, labels = (
        np.vstack([p.features for p in train_proposals]),
        np.concatenate([p.hits > 0 for p in train_proposals]),
    )
    negatives = np.random.default_rng(0).permutation(np.flatnonzero(~labels))[:_NEGATIVES]
    rows = np.concatenate([np.flatnonzero(labels), negatives])

    trials = []
    for degree, penalty in itertools.product(degrees, (0.3, 1.0, 3.0)):
        svm = fit_svm(features[rows], labels[rows], degree=degree, penalty=penalty)
        margins = [compute_decision_values(svm, p.features) for p in validation_proposals]
        score = compute_cpm(
            [
                DetectionScores.from_hits(m, p.hits, p.lesions)
                for m, p in zip(margins, validation_proposals, strict=True)
            ]
        )
        platt = LogisticRegression().fit(
            np.concatenate(margins)[:, None], np.concatenate([p.hits > 0 for p in validation_proposals])
        )
        trials.append((score, degree, svm | {"platt": np.append(platt.coef_, platt.intercept_)}))
    trials.sort(key=lambda trial: trial[0])
    return trials[-1][2], {
        f"validation CPM, {KERNELS[degree]} kernel": f"{score:.3f}" for score, degree, _ in trials
    }


def _collect_proposals(propose: Proposer, kind: LesionKind, case: AnnotatedFundus) -> _Proposals:
    (regions, features), truth = propose(case.fundus, case.scene), case.get_components(kind)
    return _Proposals(features, truth.match_points(regions.points), truth.count)
