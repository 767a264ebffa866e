"""VGG-16, and the three heads on it: FCN-8 for vessels and a Fast R-CNN stream for each size."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import roi_align

from redlesion.detectors import DetectorUnavailableError
from redlesion.inference.networks import get_fast_dtype

BACKBONE = "timm/vgg16.tv_in1k"
_FEATURE_LAYERS = (8, 15, 22, 29)  # the last rectifiers of blocks 2 to 5, at strides 2, 4, 8 and 16
_WIDTHS = (128, 256, 512, 512)
_POOLED = 3


class Vgg(nn.Module):
    """The convolutions of VGG-16 with ImageNet's weights, which are downloaded on first use."""

    def __init__(self) -> None:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
        from safetensors import safe_open
        from torchvision.models.vgg import cfgs, make_layers

        super().__init__()
        try:
            cached = try_to_load_from_cache(BACKBONE, "model.safetensors")
            path = cached if isinstance(cached, str) else hf_hub_download(BACKBONE, "model.safetensors")
        except OSError as error:
            raise DetectorUnavailableError(
                f"two-stream needs {BACKBONE} from huggingface.co, a download of 553 MB, once. "
                "Connect this computer to the internet and try again; the other detectors work without it"
            ) from error
        self.features = make_layers(cfgs["D"])[: _FEATURE_LAYERS[-1] + 1]
        with safe_open(path, "pt") as weights:
            self.load_state_dict({name: weights.get_tensor(name) for name in self.state_dict()})
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, patch: np.ndarray) -> list[Tensor]:
        """One RGB patch's features at each level, each `(1, channels, rows, columns)`."""
        device = self.features[0].weight.device
        x = (torch.from_numpy(patch[None]).to(device).permute(0, 3, 1, 2) - 128.0) / 40
        dtype, feature_maps = get_fast_dtype(device), []
        with torch.autocast(device.type, torch.bfloat16, enabled=dtype != torch.float32):
            for index, layer in enumerate(self.features):
                x = layer(x)
                if index in _FEATURE_LAYERS:
                    feature_maps.append(x)
        return feature_maps


class Fcn8(nn.Module):
    """Scores from the three deepest poolings, summed at stride 8 and unfolded into pixels."""

    def __init__(self) -> None:
        super().__init__()
        self.scores = nn.ModuleList(
            nn.Sequential(nn.BatchNorm2d(inputs), nn.Conv2d(inputs, 96, 1)) for inputs in (1024, 512, 512)
        )
        self.unfold = nn.Sequential(nn.ReLU(), nn.Conv2d(96, 64, 3, padding=1), nn.PixelShuffle(8))

    @staticmethod
    def pool_features(feature_maps: list[Tensor]) -> list[Tensor]:
        # Pixel unshuffle, unlike pooling, preserves a thin vessel's position within a cell of block 3.
        third = functional.pixel_unshuffle(functional.pad(feature_maps[1], (0, 1, 0, 1)), 2)
        return [third, *(functional.max_pool2d(level, 2, ceil_mode=True) for level in feature_maps[2:])]

    def forward(self, pooled: list[Tensor]) -> Tensor:
        """Vessel logits of a 500 px patch, `(n, 1, 500, 500)`."""
        size = pooled[0].shape[2:]
        scores = (
            functional.interpolate(s(p.float()), size, mode="bilinear")
            for s, p in zip(self.scores, pooled, strict=True)
        )
        return self.unfold(sum(scores))[..., :500, :500]


class Stream(nn.Module):
    """ROI pooling on two feature maps, two fully connected layers, then classification and regression."""

    def __init__(self, first_level: int, margin: float, dropout: float) -> None:
        super().__init__()
        self.levels, self.margin = (first_level, first_level + 1), margin
        inputs = sum(_WIDTHS[level] for level in self.levels) * _POOLED**2
        self.layers = nn.Sequential(
            nn.BatchNorm1d(inputs),
            nn.Dropout(dropout),
            nn.Linear(inputs, 192),
            nn.ReLU(),
            nn.Dropout(dropout / 2),
            nn.Linear(192, 192),
            nn.ReLU(),
            nn.Linear(192, 5),
        )

    def pool_features(self, feature_maps: list[Tensor], boxes: np.ndarray) -> Tensor:
        """A row of features for each box of the patch, taken with a margin for context."""
        rois = torch.tensor(
            boxes + self.margin * np.array([-1, -1, 1, 1]), dtype=torch.float32, device=feature_maps[0].device
        )
        pooled = [
            roi_align(feature_maps[t].float().contiguous(), [rois], _POOLED, 0.5 ** (t + 1), aligned=True)
            for t in self.levels
        ]
        return torch.cat(pooled, dim=1).flatten(1)

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The logit of a lesion `(n,)`, and the box's offsets `(n, 4)`."""
        outputs = self.layers(torch.log1p(rows.float()))
        return outputs[:, 0], outputs[:, 1:]


class Heads(nn.ModuleDict):
    """The trainable modules. After fine-tuning, each head also has its own `Vgg`, under `NAME_vgg`."""

    def __init__(self, *, fine_tuned: bool) -> None:
        heads = {"vessels": Fcn8(), "small": Stream(0, 5, 0.8), "large": Stream(1, 4, 0.7)}
        super().__init__(heads | ({f"{name}_vgg": Vgg() for name in heads} if fine_tuned else {}))


def encode_box_offsets(boxes: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Fast R-CNN's targets: the centre's shift in box sizes, and the logarithm of the size ratio."""
    size, target_size = boxes[:, 2:] - boxes[:, :2], targets[:, 2:] - targets[:, :2]
    return np.hstack(
        [(targets[:, :2] + target_size / 2 - boxes[:, :2] - size / 2) / size, np.log(target_size / size)]
    )


def decode_box_offsets(boxes: np.ndarray, box_offsets: np.ndarray) -> np.ndarray:
    """The inverse of `encode_box_offsets`."""
    size = boxes[:, 2:] - boxes[:, :2]
    centre, half = (
        boxes[:, :2] + size * (0.5 + box_offsets[:, :2]),
        size * np.exp(box_offsets[:, 2:].clip(-2, 2)) / 2,
    )
    return np.hstack([centre - half, centre + half])
