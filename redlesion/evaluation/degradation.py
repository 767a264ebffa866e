"""Simulated acquisition faults, for measuring robustness. Coordinates stay those of the original."""

from dataclasses import dataclass

import cv2
import numpy as np

from redlesion.imaging.field import Field, find_field
from redlesion.imaging.photograph import Photograph
from redlesion.metrics.detection import TOLERANCE

FAULT_STRENGTHS = {"dark": (0.3, 0.12, 0.05), "blurred": (0.002, 0.004, 0.008), "hazy": (0.6, 0.8, 0.92)}
"""The exposure factor, the Gaussian σ as a fraction of the field's diameter, and the haze's opacity."""


@dataclass(frozen=True)
class Degradation:
    """A key of `FAULT_STRENGTHS` with its strength, or "downscaled" with the field's width in pixels."""

    fault: str
    strength: float
    downscaled_jpeg_quality: int = 60

    def apply(self, photograph: Photograph, field: Field | None = None) -> Photograph:
        field = field or find_field(photograph)
        if self.fault == "downscaled":
            return recompress(photograph, field, self.strength, self.downscaled_jpeg_quality)
        return apply_fault(photograph, field, self.fault, self.strength)


def recompress(photograph: Photograph, field: Field, width: float, quality: int) -> Photograph:
    """Round-trip through a JPEG of `quality` whose field is at most `width` pixels wide."""
    pixels = photograph.pixels
    scale = min(1.0, width / field.width * photograph.width / pixels.shape[1])
    pixels = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    _, data = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])
    return Photograph(
        np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR_RGB)), photograph.width, photograph.height
    )


def apply_fault(photograph: Photograph, field: Field, fault: str, strength: float) -> Photograph:
    """Apply one of the faults in `FAULT_STRENGTHS`, then sensor noise and JPEG compression."""
    pixels = photograph.pixels
    scale = pixels.shape[1] / photograph.width
    field_mask = cv2.fillConvexPoly(
        np.zeros(pixels.shape[:2], np.uint8), (field.outline * scale).astype(np.int32), 1
    )
    if fault == "dark":
        image = pixels * np.float32(strength)
    elif fault == "blurred":
        image = cv2.GaussianBlur(pixels, (0, 0), strength * field.diameter * scale).astype(np.float32)
    elif fault == "hazy":
        haze = (0.5 * np.array(cv2.mean(pixels, field_mask)[:3]) + 90).astype(np.float32)
        image = pixels + (haze - pixels) * np.float32(strength)
    else:
        raise ValueError(f"fault must be one of {', '.join(FAULT_STRENGTHS)}, got {fault!r}")
    image += np.random.default_rng(0).standard_normal((*field_mask.shape, 1), np.float32)
    degraded = cv2.copyTo(image.clip(0, 255).round().astype(np.uint8), field_mask)
    return recompress(Photograph(degraded, photograph.width, photograph.height), field, np.inf, 90)


def add_text_and_hot_pixels(
    photograph: Photograph, generator: np.random.Generator
) -> tuple[Photograph, np.ndarray, np.ndarray]:
    """Draw a date stamp and five hot pixels inside the field.

    Returns:
        The photograph, and boolean masks of the text and of the hot pixels, dilated by the hit tolerance.
    """
    field, size = find_field(photograph), (photograph.width, photograph.height)
    pixels, centre = cv2.resize(photograph.pixels, size), field.outline.mean(axis=0)
    text, hot_pixels = np.zeros((2, *pixels.shape[:2]), np.uint8)
    radius = int(field.diameter > 1000)
    origin = (centre + generator.uniform((-0.3, -0.3), (0.05, 0.3)) * field.diameter).astype(int).tolist()
    cv2.putText(
        text, "2026-03-24 10:15 OD", origin, cv2.FONT_HERSHEY_SIMPLEX, field.diameter / 1400, 255, 1 + radius
    )
    for point in (centre + generator.uniform(-0.3, 0.3, (5, 2)) * field.diameter).astype(int).tolist():
        cv2.circle(hot_pixels, point, radius, 255, cv2.FILLED)
    colours = np.array([(255, 255, 255), (80, 255, 60), (255, 255, 0), (255, 30, 30)])
    for alpha in (text, hot_pixels):
        pixels = (pixels + (generator.choice(colours) - pixels) * (alpha[..., None] / 255)).astype(np.uint8)
    kernel = np.ones((2 * round(field.diameter * TOLERANCE) + 1,) * 2)
    result = recompress(Photograph.from_pixels(pixels), field, np.inf, 92)
    return result, cv2.dilate(text, kernel) > 0, cv2.dilate(hot_pixels, kernel) > 0
