"""The working frame: every field at one size, with its lighting and contrast equalised."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from redlesion.domain.lesions import Candidates
from redlesion.imaging.field import Field, find_field
from redlesion.imaging.photograph import Photograph
from redlesion.imaging.truncation import is_truncated

DIAMETER = 1280
"""The field's diameter in the working frame, in pixels."""

_RIM_WIDTH = 7  # pixels excluded at the field's edge, which is blurred and often has glare
_BACKGROUND_DOWNSCALE = 8  # the background is smooth, so it is estimated at reduced size
_LOG_TABLE = np.log(np.arange(256, dtype=np.float32) + 10)  # the offset limits noise in dark channels
_TARGET_SPREAD = 7.0  # grey levels that the green channel's typical deviation is stretched to
_MIN_CONTRAST = 0.008

PREPROCESSING = (
    f"RGB field of {DIAMETER} px; logarithm less its background; green's spread {_TARGET_SPREAD} about 128"
)
"""Describes `Fundus.equalised`. The card of each network that takes it must have the same text."""


@dataclass(frozen=True)
class Frame:
    """Maps the working frame to the original: `original = origin + working * step`.

    Coordinates are continuous x, y; the centre of the first pixel is (0.5, 0.5).
    """

    origin: tuple[float, float]
    step: tuple[float, float]
    shape: tuple[int, int]
    original_shape: tuple[int, int]

    def to_original(self, points: np.ndarray) -> np.ndarray:
        """Map `(..., 2)` points from the working frame to the original's pixels."""
        return np.asarray(points) * self.step + self.origin

    def to_working(self, points: np.ndarray) -> np.ndarray:
        """Map `(..., 2)` points from the original's pixels to the working frame."""
        return (np.asarray(points) - self.origin) / self.step

    def build_candidates(
        self, kinds: np.ndarray, scores: np.ndarray, points: np.ndarray, boxes: np.ndarray, areas: np.ndarray
    ) -> Candidates:
        """Convert detections in the working frame to candidates in the original's pixels.

        Args:
            kinds: `(n,)` lesion kind indices.
            scores: `(n,)` in [0, 1].
            points: `(n, 2)` as x, y.
            boxes: `(n, 4)` as left, top, right, bottom. They are rounded outwards and clipped.
            areas: `(n,)` in working pixels.
        """
        corners = self.to_original(boxes.reshape(-1, 2, 2))
        corners = np.stack([np.floor(corners[:, 0]), np.ceil(corners[:, 1])], axis=1)
        return Candidates(
            kinds.astype(np.uint8),
            scores.astype(np.float64),
            self.to_original(points.reshape(-1, 2)).astype(np.float32),
            corners.clip(0, self.original_shape[::-1]).reshape(-1, 4).astype(np.int32),
            np.ceil(areas * self.step[0] * self.step[1]).astype(np.int32),
        )

    def warp_to_original(self, plane: np.ndarray) -> np.ndarray:
        """Resample a working-frame map to `original_shape`; zero outside the frame."""
        return cv2.warpAffine(plane, self._get_affine_matrix(), self.original_shape[::-1])

    def warp_mask_to_working(self, mask: np.ndarray) -> np.ndarray:
        """Resample a uint8 mask of the original to `shape`; each value is scaled by its coverage."""
        side = max(1, round(self.step[0]) | 1)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(
            cv2.blur(mask, (side, side)), self._get_affine_matrix(), self.shape[::-1], flags=flags
        )

    def _get_affine_matrix(self) -> np.ndarray:
        x, y = self.to_original(np.array([0.5, 0.5])) - 0.5
        return np.array([[self.step[0], 0, x], [0, self.step[1], y]])


@dataclass(frozen=True)
class Fundus:
    """A photograph in the working frame, whose sides are multiples of 32.

    `colour` and `equalised` are `(rows, columns, 3)` uint8 RGB; `equalised` is 128 on plain retina
    and outside the field. `mask` is uint8, 1 inside the field. `resolution` is the field's
    diameter in decoded pixels, before upscaling, up to `DIAMETER`. `is_truncated` is true if a
    constant fill, as from an interrupted copy, replaces part of the field.
    """

    colour: np.ndarray
    mask: np.ndarray
    resolution: float
    field: Field
    frame: Frame
    is_truncated: bool = False

    @cached_property
    def equalised(self) -> np.ndarray:
        return equalise_illumination(self.colour, self.mask)

    @cached_property
    def half(self) -> np.ndarray:
        return _downscale_by_two(self.colour)

    @cached_property
    def quarter(self) -> np.ndarray:
        """RGB at a quarter of the size, with the mask as a fourth channel."""
        return np.dstack([_downscale_by_two(self.half), self.mask[2::4, 2::4]])


