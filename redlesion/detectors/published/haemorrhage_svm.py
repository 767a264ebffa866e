"""Haemorrhages by colour and texture features and a polynomial support vector machine.

After Computer Systems Science & Engineering, doi:10.32604/csse.2023.026119. docs/methods.md lists
where this departs from it.
"""

from pathlib import Path

import cv2
import numpy as np
import pywt
import torch
from scipy.special import entr
from skimage.feature import graycomatrix, graycoprops

from redlesion.detectors.published.regions import (
    Regions,
    create_disc_kernel,
    extract_regions,
    find_long_components,
    mask_out_landmarks,
)
from redlesion.detectors.published.svm import SvmDetector
from redlesion.domain.lesions import LesionKind
from redlesion.domain.scene import Scene
from redlesion.imaging.fundus import Fundus
from redlesion.inference.cards import Card

FEATURE_COUNT = 23
_DOWNSCALE = 2
_RING = ((0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0))
_TEXTURES = ("ASM", "entropy", "contrast", "correlation", "homogeneity")


def detect_vessel_edges(green: np.ndarray) -> np.ndarray:
    """Return the maximum response of eight compass kernels: five neighbours minus three adjacent ones."""
    responses = []
    for start in range(8):
        kernel = np.zeros((3, 3), np.float32)
        for step, cell in enumerate(_RING):
            kernel[cell] = -1 / 3 if (step - start) % 8 < 3 else 1 / 5
        responses.append(cv2.filter2D(green, cv2.CV_32F, kernel))
    return np.max(responses, axis=0)


def segment_vessels(green: np.ndarray) -> np.ndarray:
    """Return a mask of the long components that are both on an edge and in a thin dark band."""
    borders = cv2.morphologyEx(
        (detect_vessel_edges(green) > 9).view(np.uint8), cv2.MORPH_CLOSE, create_disc_kernel(3)
    )
    thin = cv2.morphologyEx(green, cv2.MORPH_BLACKHAT, create_disc_kernel(7)) > 8
    return find_long_components(thin & (borders > 0), 25)


def segment_dark_regions(green: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Apply CLAHE, an adaptive threshold and a black top-hat of radius 12. Return mask and top-hat."""
    enhanced = cv2.createCLAHE(2.0, (8, 8)).apply(green)
    darker = cv2.adaptiveThreshold(enhanced, 1, cv2.ADAPTIVE_THRESH_MEAN_C, cv2.THRESH_BINARY_INV, 61, 22)
    top_hat = cv2.morphologyEx(enhanced, cv2.MORPH_BLACKHAT, create_disc_kernel(25))
    return (darker > 0) & (top_hat > 30), top_hat


def extract_features(patch: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """The 23 features of the pixels `inside` an RGB patch.

    Redness, size, compactness; each channel's mean, variance and dominant colour; five of the
    green co-occurrence matrix; each channel's wavelet energy and entropy.
    """
    pixels = patch[inside].astype(float)
    redness = (pixels[:, 0] / (pixels[:, 1] * pixels[:, 2] + 255)).mean()
    outline = max(
        cv2.findContours(inside.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=len
    )
    compactness = (cv2.arcLength(outline, True) + np.pi) ** 2 / (4 * np.pi * len(pixels))
    dominant = [4 * np.bincount(channel // 4).argmax() for channel in patch[inside].T.astype(int)]
    matrix = graycomatrix(patch[..., 1] // 8, [2], np.arange(4) * np.pi / 4, 32, symmetric=True, normed=True)
    approximation = pywt.dwt2(patch / 255, "haar", axes=(0, 1))[0]
    return np.array(
        [
            *np.log([redness + 1e-6, len(pixels), compactness]),
            *pixels.mean(axis=0),
            *np.log1p(pixels.var(axis=0)),
            *dominant,
            *(graycoprops(matrix, name).mean() for name in _TEXTURES),
            *(approximation**2).mean(axis=(0, 1)),
            *entr(approximation).mean(axis=(0, 1)),
        ]
    )


def propose_regions(fundus: Fundus, scene: Scene) -> tuple[Regions, np.ndarray]:
    image = cv2.resize(
        fundus.equalised, None, fx=1 / _DOWNSCALE, fy=1 / _DOWNSCALE, interpolation=cv2.INTER_AREA
    )
    green = cv2.GaussianBlur(cv2.extractChannel(image, 1), (0, 0), 0.7)
    dark, top_hat = segment_dark_regions(green)
    dark &= ~segment_vessels(green) & (
        mask_out_landmarks(fundus, scene, fovea=True)[::_DOWNSCALE, ::_DOWNSCALE] > 0
    )
    dark = cv2.morphologyEx(dark.view(np.uint8), cv2.MORPH_OPEN, create_disc_kernel(3))
    regions, labels = (
        extract_regions(dark, top_hat, min_area=12, max_count=400),
        cv2.connectedComponents(dark)[1],
    )

    features = np.empty((len(regions), FEATURE_COUNT))
    for row, (x, y), (x0, y0, x1, y1) in zip(
        features, regions.points.astype(int), regions.boxes, strict=True
    ):
        window = np.s_[max(y0 - 4, 0) : y1 + 4, max(x0 - 4, 0) : x1 + 4]
        row[:] = extract_features(image[window], labels[window] == labels[y, x])
    return regions.rescale(_DOWNSCALE, _DOWNSCALE), features


def load_detector(model_directory: Path, device: torch.device) -> SvmDetector:
    return SvmDetector(
        LesionKind.HAEMORRHAGE,
        propose_regions,
        Card.read("haemorrhage-svm", model_directory).load_weights(model_directory),
    )
