"""Convolutions in two factors, a vertical and a horizontal one, which need fewer multiplications."""

from collections.abc import Mapping
from typing import cast

from torch import Tensor, nn


class FactorisedConv2d(nn.Conv2d):
    """Has the geometry of the square convolution `original`, with `rank` channels between its two factors.

    The module itself is the horizontal factor, so batch normalisation folds into it as into any convolution.
    """

    def __init__(self, original: nn.Conv2d, rank: int) -> None:
        size, stride, has_bias = original.kernel_size[0], original.stride[0], original.bias is not None
        super().__init__(rank, original.out_channels, (1, size), (1, stride), (0, size // 2), bias=has_bias)
        self.vertical = nn.Conv2d(
            original.in_channels, rank, (size, 1), (stride, 1), (size // 2, 0), bias=False
        )

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(self.vertical(input))


def replace_convolutions(network: nn.Module, ranks: Mapping[str, int]) -> None:
    """Replace each convolution that `ranks` names with an untrained `FactorisedConv2d` of that rank."""
    for name, rank in ranks.items():
        network.set_submodule(name, FactorisedConv2d(cast(nn.Conv2d, network.get_submodule(name)), rank))


def get_ranks(network: nn.Module) -> dict[str, int]:
    modules = network.named_modules()
    return {name: module.in_channels for name, module in modules if isinstance(module, FactorisedConv2d)}
