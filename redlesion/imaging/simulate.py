"""Simulated diabetic eyes, for the demonstration and for tests. They show no real patient's disease.

Lesions are painted on scikit-image's public-domain photograph of a healthy left eye (Mikael
Häggström, CC0). Sizes are in its pixels, of about 10 µm.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache

import cv2
import numpy as np
from numpy.random import Generator

from redlesion.domain.grades import Eye, Grade
from redlesion.domain.lesions import KINDS, Lesion, LesionKind

_SIDE = 1411
_CENTRE, _RADIUS = np.array([705.0, 705.0]), 690
_DISC, _FOVEA, _DISC_DIAMETER = np.array([225.0, 640.0]), np.array([705.0, 700.0]), 200
_PIGMENT_SPOTS = (
    *((311, 590, 9), (316, 606, 9), (319, 624, 11), (321, 644, 11), (333, 652, 10), (318, 668, 10)),
    *((295, 722, 14), (280, 740, 17), (331, 761, 12), (263, 1081, 13)),
)
_PATCH_RADIUS = 48  # of the square patch on which each lesion is painted
_Y, _X = np.mgrid[-_PATCH_RADIUS : _PATCH_RADIUS + 1, -_PATCH_RADIUS : _PATCH_RADIUS + 1].astype(np.float32)

_TYPICAL_LESION_COUNTS = {
    Grade.NONE: (0, 0, 0, 0),
    Grade.MILD: (4, 0, 0, 0),
    Grade.MODERATE: (18, 9, 30, 1),
    Grade.SEVERE: (55, 110, 70, 6),
    Grade.PROLIFERATIVE: (80, 190, 130, 10),
}


@dataclass(frozen=True)
class SimulatedPhotograph:
    """RGB `pixels`, 1411 square, and the lesions that were painted on them."""

    pixels: np.ndarray
    lesions: list[Lesion]

    def jpeg(self) -> bytes:
        options = [cv2.IMWRITE_JPEG_QUALITY, 95]
        return cv2.imencode(".jpg", cv2.cvtColor(self.pixels, cv2.COLOR_RGB2BGR), options)[1].tobytes()


def simulate_grade(
    grade: int, seed: int = 0, *, eye: Eye = Eye.LEFT, visit: int = 0, new_vessels: bool = False
) -> SimulatedPhotograph:
    """Simulate an eye with the lesion counts typical of `grade`, 0 to 4."""
    microaneurysms, haemorrhages, hard_exudates, soft_exudates = _TYPICAL_LESION_COUNTS[Grade(grade)]
    return photograph(
        seed,
        microaneurysms=microaneurysms,
        haemorrhages=haemorrhages,
        hard_exudates=hard_exudates,
        soft_exudates=soft_exudates,
        macular=grade >= Grade.SEVERE,
        eye=eye,
        visit=visit,
        new_vessels=new_vessels,
    )


def photograph(
    seed: int = 0,
    *,
    microaneurysms: int = 0,
    haemorrhages: int = 0,
    hard_exudates: int = 0,
    soft_exudates: int = 0,
    macular: bool = False,
    eye: Eye = Eye.LEFT,
    visit: int = 0,
    cataract: bool = False,
    new_vessels: bool = False,
) -> SimulatedPhotograph:
    """Simulate one photograph of the eye identified by `seed` and `eye`.

    Larger counts keep the same lesions and add others. `visit` seeds a small rotation, translation
    and illumination change. With `macular`, a third of the hard exudates move near the fovea.
    A `cataract` makes it ungradable. `new_vessels` are drawn on the disc, and are not in `lesions`.
    """
    identity = (seed, int(eye is Eye.RIGHT))
    retina: np.ndarray = _create_healthy_retina(identity).astype(np.float32)
    outlines = []
    for kind_index, count in enumerate((microaneurysms, haemorrhages, hard_exudates, soft_exudates)):
        for index in range(count):
            kind, rng = KINDS[kind_index], np.random.default_rng([*identity, kind_index, index])
            if kind is LesionKind.HARD_EXUDATE:
                position = _sample_exudate_position(rng, identity, index, macular)
            else:
                position = _sample_position(rng, 130, 480 if kind is LesionKind.SOFT_EXUDATE else 600)
            outlines.append((kind, _paint_patch(retina, position, *_PATCH_FACTORIES[kind](rng, position))))
    if new_vessels:
        _paint_new_vessels(retina, np.random.default_rng([*identity, len(KINDS) + 3]))

    rng = np.random.default_rng([*identity, len(KINDS), visit])
    transform: np.ndarray = cv2.getRotationMatrix2D(_CENTRE.tolist(), rng.uniform(-4, 4), 1.05)
    transform[:, 2] += rng.uniform(-16, 16, 2)
    if eye is Eye.RIGHT:
        transform[0] = np.array([0, 0, _SIDE - 1]) - transform[0]
    retina = cv2.warpAffine(retina, transform, (_SIDE, _SIDE), flags=cv2.INTER_CUBIC)
    if cataract:  # scattered light blurs the retina and lowers its contrast
        retina = 0.5 * cv2.GaussianBlur(retina, (0, 0), 9) + np.array([80, 50, 28], np.float32)
    return SimulatedPhotograph(
        _simulate_exposure(retina, rng), [_build_lesion(kind, points, transform) for kind, points in outlines]
    )


@cache
def _load_base_image() -> np.ndarray:
    """Load the photograph and remove its specks and pigment, so that it has no lesion-like spots."""
    from skimage.data import retina

    pigment = np.zeros((_SIDE, _SIDE), np.uint8)
    for x, y, radius in _PIGMENT_SPOTS:
        cv2.circle(pigment, (x, y), radius, 1, cv2.FILLED)
    pixels = cv2.inpaint(retina(), pigment, 5, cv2.INPAINT_TELEA)

    # A speck responds to a linear top-hat at every angle; a vessel does not along its own direction.
    green = cv2.GaussianBlur(pixels[..., 1], (0, 0), 1)
    ends = np.round(9 * np.exp(1j * np.pi * np.arange(8) / 8)).view(float).reshape(-1, 2).astype(int)
    lines = [cv2.line(np.zeros((19, 19), np.uint8), 9 - end, 9 + end, 1) for end in ends]
    dark = np.min([cv2.morphologyEx(green, cv2.MORPH_BLACKHAT, line) for line in lines], axis=0)
    bright = np.min([cv2.morphologyEx(green, cv2.MORPH_TOPHAT, line) for line in lines], axis=0)
    excess = np.maximum(dark - np.float32(1.5), 0) - np.maximum(bright - np.float32(1.5), 0)
    excess = cv2.GaussianBlur(excess, (0, 0), 0.8)[..., None] * np.array([1.0, 1.4, 0.8], np.float32)
    return np.clip(pixels + excess + 0.5, 0, 255).astype(np.uint8)


@lru_cache(maxsize=4)
def _create_healthy_retina(identity: tuple[int, int]) -> np.ndarray:
    """Apply an elastic warp and a colour change to the base image, so that no two eyes match."""
    rng = np.random.default_rng(identity)
    y, x = np.mgrid[:_SIDE, :_SIDE].astype(np.float32)
    displacements = rng.normal(0, 20, (9, 9, 2)).astype(np.float32)
    displacements[3:6, :3] *= 0.2  # the disc stays round
    displacements[3:6, 3:6] *= 0.4  # the fovea stays in position
    displacement = cv2.resize(displacements, (_SIDE, _SIDE), interpolation=cv2.INTER_CUBIC)
    fade = np.clip((_RADIUS - np.hypot(x - 705, y - 705)) / 200, 0, 1)
    warped = cv2.remap(
        _load_base_image(), x + displacement[..., 0] * fade, y + displacement[..., 1] * fade, cv2.INTER_CUBIC
    )
    pigment = rng.uniform((1, 0.98, 0.65), (1, 1.1, 0.9)) * rng.uniform(0.8, 0.95)
    return cv2.transform(warped, np.diag(pigment))


def _simulate_exposure(retina: np.ndarray, rng: Generator) -> np.ndarray:
    """Apply uneven illumination, sensor noise and a circular aperture."""
    illumination = rng.normal(1, 0.03, (3, 3, 1)) * rng.normal(1, 0.015, 3)
    retina *= cv2.resize(illumination.astype(np.float32), (_SIDE, _SIDE), interpolation=cv2.INTER_CUBIC)
    retina += 0.9 * rng.standard_normal((_SIDE, _SIDE, 1), np.float32)
    aperture = cv2.circle(np.zeros((_SIDE, _SIDE), np.uint8), (705, 705), _RADIUS, 1, cv2.FILLED)
    return cv2.copyTo(cv2.convertScaleAbs(retina), aperture)


def _sample_position(rng: Generator, min_distance: float, max_distance: float) -> np.ndarray:
    """Sample a point outside the disc, between `min_distance` and `max_distance` from the fovea."""
    while True:
        point = _FOVEA + _sample_direction(rng) * np.sqrt(rng.uniform(min_distance**2, max_distance**2))
        if np.hypot(*(point - _DISC)) > 0.8 * _DISC_DIAMETER:
            return point


def _sample_direction(rng: Generator) -> np.ndarray:
    angle = rng.uniform(0, 2 * np.pi)
    return np.array([np.cos(angle), np.sin(angle)])


def _sample_exudate_position(
    rng: Generator, identity: tuple[int, int], index: int, macular: bool
) -> np.ndarray:
    """Sample a circinate pattern: 30 exudates in each ring around a leak, in clusters of 5."""
    ring = np.random.default_rng([*identity, len(KINDS) + 1, index // 30])
    leak = _sample_position(ring, 370, 450)
    if macular and index // 5 % 3 == 0:
        leak = _sample_position(np.random.default_rng(identity), 100, 120)
    clump = np.random.default_rng([*identity, len(KINDS) + 2, index // 5])
    return leak + _sample_direction(clump) * clump.uniform(35, 75) + rng.normal(0, 11, 2).clip(-25, 25)


def _sample_smooth_noise(rng: Generator, sigma: float) -> np.ndarray:
    noise = cv2.GaussianBlur(rng.standard_normal(_X.shape, np.float32), (0, 0), sigma)
    return (noise - noise.mean()) / noise.std()


def _sample_blob(
    rng: Generator, length: float, width: float, angle: float, irregularity: float
) -> np.ndarray:
    """Return about 1 at the centre and 0 at the edge of an irregular ellipse with these semi-axes."""
    along, across = _X * np.cos(angle) + _Y * np.sin(angle), _Y * np.cos(angle) - _X * np.sin(angle)
    roughness = _sample_smooth_noise(rng, max(1.2, width / 2.5)) + 0.5 * _sample_smooth_noise(rng, 1.3)
    return 1 - np.hypot(along / length, across / width) * np.exp(irregularity * roughness.clip(-2, 2))


def _get_nerve_fibre_angle(position: np.ndarray) -> float:
    """Return the direction in radians: away from the disc, arching around the macula."""
    return float(np.angle(complex(*(position - _DISC)) / (complex(*(_FOVEA - position)) + 300).conjugate()))


LesionPatch = tuple[np.ndarray, tuple[float, float, float]]
"""A patch's opacity from 0 to 1, and the logarithm of what it multiplies red, green and blue by."""


