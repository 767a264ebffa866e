"""A scikit-learn support vector machine as plain arrays, and the detector built on one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit

from redlesion.detectors import ProgressCallback
from redlesion.detectors.published.regions import Regions
from redlesion.domain.lesions import Candidates, LesionKind
from redlesion.domain.scene import Scene
from redlesion.imaging.fundus import Fundus

Proposer = Callable[[Fundus, Scene], tuple[Regions, np.ndarray]]
"""Candidate regions in the working frame, and a row of features for each."""


def compute_decision_values(svm: Mapping[str, np.ndarray], features: np.ndarray) -> np.ndarray:
    """`decision_function` on standardised features. A `degree` of 0 selects the RBF kernel."""
    x = (features - svm["mean"]) / svm["scale"]
    if svm["degree"]:
        kernel = (svm["gamma"] * x @ svm["vectors"].T + 1) ** svm["degree"]
    else:
        kernel = np.exp(-svm["gamma"] * cdist(x, svm["vectors"], "sqeuclidean"))
    return kernel @ svm["weights"] + svm["intercept"]


@dataclass(frozen=True)
class SvmDetector:
    kind: LesionKind
    propose: Proposer
    svm: Mapping[str, np.ndarray]

    def detect(self, fundus: Fundus, scene: Scene, progress: ProgressCallback) -> Candidates:
        progress(0, "Finding and describing candidates")
        regions, features = self.propose(fundus, scene)
        progress(0.9, "Classifying")
        slope, offset = self.svm["platt"]
        return regions.to_candidates(
            self.kind, expit(slope * compute_decision_values(self.svm, features) + offset), fundus.frame
        )
