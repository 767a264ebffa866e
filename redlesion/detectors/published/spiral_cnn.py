"""Microaneurysms by spiral-sequence candidates and a small convolutional network.

After "A novel microaneurysms detection approach based on convolutional neural networks with
reinforcement sample learning algorithm". docs/methods.md lists where this departs from it.
"""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import nn

from redlesion.detectors import ProgressCallback
from redlesion.detectors.published.regions import (
    Regions,
    extract_patches,
    extract_regions,
    fill_background,
    find_long_components,
)
from redlesion.domain.lesions import Candidates, LesionKind
from redlesion.domain.scene import Scene
from redlesion.imaging.fundus import Fundus
from redlesion.inference.cards import Card
from redlesion.inference.networks import from_arrays, to_input_tensor

PATCH = 24
_WINDOW = 11
_SEGMENTS = (9, 16, 24, 32, 40)


def correct_shading(green: np.ndarray) -> np.ndarray:
    """Return each pixel's darkness as a fraction of the median background. Brighter pixels give 0."""
    background = cv2.medianBlur(green, 45).astype(np.float32)
    smooth = cv2.GaussianBlur(green.astype(np.float32), (3, 3), 1)
    return np.maximum(background - smooth, 0) / (background + 10)


def compute_spiral_offsets(window: int) -> np.ndarray:
    """The row and column of each cell of a window, clockwise from its centre outwards."""
    cells, position, direction = [], np.array([window // 2] * 2), np.array([0, 1])
    for leg in range(2 * window - 1):
        for _ in range(leg // 2 + 1):
            cells.append(position)
            position = position + direction
        direction = np.array([direction[1], -direction[0]])
    return np.array(cells[: window**2])


def compute_spiral_images(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the window maximum and the highest segment mean, each minus the lowest segment mean."""
    means = []
    for segment in np.split(compute_spiral_offsets(_WINDOW), np.cumsum(_SEGMENTS)[:-1]):
        kernel = np.zeros((_WINDOW, _WINDOW), np.float32)
        kernel[tuple(segment.T)] = 1 / len(segment)
        means.append(cv2.filter2D(image, -1, kernel))
    lowest = np.min(means, axis=0)
    # A blob's intensity decreases from its centre, so the first segment is taken as the highest.
    return cv2.dilate(image, np.ones((_WINDOW, _WINDOW))) - lowest, means[0] - lowest


def extract_candidates(green: np.ndarray, mask: np.ndarray) -> Regions:
    """Return the blobs of the second spiral image that are not on a vessel in the first."""
    first, second = compute_spiral_images(correct_shading(fill_background(green, mask)))
    vessels = find_long_components(first > np.percentile(first[mask > 0], 82), 80)
    # The first image is a dilation; erode its vessels so that adjacent blobs are kept.
    vessels = cv2.erode(vessels.view(np.uint8), np.ones((7, 7))) > 0
    blobs = (second > np.percentile(second[mask > 0], 94)) & (mask > 0)
    blobs &= ~find_long_components(blobs, 30) & ~vessels
    return extract_regions(blobs, second, min_area=5, max_count=800)


def propose_regions(fundus: Fundus) -> tuple[Regions, np.ndarray]:
    regions = extract_candidates(cv2.extractChannel(fundus.colour, 1), fundus.mask)
    return regions, extract_patches(fundus.equalised, regions.points, PATCH)


def create_network() -> nn.Sequential:
    """Two convolutions of 64 filters, each pooled; dropout; one fully connected layer."""
    return nn.Sequential(
        nn.Conv2d(3, 64, 3),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(64, 64, 3),
        nn.ReLU(),
        nn.MaxPool2d(2, ceil_mode=True),
        nn.Flatten(),
        nn.Dropout(0.65),
        nn.Linear(64 * 5 * 5, 2),
    )


@dataclass(frozen=True)
class SpiralCnn:
    classifier: nn.Module
    device: torch.device

    def detect(self, fundus: Fundus, scene: Scene, progress: ProgressCallback) -> Candidates:
        progress(0, "Finding candidates")
        regions, squares = propose_regions(fundus)
        progress(0.7, "Classifying")
        with torch.inference_mode():
            scores = self.classifier(to_input_tensor(squares, self.device, torch.float32)).softmax(dim=1)[
                :, 1
            ]
        return regions.to_candidates(LesionKind.MICROANEURYSM, scores.cpu().double().numpy(), fundus.frame)


def load_detector(model_directory: Path, device: torch.device) -> SpiralCnn:
    return SpiralCnn(
        from_arrays(
            create_network(), Card.read("spiral-cnn", model_directory).load_weights(model_directory)
        ).to(device),
        device,
    )
