"""Train Faster R-CNN on crops, with a box around each lesion of the masks."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import timm
import torch
from torch import Tensor, nn

from redlesion.detectors.published.faster_rcnn import CLASS_COUNT, MARGIN, create_network
from redlesion.detectors.published.regions import extract_regions
from redlesion.inference.networks import get_default_device, to_input_tensor
from redlesion.training.published.annotated_fundi import AnnotatedFundus
from redlesion.training.published.crops import LesionCropSampler, augment_crop
from redlesion.training.published.fitting import fit_network
from redlesion.training.trainer import OptimizationConfig

STEPS = 2200


def build_box_targets(target: np.ndarray) -> dict[str, Tensor]:
    """A crop's soft masks as torchvision's target: widened boxes, and labels from 1."""
    planes = [
        extract_regions(target[..., kind] > 0.4, target[..., kind], min_area=4) for kind in range(CLASS_COUNT)
    ]
    boxes = np.vstack([plane.boxes for plane in planes]) + MARGIN * np.array([-1, -1, 1, 1])
    labels = np.repeat(np.arange(CLASS_COUNT) + 1, [len(plane) for plane in planes])
    return {
        "boxes": torch.tensor(boxes, dtype=torch.float32),
        "labels": torch.tensor(labels, dtype=torch.int64),
    }


def train_faster_rcnn(
    cases: Sequence[AnnotatedFundus], work_directory: Path, *, steps: int = STEPS
) -> nn.Module:
    torch.manual_seed(0)
    network, sampler, device = create_network(), LesionCropSampler(cases), get_default_device()
    _load_imagenet_weights(network.backbone.trunk)
    config = OptimizationConfig(steps, batch_size=6, learning_rate=1e-3)

    def compute_loss(generator: np.random.Generator) -> Tensor:
        crops = [sampler.sample_crop(generator) for _ in range(config.batch_size)]
        images = np.stack([augment_crop(image, generator) for image, _ in crops])
        targets = [
            {name: tensor.to(device) for name, tensor in build_box_targets(target).items()}
            for _, target in crops
        ]
        with torch.autocast(device.type, enabled=False):  # box arithmetic needs float32
            losses = network(list(to_input_tensor(images, device, torch.float32)), targets)
        return torch.stack(list(losses.values())).sum()

    return fit_network(network, config, work_directory / "faster-rcnn", compute_loss)


def _load_imagenet_weights(backbone: nn.Module) -> None:
    """Copy ResNet-18's first stages, downloaded on first use. Both list their tensors in the same order."""
    tensors = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True).state_dict().values()
    backbone.load_state_dict(dict(zip(backbone.state_dict(), tensors, strict=False)))
