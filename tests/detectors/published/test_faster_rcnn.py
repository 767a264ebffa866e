import cv2
import numpy as np
import pytest

from redlesion.detectors.published.faster_rcnn import segment_lesion_pixels
from redlesion.domain.lesions import KINDS, Candidates, Lesion
from redlesion.training.published.faster_rcnn import build_box_targets
from redlesion.training.published.graders import compute_paper_features


@pytest.mark.parametrize(("level", "bright"), [(70, False), (200, True)])
def test_thresholding_inside_a_box_gives_the_lesions_area(level, bright):
    shape = cv2.circle(np.zeros((20, 20), np.uint8), (10, 10), 6, 1, -1) > 0
    grey = np.where(shape, level, 128) + np.random.default_rng(0).integers(-8, 9, shape.shape)
    assert np.array_equal(segment_lesion_pixels(grey.astype(np.uint8), bright=bright), shape)


def test_masks_become_widened_boxes():
    target = np.zeros((50, 50, 4), np.float32)
    target[10:14, 20:26, 1] = target[30:40, 30:40, 3] = 1
    boxes = build_box_targets(target)
    assert (boxes["boxes"].tolist(), boxes["labels"].tolist()) == ([[16, 6, 30, 18]], [2])


def test_the_papers_four_features():
    lesions = Candidates.from_lesions(
        [Lesion(KINDS[1], 0.6, 0, 0, (0, 0, 1, 1), 100), Lesion(KINDS[2], 1, 30, 40, (0, 0, 1, 1), 214)]
    )
    assert compute_paper_features(lesions, 200) == pytest.approx([1, 0.25, 0.5, 0.8], abs=1e-3)