def _create_microaneurysm(rng: Generator, position: np.ndarray) -> LesionPatch:
    radius = rng.uniform(2.4, 4.2)
    body = _sample_blob(rng, radius * rng.uniform(1, 1.2), radius, rng.uniform(0, np.pi), 0.04)
    opacity = cv2.GaussianBlur(np.clip(3 * body, 0, 1), (0, 0), 1.0)
    return opacity * rng.uniform(0.75, 1), (-0.12, -0.48, -0.3)


def _create_haemorrhage(rng: Generator, position: np.ndarray) -> LesionPatch:
    """Mostly dots and blots; a fifth are flames, which follow the nerve fibres."""
    if rng.random() < 0.2:
        body = _sample_blob(
            rng, rng.uniform(15, 28), rng.uniform(5, 8), _get_nerve_fibre_angle(position), 0.22
        )
    else:
        width = 5.5 + min(rng.exponential(4), 13)
        body = _sample_blob(rng, width * rng.uniform(1, 1.5), width, rng.uniform(0, np.pi), 0.26)
    opacity = np.clip(2 * body, 0, 1) * (0.85 + 0.11 * _sample_smooth_noise(rng, 2))
    return cv2.GaussianBlur(opacity, (0, 0), 1.4) * rng.uniform(0.7, 1), (-0.18, -0.72, -0.45)


