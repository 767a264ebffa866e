"""Run the shared `Trainer` on a loss function that draws its own batches."""

from collections.abc import Callable
from itertools import count
from pathlib import Path

import numpy as np
from torch import Tensor, nn

from redlesion.inference.networks import get_default_device
from redlesion.training.trainer import OptimizationConfig, Trainer


def fit_network(
    network: nn.Module,
    config: OptimizationConfig,
    run_directory: Path,
    compute_loss: Callable[[np.random.Generator], Tensor],
) -> nn.Module:
    """Train `network` in place, and return its moving average.

    `compute_loss` gets a generator seeded by the step's index, so a resumed run draws the same batches.
    """
    trainer = Trainer(network, config, run_directory, get_default_device())
    generators = map(np.random.default_rng, count(trainer.step))
    return trainer.fit(generators, lambda _, generator: {"total": compute_loss(generator)})
