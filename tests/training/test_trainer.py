import itertools
import json

import pytest
import torch
from torch import nn

from redlesion.training.trainer import OptimizationConfig, Trainer

CONFIG = OptimizationConfig(steps=120, batch_size=4, learning_rate=0.2, weight_decay=0, ema_decay=0.5)
DATASET = [{"x": torch.tensor([float(x)]), "y": torch.tensor([2.0 * x + 1])} for x in range(-2, 3)]


def compute_losses(network, batch):
    return {"squared": (network(batch["x"]) - batch["y"]).square().mean()}


def create_trainer(directory):
    return Trainer(nn.Linear(1, 1), CONFIG, directory, torch.device("cpu"))


def fit(trainer, batches=None):
    batches = batches or trainer.sample_batches(DATASET, [1] * len(DATASET))
    return trainer.fit(batches, compute_losses, lambda network: {"slope": network.weight.item()})


def test_training_converges_and_logs_validation_metrics(tmp_path):
    network = fit(create_trainer(tmp_path))
    lines = [json.loads(line) for line in (tmp_path / "metrics.jsonl").read_text().splitlines()]
    assert [line["step"] for line in lines] == [40, 80, 120]
    assert abs(lines[-1]["slope"] - 2) < 0.02 and abs(network.bias.item() - 1) < 0.02


def test_interrupted_run_resumes_from_its_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr("redlesion.training.trainer._CHECKPOINT_SECONDS", -1)
    first = create_trainer(tmp_path)
    with pytest.raises(StopIteration):
        fit(first, itertools.islice(first.sample_batches(DATASET, [1] * len(DATASET)), 50))
    resumed = create_trainer(tmp_path)
    assert resumed.step == 50 and torch.equal(resumed.network.weight, first.network.weight)
    assert abs(fit(resumed).weight.item() - 2) < 0.02 and resumed.step == CONFIG.steps


def test_unweighted_sampling_visits_every_item_once_per_epoch(tmp_path):
    drawn = torch.cat([batch["x"] for batch in create_trainer(tmp_path).sample_batches(DATASET)])
    assert len(drawn) == CONFIG.steps * CONFIG.batch_size
    assert all(sorted(epoch) == [-2, -1, 0, 1, 2] for epoch in drawn.view(-1, len(DATASET)).tolist())
