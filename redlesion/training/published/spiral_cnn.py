"""Train the spiral method's network by reinforcement sample learning."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from tqdm import tqdm, trange

from redlesion.detectors.published.spiral_cnn import create_network, propose_regions
from redlesion.domain.lesions import LesionKind
from redlesion.inference.networks import get_default_device, to_input_tensor
from redlesion.training.published.annotated_fundi import AnnotatedFundus

EPOCHS = 10
_BATCH = 100


def compute_repeat_counts(errors: np.ndarray) -> np.ndarray:
    """Return each batch's extra training passes, 0 to 3, rising with its error above the mean."""
    return np.digitize(errors - errors.mean(), (0, 0.03, 0.06), right=True)


def train_spiral_cnn(train: Sequence[AnnotatedFundus], *, epochs: int = EPOCHS) -> nn.Module:
    proposals = [(case, *propose_regions(case.fundus)) for case in tqdm(train, "candidates")]
    squares = np.concatenate([squares for _, _, squares in proposals])
    labels = np.concatenate(
        [c.get_components(LesionKind.MICROANEURYSM).match_points(r.points) > 0 for c, r, _ in proposals]
    )

    torch.manual_seed(0)
    device, random = get_default_device(), np.random.default_rng(0)
    model = create_network().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.Adam(model.parameters())

    def train_step(rows: np.ndarray) -> float:
        batch = np.rot90(squares[rows], int(random.integers(4)), (1, 2))[:, :: random.choice([-1, 1])]
        logits = model(to_input_tensor(batch.copy(), device, torch.float32))
        targets = torch.from_numpy(labels[rows]).long().to(device)
        optimiser.zero_grad()
        functional.cross_entropy(logits, targets).backward()
        optimiser.step()
        return float((logits.argmax(dim=1) != targets).float().mean())

    positives, negatives = np.flatnonzero(labels), np.flatnonzero(~labels)
    for epoch in trange(epochs, desc="spiral-cnn"):
        optimiser.param_groups[0]["lr"] = 1e-3 * (1 - epoch / epochs)
        rows = random.permutation(
            np.concatenate([positives, positives, random.choice(negatives, 8 * len(positives))])
        )
        batches = np.array_split(rows, max(1, len(rows) // _BATCH))
        errors = np.array([train_step(batch) for batch in batches])
        for index in random.permutation(np.repeat(np.arange(len(batches)), compute_repeat_counts(errors))):
            train_step(batches[index])
    return model.eval()
