"""PyTorch datasets over the prepared copies."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset

from redlesion.domain.lesions import KINDS
from redlesion.evaluation.diagnoses import LIKE_EXUDATES, Finding
from redlesion.evaluation.samples import Sample
from redlesion.image_model.outputs import View
from redlesion.image_model.thumbnail import create_thumbnail
from redlesion.imaging.fundus import DIAMETER
from redlesion.inference.networks import INPUT_ZERO
from redlesion.training.augmentation.views import simulate_view
from redlesion.training.configs import LOW_RESOLUTION_SOURCES
from redlesion.training.data.prepared import read_copy
from redlesion.training.files import open_atomically
from redlesion.training.trainer import Item

THUMBNAIL_SIDE = 392
"""Thumbnails are kept larger than the network's input, so that augmentation can zoom into them."""

_KIND_PROBABILITIES = (0.3, 0.33, 0.17, 0.2)  # of the kind that a crop is centred on
_UNIFORM_CROP_FRACTION = 0.25


def get_training_grade(sample: Sample) -> int:
    """Return the grade, or -1 if it is unknown. An eye with only drusen or lens dust has grade 0."""
    if sample.grade is not None:
        return sample.grade
    return 0 if sample.findings and sample.findings <= LIKE_EXUDATES | {Finding.ARTEFACT} else -1


def is_lesion_free(sample: Sample) -> bool:
    return sample.masks is None and sample.healthy and sample.source not in LOW_RESOLUTION_SOURCES


def needs_model_labels(sample: Sample) -> bool:
    return not (sample.has_complete_masks or is_lesion_free(sample))


class FundusDataset(Dataset):
    """Equalised fields with their lesion targets, as `DIAMETER`-sided uint8 tensors with channels last.

    A photograph without complete masks adds the maps in `label_directory`, unless it is lesion-free.
    An item has no "target" if it has no lesion, and its "centroids" are each kind's `(n, 2)` x, y.
    Its "false positives" are its rows of `hard_negatives.FalsePositives`, in the working frame.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        work_directory: Path,
        label_directory: Path | None,
        false_positives: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        self.samples, self.work_directory, self.label_directory = samples, work_directory, label_directory
        self.false_positives = false_positives or {}

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> Item:
        sample = self.samples[index]
        copy = read_copy(sample, self.work_directory)
        item: Item = {"image": _pad_to_square(copy.fundus.equalised, INPUT_ZERO), "centroids": []}
        peaks = self.false_positives.get(sample.sha256, np.empty((0, 3)))
        item["false positives"] = np.column_stack([copy.fundus.frame.to_working(peaks[:, :2]), peaks[:, 2]])
        if sample.masks is not None:
            item["target"] = _pad_to_square(copy.decode_target(), 0)
            item["centroids"] = [_find_centroids(plane) for plane in cv2.split(item["target"].numpy())]
        if self.label_directory and needs_model_labels(sample):
            encoded = np.fromfile(self.label_directory / f"{sample.sha256}.png", np.uint8)
            maps = torch.from_numpy(cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED))
            item["target"] = maps.maximum(item.get("target", maps))
        return item


class CropDataset(Dataset):
    """Crops of `fields`, most around a lesion or a false positive. With `side` None, the whole fields."""

    def __init__(self, fields: Sequence[Item], samples: Sequence[Sample], side: int | None) -> None:
        self.fields, self.samples, self.side = fields, samples, side or DIAMETER
        self.generator = np.random.default_rng(0)

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> Item:
        field, sample = self.fields[index], self.samples[index]
        left, top = (self._choose_centre(field) - self.side / 2).clip(0, DIAMETER - self.side).astype(int)
        window = np.s_[top : top + self.side, left : left + self.side]
        image = field["image"][window]
        target = (
            field["target"][window] if "target" in field else image.new_zeros(*image.shape[:2], len(KINDS))
        )
        return {
            "image": image,
            "target": target,
            "grade": get_training_grade(sample),
            "has_masks": sample.masks is not None,
        }

    def _choose_centre(self, field: Item) -> np.ndarray:
        counts = np.array([len(points) for points in field["centroids"]])
        peaks = field["false positives"]
        if not (counts.any() or len(peaks)) or self.generator.random() < _UNIFORM_CROP_FRACTION:
            return self.generator.uniform(0.15, 0.85, 2) * DIAMETER
        if counts.any():
            weights = (counts > 0) * np.array(_KIND_PROBABILITIES)
            points = field["centroids"][self.generator.choice(len(KINDS), p=weights / weights.sum())]
            point = self.generator.choice(points)
        else:
            point = self.generator.choice(peaks[:, :2], p=peaks[:, 2] ** 2 / np.sum(peaks[:, 2] ** 2))
        return point + self.generator.uniform(-0.25, 0.25, 2) * self.side


class ThumbnailDataset(Dataset):
    """Each sample's thumbnail, and after those `view_count` simulated views of `view_samples`.

    An item's "landmarks" are the disc and the fovea as fractions of the side, NaN if unlabelled.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        work_directory: Path,
        view_samples: Sequence[Sample] = (),
        view_count: int = 0,
    ) -> None:
        self.samples, self.work_directory = samples, work_directory
        self.view_samples, self.view_count = view_samples, view_count

    def __len__(self) -> int:
        return len(self.samples) + self.view_count

    def __getitem__(self, index: int) -> Item:
        if index < len(self.samples):
            copy = read_copy(self.samples[index], self.work_directory)
            image, offset = create_thumbnail(copy.fundus, THUMBNAIL_SIDE)
            view, landmarks = View.ORDINARY, copy.landmarks / DIAMETER + offset / THUMBNAIL_SIDE
        else:
            generator = np.random.default_rng(index)
            copy = read_copy(
                self.view_samples[int(generator.integers(len(self.view_samples)))], self.work_directory
            )
            view, fundus = simulate_view(copy.fundus, generator)
            image, landmarks = create_thumbnail(fundus, THUMBNAIL_SIDE)[0], np.full((2, 2), np.nan)
        return {"image": torch.from_numpy(image), "view": list(View).index(view), "landmarks": landmarks}


