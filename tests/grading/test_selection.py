from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import batched_nms

from redlesion.domain.lesions import KINDS, Candidates, Lesion, Settings
from redlesion.grading.selection import select

MA, HE = KINDS[:2]


def create_lesion(kind, score, x, y, width, height=None):
    height = height or width
    return Lesion(kind, score, x + width / 2, y + height / 2, (x, y, x + width, y + height), width * height)


@st.composite
def candidates(draw):
    scores = draw(st.lists(st.integers(1, 999), unique=True, max_size=40))
    position, size = st.integers(0, 80), st.integers(1, 40)
    return Candidates.from_lesions(
        create_lesion(
            draw(st.sampled_from(KINDS)), s / 1000, draw(position), draw(position), draw(size), draw(size)
        )
        for s in scores
    )


@given(candidates(), st.sampled_from([0, 0.113, 0.377, 0.713, 1]))
def test_nms_agrees_with_torchvision(found, iou_threshold):
    expected = batched_nms(
        torch.tensor(found.boxes).double(),
        torch.tensor(found.scores),
        torch.tensor(found.kinds),
        iou_threshold,
    )
    assert list(select(found, Settings().replace(theta=0, nms=iou_threshold), 1000)) == list(
        found[expected.numpy()]
    )


@given(candidates(), st.floats(0, 1))
def test_raising_theta_only_removes_lesions(found, theta):
    every = select(found, Settings(nms_small=0.1, nms_large=0.6).replace(theta=0), 1000)
    fewer = select(found, Settings(nms_small=0.1, nms_large=0.6).replace(theta=theta), 1000)
    assert list(fewer) == list(every[every.scores >= theta])


@given(candidates())
def test_candidates_round_trip_through_bytes(found):
    assert list(Candidates.from_bytes(found.to_bytes())) == list(found)


def test_confirmed_flag_survives_storage_and_is_independent_of_the_score():
    lesions = [create_lesion(MA, 1.0, 0, 0, 10), replace(create_lesion(HE, 1.0, 20, 0, 10), confirmed=True)]
    assert list(Candidates.from_bytes(Candidates.from_lesions(lesions).to_bytes())) == lesions


def test_small_and_large_boxes_use_separate_nms_thresholds():
    small = [create_lesion(MA, 0.9, 0, 0, 10), create_lesion(MA, 0.8, 2, 0, 10)]
    large = [create_lesion(HE, 0.7, 100, 0, 50), create_lesion(HE, 0.6, 110, 0, 50)]
    found = Candidates.from_lesions(small + large)
    assert select(found, Settings(nms_small=0.9, nms_large=0.1), 1000).scores.tolist() == [0.9, 0.8, 0.7]
    assert select(found, Settings(nms_small=0.1, nms_large=0.9), 1000).scores.tolist() == [0.9, 0.7, 0.6]


def test_each_kind_has_its_own_theta():
    found = Candidates.from_lesions(create_lesion(kind, 0.6, 0, 0, 10) for kind in KINDS)
    theta = dict(zip(KINDS, (0.7, 0.6, 0.1, 0.9), strict=True))
    assert select(found, Settings(theta), 1000).kinds.tolist() == [1, 2]


@pytest.mark.parametrize("value", [-0.1, 1.1, np.nan])
def test_out_of_range_theta_is_rejected(value):
    with pytest.raises(ValueError, match=rf"theta must be in \[0, 1\], got {value}"):
        Settings().replace(theta=value)
