"""Factorise a network's convolutions so that it fits a budget of multiplications.

Each kernel is split by a singular value decomposition. It is weighted on one side by the second moment of
the layer's inputs, and on the other by that of the gradients, so the factors keep what changes the outputs
on real photographs. The singular values then estimate each rank's error, in one unit for every layer.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from redlesion.inference.factorisation import FactorisedConv2d

_INPUT_DAMPING, _GRADIENT_DAMPING = 1e-4, 1e-2  # fractions of a moment matrix's mean diagonal
_RANK_STEP = 16  # the int8 kernels compute this many output channels at a time
_COST_WEIGHTS = np.geomspace(1e-9, 1e3, 600)  # the error that saving one multiplication is worth


@dataclass
class _Moments:
    """Second moments of a square convolution's `(size, 1)` input patches and `(1, size)` gradient patches."""

    inputs: Tensor
    gradients: Tensor
    output_count: int = 0


@dataclass(frozen=True)
class _Decomposition:
    """Keeping `rank` columns of both factors gives the error `errors[rank]`, and costs `rank * rank_cost`."""

    vertical: Tensor
    horizontal: Tensor
    errors: np.ndarray
    rank_cost: int
    full_cost: int
    rank_step: int

    def choose_rank(self, cost_weight: float) -> int | None:
        """Return the rank that minimises error + `cost_weight` × cost, or None for the whole kernel."""
        ranks = np.arange(self.rank_step, len(self.errors), self.rank_step)
        totals = self.errors[ranks] + cost_weight * self.rank_cost * ranks
        return (
            int(ranks[totals.argmin()]) if totals.min(initial=np.inf) < cost_weight * self.full_cost else None
        )


def count_multiplications(network: nn.Module, images: Tensor) -> int:
    """Return the multiplications in the convolutions of `network`, for one of `images`."""
    counts = []
    hooks = [
        module.register_forward_hook(
            lambda m, _, output: counts.append(m.weight.numel() * output[0, 0].numel())
        )
        for module in network.modules()
        if isinstance(module, nn.Conv2d)
    ]
    with torch.no_grad():
        network(images)
    for hook in hooks:
        hook.remove()
    return sum(counts)


def factorise_network(
    network: nn.Module, batches: Iterable[Tensor], compute_probe: Callable[[Tensor], Tensor], saving: int
) -> None:
    """Factorise `network` in place, so that one image of `batches` takes `saving` fewer multiplications.

    Args:
        network: In evaluation mode.
        batches: Images of one size.
        compute_probe: Runs `network` on a batch, and returns a random projection of the outputs that matter.
        saving: The number of multiplications to remove.

    Raises:
        ValueError: The lowest ranks do not save that many.
    """
    layers = {
        name: module
        for name, module in network.named_modules()
        if isinstance(module, nn.Conv2d) and min(module.kernel_size) > 1
    }
    moments = _measure_moments(layers, batches, compute_probe)
    parts = {name: _decompose_kernel(layer, moments[name]) for name, layer in layers.items()}
    for cost_weight in _COST_WEIGHTS:
        ranks = {name: rank for name, part in parts.items() if (rank := part.choose_rank(cost_weight))}
        if (
            sum(parts[name].full_cost - rank * parts[name].rank_cost for name, rank in ranks.items())
            >= saving
        ):
            break
    else:
        raise ValueError(f"factorising the convolutions cannot save {saving:,} multiplications")
    for name, rank in ranks.items():
        network.set_submodule(name, _build_factors(layers[name], parts[name], rank))


def _measure_moments(
    layers: dict[str, nn.Conv2d], batches: Iterable[Tensor], compute_probe: Callable[[Tensor], Tensor]
) -> dict[str, _Moments]:
    def record(moments: _Moments, layer: nn.Conv2d, inputs: tuple[Tensor], output: Tensor) -> None:
        def record_gradient(gradient: Tensor) -> None:
            moments.gradients = moments.gradients + _sum_outer_products(gradient, (1, size), stride=1)

        size, moments.output_count = layer.kernel_size[0], output[0, 0].numel()
        moments.inputs = moments.inputs + _sum_outer_products(
            inputs[0].detach(), (size, 1), stride=2, mean=True
        )
        output.register_hook(record_gradient)

    moments = {name: _Moments(torch.zeros(()), torch.zeros(())) for name in layers}
    hooks = [layer.register_forward_hook(partial(record, moments[name])) for name, layer in layers.items()]
    for images in batches:
        torch.autograd.grad(compute_probe(images.requires_grad_()), images)
    for hook in hooks:
        hook.remove()
    return moments


def _sum_outer_products(values: Tensor, size: tuple[int, int], stride: int, mean: bool = False) -> Tensor:
    patches = functional.unfold(values, size, stride=stride).transpose(1, 2).flatten(0, 1)
    return (patches.T @ patches).double().cpu() / (len(patches) if mean else 1)


def _decompose_kernel(layer: nn.Conv2d, moments: _Moments) -> _Decomposition:
    outputs, inputs, size, _ = layer.weight.shape
    # The gradient patches run over output positions, which is the reverse of the kernel's columns.
    matrix = layer.weight.detach().double().cpu().flip(3).permute(1, 2, 0, 3).reshape(inputs * size, -1)
    left, right = (
        _compute_root(moments.inputs, _INPUT_DAMPING),
        _compute_root(moments.gradients, _GRADIENT_DAMPING),
    )
    u, values, vh = torch.linalg.svd(left @ matrix @ right.T, full_matrices=False)
    return _Decomposition(
        torch.linalg.solve(left, u),
        torch.linalg.solve(right, vh.T) * values,
        values.square().flip(0).cumsum(0).flip(0).numpy(),
        moments.output_count * size * (inputs * layer.stride[0] + outputs),
        moments.output_count * layer.weight.numel(),
        # The export runs the stem on pairs of pixels, which doubles its channels.
        _RANK_STEP // 2 if inputs == 3 else _RANK_STEP,
    )


def _compute_root(moment: Tensor, damping: float) -> Tensor:
    return torch.linalg.cholesky(moment + damping * moment.diag().mean() * torch.eye(len(moment)), upper=True)


def _build_factors(layer: nn.Conv2d, part: _Decomposition, rank: int) -> FactorisedConv2d:
    vertical, horizontal, size = part.vertical[:, :rank], part.horizontal[:, :rank], layer.kernel_size[0]
    balance = (horizontal.norm(dim=0) / vertical.norm(dim=0)).sqrt()  # equal norms suit training and int8
    state = layer.state_dict() | {
        "vertical.weight": (vertical * balance).T.reshape(rank, -1, size, 1),
        "weight": (horizontal / balance).reshape(-1, 1, size, rank).flip(2).permute(0, 3, 1, 2),
    }
    factors = FactorisedConv2d(layer, rank).to(layer.weight.device)
    factors.load_state_dict(state)
    return factors
