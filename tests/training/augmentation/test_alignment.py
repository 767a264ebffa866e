"""Labels follow their pixels through every random transformation."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from redlesion.image_model.outputs import SIDE
from redlesion.training.augmentation.lesions import LesionAugmenter
from redlesion.training.augmentation.thumbnails import augment_thumbnails
from redlesion.training.configs import IMAGE_NETWORK

COUNT = 12


def repeat(array):
    return torch.tensor(np.array([array] * COUNT))


@pytest.mark.parametrize("seed", range(3))
def test_landmarks_and_side_follow_the_thumbnail(seed):
    torch.manual_seed(seed)
    image = cv2.circle(np.zeros((400, 400, 3), np.uint8), (200, 200), 199, (60, 40, 30), cv2.FILLED)
    cv2.circle(image, (120, 180), 8, (255, 255, 255), cv2.FILLED)
    labels = {"landmarks": np.float32([[0.3, 0.45], [0.6, 0.5]]), "findings": np.zeros(3, np.float32)}
    labels |= {"left eye": np.float32(1), "poor": np.float32(0), "grade": 0, "view": 0, "is simulated": False}
    batch = {name: repeat(value) for name, value in (labels | {"image": image}).items()}
    result = augment_thumbnails(
        batch, replace(IMAGE_NETWORK, degradation_probability=0, atrophy_probability=0)
    )

    assert result["in view"][:, 0].sum() > COUNT / 2
    for pixels, (disc, fovea), in_view, is_left in zip(
        *(result[name] for name in ("image", "landmarks", "in view", "left eye")), strict=True
    ):
        assert is_left == (disc[0] < fovea[0])
        if in_view[0]:
            brightest = cv2.minMaxLoc(cv2.blur(pixels.sum(0).numpy(), (13, 13)))[3]
            np.testing.assert_allclose(brightest, disc * SIDE, atol=5)


def test_simulated_atrophy_labels_only_real_fields_as_other_disease():
    torch.manual_seed(0)
    image = cv2.circle(np.zeros((400, 400, 3), np.uint8), (200, 200), 199, (60, 40, 30), cv2.FILLED)
    labels = {"landmarks": np.zeros((2, 2), np.float32), "findings": np.zeros(3, np.float32), "grade": 0}
    labels |= {"left eye": np.float32(1), "poor": np.float32(0), "view": 0, "image": image}
    is_simulated = torch.arange(COUNT) % 2 == 0
    batch = {name: repeat(value) for name, value in labels.items()} | {"is simulated": is_simulated}
    result = augment_thumbnails(
        batch, replace(IMAGE_NETWORK, degradation_probability=0, atrophy_probability=1)
    )

    has_true_colours = result["view"] == 0
    other_disease = result["findings"][has_true_colours, 0]
    assert other_disease.tolist() == (~is_simulated[has_true_colours]).tolist()
    assert (result["grade"][~is_simulated] == -1).all()


def test_lesion_target_follows_the_crop():
    torch.manual_seed(0)
    image, target = np.full((240, 240, 3), 140, np.uint8), np.zeros((240, 240, 4), np.uint8)
    image[60:110, 130:160], target[60:110, 130:160, 1] = 20, 255
    batch = {"image": repeat(image), "target": repeat(target), "grade": repeat(2)}
    result = LesionAugmenter([], 192, 0, torch.device("cpu"))(batch)
    is_dark, is_lesion = result["image"][:, 1] < -1.5, result["target"][:, 1] > 0.5
    assert (is_dark & is_lesion).sum() / (is_dark | is_lesion).sum() > 0.85
