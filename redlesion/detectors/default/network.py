"""The lesion network."""

import itertools
from collections.abc import Mapping
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from redlesion.detectors.default import GRADE_STRIDE
from redlesion.domain.lesions import KINDS
from redlesion.inference.factorisation import replace_convolutions
from redlesion.inference.networks import Backbone, BasicBlock, Decoder, create_conv_bn

GRADE_STEPS = 4
"""The number of ordinal grade logits: mild or worse, moderate or worse, severe or worse, proliferative."""

_GRADE_WIDTH = 64


class LightEncoder(nn.Module):
    """A narrow residual network, sized for int8 on a CPU. Returns features at strides 2 to 32."""

    widths = (32, 48, 96, 192, 384)
    _block_counts = (2, 2, 1)  # at strides 8, 16 and 32

    def __init__(self) -> None:
        super().__init__()
        first, second = self.widths[:2]
        self.stem = create_conv_bn(3, first, 7, 2)
        stages = [
            nn.Sequential(create_conv_bn(first, second, stride=2), nn.ReLU(), BasicBlock(second, second))
        ]
        for (narrow, wide), count in zip(
            itertools.pairwise(self.widths[1:]), self._block_counts, strict=True
        ):
            stages.append(
                nn.Sequential(BasicBlock(narrow, wide), *(BasicBlock(wide, wide) for _ in range(count - 1)))
            )
        self.stages = nn.ModuleList(stages)

    def forward(self, images: Tensor) -> list[Tensor]:
        features = [self.stem(images).relu_()]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features


def pool_features(features: Tensor) -> Tensor:
    """Return `(n, 2 * channels)` descriptors of non-negative `(n, channels, cells)` features.

    They are the square roots of each channel's mean, which grows with the number of lesions, and of its
    fourth-power mean, which follows the strongest few.
    """
    values = features.float()  # the fourth power overflows float16
    means = torch.cat([values.mean(dim=2), values.square().square().mean(dim=2).sqrt().sqrt()], dim=1)
    return means.sqrt().to(features.dtype)


class PooledGradeHead(nn.Module):
    """A linear model of the whole frame's features, whose logits are `grade_logits.CONDITIONS`."""

    def __init__(self, channel_count: int) -> None:
        super().__init__()
        self.mean, self.std = (
            nn.Buffer(torch.zeros(2 * channel_count)),
            nn.Buffer(torch.ones(2 * channel_count)),
        )
        self.linear = nn.Linear(2 * channel_count, GRADE_STEPS).requires_grad_(False)

    def forward(self, features: Tensor) -> Tensor:
        return self.linear((pool_features(features.detach().flatten(2)) - self.mean) / self.std)


class LesionNetwork(nn.Module):
    """Maps an equalised fundus to a logit for each pixel and kind, and to grade logits.

    Args:
        encoder: "resnet18", cut after its third stage; "light"; or a module that returns features at
            strides 2 to 32, and lists their channels in `widths`.
        ranks: By name, the convolutions that compression has factorised.
    """

    def __init__(self, encoder: str | nn.Module, ranks: Mapping[str, int] | None = None) -> None:
        super().__init__()
        if encoder == "resnet18":
            encoder, decoder_widths, kernel_size = Backbone(stages=3), [96, 48, 32], 3
        elif encoder == "light":
            encoder, decoder_widths, kernel_size = LightEncoder(), [96, 64, 48, 32], 1
        else:
            decoder_widths, kernel_size = [192, 128, 64, 32], 1
        self.encoder: Any = encoder
        widths = cast(Any, encoder).widths
        self.decoder = Decoder(widths[::-1], decoder_widths)
        self.lesion_head = nn.Conv2d(
            decoder_widths[-1], 4 * len(KINDS), kernel_size, padding=kernel_size // 2
        )
        remaining_stride = GRADE_STRIDE // 2 ** len(widths)
        self.grade_pool = nn.MaxPool2d(remaining_stride) if remaining_stride > 1 else nn.Identity()
        grade_output = nn.Conv2d(_GRADE_WIDTH, GRADE_STEPS, 1)
        self.grade_head = nn.Sequential(create_conv_bn(widths[-1], _GRADE_WIDTH, 1), nn.ReLU(), grade_output)
        self.pooled_head = PooledGradeHead(widths[-1])
        nn.init.zeros_(grade_output.weight)
        for head, bias in ((self.lesion_head, -6.0), (grade_output, -8.0)):
            nn.init.constant_(head.bias, bias)  # type: ignore[arg-type]
        replace_convolutions(self, ranks or {})

    @classmethod
    def from_contract(cls, contract: Mapping[str, Any]) -> "LesionNetwork":
        """Build the architecture that a card's `contract` describes, without its weights."""
        return cls(contract["encoder"], contract.get("ranks"))

    def freeze_encoder(self) -> None:
        """Keep the encoder, its normalisation statistics and the grade head as they are in training."""
        for part in (self.encoder, self.grade_head):
            part.requires_grad_(False)
            part.register_forward_pre_hook(_switch_to_evaluation)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Take `(n, 3, rows, columns)` images with sides that are multiples of 32.

        Returns:
            Lesion logits packed as `maps.Maps` takes them, `(n, rows / 2, columns / 2, 16)`; each cell's
            grade logits, `(n, rows / 32, columns / 32, 4)`; and the pooled grade logits, `(n, 4)`.
        """
        features = self.encoder(images)
        lesion_logits = self.lesion_head(self.decoder(features))
        cells = self.grade_pool(features[-1])
        cell_logits = self.grade_head(cells)
        return lesion_logits.permute(0, 2, 3, 1), cell_logits.permute(0, 2, 3, 1), self.pooled_head(cells)


def freeze_batch_normalisation(network: nn.Module) -> None:
    """Keep the running statistics of `network` in training: a few crops around lesions would bias them."""
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.register_forward_pre_hook(_switch_to_evaluation)


def _switch_to_evaluation(module: nn.Module, inputs: object) -> None:
    module.eval()


def unpack_logits(logits: Tensor) -> Tensor:
    """Return packed lesion logits as `(n, kinds, rows, columns)`."""
    return functional.pixel_shuffle(logits.permute(0, 3, 1, 2), 2)
