"""The image network: a vision transformer with a head for each kind of output."""

from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from redlesion.image_model.outputs import CELL_OUTPUTS, GLOBAL_OUTPUTS, SIDE
from redlesion.inference.networks import restore_levels

BACKBONE = "vit_small_patch14_dinov2.lvd142m"

_BALANCED_MEANS = (150.0, 85.0, 50.0)
_BLACK_OFFSET = 8  # grey levels; it limits the gain of a dark channel's noise
_COLOUR_GAIN = 4  # brings the log gains to the scale of the tokens
_OUTSIDE_LOGIT = -30.0


class ImageNetwork(nn.Module):
    """Judges a thumbnail of the whole field.

    The transformer sees each channel scaled to a fixed mean, so that a camera's colour cast cannot pass for
    a disease. The gains go to the global head, which needs them to tell darkness and wrong colours.

    Args:
        pretrained: Whether to download the backbone's weights.
        drop_path_rate: Stochastic depth in training.
    """

    def __init__(self, pretrained: bool = False, drop_path_rate: float = 0) -> None:
        super().__init__()
        encoder: Any = timm.create_model(
            BACKBONE, pretrained, num_classes=0, drop_path_rate=drop_path_rate, img_size=SIDE
        )
        self.encoder, self.grid = encoder, encoder.patch_embed.grid_size
        centres = (torch.arange(self.grid[0]) + 0.5) / self.grid[0] - 0.5
        inside = (torch.hypot(centres[:, None], centres) < 0.505).flatten()
        # The corner patches are always black, and would cost a fifth of the time.
        self.encoder.patch_drop = _TokenSelector(functional.pad(inside, (1, 0), value=True))
        self.token_of_cell = nn.Buffer(inside.cumsum(0) * inside, persistent=False)
        self.cell_bias = nn.Buffer(torch.where(inside, 0, _OUTSIDE_LOGIT)[:, None], persistent=False)
        mean, std = (255 * torch.tensor(encoder.pretrained_cfg[key]) for key in ("mean", "std"))
        self.mean, self.std, self.balanced_means = (
            nn.Buffer(values.view(3, 1, 1), persistent=False)
            for values in (mean, std, torch.tensor(_BALANCED_MEANS))
        )

        width = encoder.num_features
        self.cell_head = nn.Linear(width, len(CELL_OUTPUTS))
        self.global_head = nn.Linear(width + 3, len(GLOBAL_OUTPUTS))
        for head in (self.cell_head, self.global_head):
            nn.init.zeros_(head.weight)
        nn.init.constant_(self.cell_head.bias, -1 - float(inside.sum().log()))

    def group_matcher(self, coarse: bool = False) -> dict[str, Any]:
        """Name the layers for timm's layer-wise learning-rate decay."""
        return {
            "stem": r"^encoder\.(?:cls_token|pos_embed|patch_embed)",
            "blocks": [(r"^encoder\.blocks\.(\d+)", None)],
        }

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Take `(n, 3, SIDE, SIDE)` thumbnails, scaled by `to_input_tensor`.

        Returns:
            Logits `(n, grid, grid, CELL_OUTPUTS)` and `(n, GLOBAL_OUTPUTS)`.
        """
        balanced, log_gains = self.balance_colours(images)
        return self.apply_heads(self.encoder.forward_features(balanced), log_gains)

    def balance_colours(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the transformer's input, and the `(n, 3)` logarithms of the channels' gains."""
        levels = restore_levels(images)
        is_inside = (levels.amax(dim=1, keepdim=True) > 0).to(levels.dtype)
        means = levels.mean(dim=(2, 3), keepdim=True) / (is_inside.mean(dim=(2, 3), keepdim=True) + 1e-3)
        gains = (self.balanced_means + _BLACK_OFFSET) / (means + _BLACK_OFFSET)
        balanced = ((levels + _BLACK_OFFSET) * gains - _BLACK_OFFSET).clamp(0, 255) * is_inside
        return (balanced - self.mean) / self.std, gains.log().flatten(1)

    def apply_heads(self, tokens: Tensor, log_gains: Tensor) -> tuple[Tensor, Tensor]:
        pooled = torch.cat([(tokens.mean(dim=1) + tokens[:, 0]) / 2, _COLOUR_GAIN * log_gains], dim=1)
        cell_logits = self.cell_head(tokens[:, self.token_of_cell]) + self.cell_bias
        return cell_logits.unflatten(1, self.grid), self.global_head(pooled)


class _TokenSelector(nn.Module):
    def __init__(self, is_kept: Tensor) -> None:
        super().__init__()
        self.indices = nn.Buffer(is_kept.nonzero()[:, 0], persistent=False)

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens[:, self.indices]
