"""Microaneurysms by texture descriptors and an RBF support vector machine.

After "Secondary Observer System for Detection of Microaneurysms in Fundus Images Using Texture
Descriptors". docs/methods.md lists where this departs from it.
"""

from pathlib import Path

import cv2
import numpy as np
import torch
from skimage.feature import local_binary_pattern
from skimage.morphology import reconstruction

from redlesion.detectors.published.regions import (
    Regions,
    create_disc_kernel,
    create_line_kernels,
    extract_patches,
    extract_regions,
    fill_background,
    mask_out_landmarks,
)
from redlesion.detectors.published.svm import SvmDetector
from redlesion.domain.lesions import LesionKind
from redlesion.domain.scene import Scene
from redlesion.imaging.fundus import DIAMETER, Fundus
from redlesion.inference.cards import Card

_PATCH = 9


def compute_spatial_calibration(diameter: float) -> tuple[int, int, int]:
    """Odd filter sizes for the optic disc, a microaneurysm and an exudate."""
    return int(diameter / 10) | 1, int(diameter / 360) | 1, int(diameter / 30) | 1


def preprocess_image(green: np.ndarray, mask: np.ndarray, diameter: float) -> np.ndarray:
    """Luminosity correction, noise removal, contrast enhancement and colour equalisation."""
    large, small, middle = ((size, size) for size in compute_spatial_calibration(diameter))
    image = fill_background(green, mask).astype(np.float32)
    image = cv2.blur(image + image[mask > 0].mean() - cv2.blur(image, large), small)
    detail = image - cv2.blur(image, middle)
    image += detail / np.sqrt(cv2.blur(detail**2, middle) + 1) * image[mask > 0].std()
    mean, deviation = image[mask > 0].mean(), image[mask > 0].std() + 1e-6
    return (((image - mean) / (6 * deviation) + 0.5).clip(0, 1) * 255).astype(np.uint8)


def extract_candidates(image: np.ndarray, mask: np.ndarray) -> Regions:
    """Return the black top-hat blobs that remain after reconstruction from the vessels is subtracted."""
    marker = cv2.morphologyEx(image, cv2.MORPH_BLACKHAT, create_disc_kernel(15))
    vessels = np.max(
        [cv2.morphologyEx(marker, cv2.MORPH_OPEN, line) for line in create_line_kernels(19)], axis=0
    )
    blobs = marker - reconstruction(vessels, marker)
    noise = marker[mask > 0].std() if mask.any() else 0
    return extract_regions((blobs > noise) & (mask > 0), blobs, min_area=5, max_count=500)


def compute_grilbp(squares: np.ndarray) -> np.ndarray:
    """36 features for each square patch of side `_PATCH + 4`.

    8 are the generalised pattern: how much brighter than the centre each direction is, sorted so
    that rotation does not matter. 10 and 18 are histograms of rotation-invariant uniform LBP with
    8 neighbours at radius 1, and 16 at radius 2.
    """
    if not len(squares):
        return np.empty((0, 36))
    ring = squares[:, 2:-2:4, 2:-2:4].reshape(-1, 9).astype(float)
    features = [np.sort(np.delete(ring, 4, axis=1) - ring[:, 4:5], axis=1)]
    for neighbours, radius in ((8, 1), (16, 2)):
        codes = local_binary_pattern(np.vstack(list(squares)), neighbours, radius, "uniform").reshape(
            squares.shape
        )
        features.append((codes[:, 2:-2, 2:-2, None] == np.arange(neighbours + 2)).mean(axis=(1, 2)))
    return np.hstack(features)


def propose_regions(fundus: Fundus, scene: Scene) -> tuple[Regions, np.ndarray]:
    image = preprocess_image(cv2.extractChannel(fundus.colour, 1), fundus.mask, DIAMETER)
    regions = extract_candidates(image, mask_out_landmarks(fundus, scene, fovea=False))
    # Use the unclipped image: clipping at three standard deviations saturates the darkest blobs.
    green = cv2.blur(cv2.extractChannel(fundus.equalised, 1), (3, 3))
    return regions, compute_grilbp(extract_patches(green, regions.points, _PATCH + 4))


def load_detector(model_directory: Path, device: torch.device) -> SvmDetector:
    return SvmDetector(
        LesionKind.MICROANEURYSM,
        propose_regions,
        Card.read("texture-svm", model_directory).load_weights(model_directory),
    )
