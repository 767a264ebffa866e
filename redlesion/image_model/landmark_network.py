"""The landmark network."""

import torch
from torch import Tensor, nn

from redlesion.image_model.landmarks import OUTPUTS
from redlesion.inference.networks import Backbone, Decoder


class LandmarkNetwork(nn.Module):
    """Returns heat-map logits of the disc and the fovea, `(n, 2, 48, 48)`, and `(n, OUTPUTS)`."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = Backbone(stages=3)
        self.decoder = Decoder(self.encoder.widths[:0:-1], (64, 32))
        self.heat_head = nn.Conv2d(32, 2, 3, padding=1)
        self.global_head = nn.Linear(2 * self.encoder.widths[-1], len(OUTPUTS))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = self.encoder(images)
        pooled = torch.cat([features[-1].mean((2, 3)), features[-1].amax((2, 3)) / 4], dim=1)
        return self.heat_head(self.decoder(features)), self.global_head(pooled)
