"""Simulated views of a real retina: another ordinary one, and the kinds that get no grade.

Each simulator takes a square RGB picture whose field fills it, black outside the field.
"""

from contextlib import suppress

import cv2
import numpy as np

from redlesion.image_model.outputs import View
from redlesion.image_model.thumbnail import create_thumbnail
from redlesion.imaging.fundus import Fundus, normalise_fundus
from redlesion.imaging.photograph import Photograph, UnreadableError
from redlesion.training.augmentation.non_fundus import generate_non_fundus_image

_SIDE = 448


def simulate_view(fundus: Fundus, generator: np.random.Generator) -> tuple[View, Fundus]:
    """Return a random kind of view, and a simulated picture of that kind made from `fundus`."""
    choices = (
        (0.16, View.ORDINARY, _simulate_ordinary),
        (0.26, View.WIDE, _simulate_wide),
        (0.14, View.NARROW, _simulate_narrow),
        (0.07, View.STITCHED, _simulate_stitched),
        (0.06, View.PROCESSED, _simulate_processed),
        (0.06, View.PROCESSED, _simulate_annotated),
        (0.04, View.NO_RETINA, _simulate_screenshot),
        (0.21, View.NO_RETINA, _simulate_non_fundus),
    )
    retina = create_thumbnail(fundus, _SIDE)[0]
    while True:
        _, view, simulate = choices[generator.choice(len(choices), p=[choice[0] for choice in choices])]
        with suppress(UnreadableError):  # no field is found in some, so the network never sees them
            return view, normalise_fundus(
                Photograph.from_pixels(np.ascontiguousarray(simulate(retina, generator)))
            )


