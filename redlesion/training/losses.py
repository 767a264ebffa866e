"""Loss functions. Each leaves out unknown labels without a data-dependent shape, so it compiles."""

import torch
from torch import Tensor
from torch.nn import functional

from redlesion.domain.lesions import KINDS, LesionKind

_DICE_WEIGHTS = {
    LesionKind.MICROANEURYSM: 1.3,
    LesionKind.HAEMORRHAGE: 1.1,
    LesionKind.HARD_EXUDATE: 0.9,
    LesionKind.SOFT_EXUDATE: 0.7,
}
_DICE_SMOOTHING = 100  # pixels
_LABEL_SMOOTHING = 0.02
PEAK_CELL = 16  # pixels


def compute_binary_loss(logits: Tensor, labels: Tensor, weights: Tensor | float = 1) -> Tensor:
    """Return the mean cross-entropy, to which a NaN label adds 0."""
    smoothed = labels.nan_to_num() * (1 - _LABEL_SMOOTHING) + _LABEL_SMOOTHING / 2
    losses = functional.binary_cross_entropy_with_logits(logits.float(), smoothed, reduction="none")
    return (losses * labels.isfinite() * weights).mean()


def compute_class_loss(logits: Tensor, classes: Tensor) -> Tensor:
    """Return the mean cross-entropy, to which a class of -1 adds 0."""
    return functional.cross_entropy(
        logits.float(), classes, ignore_index=-1, reduction="none", label_smoothing=_LABEL_SMOOTHING
    ).mean()


def compute_ordinal_loss(logits: Tensor, grades: Tensor, weights: Tensor | float = 1) -> Tensor:
    """Take `(n, 4)` logits of "this grade or worse", and `(n,)` grades that are -1 where unknown."""
    labels = (grades[:, None] > torch.arange(logits.shape[1], device=logits.device)).float()
    return compute_binary_loss(logits, labels.where(grades[:, None] >= 0, torch.nan), weights)


def compute_dice_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the kinds' weighted soft Dice loss, pooled over a `(n, kinds, rows, columns)` batch."""
    probabilities = logits.sigmoid()
    overlap = (probabilities * targets).sum((0, 2, 3))
    total = (probabilities**2 + targets**2).sum((0, 2, 3))
    losses = 1 - (2 * overlap + _DICE_SMOOTHING) / (total + _DICE_SMOOTHING)
    return torch.stack([losses[kind.channel] * _DICE_WEIGHTS[kind] for kind in KINDS]).mean()


def compute_peak_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the cross-entropy of each cell's highest logit, so that a small lesion counts as a large one.

    Cells that only border on a lesion are left out.
    """
    fine = functional.max_pool2d(targets, PEAK_CELL // 4)
    highest = functional.max_pool2d(fine, 4)
    is_bordering = functional.max_pool2d(fine, 6, 4, 1) > highest + 0.05
    peaks = logits.unflatten(3, (-1, PEAK_CELL)).unflatten(2, (-1, PEAK_CELL)).amax(dim=(3, 5))
    losses = functional.binary_cross_entropy_with_logits(peaks, highest, reduction="none")
    return (losses * ~is_bordering).mean()


def compute_heat_loss(logits: Tensor, points: Tensor, in_view: Tensor, sigma: float = 0.012) -> Tensor:
    """Return the divergence of `(n, 2, size, size)` heat maps from Gaussians at `(n, 2, 2)` x, y points.

    `points` and `sigma` are fractions of the side. Landmarks whose `in_view` is not 1 add 0.
    """
    centres = (torch.arange(logits.shape[2], device=logits.device) + 0.5) / logits.shape[2]
    x, y = (centres - points.nan_to_num()[..., None]).unbind(dim=2)
    targets = (-(x[:, :, None] ** 2 + y[..., None] ** 2) / (2 * sigma**2)).flatten(2).log_softmax(dim=2)
    divergence = targets.exp() * (targets - logits.float().flatten(2).log_softmax(dim=2))
    return (divergence.sum(dim=2) * (in_view == 1)).mean()