def _create_hard_exudate(rng: Generator, position: np.ndarray) -> LesionPatch:
    width = 2.2 + min(rng.exponential(1.8), 6)
    body = _sample_blob(rng, width * rng.uniform(1, 1.8), width, rng.uniform(0, np.pi), 0.24)
    opacity = cv2.GaussianBlur(
        np.clip(2.5 * body, 0, 1) * (0.85 + 0.12 * _sample_smooth_noise(rng, 1.2)), (0, 0), 0.9
    )
    return opacity * rng.uniform(0.6, 1), (0.14, 0.66, 0.3)


def _create_soft_exudate(rng: Generator, position: np.ndarray) -> LesionPatch:
    body = _sample_blob(rng, rng.uniform(21, 29), rng.uniform(14, 19), _get_nerve_fibre_angle(position), 0.2)
    opacity = np.clip(1.9 * body, 0, 1) * (0.85 + 0.12 * _sample_smooth_noise(rng, 2.5))
    return cv2.GaussianBlur(opacity, (0, 0), 2.6) * rng.uniform(0.8, 1), (0.07, 0.47, 0.66)


_PATCH_FACTORIES: dict[LesionKind, Callable[[Generator, np.ndarray], LesionPatch]] = dict(
    zip(
        KINDS,
        (_create_microaneurysm, _create_haemorrhage, _create_hard_exudate, _create_soft_exudate),
        strict=True,
    )
)


