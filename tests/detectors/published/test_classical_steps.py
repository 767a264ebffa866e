"""Each step of the spiral, haemorrhage and texture methods, on pictures with a known answer."""

import cv2
import numpy as np
import pytest
from sklearn.svm import SVC

from redlesion.detectors.published import haemorrhage_svm, spiral_cnn, texture_svm
from redlesion.detectors.published.regions import extract_patches, extract_regions, fill_background
from redlesion.detectors.published.svm import compute_decision_values
from redlesion.training.published.spiral_cnn import compute_repeat_counts
from redlesion.training.published.svms import fit_svm

ALL = np.ones((200, 200), np.uint8)


def draw_retina(radius=3, vessel=5):
    """A dark dot at (50, 60) and a vessel down x = 140."""
    green = cv2.circle(np.full((200, 200), 130, np.uint8), (50, 60), radius, 80, -1)
    green[:, 140 - vessel // 2 : 141 + vessel // 2] = 80
    return cv2.GaussianBlur(green, (0, 0), 0.8)


def matches_only_dot(regions):
    return len(regions) == 1 and np.abs(regions.points[0] - (50.5, 60.5)).max() <= 2


def test_regions_come_strongest_first_with_their_strongest_pixel():
    strength = np.array([[1, 2, 0, 0, 9], [0, 0, 0, 0, 0], [5, 7, 6, 0, 0]])
    regions = extract_regions(strength > 0, strength, min_area=2)
    assert regions.points.tolist() == [[1.5, 2.5], [1.5, 0.5]]
    assert regions.boxes.tolist() == [[0, 2, 3, 3], [0, 0, 2, 1]]


def test_patches_repeat_the_edge():
    assert extract_patches(np.arange(9).reshape(3, 3), np.array([[2.5, 0.5]]), 3)[0].tolist() == [
        [1, 2, 2],
        [1, 2, 2],
        [4, 5, 5],
    ]


def test_fill_background_extrapolates_the_field():
    mask = cv2.circle(np.zeros((200, 200), np.uint8), (100, 100), 90, 1, -1)
    assert np.abs(fill_background(mask * 120, mask).astype(int) - 120).max() <= 1


@pytest.mark.parametrize("degree", [0, 1, 2, 3])
def test_decision_values_match_scikit_learn(degree):
    x = np.random.default_rng(0).normal(3, 2, (80, 4))
    y, standard = x[:, 0] * x[:, 1] > 8, (x - x.mean(axis=0)) / x.std(axis=0)
    reference = SVC(kernel="poly" if degree else "rbf", degree=degree, gamma=0.25, coef0=1).fit(standard, y)
    np.testing.assert_allclose(
        compute_decision_values(fit_svm(x, y, degree=degree, penalty=1), x),
        reference.decision_function(standard),
        atol=5e-3,
    )


def test_the_spiral_runs_clockwise_from_the_centre():
    order = np.zeros((3, 3), int)
    order[tuple(spiral_cnn.compute_spiral_offsets(3).T)] = range(9)
    assert order.tolist() == [[6, 7, 8], [5, 0, 1], [4, 3, 2]]
    assert len({tuple(cell) for cell in spiral_cnn.compute_spiral_offsets(11)}) == 121


def test_shade_correction_keeps_dark_spots_and_drops_bright_ones():
    depth = spiral_cnn.correct_shading(cv2.circle(draw_retina(), (90, 150), 4, 220, -1))
    assert depth[60, 50] == pytest.approx(50 / 140, abs=0.02)
    assert depth[150, 90] == depth[20, 20] == 0


def test_spiral_images_of_one_bright_pixel():
    first, second = spiral_cnn.compute_spiral_images(np.pad(np.full((1, 1), 9, np.float32), 15))
    assert (first[15, 15], second[15, 15]) == pytest.approx((9, 1), abs=1e-4)


def test_spiral_candidates_leave_the_vessel_out():
    assert matches_only_dot(spiral_cnn.extract_candidates(draw_retina(), ALL))


def test_repeat_count_rises_with_batch_error():
    assert compute_repeat_counts(np.array([0.0, 0.05, 0.12, 0.14, 0.19])).tolist() == [0, 0, 1, 2, 3]


def test_the_border_filter_measures_a_step():
    step = np.repeat(np.array([[40] * 4 + [100] * 4], np.uint8), 8, axis=0)
    assert haemorrhage_svm.detect_vessel_edges(step)[4, [1, 4, 6]] == pytest.approx((0, 60, 0), abs=1e-3)


def test_a_haemorrhage_is_dark_and_is_no_vessel():
    green = draw_retina(radius=8, vessel=3)
    vessels, (dark, _) = haemorrhage_svm.segment_vessels(green), haemorrhage_svm.segment_dark_regions(green)
    assert vessels[100, 140] and not vessels[50:70, 40:60].any()
    assert dark[60, 50] and not dark[150, 50]


def test_haemorrhage_features_of_a_flat_disc():
    inside = cv2.circle(np.zeros((32, 32), np.uint8), (16, 16), 10, 1, -1) > 0
    features = haemorrhage_svm.extract_features(np.full((32, 32, 3), (200, 40, 20), np.uint8), inside)
    assert np.exp(features[:2]) == pytest.approx((200 / (40 * 20 + 255), inside.sum()), rel=1e-3)
    assert np.exp(features[2]) == pytest.approx(1, abs=0.25)
    assert features[3:17] == pytest.approx([200, 40, 20, 0, 0, 0, 200, 40, 20, 1, 0, 0, 1, 1])
    assert features[17] == pytest.approx((2 * 200 / 255) ** 2)
    assert len(features) == haemorrhage_svm.FEATURE_COUNT


def test_filters_follow_the_fields_diameter():
    assert texture_svm.compute_spatial_calibration(1800) == (181, 5, 61)


def test_texture_preprocessing_corrects_illumination_and_keeps_dot():
    image = texture_svm.preprocess_image(
        (draw_retina() * np.linspace(0.6, 1.4, 200)[:, None]).astype(np.uint8), ALL, 400
    )
    assert abs(image[30:50, 70:100].mean() - image[150:170, 70:100].mean()) < 8
    assert image[60, 50] < 40


def test_reconstruction_separates_dot_from_vessel():
    assert matches_only_dot(texture_svm.extract_candidates(draw_retina(), ALL))


def test_grilbp_ignores_rotation_and_sees_a_dark_centre():
    square = np.random.default_rng(0).integers(0, 256, (13, 13), np.uint8)
    turned = texture_svm.compute_grilbp(np.stack([square, np.rot90(square)]))
    np.testing.assert_allclose(turned[0], turned[1], atol=0.02)
    (dot,) = texture_svm.compute_grilbp(np.pad(np.full((1, 1), 70, np.uint8), 6, constant_values=100)[None])
    assert dot[:8].tolist() == [30] * 8
    assert (dot[8:18].sum(), dot[18:].sum()) == pytest.approx((1, 1))