def cache_on_device(dataset: Any, device: torch.device) -> Sequence[Item]:
    """Decode every item once, on all cores, and keep its tensors on the GPU.

    A GPU trains far faster than the cores can decode. On a CPU, `dataset` is returned as it is.
    """
    if device.type != "cuda":
        return dataset
    loader = DataLoader(dataset, None, num_workers=cv2.getNumberOfCPUs(), collate_fn=_keep_item)
    return [{k: v.to(device) if torch.is_tensor(v) else v for k, v in item.items()} for item in loader]


class MemoryMappedDataset(Dataset):
    """Saves each item of `dataset` in `directory` on first use, so that a crop needs no decoding."""

    def __init__(self, dataset: Any, directory: Path) -> None:
        self.dataset, self.directory = dataset, directory

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> Item:
        if not (path := self.directory / f"{index}.pt").exists():
            with open_atomically(path) as stream:
                torch.save(self.dataset[index], stream)
        return torch.load(path, mmap=True, weights_only=False)


def _keep_item(item: Any) -> Any:
    cv2.setNumThreads(0)  # each worker has one core
    return item


def _pad_to_square(array: np.ndarray, value: int) -> torch.Tensor:
    padding = (0, 0, 0, DIAMETER - array.shape[1], 0, DIAMETER - array.shape[0])
    return functional.pad(torch.from_numpy(np.ascontiguousarray(array)), padding, value=value)


def _find_centroids(plane: np.ndarray, threshold: int = 100) -> np.ndarray:
    return cv2.connectedComponentsWithStats((plane > threshold).view(np.uint8))[3][1:]
