import cv2
import numpy as np
import pytest

from redlesion.detectors.default import DefaultDetector, hot_pixels
from redlesion.imaging import simulate
from redlesion.imaging.fundus import normalise_fundus
from redlesion.imaging.photograph import Photograph
from redlesion.inference.runtimes import Runtime
from redlesion.paths import MODELS

PLACES = np.array([(x, y) for x in range(450, 1000, 100) for y in range(350, 1100, 100)])


@pytest.fixture(scope="module")
def detector():
    return DefaultDetector(MODELS, Runtime())


def with_and_without_the_rule(detector, pixels, monkeypatch):
    fundus = normalise_fundus(Photograph.from_pixels(pixels))
    found = [detector.detect_with_maps(fundus)[0]]
    monkeypatch.setattr(hot_pixels, "_MAX_SHARPNESS", np.inf)
    found.append(detector.detect_with_maps(fundus)[0])
    return [each[each.red & (each.scores > 0.2)] for each in found]


def test_red_hot_pixels_that_fool_the_network_are_not_marked(detector, monkeypatch):
    pixels = simulate.simulate_grade(0).pixels.copy()
    for place in PLACES.tolist():
        cv2.circle(pixels, place, 1, (255, 30, 30), cv2.FILLED)
    left, fooled = (
        (np.abs(marks.points[:, None] - PLACES).max(axis=2) < 4).sum()
        for marks in with_and_without_the_rule(detector, pixels, monkeypatch)
    )
    assert left == 0 < fooled


@pytest.mark.parametrize("number", [1, 2, 3])
def test_a_real_eye_keeps_every_red_mark(detector, data, monkeypatch, number):
    pixels = cv2.imread(data / f"idrid-lesions/train/images/IDRiD_0{number}.jpg", cv2.IMREAD_COLOR_RGB)
    left, found = with_and_without_the_rule(detector, pixels, monkeypatch)
    assert len(left) == len(found) > 20


def test_points_at_the_edge_and_no_points_are_measured():
    image = np.zeros((6, 6, 3), np.uint8)
    image[3, 3, 0] = 90
    assert hot_pixels.compute_sharpness(image, np.array([(3.5, 3.5), (0, 0), (6, 0)])).tolist() == [90, 0, 0]
    assert not len(hot_pixels.compute_sharpness(image, np.empty((0, 2))))
