import copy

import pytest
import torch
from torch import nn

from redlesion.inference.factorisation import get_ranks
from redlesion.training.low_rank import count_multiplications, factorise_network


def factorise(network, images, saving):
    def compute_probe(batch):
        outputs = network(batch)
        return (outputs * torch.randn_like(outputs)).sum()

    factorise_network(network, [images.clone()], compute_probe, saving)


@pytest.mark.parametrize("stride", [1, 2])
def test_kernel_of_low_rank_is_factorised_without_error(stride):
    torch.manual_seed(0)
    network, images = nn.Sequential(nn.Conv2d(48, 64, 3, stride, 1)), torch.randn(4, 48, 16, 16)
    network[0].weight.data = (
        torch.einsum("riy,orx->oiyx", torch.randn(16, 48, 3), torch.randn(64, 16, 3)) / 80
    )
    original = copy.deepcopy(network)
    factorise(network, images, saving=1)
    assert get_ranks(network) == {"0": 16}
    torch.testing.assert_close(network(images), original(images), atol=1e-4, rtol=0)


def test_factors_keep_the_channels_that_the_inputs_use():
    torch.manual_seed(0)
    network, images = nn.Sequential(nn.Conv2d(32, 32, 3, padding=1)), torch.randn(4, 32, 16, 16)
    images[:, 5:] = 0  # 5 channels of 3 rows fit within a rank of 16
    expected, count = network(images), count_multiplications(network, images)
    factorise(network, images, saving=count // 2)
    assert count_multiplications(network, images) <= count // 2
    torch.testing.assert_close(network(images), expected, atol=0.01, rtol=0)


def test_impossible_saving_is_refused():
    network, images = nn.Sequential(nn.Conv2d(32, 32, 3, padding=1)), torch.randn(1, 32, 16, 16)
    with pytest.raises(ValueError, match="cannot save"):
        factorise(network, images, saving=count_multiplications(network, images))
