"""Red lesions by two VGG-16 streams, one for small candidates and one for large.

After "A Deep Learning-Based Unified Framework for Red Lesions Detection on Retinal Fundus Images".
docs/methods.md lists where this departs from it.
"""

from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from redlesion.detectors import ProgressCallback
from redlesion.detectors.published.regions import Regions
from redlesion.detectors.published.two_stream.candidates import (
    extract_large_candidates,
    extract_small_candidates,
)
from redlesion.detectors.published.two_stream.networks import Fcn8, Heads, Vgg, decode_box_offsets
from redlesion.detectors.published.two_stream.preprocess import (
    CORNERS,
    SIDE,
    find_containing_patches,
    merge_patches,
    prepare_image,
    split_into_patches,
)
from redlesion.domain.lesions import Candidates, LesionKind
from redlesion.domain.scene import Scene
from redlesion.imaging.fundus import Fundus
from redlesion.inference.cards import Card
from redlesion.inference.networks import from_arrays

STREAMS = {"small": LesionKind.MICROANEURYSM, "large": LesionKind.HAEMORRHAGE}


class PatchInference:
    """Inference on one photograph's four patches. The three heads fraction a frozen backbone's features."""

    def __init__(self, fundus: Fundus, heads: Heads, frozen: Vgg | None) -> None:
        self.image, self.mask = prepare_image(fundus.colour, fundus.mask)
        self.patches = split_into_patches(self.image)
        self._heads, self._frozen = heads, frozen
        self._feature_maps: dict[int, list[Tensor]] = {}

    def get_feature_maps(self, head: str, patch: int) -> list[Tensor]:
        if self._frozen is None:
            return self._heads[f"{head}_vgg"](self.patches[patch])
        if patch not in self._feature_maps:
            self._feature_maps[patch] = self._frozen(self.patches[patch])
        return self._feature_maps[patch]

    @torch.no_grad()
    def predict_vessels(self) -> np.ndarray:
        """The probability of a vessel, 700 × 700."""
        logits = [
            self._heads["vessels"](Fcn8.pool_features(self.get_feature_maps("vessels", patch)))
            for patch in range(4)
        ]
        return merge_patches(torch.cat(logits)[:, 0].sigmoid().cpu().numpy()) * self.mask

    def propose_regions(self, stream: str) -> Regions:
        green = cv2.extractChannel(self.image, 1)
        if stream == "small":
            return extract_small_candidates(green, self.mask)
        return extract_large_candidates(green, self.mask, self.predict_vessels() > 0.5)

    def pool_roi_features(self, stream: str, patch: int, boxes: np.ndarray) -> Tensor:
        """Pool the features of `boxes`, given in full-image pixels, from one patch's feature maps."""
        return self._heads[stream].pool_features(
            self.get_feature_maps(stream, patch), boxes - np.tile(CORNERS[patch], 2)
        )  # type: ignore[operator]

    @torch.no_grad()
    def classify_regions(self, stream: str) -> tuple[Regions, np.ndarray]:
        """Return refined regions and scores. A region in several patches takes the highest score."""
        regions = self.propose_regions(stream)
        scores, boxes = np.zeros(len(regions)), regions.boxes.astype(float)
        for patch, inside in enumerate(find_containing_patches(regions.points)):
            logits, box_offsets = self._heads[stream](
                self.pool_roi_features(stream, patch, regions.boxes[inside])
            )
            probabilities, rows = logits.sigmoid().cpu().numpy(), np.flatnonzero(inside)
            is_higher = probabilities > scores[rows]
            scores[rows[is_higher]] = probabilities[is_higher]
            boxes[rows[is_higher]] = decode_box_offsets(regions.boxes[inside], box_offsets.cpu().numpy())[
                is_higher
            ]
        boxes = np.hstack(
            [np.minimum(boxes[:, :2], regions.points), np.maximum(boxes[:, 2:], regions.points)]
        )
        return Regions(regions.points, boxes, regions.areas), scores


class TwoStream:
    def __init__(self, heads: Heads, device: torch.device) -> None:
        self._heads = heads.to(device).eval()
        self._frozen = None if "small_vgg" in heads else Vgg().to(device).requires_grad_(False)

    def detect(self, fundus: Fundus, scene: Scene, progress: ProgressCallback) -> Candidates:
        scan, lesions = PatchInference(fundus, self._heads, self._frozen), []
        rows, columns = fundus.mask.shape
        for fraction, (stream, kind) in zip((0, 0.8), STREAMS.items(), strict=True):
            progress(fraction, f"Looking for {stream} red lesions")
            regions, scores = scan.classify_regions(stream)
            lesions += list(
                regions.rescale(columns / SIDE, rows / SIDE).to_candidates(kind, scores, fundus.frame)
            )
        return Candidates.from_lesions(lesions)

    def predict_vessel_map(self, fundus: Fundus) -> np.ndarray:
        """uint8, in the working frame."""
        vessels = PatchInference(fundus, self._heads, self._frozen).predict_vessels()
        return cv2.resize(cv2.convertScaleAbs(vessels, alpha=255), fundus.mask.shape[::-1])


def load_detector(model_directory: Path, device: torch.device) -> TwoStream:
    weights = Card.read("two-stream", model_directory).load_weights(model_directory)
    fine_tuned = any(name.startswith("small_vgg") for name in weights)
    return TwoStream(from_arrays(Heads(fine_tuned=fine_tuned), weights), device)