def _paint_patch(
    retina: np.ndarray, position: np.ndarray, opacity: np.ndarray, tint: tuple[float, ...]
) -> np.ndarray:
    """Paint in place. Returns the lesion's pixels, `(n, 2)` as x, y."""
    left, top = np.round(position).astype(int) - _PATCH_RADIUS
    patch = retina[top : top + len(_X), left : left + len(_X)]
    background = np.median(patch[::4, ::4], axis=(0, 1))
    patch += opacity[..., None] * (background * np.exp(tint) - patch)
    return np.argwhere(opacity > 0.25 * opacity.max())[:, ::-1] + (left, top)


def _paint_new_vessels(retina: np.ndarray, rng: Generator) -> None:
    """Paint random-walk vessels over the disc, in place."""
    opacity = np.zeros((_SIDE, _SIDE), np.uint8)
    for _ in range(40):
        headings = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.45, 45).cumsum()
        steps = 3 * np.stack([np.cos(headings), np.sin(headings)], axis=1)
        path = _DISC + rng.normal(0, 22, 2) + steps.cumsum(axis=0)
        cv2.polylines(opacity, [path.round().astype(np.int32)], False, 255, 1, cv2.LINE_AA)
    tint = np.array([-0.2, -1.1, -0.9], np.float32)
    retina *= np.exp(cv2.GaussianBlur(opacity, (0, 0), 1)[..., None] * tint / 255)


def _build_lesion(kind: LesionKind, points: np.ndarray, transform: np.ndarray) -> Lesion:
    points = points @ transform[:, :2].T + transform[:, 2] + 0.5
    x, y = points[np.hypot(*(points - points.mean(axis=0)).T).argmin()].tolist()
    (left, top), (right, bottom) = np.floor(points.min(axis=0)), np.ceil(points.max(axis=0))
    area = round(len(points) * abs(np.linalg.det(transform[:, :2])))
    return Lesion(kind, 1.0, x, y, (int(left), int(top), int(right), int(bottom)), area)
