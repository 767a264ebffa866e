"""Simulated camera artefacts, as tiles that are added to an equalised fundus.

An equalised image is a logarithm, so adding a tile multiplies the light, as absorption does.
Colours are RGB, in equalised levels.
"""

import string

import cv2
import numpy as np
from numpy.random import Generator

TILE_SIDE = 192

_TEXT_COLOURS = np.array(
    [(70, 170, 250), (-110, 170, 60), (70, 170, -60), (70, -150, -60), (-200, -170, -100)]
)
_HOT_PIXEL_COLOURS = np.array([(110, 0, 0), (110, -25, 0), (0, 130, 0), (0, -15, 220), (70, 130, 230)])


def draw_artefact(generator: Generator) -> np.ndarray:
    """Return a `(TILE_SIDE, TILE_SIDE, 3)` float32 tile with one kind of artefact."""
    painters = (
        _draw_dust,
        _draw_fine_dust,
        _draw_specks,
        _draw_glare,
        _draw_sheen,
        _draw_hot_pixels,
        _draw_text,
    )
    painter = painters[generator.choice(len(painters), p=(0.2, 0.14, 0.18, 0.1, 0.18, 0.12, 0.08))]
    opacity, colour = painter(generator)
    return (opacity[..., None] * colour).astype(np.float32)


def _draw_dots(generator: Generator, count: int, radii: tuple[int, int], sigma: float) -> np.ndarray:
    opacity = np.zeros((TILE_SIDE, TILE_SIDE), np.float32)
    for centre in generator.integers(20, TILE_SIDE - 20, (count, 2)).tolist():
        cv2.circle(opacity, centre, int(generator.integers(*radii)), generator.uniform(0.6, 1), cv2.FILLED)
    return cv2.GaussianBlur(opacity, (0, 0), sigma)


def _draw_dust(generator: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Dust shades every channel alike, where blood spares the red."""
    opacity = _draw_dots(generator, int(generator.integers(1, 4)), (2, 11), generator.uniform(1, 3.5))
    return opacity, -generator.uniform(10, 60) * generator.uniform((0.9, 0.9, 0.6), (1.3, 1.0, 1.2))


def _draw_fine_dust(generator: Generator) -> tuple[np.ndarray, np.ndarray]:
    """The size of a microaneurysm, but darker than one in red and in blue."""
    opacity = _draw_dots(generator, int(generator.integers(1, 3)), (2, 5), generator.uniform(0.8, 1.6))
    return opacity, -generator.uniform(18, 55) * generator.uniform((0.6, 1, 0.9), (1.1, 1, 1.6))


def _draw_specks(generator: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Lit dirt on the lens, which is bluer than an exudate."""
    opacity = _draw_dots(generator, int(2 ** generator.uniform(0, 4.5)), (2, 7), generator.uniform(0.7, 2))
    return opacity, generator.uniform(25, 120) * generator.uniform((0.25, 1, 1.8), (0.8, 1, 4))


def _draw_oval(generator: Generator, length: float, sigma: float) -> np.ndarray:
    oval = ((TILE_SIDE / 2,) * 2, (length, length * generator.uniform(0.3, 1)), generator.uniform(0, 180))
    return cv2.GaussianBlur(cv2.ellipse(np.zeros((TILE_SIDE,) * 2, np.float32), oval, 1, -1), (0, 0), sigma)


def _draw_glare(generator: Generator) -> tuple[np.ndarray, np.ndarray]:
    opacity = _draw_oval(generator, generator.uniform(10, 70), generator.uniform(1, 5))
    return opacity, generator.uniform(20, 110) * generator.uniform((0.4, 0.9, 1.3), (1.0, 1.0, 2.0))


def _draw_sheen(generator: Generator) -> tuple[np.ndarray, np.ndarray]:
    """The mottled reflection of a young retina's inner surface."""
    noise = generator.standard_normal((TILE_SIDE, TILE_SIDE), np.float32)
    grain = cv2.GaussianBlur(noise, (0, 0), generator.uniform(1.5, 6))
    opacity = _draw_oval(generator, generator.uniform(70, 140), generator.uniform(6, 13))
    opacity *= (0.5 + generator.uniform(0.3, 0.6) * grain / grain.std()).clip(0, 1.4)
    return opacity, generator.uniform(20, 90) * generator.uniform((0.2, 1, 0.9), (0.7, 1, 2.0))


def _draw_hot_pixels(generator: Generator) -> tuple[np.ndarray, np.ndarray]:
    opacity = _draw_dots(generator, int(generator.integers(1, 5)), (0, 2), generator.uniform(0.4, 0.9))
    return opacity, generator.choice(_HOT_PIXEL_COLOURS) * generator.uniform(0.7, 2)


def _draw_text(generator: Generator) -> tuple[np.ndarray, np.ndarray]:
    ink = np.zeros((TILE_SIDE, TILE_SIDE), np.uint8)
    text = "".join(generator.choice(list(string.digits * 3 + "..::/- ODSLRID"), generator.integers(2, 18)))
    font, scale = int(generator.integers(0, 4)), np.exp(generator.uniform(np.log(0.4), np.log(1.5)))
    cv2.putText(ink, text, (4, TILE_SIDE // 2), font, scale, 255, int(generator.integers(1, 4)))
    opacity = cv2.GaussianBlur(ink / np.float32(255), (0, 0), generator.uniform(0.5, 1.6))
    return opacity, generator.choice(_TEXT_COLOURS) * generator.uniform(0.5, 1.5) + generator.normal(0, 20, 3)
