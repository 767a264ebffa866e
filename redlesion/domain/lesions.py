"""Lesion kinds, lesions in row and column form, and the θ and NMS settings that select them."""

import io
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np


class LesionKind(StrEnum):
    MICROANEURYSM = "microaneurysm"
    HAEMORRHAGE = "haemorrhage"
    HARD_EXUDATE = "hard_exudate"
    SOFT_EXUDATE = "soft_exudate"

    @property
    def label(self) -> str:
        return self.value.replace("_", " ")

    @property
    def channel(self) -> int:
        """The index of this kind in `KINDS`."""
        return KINDS.index(self)

    @property
    def code(self) -> str:
        """The abbreviation that names a mask directory."""
        return _KIND_PROPERTIES[self].code

    @property
    def red(self) -> bool:
        return _KIND_PROPERTIES[self].red

    @property
    def confusable_kind(self) -> "LesionKind":
        """The kind that this one is most often confused with."""
        return _KIND_PROPERTIES[self].rival

    @property
    def typical_radius(self) -> float:
        """As a fraction of the field diameter."""
        return _KIND_PROPERTIES[self].usual_radius


class _KindProperties(NamedTuple):
    code: str
    red: bool
    rival: LesionKind
    usual_radius: float


_KIND_PROPERTIES = {
    LesionKind.MICROANEURYSM: _KindProperties("MA", True, LesionKind.HAEMORRHAGE, 0.003),
    LesionKind.HAEMORRHAGE: _KindProperties("HE", True, LesionKind.MICROANEURYSM, 0.008),
    LesionKind.HARD_EXUDATE: _KindProperties("EX", False, LesionKind.SOFT_EXUDATE, 0.005),
    LesionKind.SOFT_EXUDATE: _KindProperties("SE", False, LesionKind.HARD_EXUDATE, 0.012),
}

KINDS = tuple(LesionKind)
"""The order of map channels, and what `Candidates.kinds` indexes."""

_RED = np.array([kind.red for kind in KINDS])


@dataclass(frozen=True)
class Lesion:
    """In pixels of the upright original. `box` is x0, y0, x1, y1; the point lies on the lesion.

    `confirmed` means that a reader drew or confirmed it. Its score is then 1.
    """

    kind: LesionKind
    score: float
    x: float
    y: float
    box: tuple[int, int, int, int]
    area: int
    confirmed: bool = False


@dataclass(frozen=True, eq=False)
class Candidates:
    """Lesions as columns: `kinds` (n,), `scores` (n,), `points` (n, 2), `boxes` (n, 4), `areas` (n,).

    `confirmed` is an (n,) mask, all false by default. Index with a mask or indices for a subset;
    iterate for `Lesion`s.
    """

    kinds: np.ndarray
    scores: np.ndarray
    points: np.ndarray
    boxes: np.ndarray
    areas: np.ndarray
    confirmed: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))

    def __post_init__(self) -> None:
        if not len(self.confirmed):
            object.__setattr__(self, "confirmed", np.zeros(len(self.scores), bool))

    @classmethod
    def from_lesions(cls, lesions: Iterable[Lesion] = ()) -> "Candidates":
        rows = list(lesions)
        return cls(
            np.array([row.kind.channel for row in rows], np.uint8),
            np.array([row.score for row in rows], np.float64),
            np.array([(row.x, row.y) for row in rows], np.float32).reshape(-1, 2),
            np.array([row.box for row in rows], np.int32).reshape(-1, 4),
            np.array([row.area for row in rows], np.int32),
            np.array([row.confirmed for row in rows], bool),
        )

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: np.ndarray | slice) -> "Candidates":
        return Candidates(*(getattr(self, column.name)[rows] for column in fields(self)))

    def __iter__(self) -> Iterator[Lesion]:
        columns = (getattr(self, column.name).tolist() for column in fields(self))
        for kind, score, (x, y), box, area, confirmed in zip(*columns, strict=True):
            yield Lesion(KINDS[kind], score, round(x, 1), round(y, 1), tuple(box), area, confirmed)

    @property
    def red(self) -> np.ndarray:
        """Boolean mask of microaneurysms and haemorrhages."""
        return _RED[self.kinds]

    @property
    def beyond_mild(self) -> np.ndarray:
        """Boolean mask of all kinds except microaneurysms, the only lesion of mild disease."""
        return self.kinds != LesionKind.MICROANEURYSM.channel

    def filter_by_kind(self, kind: LesionKind) -> "Candidates":
        return self[self.kinds == kind.channel]

    def to_bytes(self) -> bytes:
        """Serialise as a compressed NumPy archive with one array per column; `confirmed` only if any is."""
        buffer, columns = io.BytesIO(), asdict(self)
        if not self.confirmed.any():
            del columns["confirmed"]
        np.savez_compressed(buffer, **columns)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Candidates":
        with np.load(io.BytesIO(data)) as archive:
            return cls(**archive)


@dataclass(frozen=True)
class Settings:
    """The score threshold θ per kind, and the NMS IoU thresholds for small and large lesions."""

    theta: Mapping[LesionKind, float] = field(default_factory=lambda: dict.fromkeys(KINDS, 0.5))
    nms_small: float = 0.1
    nms_large: float = 0.1

    def __post_init__(self) -> None:
        if set(self.theta) != set(KINDS):
            raise ValueError(f"theta must have the keys {', '.join(KINDS)}, got {', '.join(self.theta)}")
        values = [("theta", value) for value in self.theta.values()]
        for name, value in (*values, ("nms_small", self.nms_small), ("nms_large", self.nms_large)):
            if not 0 <= value <= 1:
                raise ValueError(f"{name} must be in [0, 1], got {value}")

    def replace(self, *, theta: float | None = None, nms: float | None = None) -> "Settings":
        """Return a copy with one `theta` for all kinds, or one `nms` threshold for both sizes."""
        return Settings(
            self.theta if theta is None else dict.fromkeys(KINDS, theta),
            self.nms_small if nms is None else nms,
            self.nms_large if nms is None else nms,
        )

    def to_dict(self) -> dict[str, Any]:
        theta = {kind.value: self.theta[kind] for kind in KINDS}
        return {"theta": theta, "nms_small": self.nms_small, "nms_large": self.nms_large}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Settings":
        theta = {LesionKind(kind): value for kind, value in data["theta"].items()}
        return cls(theta, data["nms_small"], data["nms_large"])