def _simulate_non_fundus(retina: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    picture = generate_non_fundus_image(generator, _SIDE, retina)
    if generator.random() < 0.6:
        return picture[: generator.integers(_SIDE // 2, _SIDE + 1)]
    return _apply_aperture(picture, _draw_aperture(_SIDE, generator))


def _simulate_annotated(retina: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """With coloured rings and boxes drawn on it, as a viewer shows its marks."""
    picture, colours = retina.copy(), generator.choice([0, 110, 255], (3, 3), p=(0.25, 0.25, 0.5)).tolist()
    for x, y in generator.integers(_SIDE // 6, _SIDE * 5 // 6, (generator.integers(15, 150), 2)).tolist():
        radius, colour = int(generator.integers(2, 10)), colours[generator.integers(3)]
        if generator.random() < 0.7:
            cv2.circle(picture, (x, y), radius, colour, 1, cv2.LINE_AA)
        else:
            cv2.rectangle(picture, (x - radius, y - radius), (x + radius, y + radius), colour)
    return picture


def _simulate_screenshot(retina: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """An annotated retina in a window, beside another picture."""
    screen = cv2.resize(generate_non_fundus_image(generator, _SIDE, retina), (_SIDE * 2, _SIDE * 5 // 4))
    top, left = generator.integers(0, (_SIDE // 4, _SIDE))
    screen[top : top + _SIDE, left : left + _SIDE] = np.maximum(
        _simulate_annotated(retina, generator), int(generator.integers(0, 40))
    )
    return screen


def _simulate_ordinary(retina: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """A field of up to 60°, made as a wide one is, so that only the scale tells the two apart."""
    return _apply_aperture(
        _widen(retina, generator.uniform(1, 1.3), generator), _draw_aperture(len(retina), generator)
    )


def _widen(retina: np.ndarray, shrink: float, generator: np.random.Generator) -> np.ndarray:
    side = len(retina)
    y, x = np.indices((side, side), np.float32) * 2 / side - 1
    radius = np.hypot(x, y) + 1e-6
    pole = _warp_to(cv2.GaussianBlur(retina, (0, 0), 0.8), np.full(2, side / 2), 0, 1 / shrink)
    opacity = (
        ((0.8 - radius * shrink) * 6).clip(0, 1)[..., None]
        * cv2.erode(pole[..., 0], np.ones((9, 9)))[..., None].clip(0, 20)
        / 20
    )
    picture = (pole * opacity + _extend_periphery(retina, shrink, generator) * (1 - opacity)).astype(
        np.float32
    )
    return picture * np.exp(generator.uniform(-1.5, 0.2) * radius**2 * min(1, shrink / 2))[..., None]


def _simulate_wide(retina: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Ultra-wide or an infant's: the whole usual field is a small part of it."""
    side, picture = len(retina), _widen(retina, generator.uniform(1.8, 4.2), generator)
    y, x = np.indices((side, side), np.float32) * 2 / side - 1
    if generator.random() < 0.5:  # an infant's vessels are thin, so they barely show
        picture = cv2.GaussianBlur(picture, (0, 0), generator.uniform(0.5, 2))
    if generator.random() < 0.4:  # a scanning laser has red and green alone, and sees lids and lashes
        picture = picture[..., :2] @ np.array([[0.6, 0.1, 0], [0.3, generator.uniform(0.8, 1.5), 0.05]])
        picture[np.abs(y) > generator.uniform(0.5, 0.8) - 0.3 * x**2] = generator.uniform(0, 1) * np.array(
            [190, 180, 20]
        )
        picture = np.ascontiguousarray(picture, np.float32)
        for root in generator.uniform((0, 0.05), (1, 0.25), (generator.integers(0, 40), 2)):
            ends = (
                np.abs(
                    np.array([0, generator.integers(2)]) - [root, root + generator.normal((0, 0.15), 0.05)]
                )
                * side
            )
            start, end = ends.astype(int).tolist()
            cv2.line(picture, start, end, (generator.uniform(0, 40),) * 2, int(generator.integers(2, 6)))
    return _apply_aperture(picture, _draw_aperture(side, generator))


def _simulate_narrow(retina: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """A quarter of the usual field's area, or less."""
    side, aperture = len(retina), _draw_aperture(len(retina), generator, borderless=0.5)
    zoom = np.sqrt(aperture.mean() / (np.pi / 4) / generator.uniform(0.07, 0.25))
    centre = side / 2 + generator.uniform(-1, 1, 2) * side * np.array([0.42, 0.25]) * (1 - 1 / zoom)
    return _apply_aperture(_warp_to(retina, centre, generator.normal(0, 10), zoom), aperture)


def _simulate_stitched(retina: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Several overlapping fields in one picture."""
    side, count = len(retina), int(generator.integers(3, 9))
    small, start = generator.uniform(0.42, 0.58), generator.uniform(0, 2 * np.pi)
    picture = np.zeros(retina.shape, np.float32)
    for angle in (*(start + np.arange(count) * 2 * np.pi / max(count, 4)), None):
        offset = (
            0 if angle is None else np.array([np.cos(angle), np.sin(angle)]) * (1 - small) / small * side / 2
        )
        field = _warp_to(retina, side / 2 - np.zeros(2) - offset, 0, small).astype(np.float32)
        cover = cv2.erode((field[..., 0] > 12).astype(np.float32), np.ones((7, 7)))
        cover = cv2.GaussianBlur(cover, (0, 0), generator.uniform(0.5, 3))[..., None]
        picture += (field * generator.uniform(0.8, 1.15) - picture) * cover
    return picture.clip(0, 255).astype(np.uint8)


def _simulate_processed(retina: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """With its background subtracted, or each channel equalised hard."""
    side, inside = len(retina), retina.max(axis=2) > 8
    if generator.random() < 0.3:
        equaliser = cv2.createCLAHE(generator.uniform(10, 40), (8, 8))
        return _apply_aperture(np.dstack([equaliser.apply(plane) for plane in cv2.split(retina)]), inside)
    gain, background = (
        generator.uniform(3, 6),
        cv2.GaussianBlur(retina, (0, 0), side / generator.uniform(25, 90)),
    )
    flat = cv2.addWeighted(retina, gain, background, -gain, 128)
    flat[cv2.erode(inside.view(np.uint8), np.ones((generator.integers(1, side // 16),) * 2)) == 0] = (
        generator.choice([0, 128])
    )
    return flat


def _extend_periphery(retina: np.ndarray, shrink: float, generator: np.random.Generator) -> np.ndarray:
    """More retina than there is, without a second disc: its vessels run straight out, or go on branching."""
    side = len(retina)
    brightest = np.percentile(retina[side // 4 : -side // 4 : 4, side // 4 : -side // 4 : 4], 85, axis=(0, 1))
    plain = np.minimum(cv2.GaussianBlur(retina, (0, 0), 0.8), brightest.astype(np.uint8))
    if generator.random() < 0.3:
        coordinates = np.indices((side, side), np.float32)[::-1] * 2 / side - 1
        radius = np.hypot(*coordinates) + 1e-6
        coordinates = (coordinates * 0.78 * np.tanh(radius * shrink / 0.8) / radius + 1) * side / 2
        x, y = coordinates.astype(np.float32)
        return cv2.remap(plain, x, y, cv2.INTER_LINEAR)
    tile = plain[side // 5 : -side // 5, side // 5 : -side // 5]
    displacements = [
        cv2.resize(generator.normal(0, side / 12, (4, 4)), (side, side), interpolation=cv2.INTER_CUBIC)
        for _ in "xy"
    ]
    coordinates = (
        np.indices((side, side))[:: generator.choice([-1, 1])] * shrink * generator.uniform(0.4, 1)
        + displacements
    )
    x, y = coordinates.astype(np.float32)
    return cv2.remap(tile, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def _warp_to(retina: np.ndarray, centre: np.ndarray, degrees: float, zoom: float) -> np.ndarray:
    matrix = cv2.getRotationMatrix2D(centre.tolist(), degrees, zoom)
    matrix[:, 2] += len(retina) / 2 - centre
    return cv2.warpAffine(np.ascontiguousarray(retina), matrix, retina.shape[1::-1])


def _compute_radii(side: int) -> np.ndarray:
    return np.hypot(*(np.indices((side, side), np.float32) * 2 / side - 1))


def _draw_aperture(side: int, generator: np.random.Generator, borderless: float = 0.1) -> np.ndarray:
    """Round, cut at the top or bottom, or with no border at all."""
    y, x = np.indices((side, side), np.float32) * 2 / side - 1
    if generator.random() < borderless:
        angle = generator.uniform(0.6, 0.85)
        return (np.abs(x) < np.cos(angle)) & (np.abs(y) < np.sin(angle))
    top, bottom = np.where(generator.random(2) < 0.45, generator.uniform(0.72, 0.95), 1)
    return (_compute_radii(side) < 0.99) & (y > -top) & (y < bottom)


def _apply_aperture(picture: np.ndarray, aperture: np.ndarray) -> np.ndarray:
    return picture.clip(0, 255).astype(np.uint8) * aperture[..., None]
