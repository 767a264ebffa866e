"""Preprocessed photographs with lesion masks, for training and validating the published methods."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from redlesion.detectors import Detector, ignore_progress
from redlesion.domain.lesions import LesionKind
from redlesion.domain.scene import Scene
from redlesion.engine import Engine
from redlesion.evaluation.matching import MatchedCandidates
from redlesion.evaluation.samples import Sample
from redlesion.imaging.fundus import Fundus
from redlesion.metrics.detection import LesionComponents

MASK_THRESHOLD = 100
"""The coverage, out of 255, above which a working-frame pixel belongs to a lesion."""


@dataclass(frozen=True)
class AnnotatedFundus:
    """`target` is the masks in the working frame, `(rows, columns, 4)` uint8."""

    sample: Sample
    fundus: Fundus
    scene: Scene
    target: np.ndarray

    def get_components(self, kind: LesionKind) -> LesionComponents:
        width = self.fundus.field.width / self.fundus.frame.step[0]
        return LesionComponents(self.target[..., kind.channel] > MASK_THRESHOLD, width)

    def match_detections(self, detector: Detector) -> MatchedCandidates:
        field, shape = self.fundus.field, self.fundus.frame.original_shape
        candidates = detector.detect(self.fundus, self.scene, ignore_progress)
        return MatchedCandidates.from_masks(
            candidates, self.sample.load_lesion_masks(shape), field.diameter, field.width
        )


def load_annotated_fundi(samples: Sequence[Sample], engine: Engine) -> list[AnnotatedFundus]:
    """Preprocess `samples`, with the landmarks that `engine` finds. Those that it rejects are skipped."""
    cases = []
    for sample in tqdm(samples, "landmarks"):
        analysis, detection = engine.analyse_with_maps(sample.path)
        if analysis.scene and detection:
            fundus = detection.fundus
            cases.append(AnnotatedFundus(sample, fundus, analysis.scene, sample.load_target(fundus.frame)))
    return cases
