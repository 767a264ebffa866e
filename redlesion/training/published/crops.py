"""Augmented training crops of the equalised frame, for Faster R-CNN."""

from collections.abc import Sequence

import cv2
import numpy as np

from redlesion.domain.lesions import KINDS
from redlesion.training.published.annotated_fundi import MASK_THRESHOLD, AnnotatedFundus

_SIDE = 160
_KIND_PROBABILITIES = (0.32, 0.36, 0.17, 0.15)
_UNIFORM_PROBABILITY = 0.25  # of a crop at a random position in the field, not at a lesion


class LesionCropSampler:
    """Draws crops around lesions. A photograph's weight is the square root of its lesion count."""

    def __init__(self, cases: Sequence[AnnotatedFundus]) -> None:
        self._cases = cases
        self._centroids = [list(map(_find_centroids, cv2.split(case.target))) for case in cases]
        self._weights = np.sqrt([list(map(len, by_kind)) for by_kind in self._centroids])

    def sample_crop(self, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return a float32 image centred on zero, and its target in [0, 1], rotated, flipped and scaled."""
        weights = self._weights[:, kind := generator.choice(len(KINDS), p=_KIND_PROBABILITIES)]
        if generator.random() < _UNIFORM_PROBABILITY or not weights.any():
            index = int(generator.integers(len(self._cases)))
            size = np.array(self._cases[index].target.shape[1::-1])
            angle, radius = generator.uniform(0, 2 * np.pi), 0.47 * np.sqrt(generator.random())
            centre = size * (0.5 + radius * np.array([np.cos(angle), np.sin(angle)]))
        else:
            index = generator.choice(len(weights), p=weights / weights.sum())
            centre = (
                generator.choice(self._centroids[index][kind]) + generator.uniform(-0.35, 0.35, 2) * _SIDE
            )

        scale = np.exp(generator.uniform(-0.16, 0.2))
        matrix = cv2.getRotationMatrix2D(centre.tolist(), generator.uniform(0, 360), scale)
        matrix[:, 2] += _SIDE / 2 - centre
        if generator.random() < 0.5:
            matrix = matrix[::-1].copy()
        case, shape = self._cases[index], (_SIDE, _SIDE)
        image = cv2.warpAffine(
            case.fundus.equalised, matrix, shape, flags=cv2.INTER_CUBIC, borderValue=(128,) * 3
        )
        target = cv2.warpAffine(case.target, matrix, shape).astype(np.float32) / np.float32(255)
        return image.astype(np.float32) - 128, target


def augment_crop(image: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Add random dust, glare, contrast, blur and noise to a zero-centred crop. Return levels around 128."""
    field_mask = (cv2.blur(np.abs(image[..., 1]), (5, 5)) > 0.01)[..., None]
    if generator.random() < 0.2:
        image = image + _generate_dust(generator)
    if generator.random() < 0.12:
        image = image + (
            2 * _generate_dust(generator) if generator.random() < 0.6 else _generate_glare(generator)
        )
    image = image * np.exp(generator.normal(0, 0.16) + generator.normal(0, (0.15, 0.06, 0.3))).astype(
        np.float32
    )
    if generator.random() < 0.1:
        image = cv2.GaussianBlur(image, (0, 0), generator.uniform(0.5, 1.4))
    if generator.random() < 0.15:
        noise = generator.standard_normal(image.shape, np.float32)
        grain = cv2.GaussianBlur(noise, (0, 0), generator.uniform(0.4, 1.2))
        image = image + grain * (generator.uniform(1, 5) / grain.std())
    return (image * field_mask + 128).clip(0, 255).astype(np.float32)


def _find_centroids(coverage: np.ndarray) -> np.ndarray:
    return cv2.connectedComponentsWithStats((coverage > MASK_THRESHOLD).view(np.uint8))[3][1:]


def _generate_dust(generator: np.random.Generator) -> np.ndarray:
    """Dark spots with similar depth in every channel, unlike blood, which absorbs little red."""
    spots = np.zeros((_SIDE, _SIDE), np.float32)
    for x, y in generator.integers(0, _SIDE, (generator.integers(1, 4), 2)).tolist():
        cv2.circle(spots, (x, y), int(generator.integers(2, 11)), -generator.uniform(8, 35), cv2.FILLED)
    tint = generator.uniform((1.0, 0.9, 0.6), (1.3, 1.0, 1.1)).astype(np.float32)
    return cv2.GaussianBlur(spots, (0, 0), generator.uniform(1, 3.5))[..., None] * tint


def _generate_glare(generator: np.random.Generator) -> np.ndarray:
    """A lens reflection: a blurred ellipse, brightest in blue, with chromatic fringes."""
    centre, size = generator.uniform(0, _SIDE, 2).tolist(), generator.uniform(10, 55)
    ellipse = (centre, (size, size * generator.uniform(0.4, 1)), generator.uniform(0, 180))
    glare = cv2.ellipse(np.zeros((_SIDE, _SIDE), np.float32), ellipse, 1, -1)
    glare = cv2.GaussianBlur(glare, (0, 0), generator.uniform(1, 5))
    fringed = np.dstack([np.roll(glare, shift * generator.integers(0, 4), 0) for shift in (-1, 0, 1)])
    gain = generator.uniform(20, 110) * generator.uniform((0.4, 0.9, 1.2), (1.0, 1.0, 1.8))
    return (fringed * gain).astype(np.float32)
