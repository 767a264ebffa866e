"""Simulated pictures that are not of a retina, to teach the gate what to refuse.

scikit-image's sample pictures are kept for testing the gate, so none is used here.
"""

import string
from functools import cache

import cv2
import numpy as np
from sklearn.datasets import load_sample_images


def generate_non_fundus_image(generator: np.random.Generator, side: int, retina: np.ndarray) -> np.ndarray:
    """`(side, side, 3)` uint8. Half are in a retina's colours, so that colour alone cannot tell."""
    if generator.random() < 0.08:
        return _shuffle_tiles(generator, retina)
    if generator.random() < 0.08:
        return _draw_thickness_map(generator, retina)
    painters = (
        _draw_shapes,
        _draw_shapes,
        _draw_clouds,
        _draw_page,
        _draw_outer_eye,
        _draw_outer_eye,
        _crop_sample_image,
        _crop_sample_image,
        _draw_sky,
    )
    picture: np.ndarray = painters[generator.integers(len(painters))](generator, side).astype(np.float32)
    if generator.random() < 0.4:
        picture = picture * generator.uniform(0.4, 1) + _draw_clouds(generator, side) * generator.uniform(
            0, 0.5
        )
    if generator.random() < 0.35:
        picture = picture * generator.uniform((0.9, 0.35, 0.1), (1.3, 0.75, 0.5))
    picture = cv2.GaussianBlur(picture, (0, 0), generator.uniform(0.3, 1.2))
    return (
        (picture + generator.normal(0, generator.uniform(0, 4), picture.shape)).clip(0, 255).astype(np.uint8)
    )


def _draw_colour(
    generator: np.random.Generator, base: np.ndarray | float = 128, spread: float = 70
) -> list[float]:
    return (
        (base + generator.normal(0, spread * 0.8) + generator.normal(0, spread / 2, 3)).clip(0, 255).tolist()
    )


def _draw_clouds(generator: np.random.Generator, side: int) -> np.ndarray:
    slope = generator.uniform(-0.4, 1.0)
    total = np.zeros((side, side, 3), np.float32)
    for cells in (3, 8, 24, 64, side):
        layer = generator.standard_normal((cells, cells, 1)) + generator.normal(
            0, generator.random(), (cells, cells, 3)
        )
        total += (
            cv2.resize(layer.astype(np.float32), (side, side), interpolation=cv2.INTER_CUBIC) / cells**slope
        )
    return (total / total.std() * generator.uniform(15, 70) + _draw_colour(generator, spread=35)).clip(0, 255)


def _draw_shapes(generator: np.random.Generator, side: int) -> np.ndarray:
    """Overlapping shapes of every size, which have the statistics of everyday scenes."""
    picture = np.ascontiguousarray(_draw_clouds(generator, side), np.uint8)
    base, spread = np.array(_draw_colour(generator, spread=40)), generator.uniform(15, 80)
    for size in np.sort(side * 0.4 * generator.random(generator.integers(3, 150)) ** 3 + 2)[::-1]:
        centre, colour = generator.uniform(0, side, 2), _draw_colour(generator, base, spread)
        if generator.random() < 0.5:
            axes = (int(size), int(size * generator.uniform(0.2, 1)) + 1)
            cv2.ellipse(
                picture, centre.astype(int).tolist(), axes, generator.uniform(0, 180), 0, 360, colour, -1
            )
        else:
            cv2.fillPoly(picture, [(centre + generator.normal(0, size, (4, 2))).astype(np.int32)], colour)
    return picture


def _draw_sky(generator: np.random.Generator, side: int) -> np.ndarray:
    picture = np.ascontiguousarray(_draw_clouds(generator, side) * generator.uniform(0.03, 0.6), np.uint8)
    for x, y in generator.integers(0, side, (generator.integers(1, 200), 2)).tolist():
        cv2.circle(picture, (x, y), int(generator.pareto(1.5)) % 40, _draw_colour(generator, 200, 40), -1)
    return picture


def _draw_page(generator: np.random.Generator, side: int) -> np.ndarray:
    picture = np.full((side, side, 3), _draw_colour(generator, generator.choice([25, 235]), 15), np.uint8)
    for x0, y0, x1, y1 in generator.integers(0, side, (generator.integers(0, 9), 4)).tolist():
        cv2.rectangle(picture, (x0, y0), (x1, y1), _draw_colour(generator), int(generator.choice([-1, 1])))
    scale, ink = generator.uniform(0.2, 0.8), _draw_colour(generator, 255 - picture[0, 0].astype(float), 20)
    for y in range(10, side, int(30 * scale * generator.uniform(1, 3))):
        text = "".join(generator.choice(list(string.ascii_letters + " " * 10), generator.integers(3, 40)))
        cv2.putText(picture, text, (int(generator.integers(0, 40)), y), cv2.FONT_HERSHEY_SIMPLEX, scale, ink)
    return picture