def _downscale_by_two(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def normalise_fundus(photograph: Photograph, field: Field | None = None) -> Fundus:
    """Crop `photograph` to its field, and scale the field's diameter to `DIAMETER` pixels.

    Args:
        photograph: The decoded image.
        field: The result of `find_field(photograph)`, if the caller already has it.

    Raises:
        UnreadableError: The image has no field, or has a second retina.
    """
    field = field or find_field(photograph)
    colour, frame = _crop_to_field(photograph, field)
    outline = frame.to_working(field.outline)
    centre = (outline.min(axis=0) + outline.max(axis=0)) / 2
    outline = centre + (outline - centre) * (1 - 2 * _RIM_WIDTH / DIAMETER) - 0.5
    mask = cv2.fillConvexPoly(np.zeros(frame.shape, np.uint8), np.round(outline).astype(np.int32), 1)
    resolution = min(DIAMETER, field.diameter * photograph.pixels.shape[1] / photograph.width)
    return Fundus(colour, mask, resolution, field, frame, is_truncated(photograph))


def equalise_illumination(colour: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Divide out the local background, then stretch to a fixed contrast.

    The background is a Gaussian of 1/30 of the field, taken inside `mask` only. Working in
    logarithms makes the result independent of exposure and white balance, and the stretch makes
    it nearly independent of the tone curve.

    Args:
        colour: `(rows, columns, 3)` uint8 RGB.
        mask: `(rows, columns)` uint8, 1 inside the field.

    Returns:
        `(rows, columns, 3)` uint8; 128 on plain retina and outside `mask`.
    """
    rows, columns = mask.shape
    size = (max(1, columns // _BACKGROUND_DOWNSCALE), max(1, rows // _BACKGROUND_DOWNSCALE))
    logs = cv2.LUT(colour, _LOG_TABLE)
    downscaled = cv2.resize(logs, size, interpolation=cv2.INTER_AREA)
    inside = cv2.resize(mask * 255, size, interpolation=cv2.INTER_AREA) == 255
    weight = inside.astype(np.float32)[..., None]
    sigma = max(rows, columns) / 30 / _BACKGROUND_DOWNSCALE
    coverage = cv2.GaussianBlur(weight, (0, 0), sigma)[..., None]
    background = cv2.GaussianBlur(downscaled * weight, (0, 0), sigma) / np.maximum(coverage, 1e-4)

    green = downscaled[..., 1] - background[..., 1]
    detail = np.abs(green - cv2.GaussianBlur(green * weight[..., 0], (0, 0), 2))[inside]
    contrast = float(np.percentile(detail, 75)) if detail.size else 0.0
    gain = _TARGET_SPREAD / max(contrast, _MIN_CONTRAST)
    background = cv2.resize(background, (columns, rows), interpolation=cv2.INTER_LINEAR)
    stretched = cv2.addWeighted(logs, gain, background, -gain, 128, dtype=cv2.CV_8U)
    return cv2.copyTo(stretched, mask, np.full_like(stretched, 128))


def _crop_to_field(photograph: Photograph, field: Field) -> tuple[np.ndarray, Frame]:
    rows, columns = photograph.pixels.shape[:2]
    reduction = np.array([photograph.width / columns, photograph.height / rows])
    low = np.maximum(np.floor(field.outline.min(axis=0) / reduction), 0).astype(int)
    high = np.minimum(np.ceil(field.outline.max(axis=0) / reduction), (columns, rows)).astype(int)
    size = np.maximum(np.round((high - low) * reduction * DIAMETER / field.diameter), 1).astype(int)

    pixels = photograph.pixels[low[1] : high[1], low[0] : high[0]]
    downscale = pixels.shape[1] / size[0]
    # Area averaging is slow at odd ratios, and only needed where linear sampling would skip pixels.
    interpolation = (
        cv2.INTER_AREA if downscale > 1.6 else cv2.INTER_LINEAR if downscale > 1 else cv2.INTER_CUBIC
    )
    pixels = cv2.resize(pixels, size.tolist(), interpolation=interpolation)
    right, bottom = (-size % 32).tolist()
    pixels = cv2.copyMakeBorder(pixels, 0, bottom, 0, right, cv2.BORDER_CONSTANT)

    origin, step = (low * reduction).tolist(), ((high - low) * reduction / size).tolist()
    shape = (pixels.shape[0], pixels.shape[1])
    return pixels, Frame(tuple(origin), tuple(step), shape, (photograph.height, photograph.width))
