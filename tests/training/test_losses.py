import math

import pytest
import torch

from redlesion.training import losses


def test_unknown_labels_give_no_gradient():
    logits = torch.zeros(2, 4, requires_grad=True)
    losses.compute_ordinal_loss(logits, torch.tensor([2, -1])).backward()
    assert logits.grad.sign().tolist() == [[-1, -1, 1, 1], [0, 0, 0, 0]]


def test_dice_loss_is_near_zero_only_for_a_match():
    targets = torch.zeros(1, 4, 64, 64)
    targets[..., :32] = 1
    assert losses.compute_dice_loss(40 * targets - 20, targets) == pytest.approx(0, abs=1e-4)
    assert losses.compute_dice_loss(20 - 40 * targets, targets) == pytest.approx(1, abs=0.03)


def test_heat_loss_pulls_towards_landmarks_in_view_only():
    logits = torch.zeros(1, 2, 40, 40, requires_grad=True)
    points, in_view = torch.tensor([[[0.2625, 0.7625], [math.nan, math.nan]]]), torch.tensor([[1, math.nan]])
    losses.compute_heat_loss(logits, points, in_view).backward()
    assert divmod(int(logits.grad[0, 0].argmin()), 40) == (30, 10) and not logits.grad[0, 1].any()
