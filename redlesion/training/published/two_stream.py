"""Train the two-stream method: the vessel network, then a stream for each size of lesion.

With a frozen backbone the features are cached, so a CPU is sufficient. With `fine_tune`
each head trains its own VGG-16 from end to end, which needs a GPU.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional
from tqdm import tqdm

from redlesion.detectors.published.two_stream import STREAMS, PatchInference
from redlesion.detectors.published.two_stream.networks import Fcn8, Heads, Vgg, encode_box_offsets
from redlesion.detectors.published.two_stream.preprocess import (
    SIDE,
    find_containing_patches,
    split_into_patches,
)
from redlesion.evaluation.samples import Sample, Split
from redlesion.imaging.fundus import normalise_fundus
from redlesion.inference.networks import get_default_device
from redlesion.training.published.annotated_fundi import AnnotatedFundus
from redlesion.training.published.fitting import fit_network
from redlesion.training.trainer import OptimizationConfig

STEPS = 1200
_VESSEL_PATCHES, _PATCHES, _ROIS = 2, 16, 256  # in a batch


@dataclass(frozen=True)
class _Rois:
    """One patch's candidates: their features, on demand, whether each is a lesion, and its offsets."""

    rows: Callable[[], Tensor]
    labels: np.ndarray
    offsets: np.ndarray


def compute_joint_loss(logits: Tensor, box_offsets: Tensor, labels: Tensor, target_offsets: Tensor) -> Tensor:
    """Cross-entropy on every region, plus smooth L1 on the boxes of the true ones."""
    location = functional.smooth_l1_loss(box_offsets, target_offsets, reduction="none").sum(dim=1)
    return functional.binary_cross_entropy_with_logits(logits, labels) + (labels * location).mean()


def train_two_stream(
    samples: Sequence[Sample],
    train: Sequence[AnnotatedFundus],
    work_directory: Path,
    *,
    steps: int = STEPS,
    fine_tune: bool = False,
) -> Heads:
    torch.manual_seed(0)
    heads = Heads(fine_tuned=fine_tune).to(get_default_device())
    frozen = None if fine_tune else Vgg().to(get_default_device()).requires_grad_(False)

    def fit_head(
        head: str, loss: Callable[[np.random.Generator], Tensor], count: int, batch_size: int
    ) -> None:
        parts = nn.ModuleList(module for name, module in heads.items() if name.startswith(head))
        config = OptimizationConfig(count, batch_size, learning_rate=1e-4 if fine_tune else 1.5e-3)
        fit_network(parts, config, work_directory / f"two-stream-{head}{'-fine' if fine_tune else ''}", loss)
        parts.eval()

    vessel_samples = [s for s in samples if s.vessels and s.split is not Split.TEST][:: 1 if fine_tune else 2]
    vessels = cache(
        lambda: [
            p for s in tqdm(vessel_samples, "vessels") for p in _extract_vessel_patches(s, heads, frozen)
        ]
    )
    fit_head(
        "vessels", lambda random: _compute_vessel_loss(heads, vessels(), random), steps // 2, _VESSEL_PATCHES
    )
    vessels.cache_clear()

    rois: dict[str, list[_Rois]] = {stream: [] for stream in STREAMS}
    for case in tqdm([*train, *map(_rotate_case, train)], "candidates"):
        inference = PatchInference(case.fundus, heads, frozen)
        for stream, patches in rois.items():
            patches += _sample_rois(case, inference, stream, frozen is not None)
    for stream, patches in rois.items():
        fit_head(stream, partial(_compute_stream_loss, heads[stream], patches), steps, _ROIS)
    return heads


def _extract_vessel_patches(
    sample: Sample, heads: Heads, frozen: Vgg | None
) -> list[tuple[Callable[[], list[Tensor]], np.ndarray]]:
    fundus = normalise_fundus(sample.load_photograph())
    with Image.open(str(sample.vessels)) as image:
        mask = fundus.frame.warp_mask_to_working(np.asarray(image.convert("L")))
    inference, targets = (
        PatchInference(fundus, heads, frozen),
        split_into_patches(cv2.resize(mask, (SIDE, SIDE), interpolation=cv2.INTER_AREA)),
    )

    def pool_features(patch: int) -> list[Tensor]:
        return Fcn8.pool_features(inference.get_feature_maps("vessels", patch))

    loaders = [partial(pool_features, patch) for patch in range(4)]
    return list(zip([load().copy for load in loaders] if frozen else loaders, targets, strict=True))


def _compute_vessel_loss(
    heads: Heads,
    patches: Sequence[tuple[Callable[[], list[Tensor]], np.ndarray]],
    random: np.random.Generator,
) -> Tensor:
    chosen = [patches[i] for i in random.integers(len(patches), size=_VESSEL_PATCHES)]
    logits = heads["vessels"](
        [torch.cat(level) for level in zip(*(load() for load, _ in chosen), strict=True)]
    ).float()
    targets = logits.new_tensor(np.stack([target for _, target in chosen]))[:, None] / 255
    return functional.binary_cross_entropy_with_logits(logits, targets, pos_weight=logits.new_tensor(2.0))


def _rotate_case(case: AnnotatedFundus) -> AnnotatedFundus:
    """Rotate by 90° the colour image, mask and target, which are all that the method reads."""
    colour, mask, target = (np.rot90(a).copy() for a in (case.fundus.colour, case.fundus.mask, case.target))
    return replace(case, fundus=replace(case.fundus, colour=colour, mask=mask), target=target)


def _sample_rois(case: AnnotatedFundus, inference: PatchInference, stream: str, frozen: bool) -> list[_Rois]:
    regions, truth = inference.propose_regions(stream), case.get_components(STREAMS[stream])
    scale = np.array(case.fundus.mask.shape[::-1]) / SIDE
    hits = truth.match_points(regions.points * scale)
    target_offsets = encode_box_offsets(regions.boxes, truth.boxes[hits] / np.tile(scale, 2)).clip(-2, 2)
    patches = []
    for patch, inside in enumerate(find_containing_patches(regions.points)):
        if inside.any():
            rows = partial(inference.pool_roi_features, stream, patch, regions.boxes[inside])
            patches.append(
                _Rois(rows().bfloat16().detach if frozen else rows, hits[inside] > 0, target_offsets[inside])
            )
    return patches


def _compute_stream_loss(stream: nn.Module, patches: Sequence[_Rois], random: np.random.Generator) -> Tensor:
    sizes = np.array([len(patch.labels) for patch in patches])
    rows, labels, target_offsets = [], [], []
    for index in random.choice(len(patches), _PATCHES, p=sizes / sizes.sum()):
        patch = patches[index]
        chosen = random.integers(len(patch.labels), size=_ROIS // _PATCHES)
        rows.append(patch.rows()[chosen])
        labels.append(patch.labels[chosen])
        target_offsets.append(patch.offsets[chosen])
    logits, box_offsets = (output.float() for output in stream(torch.cat(rows)))
    return compute_joint_loss(
        logits,
        box_offsets,
        logits.new_tensor(np.concatenate(labels)),
        logits.new_tensor(np.vstack(target_offsets)),
    )
