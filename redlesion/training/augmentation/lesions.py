"""Batched augmentation of equalised fields and their lesion targets."""

import math
from collections.abc import Iterable, Iterator

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from redlesion.domain.lesions import LesionKind
from redlesion.imaging.fundus import DIAMETER
from redlesion.inference.networks import INPUT_STEP, INPUT_ZERO
from redlesion.training.augmentation import operations
from redlesion.training.augmentation.artefacts import draw_artefact
from redlesion.training.augmentation.operations import choose_rows, draw_normal, draw_uniform
from redlesion.training.trainer import Batch, Item

CROP_MARGIN = 1.25
"""Crops are cut this much larger than they are used, so that few corners are empty after rotation."""

_ARTEFACT_COUNT = 600
_LESION_TILE_SIDE = 96
_TILES_PER_KIND = {LesionKind.MICROANEURYSM: 2, LesionKind.HARD_EXUDATE: 2, LesionKind.HAEMORRHAGE: 1}


class LesionAugmenter:
    """Turns batches of `CropDataset` into network inputs and float targets, with channels first.

    Args:
        masked_fields: Items of `FundusDataset` whose lesions are pasted into other eyes. In the sets with
            masks, lesions come in dozens, so without pasting the network would distrust an isolated one.
        side: The side of the output, in pixels.
    """

    def __init__(
        self, masked_fields: Iterable[Item], side: int, paste_probability: float, device: torch.device
    ) -> None:
        self.side, self.paste_probability = side, paste_probability
        self.generator = np.random.default_rng(0)
        artefacts = [draw_artefact(self.generator) for _ in range(_ARTEFACT_COUNT)]
        lesions = [tile for field in masked_fields for tile in _cut_lesion_tiles(field, self.generator)]
        self.artefacts, self.lesions = (
            [torch.from_numpy(tile).permute(2, 0, 1).to(device) for tile in tiles]
            for tiles in (artefacts, lesions)
        )

    def __call__(self, batch: Batch) -> Batch:
        images, targets = self._transform_geometry(batch)
        is_inside = functional.avg_pool2d(images[:, 1:2].abs(), 5, 1, 2) > 0.01
        grades = batch["grade"].clone()
        if self.lesions:
            rows = choose_rows(images, self.paste_probability)
            for image, target in zip(images[rows], targets[rows], strict=True):
                self._paste_lesions(image, target)
            grades[rows].masked_fill_(grades[rows] < 2, -1)  # the pasted lesions may raise the grade
        for image in images[choose_rows(images, 0.5)]:
            for _ in range(1 + self.generator.poisson(5 * self.side / DIAMETER)):
                tile = self.artefacts[self.generator.integers(len(self.artefacts))]
                image[self._choose_window(tile)] += tile
        images = (_simulate_camera(images) * is_inside).clamp_(-INPUT_ZERO, 255 - INPUT_ZERO) * INPUT_STEP
        return batch | {
            "image": images.contiguous(memory_format=torch.channels_last),
            "target": targets * is_inside,
            "grade": grades,
        }

    def _transform_geometry(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Flip every image, and rotate and zoom most: the rest keep their pixels' sharpness."""
        images = batch["image"].permute(0, 3, 1, 2).float() - INPUT_ZERO
        is_resampled = draw_uniform(images).flatten() < 0.7
        affine = operations.build_affine(
            draw_uniform(images, -math.pi, math.pi).flatten() * is_resampled,
            (draw_uniform(images, -0.14, 0.16).flatten() * is_resampled).exp() * self.side / images.shape[2],
            draw_uniform(images, -1, 1, channels=2).flatten(1).sign(),
            images.new_zeros(len(images), 2),
        )
        targets = batch["target"].permute(0, 3, 1, 2) / 255
        return operations.warp(images, affine, self.side, "bicubic"), operations.warp(
            targets, affine, self.side
        )

    def _paste_lesions(self, image: Tensor, target: Tensor) -> None:
        for _ in range(self.generator.integers(1, 4)):
            tile = self.lesions[self.generator.integers(len(self.lesions))]
            window = self._choose_window(tile)
            image[window] = image[window] * (1 - 0.5 * tile[3]) + tile[:3] * self.generator.uniform(0.9, 1.5)
            target[window] = torch.maximum(target[window], tile[4:])

    def _choose_window(self, tile: Tensor) -> tuple[slice, ...]:
        size = tile.shape[1]
        top, left = (self.generator.beta(2, 2, 2) * (self.side - size)).astype(int).tolist()
        return np.s_[:, top : top + size, left : left + size]


def _cut_lesion_tiles(field: Item, generator: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield tiles with 8 channels: the lesions' RGB times their opacity, the opacity, and the target."""
    for kind, count in _TILES_PER_KIND.items():
        for centre in generator.permutation(field["centroids"][kind.channel])[:count]:
            left, top = (centre - _LESION_TILE_SIDE / 2).clip(0, DIAMETER - _LESION_TILE_SIDE).astype(int)
            window = np.s_[top : top + _LESION_TILE_SIDE, left : left + _LESION_TILE_SIDE]
            image, target = (
                field[key][window].cpu().numpy().astype(np.float32) for key in ("image", "target")
            )
            # Only whole lesions of the one kind: a lesion that the tile cuts would get a straight edge.
            labels = cv2.connectedComponents((target[..., kind.channel] > 0).view(np.uint8))[1]
            cut_labels = np.concatenate([labels[:6], labels[-6:], labels[:, :6].T, labels[:, -6:].T])
            is_whole = (labels > 0) & ~np.isin(labels, cut_labels)
            if is_whole.any():
                opacity = cv2.GaussianBlur(
                    cv2.dilate(is_whole.astype(np.float32), np.ones((5, 5))), (0, 0), 1.5
                )
                colour = (image - np.median(image, axis=(0, 1))) * opacity[..., None]
                yield np.dstack([colour, opacity, target * is_whole[..., None] / 255]).astype(np.float32)


def _simulate_camera(images: Tensor) -> Tensor:
    """Vary colour, focus, resolution, noise and compression, each in a part of the batch."""
    rows = choose_rows(images, 0.25)
    amounts = draw_uniform(images[rows], channels=3) * operations.get_constant((0.6, 0, 1), images.device)
    images[rows] = operations.mix_green(images[rows], amounts)

    rows = choose_rows(images, 0.25)  # a negative amount sharpens
    blurred = operations.blur(images[rows], draw_uniform(images[rows], 0.6, 1.7), radius=4)
    images[rows] = torch.lerp(images[rows], blurred, draw_uniform(images[rows], -0.8, 2.5).clamp(max=1))

    rows = choose_rows(images, 0.25)
    if rows.stop > rows.start:
        side = images.shape[2]
        reduced_side = round(side * float(torch.empty(()).uniform_(0.4, 1)) / 8) * 8
        reduced = functional.interpolate(images[rows], reduced_side, mode="bilinear", antialias=True)
        reduced += torch.randn_like(reduced[:, :1]) * draw_uniform(reduced, 0, 2.2) ** 2
        reduced = operations.quantise_blocks(reduced, draw_uniform(reduced, 1, 4) ** 2)
        images[rows] = functional.interpolate(reduced, side, mode="bicubic")

    rows = choose_rows(images, 0.15)
    grain = operations.draw_smooth_noise(images[rows], images.shape[2] * 2 // 3, channels=3)
    images[rows] += grain * draw_uniform(images[rows], 1, 7)

    sigmas = operations.get_constant((0.15, 0.06, 0.25), images.device)
    return images * (draw_normal(images, 0.16) + draw_normal(images, 1, channels=3) * sigmas).exp()
