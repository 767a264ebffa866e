import os
import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from redlesion.detectors.published.two_stream import candidates, networks, preprocess
from redlesion.imaging import simulate
from redlesion.training.published.two_stream import compute_joint_loss

FIELD = cv2.circle(np.zeros((700, 700), np.uint8), (350, 350), 330, 1, -1)


def test_fuzzy_c_means_finds_a_dim_field_on_noise():
    red = np.random.default_rng(0).integers(0, 3, FIELD.shape) + FIELD * np.linspace(50, 220, 700)
    assert np.array_equal(preprocess.compute_fuzzy_c_means_mask(red.astype(np.uint8)), FIELD)


def test_equalisation_multiplies_contrast_by_four_and_leaves_no_bright_rim():
    image = np.dstack([FIELD * 100] * 3)
    image[350, 350] = 90
    equalised = preprocess.equalise_contrast(image, FIELD)[..., 1].astype(int)
    assert equalised[350, 350] == 88
    assert np.sort(np.abs(equalised - 128).ravel())[-2] <= 4


def test_patches_cover_the_image_and_merge_by_the_maximum():
    image = np.random.default_rng(0).integers(1, 200, (700, 700))
    parts = preprocess.split_into_patches(image)
    parts[3] += 1
    assert np.array_equal(preprocess.merge_patches(parts) - image, np.pad(np.ones((500, 500)), (200, 0)))
    assert preprocess.find_containing_patches(np.array([(10, 10), (350, 350), (600, 10)])).sum(
        axis=0
    ).tolist() == [1, 4, 1]


def test_the_r_polynomial_sends_the_local_mean_to_a_half():
    green = np.full((60, 60), 100, np.uint8)
    green[30, 30] = 50
    assert candidates.apply_r_polynomial(green)[[5, 30], [5, 30]] == pytest.approx((0.5, 0.125), abs=0.002)


def test_small_candidates_are_dots_and_not_lines():
    green = cv2.circle(np.full((700, 700), 128, np.uint8), (400, 300), 3, 60, -1)
    green[:, 150:153] = 60
    assert candidates.extract_small_candidates(green, FIELD).points.tolist() == [[400.5, 300.5]]


def test_a_length_keeps_at_most_120_candidates():
    depth = np.zeros((100, 100), np.uint8)
    depth[::5, ::10] = np.arange(1, 201).reshape(20, 10)
    assert (depth > candidates.find_lowest_threshold(depth)).sum() == 120


def test_large_candidates_are_dark_less_vessels_and_over_30_pixels():
    green, vessels = np.full((700, 700), 128, np.uint8), np.zeros((700, 700), bool)
    green[300:312, 300:312] = green[400:403, 400:403] = green[:, 150:156] = 90
    vessels[:, 147:159] = True
    assert candidates.extract_large_candidates(green, FIELD, vessels).boxes.tolist() == [[300, 300, 312, 312]]


@given(st.lists(st.floats(10, 50), min_size=8, max_size=8))
def test_offsets_move_a_box_onto_its_target(numbers):
    box, wanted = np.array(numbers).reshape(2, 1, 2, 2).cumsum(axis=2).reshape(2, 1, 4)
    np.testing.assert_allclose(
        networks.decode_box_offsets(box, networks.encode_box_offsets(box, wanted)), wanted
    )


def test_roi_pooling_reads_the_features_under_the_box():
    taps = [torch.zeros(1, 128, 250, 250), torch.zeros(1, 256, 125, 125)]
    taps[0][..., 40:70, 90:120] = 1
    rows = networks.Stream(0, 5, 0).pool_features(
        taps, np.array([[200, 100, 210, 110], [100, 200, 110, 210]])
    )
    assert rows.sum(dim=1).tolist() == [128 * 9, 0]


def test_the_joint_loss_regresses_only_true_lesions():
    loss = compute_joint_loss(
        torch.zeros(2), torch.full((2, 4), 2.0), torch.tensor([1.0, 0.0]), torch.zeros(2, 4)
    )
    assert loss.item() == pytest.approx(np.log(2) + 4 * 1.5 / 2)


def test_offline_error_names_the_missing_download(tmp_path):
    (tmp_path / "eye.jpg").write_bytes(simulate.photograph().jpeg())
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    command = [sys.executable, "-m", "redlesion", "screen", tmp_path / "eye.jpg", "--detector"]
    refused = subprocess.run([*command, "two-stream"], env=offline, capture_output=True, text=True)
    assert (refused.returncode, refused.stdout) == (2, "")
    assert networks.BACKBONE in refused.stderr and "Traceback" not in refused.stderr
    assert subprocess.run([*command, "faster-rcnn"], env=offline).returncode == 0
