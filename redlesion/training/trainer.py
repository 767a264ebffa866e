"""The resumable training loop of every network. It runs the same code on a CPU and a GPU."""

import json
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from timm.optim import create_optimizer_v2
from timm.scheduler import create_scheduler_v2
from timm.utils import ModelEmaV3
from torch import Tensor, nn
from torch.utils.data import DataLoader, RandomSampler, WeightedRandomSampler

from redlesion.training.files import open_atomically

Item = dict[str, Any]
"""One example of a dataset."""

Batch = dict[str, Tensor]

_CHECKPOINT_SECONDS = 120
_MAX_GRADIENT_NORM = 2.0
_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class OptimizationConfig:
    """Linear warm-up, then cosine decay.

    Attributes:
        optimizer: A name that `timm.optim.create_optimizer_v2` knows.
        layer_decay: Factor on the learning rate for each layer further from the output.
        validation_count: How often the averaged weights are validated; the last time is at the end.
        max_seconds: If set, the schedule is compressed as needed to end within this training time.
    """

    steps: int
    batch_size: int
    learning_rate: float
    optimizer: str = "adamw"
    weight_decay: float = 0.05
    layer_decay: float | None = None
    warmup_fraction: float = 0.04
    ema_decay: float = 0.997
    validation_count: int = 3
    max_seconds: float | None = None


class Trainer:
    """Trains `network`, and keeps `checkpoint.pt` and `metrics.jsonl` in `run_directory`."""

    def __init__(
        self, network: nn.Module, config: OptimizationConfig, run_directory: Path, device: torch.device
    ) -> None:
        self.config, self.run_directory, self.device = config, run_directory, device
        self.network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.ema = ModelEmaV3(self.network, config.ema_decay, use_warmup=True, warmup_power=0.75)
        self.optimizer = create_optimizer_v2(
            self.network,
            config.optimizer,
            config.learning_rate,
            config.weight_decay,
            layer_decay=config.layer_decay,
        )
        self.scheduler, _ = create_scheduler_v2(
            self.optimizer,
            num_epochs=config.steps,
            warmup_epochs=int(config.warmup_fraction * config.steps),
            warmup_lr=config.learning_rate / 100,
            min_lr=config.learning_rate / 100,
        )
        self.step, self.seconds = 0, 0.0
        if (path := run_directory / "checkpoint.pt").exists():
            state = torch.load(path, map_location=device)
            self.step, self.seconds = state["step"], state["seconds"]
            for name, part in self._get_stateful_parts().items():
                part.load_state_dict(state[name])

    @property
    def progress(self) -> float:
        """The finished fraction of the schedule; at least 1 at its end."""
        return max(self.step / self.config.steps, self.seconds / (self.config.max_seconds or float("inf")))

    def sample_batches(self, dataset: Any, weights: Sequence[float] | None = None) -> Iterator[Batch]:
        """Yield the remaining steps' batches on the device, drawn by `weights` or in shuffled epochs."""
        count = max(1, self.config.steps - self.step) * self.config.batch_size
        generator = torch.Generator().manual_seed(self.step)
        sampler = (
            RandomSampler(dataset, num_samples=count, generator=generator)
            if weights is None
            else WeightedRandomSampler(weights, count, generator=generator)
        )
        for batch in DataLoader(dataset, self.config.batch_size, sampler=sampler):
            yield {name: tensor.to(self.device, non_blocking=True) for name, tensor in batch.items()}

    def fit(
        self,
        batches: Iterable[Any],
        compute_losses: Callable[[nn.Module, Any], Mapping[str, Tensor]],
        validate: Callable[[nn.Module], Mapping[str, float]] = lambda network: {},
        *,
        use_compiler: bool = False,
    ) -> nn.Module:
        """Train until the schedule ends, and return the averaged network in evaluation mode.

        Args:
            batches: At least one for each remaining step.
            compute_losses: Runs the network on a batch, and names the terms whose sum is minimised.
            validate: Returns named metrics of the averaged network, which are logged.
            use_compiler: Whether to compile `compute_losses` on a GPU. Needs batches of one shape.
        """
        on_gpu = self.device.type == "cuda"
        torch.manual_seed(self.step)
        torch.backends.cudnn.benchmark = True
        if on_gpu and use_compiler:
            compute_losses = torch.compile(compute_losses, dynamic=False)
        self.network.train()
        history: dict[str, list[Tensor]] = defaultdict(list)
        remaining, saved_at, step_ended_at = iter(batches), self.seconds, None
        while self.progress < 1:
            validations_done = int(self.progress * self.config.validation_count)
            self.scheduler.step(self.progress * self.config.steps)
            batch = next(remaining)
            with torch.autocast(self.device.type, torch.bfloat16, enabled=on_gpu):
                losses = compute_losses(self.network, batch)
            self._update_weights(torch.stack(list(losses.values())).sum())
            for name, loss in losses.items():
                history[name].append(loss.detach())
            # The first step, which compiles, and validation do not count as training time.
            now = time.monotonic()
            self.seconds, step_ended_at = self.seconds + now - (step_ended_at or now), now
            if int(self.progress * self.config.validation_count) > validations_done:
                with torch.no_grad(), torch.autocast(self.device.type, torch.bfloat16, enabled=on_gpu):
                    self._log_metrics(history, validate(self.ema.module))
                history.clear()
                step_ended_at = None
            if self.progress >= 1 or self.seconds - saved_at > _CHECKPOINT_SECONDS:
                self._save_checkpoint()
                saved_at = self.seconds
        return self.ema.module.eval()

    def _update_weights(self, loss: Tensor) -> None:
        self.optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), _MAX_GRADIENT_NORM)
        self.optimizer.step()
        self.step += 1
        self.ema.update(self.network, self.step)

    def _log_metrics(self, history: Mapping[str, list[Tensor]], metrics: Mapping[str, float]) -> None:
        losses = {f"loss {name}": torch.stack(values).mean().item() for name, values in history.items()}
        values = {"step": self.step, "seconds": self.seconds, **losses, **metrics}
        line = json.dumps({name: round(value, 3) for name, value in values.items()})
        _logger.info("%s %s", self.run_directory.name, line)
        self.run_directory.mkdir(parents=True, exist_ok=True)
        with (self.run_directory / "metrics.jsonl").open("a", encoding="utf-8") as stream:
            print(line, file=stream)

    def _get_stateful_parts(self) -> dict[str, Any]:
        return {"network": self.network, "ema": self.ema, "optimizer": self.optimizer}

    def _save_checkpoint(self) -> None:
        state = {name: part.state_dict() for name, part in self._get_stateful_parts().items()}
        with open_atomically(self.run_directory / "checkpoint.pt") as stream:
            torch.save({**state, "step": self.step, "seconds": self.seconds}, stream)
