"""Red lesions and hard exudates by torchvision's Faster R-CNN.

After "Feature Extraction of Non-proliferative Diabetic Retinopathy Using Faster R-CNN and Automatic
Severity Classification System Using Random Forest Method". docs/methods.md lists where this departs
from it.
"""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.ops import MultiScaleRoIAlign

from redlesion.detectors import ProgressCallback
from redlesion.domain.lesions import Candidates
from redlesion.domain.scene import Scene
from redlesion.imaging.fundus import Fundus
from redlesion.inference.cards import Card
from redlesion.inference.networks import Backbone, Decoder, from_arrays, get_fast_dtype, to_input_tensor

CLASS_COUNT = 3
"""The first three lesion kinds. The paper merges the two red kinds into one class."""

MARGIN = 4
"""Padding in pixels on each side of a target box: a microaneurysm is smaller than any anchor."""

_WIDTH = 48


class RcnnBackbone(nn.Module):
    out_channels = _WIDTH

    def __init__(self) -> None:
        super().__init__()
        self.trunk = Backbone(stages=3)
        self.decoder = Decoder(self.trunk.widths[:0:-1], (96, _WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, torch.bfloat16, enabled=get_fast_dtype(x.device) != torch.float32):
            features = self.decoder(self.trunk(x.contiguous(memory_format=torch.channels_last)))
        return features.float()


def create_network() -> FasterRCNN:
    model = FasterRCNN(
        RcnnBackbone(),
        image_mean=[0.0] * 3,
        image_std=[1.0] * 3,
        rpn_anchor_generator=AnchorGenerator(((14, 24, 44, 90),), ((1.0,),)),
        rpn_fg_iou_thresh=0.55,
        rpn_batch_size_per_image=128,
        rpn_pre_nms_top_n_train=200,
        rpn_post_nms_top_n_train=64,
        rpn_pre_nms_top_n_test=6000,
        rpn_post_nms_top_n_test=2000,
        rpn_nms_thresh=0.5,
        box_roi_pool=MultiScaleRoIAlign(["0"], 5, 2),
        box_head=TwoMLPHead(_WIDTH * 25, 256),
        box_predictor=FastRCNNPredictor(256, CLASS_COUNT + 1),
        box_batch_size_per_image=32,
        box_score_thresh=0.02,
        box_nms_thresh=0.4,
        box_detections_per_img=2000,
    )
    model.transform.resize = lambda image, target=None: (image, target)  # the working frame sets the scale
    return model


def segment_lesion_pixels(grey: np.ndarray, *, bright: bool) -> np.ndarray:
    """Segment the lesion in a box crop with Otsu's threshold, after inverting a dark lesion."""
    oriented = grey if bright else 255 - grey
    return cv2.threshold(oriented, 0, 1, cv2.THRESH_OTSU)[1] > 0


@dataclass(frozen=True)
class FasterRcnn:
    model: nn.Module
    device: torch.device

    def detect(self, fundus: Fundus, scene: Scene, progress: ProgressCallback) -> Candidates:
        progress(0, "Proposing and classifying boxes")
        with torch.inference_mode():
            output = self.model(list(to_input_tensor(fundus.equalised[None], self.device, torch.float32)))[0]
        boxes, labels, scores = (output[name].cpu().numpy() for name in ("boxes", "labels", "scores"))
        centres, halves = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
        halves = np.maximum(halves - MARGIN, 2)
        boxes = np.hstack([np.floor(centres - halves), np.ceil(centres + halves)]).astype(int).clip(0)

        progress(0.9, "Measuring the lesions")
        grey = cv2.GaussianBlur(cv2.extractChannel(fundus.equalised, 1), (0, 0), 1)
        points, areas = centres.astype(float), np.ones(len(boxes))
        for row, (x0, y0, x1, y1) in enumerate(boxes):
            pixels = np.argwhere(
                segment_lesion_pixels(grey[y0:y1, x0:x1], bright=labels[row] == CLASS_COUNT)
            )[:, ::-1]
            if len(pixels):
                pixels = pixels + np.array([x0, y0]) + 0.5
                points[row], areas[row] = (
                    pixels[((pixels - centres[row]) ** 2).sum(axis=1).argmin()],
                    len(pixels),
                )
        return fundus.frame.build_candidates(labels - 1, scores.astype(float).round(4), points, boxes, areas)


def load_detector(model_directory: Path, device: torch.device) -> FasterRcnn:
    return FasterRcnn(
        from_arrays(
            create_network(), Card.read("faster-rcnn", model_directory).load_weights(model_directory)
        ).to(device),
        device,
    )
