"""Run a network's frozen part once, in int8, so that a CPU can train the rest on its outputs."""

import copy
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from redlesion.detectors.default.network import LesionNetwork
from redlesion.image_model.network import ImageNetwork
from redlesion.training.datasets import Item
from redlesion.training.files import open_atomically

_CHUNK_SIZE = 48


def load_or_compute_items(
    directory: Path, count: int, compute: Callable[[range], Sequence[Item]]
) -> list[Item]:
    """Return `count` items. `compute` makes those of a range of indices, and each such chunk is saved."""
    items = []
    for start in tqdm(range(0, count, _CHUNK_SIZE), directory.name, mininterval=20):
        if not (path := directory / f"{start}.pt").exists():
            chunk = compute(range(start, min(count, start + _CHUNK_SIZE)))
            with open_atomically(path) as stream:
                torch.save(chunk, stream)
        items += torch.load(path)
    return items


def to_half_tensor(array: np.ndarray) -> Tensor:
    return torch.tensor(array, dtype=torch.float16)


class FrozenBlocks(nn.Module):
    """The image network up to `block_count` blocks. Returns their tokens, and the colours' log gains."""

    def __init__(self, network: ImageNetwork, block_count: int) -> None:
        super().__init__()
        self.network = copy.deepcopy(network)
        encoder = self.network.encoder
        encoder.blocks, encoder.norm = encoder.blocks[:block_count], nn.Identity()

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        balanced, log_gains = self.network.balance_colours(images)
        return self.network.encoder.forward_features(balanced), log_gains


class FrozenEncoder(nn.Module):
    """The lesion network up to its grade head. Returns the head's input, with channels last."""

    def __init__(self, network: LesionNetwork) -> None:
        super().__init__()
        self.encoder, self.pool = network.encoder, network.grade_pool

    def forward(self, images: Tensor) -> tuple[Tensor]:
        return (self.pool(self.encoder(images)[-1]).permute(0, 2, 3, 1),)
