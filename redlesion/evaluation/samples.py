"""A labelled photograph and its split."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import numpy as np
from PIL import Image

from redlesion.domain.grades import Eye, Grade
from redlesion.domain.lesions import KINDS
from redlesion.evaluation.diagnoses import Finding, classify_diagnosis
from redlesion.imaging.fundus import DIAMETER, Frame
from redlesion.imaging.photograph import Photograph


class Split(StrEnum):
    TRAIN = "train"
    """Trains the networks."""
    VALIDATION = "validation"
    """Unseen by the networks. Fits the scorer, the forest and the thresholds, and compares recipes."""
    EXTERNAL = "external"
    """From a camera that nothing is fitted on. Compares recipes, and is reported."""
    TEST = "test"
    """For reporting only."""


@dataclass(frozen=True)
class Sample:
    """A labelled photograph. A label that its source does not give is None.

    Attributes:
        masks: Mask files keyed by MA, HE, EX, SE and OD. A missing key means no lesion of that kind.
        fully_annotated: Whether `masks` outline every lesion, so that all other pixels are negatives.
        maculopathy: Whether the graders saw maculopathy, in sources that give no `macular_risk`.
        disc, fovea: x, y in the photograph's pixels.
        patient: The source's own patient id.
        group: Shared by all photographs of one patient and their duplicates; never crosses a split.
        diagnoses: What the source's graders wrote.
        low_quality: Whether the graders rated the clarity as low, though they gave a grade.
        unseen_camera: Whether no model learned from any photograph of this camera.
        sha256: Checksum of the file at `path`.
    """

    path: Path
    source: str
    split: Split
    grade: int | None = None
    masks: Mapping[str, Path] | None = None
    fully_annotated: bool = True
    macular_risk: int | None = None
    maculopathy: bool | None = None
    disc: tuple[float, float] | None = None
    fovea: tuple[float, float] | None = None
    eye: Eye | None = None
    patient: str | None = None
    group: str = ""
    vessels: Path | None = None
    diagnoses: tuple[str, ...] = ()
    low_quality: bool = False
    camera: str = ""
    unseen_camera: bool = False
    sha256: str = ""

    @property
    def name(self) -> str:
        return f"{self.source}-{self.path.parent.name}-{self.path.stem}"

    @property
    def findings(self) -> frozenset[Finding]:
        return frozenset(filter(None, map(classify_diagnosis, self.diagnoses)))

    @property
    def healthy(self) -> bool:
        """Whether it is graded as no retinopathy, with no other finding."""
        return self.grade == Grade.NONE and not self.findings and not self.maculopathy

    @property
    def has_complete_masks(self) -> bool:
        return self.masks is not None and self.fully_annotated

    def create_generator(self, stream: int) -> np.random.Generator:
        """Return a random generator seeded by this sample's name and `stream`."""
        return np.random.default_rng([int(hash_to_unit_interval(self.name) * 2**32), stream])

    def load_photograph(self) -> Photograph:
        # Imported here: training on prepared copies needs none of the format decoders.
        from redlesion.imaging.loader import load_photograph

        return load_photograph(self.path.read_bytes(), min_side=DIAMETER)

    def load_mask(self, code: str, shape: tuple[int, int]) -> np.ndarray:
        """Return the boolean mask for `code` with `shape` (rows, columns); all False if it has no file."""
        if not self.masks or code not in self.masks:
            return np.zeros(shape, bool)
        with Image.open(self.masks[code]) as image:
            if image.size != shape[::-1]:
                raise ValueError(f"{self.masks[code]} is not the size of its photograph")
            return np.asarray(image if image.mode in ("1", "L", "P", "I;16") else image.convert("L")) > 0

    def load_lesion_masks(self, shape: tuple[int, int]) -> list[np.ndarray]:
        """Return one boolean mask for each of `KINDS`."""
        return [self.load_mask(kind.code, shape) for kind in KINDS]

    def load_target(self, frame: Frame) -> np.ndarray:
        """Return the lesion masks in the working frame: `(rows, columns, 4)` uint8 coverage."""
        masks = self.load_lesion_masks(frame.original_shape)
        return np.dstack([frame.warp_mask_to_working(mask.view(np.uint8) * 255) for mask in masks])


def hash_to_unit_interval(text: str) -> float:
    """Return a stable number in [0, 1) for `text`, by which splits are drawn."""
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:4]) / 2**32