def _draw_outer_eye(generator: np.random.Generator, side: int) -> np.ndarray:
    skin = generator.uniform(0.35, 1.1) * np.array(_draw_colour(generator, np.array([215, 155, 125]), 15))
    picture = np.ascontiguousarray(
        (skin + (_draw_clouds(generator, side) - 128) * 0.3).clip(0, 255), np.uint8
    )
    x, y = (side * generator.uniform(0.38, 0.62, 2)).astype(int).tolist()
    width = side * generator.uniform(0.3, 0.8)
    height, iris = width * generator.uniform(0.35, 0.7), width * generator.uniform(0.35, 0.55)
    ball = np.full_like(picture, _draw_colour(generator, np.array([215, 200, 190]), 20))
    for start in generator.uniform(0, side, (generator.integers(0, 14), 1, 2)):
        vessel = (start + generator.normal(0, 5, (12, 2)).cumsum(axis=0)).astype(np.int32)
        cv2.polylines(ball, [vessel], False, (190, 90, 80))
    colour = np.array(_draw_colour(generator, np.array([95, 70, 55]), 40))
    cv2.circle(ball, (x, y), int(iris), colour.tolist(), -1)
    for angle in generator.uniform(0, 2 * np.pi, 90):
        end = (int(x + 0.9 * iris * np.cos(angle)), int(y + 0.9 * iris * np.sin(angle)))
        cv2.line(ball, (x, y), end, _draw_colour(generator, colour, 14))
    pupil = (8, 6, 6) if generator.random() < 0.5 else _draw_colour(generator, np.array([215, 90, 35]), 20)
    cv2.circle(ball, (x, y), int(iris * generator.uniform(0.25, 0.8)), pupil, -1)
    cv2.circle(
        ball, (x + int(generator.normal(0, 8)), y - 5), int(generator.integers(2, 7)), (255, 255, 255), -1
    )
    lids = cv2.ellipse(np.zeros((side, side), np.uint8), (x, y), (int(width), int(height)), 0, 0, 360, 1, -1)
    picture[lids > 0] = ball[lids > 0]
    for angle in generator.uniform(0, 2 * np.pi, generator.integers(0, 90)):
        root = np.array([x + width * np.cos(angle), y + height * np.sin(angle)])
        tip = root + (root - (x, y)) * 0.25 + generator.normal(0, 4, 2)
        cv2.line(picture, root.astype(int).tolist(), tip.astype(int).tolist(), (30, 20, 15))
    return picture


@cache
def _load_sample_images() -> list[np.ndarray]:
    return load_sample_images().images


def _crop_sample_image(generator: np.random.Generator, side: int) -> np.ndarray:
    """Part of one of scikit-learn's two sample photographs."""
    picture = _load_sample_images()[generator.integers(2)]
    size = int(generator.integers(90, min(picture.shape[:2])))
    top, left = (int(generator.integers(0, length - size)) for length in picture.shape[:2])
    part = cv2.resize(
        picture[top : top + size, left : left + size], (side, side), interpolation=cv2.INTER_AREA
    )
    return np.rot90(part, int(generator.integers(4)))[
        ..., generator.permutation(3) if generator.random() < 0.4 else slice(3)
    ]


def _shuffle_tiles(generator: np.random.Generator, retina: np.ndarray) -> np.ndarray:
    """A retina's colours and grain without its anatomy."""
    side = len(retina)
    tiles = retina.reshape(side // 16, 16, side // 16, 16, 3).swapaxes(1, 2)
    return (
        generator.permutation(tiles.reshape(-1, 16, 16, 3))
        .reshape(tiles.shape)
        .swapaxes(1, 2)
        .reshape(retina.shape)
    )


def _draw_thickness_map(generator: np.random.Generator, retina: np.ndarray) -> np.ndarray:
    """A grey fundus under a false-colour map, as an OCT printout has."""
    side = len(retina)
    margin = side // 6
    green = cv2.resize(retina[margin:-margin, margin:-margin, 1], (side, side)).astype(np.float32)
    picture = np.dstack([green * generator.uniform(70, 150) / (green.mean() + 1)] * 3)
    size = int(side * generator.uniform(0.4, 0.95))
    top, left = generator.integers(0, side - size, 2)
    heights = cv2.resize(generator.uniform(20, 255, (4, 4)), (size, size), interpolation=cv2.INTER_CUBIC)
    colours = cv2.applyColorMap(heights.clip(0, 255).astype(np.uint8), cv2.COLORMAP_JET)[..., ::-1]
    window = picture[top : top + size, left : left + size]
    window += (colours - window) * generator.uniform(0.3, 0.9)
    return picture.clip(0, 255).astype(np.uint8)
