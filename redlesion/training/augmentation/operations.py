"""Random operations on `(n, channels, rows, columns)` batches. None waits for the GPU."""

import math
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

_BLOCK = 8  # pixels of a JPEG block


@cache
def get_constant(values: tuple[float, ...], device: torch.device) -> Tensor:
    """Return one value for each channel, as `(1, channels, 1, 1)`."""
    return torch.tensor(values, device=device).view(1, -1, 1, 1)


def draw_uniform(batch: Tensor, low: float = 0, high: float = 1, channels: int = 1) -> Tensor:
    """Return `(n, channels, 1, 1)` uniform values, on the batch's device."""
    return torch.empty(len(batch), channels, 1, 1, device=batch.device).uniform_(low, high)


def draw_normal(batch: Tensor, sigma: float, channels: int = 1) -> Tensor:
    return torch.randn(len(batch), channels, 1, 1, device=batch.device) * sigma


def choose_rows(batch: Tensor, probability: float) -> slice:
    """Return a random run of about this fraction of the rows, which are in random order already."""
    count = min(len(batch), int(probability * len(batch) + float(torch.rand(()))))
    start = int(torch.randint(len(batch) - count + 1, ()))
    return slice(start, start + count)


def build_affine(angle: Tensor, scale: Tensor, flip: Tensor, shift: Tensor) -> Tensor:
    """Return `(n, 2, 3)` maps from output to input coordinates, both in [-1, 1].

    Args:
        angle: `(n,)` radians.
        scale: `(n,)` input extent over output extent.
        flip: `(n, 2)` of 1 or -1, for x and y.
        shift: `(n, 2)` input position of the output's centre.
    """
    cos, sin = angle.cos() * scale, angle.sin() * scale
    linear = torch.stack([cos, -sin, sin, cos], dim=1).view(-1, 2, 2) * flip[:, None]
    return torch.cat([linear, shift[..., None]], dim=2)


def get_coordinates(side: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the pixel centres' x as a row and y as a column, in [-1, 1]."""
    x = (torch.arange(side, device=device) + 0.5) * (2 / side) - 1
    return x, x[:, None]


def warp(batch: Tensor, affine: Tensor, side: int, mode: str = "bilinear") -> Tensor:
    x, y = get_coordinates(side, batch.device)
    columns = affine[:, None, None]
    grid = columns[..., 0] * x[..., None] + columns[..., 1] * y[..., None] + columns[..., 2]
    return functional.grid_sample(batch, grid, mode, align_corners=False)


def blur(batch: Tensor, sigma: Tensor, radius: int) -> Tensor:
    """Apply a Gaussian with each row's own `sigma`, in pixels, truncated at `radius`."""
    if not len(batch):
        return batch
    offsets = torch.arange(-radius, radius + 1, device=batch.device)
    kernels = (-((offsets / sigma.view(-1, 1)) ** 2) / 2).softmax(dim=1).repeat_interleave(batch.shape[1], 0)
    planes = batch.reshape(1, -1, *batch.shape[2:]).contiguous()
    # cuDNN would search for an algorithm at each new number of planes.
    with torch.backends.cudnn.flags(enabled=False):
        planes = functional.conv2d(planes, kernels[:, None, None], padding=(0, radius), groups=len(kernels))
        planes = functional.conv2d(
            planes, kernels[:, None, :, None], padding=(radius, 0), groups=len(kernels)
        )
    return planes.view(batch.shape)


def draw_smooth_noise(batch: Tensor, cells: int, channels: int = 1) -> Tensor:
    """Return normal noise on a grid of `cells` by `cells`, interpolated to the batch's size."""
    noise = torch.randn(len(batch), channels, cells, cells, device=batch.device)
    return functional.interpolate(noise, batch.shape[2:], mode="bilinear")


def quantise_blocks(batch: Tensor, step: Tensor) -> Tensor:
    """Imitate JPEG: round each block's cosine coefficients, the higher ones more coarsely than `step`."""
    count, channels, rows, columns = batch.shape
    index = torch.arange(_BLOCK, device=batch.device)
    basis = torch.cos(math.pi * (2 * index + 1) * index[:, None] / (2 * _BLOCK))
    basis = basis / basis.norm(dim=1, keepdim=True)
    blocks = batch.reshape(count, channels, rows // _BLOCK, _BLOCK, columns // _BLOCK, _BLOCK)
    steps = step[..., None, None] * (1 + 0.5 * (index[:, None, None] + index))
    coefficients = torch.einsum("ui,ncyixj,vj->ncyuxv", basis, blocks, basis)
    coefficients = (coefficients / steps).round() * steps
    return torch.einsum("ui,ncyuxv,vj->ncyixj", basis, coefficients, basis).reshape(batch.shape)


def mix_green(batch: Tensor, amounts: Tensor) -> Tensor:
    """Move red and blue towards green by `(n, 3, 1, 1)` fractions, as a whiter flash does."""
    return torch.lerp(batch, batch[:, 1:2].expand_as(batch), amounts)
