import cv2
import numpy as np
import pytest
import torch
from scipy.special import logit

from redlesion.detectors.default.maps import Maps
from redlesion.detectors.default.network import unpack_logits
from redlesion.detectors.default.peaks import find_peaks
from redlesion.domain.lesions import Settings
from redlesion.grading.selection import select
from redlesion.imaging.fundus import Frame

FRAME = Frame((100.0, 50.0), (2.0, 2.0), (96, 96), (400, 400))
MASK = np.pad(np.ones((88, 88), np.uint8), 4)


def candidates(*bumps):
    y, x = np.indices((96, 96))
    maps = np.full((4, 96, 96), 1e-4)
    for kind, cx, cy, sigma, height in bumps:
        maps[kind] = np.maximum(
            maps[kind], height * np.exp(-((x - cx) ** 2 + (y - cy) ** 2) / (2 * sigma**2))
        )
    peaks = find_peaks(Maps.from_planes(logit(maps).astype(np.float32)), MASK, FRAME)
    return peaks.build_candidates(np.ones(len(peaks.best)))


def test_a_peak_has_nested_outlines_and_nms_keeps_the_one_at_half_height():
    found = candidates((1, 40, 30, 5, 0.9))
    assert len(select(found, Settings().replace(nms=1), 1000)) > 1
    (lesion,) = select(found, Settings(), 1000)
    assert (lesion.kind, lesion.x, lesion.y, lesion.box) == ("haemorrhage", 181, 111, (168, 98, 194, 124))


def test_touching_lesions_stay_two():
    found = select(candidates((0, 40, 30, 3, 0.95), (0, 52, 30, 3, 0.9)), Settings(), 1000)
    assert sorted(lesion.x for lesion in found) == [181, 205]


def test_nothing_is_found_on_an_empty_map_or_outside_the_field():
    assert len(candidates()) == len(candidates((2, 0, 0, 1, 0.9))) == 0


def test_packed_maps_are_those_that_the_network_is_trained_on():
    packed = np.random.default_rng(0).normal(size=(3, 5, 16)).astype(np.float32)
    maps, planes = Maps(packed), unpack_logits(torch.from_numpy(packed[None]))[0].numpy()
    np.testing.assert_array_equal(maps.unpack(), planes)
    np.testing.assert_array_equal(maps.find_above(0.5), np.nonzero(planes > 0.5))
    np.testing.assert_array_equal(maps.get_logits(*maps.find_above(0.5)), planes[planes > 0.5])


@pytest.mark.parametrize("share", [0, 0.05, 0.3, 0.45, 0.7])
def test_the_outlines_are_the_connected_regions_of_any_pattern(share):
    lit = (np.random.default_rng(0).random((4, 96, 96)) < share) & (MASK > 0)
    peaks = find_peaks(
        Maps.from_planes(np.where(lit, 5, -8).astype(np.float32)),
        MASK,
        Frame((0, 0), (1, 1), (96, 96), (96, 96)),
    )
    best = peaks.outlines[peaks.best]
    expected = [
        (kind, x, y, x + width, y + height, area)
        for kind, plane in enumerate(lit)
        for x, y, width, height, area in cv2.connectedComponentsWithStats(plane.view(np.uint8))[2][
            1:
        ].tolist()
    ]
    assert sorted(map(tuple, np.column_stack([best.kinds, best.boxes, best.areas]).tolist())) == sorted(
        expected
    )
