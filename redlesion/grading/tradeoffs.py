"""Accuracy on labelled photographs, tabulated over a grid of θ and NMS thresholds."""

from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import BinaryIO

import numpy as np

from redlesion.domain.lesions import KINDS, LesionKind, Settings
from redlesion.paths import MODELS

THETAS = np.arange(101) / 100
NMS_THRESHOLDS = np.arange(11) / 10
FALSE_POSITIVE_RATES = np.arange(101) / 100
TENTHS = np.arange(11) / 10


@dataclass(frozen=True, eq=False)
class Tradeoffs:
    """Tables over the settings. A value that the labels could not give is NaN.

    Referrals are tabulated on a coarse grid, with a row per `grid_thetas` and a column per `grid_nms`.
    The defaults describe tables that were stored before the field existed.

    Attributes:
        lesions: Indexed by kind, small NMS, large NMS (both `NMS_THRESHOLDS`), (false positives per
            image, sensitivity) and `THETAS`.
        curves: `(rows, columns, len(FALSE_POSITIVE_RATES))`, the sensitivity at each false positive rate.
        points: `(rows, columns, 2)`, the sensitivity and specificity of referral for any reason.
        grades: `(n,)`, the label of each graded photograph.
        referred: `(rows, columns, n)`, whether the machine refers it.
        graded_mild: `(rows, columns, n)`, whether the machine grades it as mild.
        sources: `(n,)`, its data set.
        grid_thetas: `(rows, len(KINDS))`.
        grid_nms: `(columns, 2)`, the thresholds for small and large lesions.
    """

    title: str
    lesions: np.ndarray
    curves: np.ndarray
    points: np.ndarray
    grades: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    referred: np.ndarray = field(default_factory=lambda: np.zeros((len(TENTHS), len(TENTHS), 0), bool))
    graded_mild: np.ndarray = field(default_factory=lambda: np.zeros((len(TENTHS), len(TENTHS), 0), bool))
    sources: np.ndarray = field(default_factory=lambda: np.zeros(0, str))
    grid_thetas: np.ndarray = field(default_factory=lambda: np.outer(TENTHS, np.ones(len(KINDS))))
    grid_nms: np.ndarray = field(default_factory=lambda: np.outer(TENTHS, np.ones(2)))

    @staticmethod
    @cache
    def load_shipped() -> "Tradeoffs":
        """Load the default detector's tables from the active model directory."""
        return Tradeoffs.load(get_tradeoffs_path(MODELS))

    @classmethod
    def load(cls, file: Path | BinaryIO) -> "Tradeoffs":
        with np.load(file) as archive:
            return cls(str(archive["title"]), **{name: archive[name] for name in archive if name != "title"})

    def save(self, file: Path | BinaryIO) -> None:
        """A path must end in `.npz`."""
        np.savez_compressed(file, **vars(self))

    @property
    def kinds(self) -> list[LesionKind]:
        return [kind for kind, table in zip(KINDS, self.lesions, strict=True) if not np.isnan(table).all()]

    def get_froc(self, kind: LesionKind, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
        """Return the false positives per image, and the sensitivity, at each of `THETAS`."""
        small, large = (_find_nearest(NMS_THRESHOLDS, nms) for nms in _get_nms_pair(settings))
        rates, sensitivity = self.lesions[kind.channel, small, large].astype(float)
        return rates, sensitivity

    def get_froc_point(self, kind: LesionKind, settings: Settings) -> tuple[float, float]:
        rates, sensitivity = self.get_froc(kind, settings)
        index = _find_nearest(THETAS, settings.theta[kind])
        return float(rates[index]), float(sensitivity[index])

    def get_roc(self, settings: Settings) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the false positive rate and the sensitivity as the referral threshold varies."""
        curve = self.curves[self._find_cell(settings)].astype(float)
        return None if np.isnan(curve).any() else (FALSE_POSITIVE_RATES, curve)

    def get_referral_point(self, settings: Settings) -> tuple[float, float] | None:
        """Return the sensitivity and the specificity at the nearest grid point."""
        sensitivity, specificity = self.points[self._find_cell(settings)].tolist()
        return None if np.isnan(sensitivity + specificity) else (sensitivity, specificity)

    def get_referrals(self, settings: Settings) -> list[bool]:
        """Return a flag for each of `grades`, at the nearest grid point."""
        return self.referred[self._find_cell(settings)].tolist()

    def get_mild_flags(self, settings: Settings) -> list[bool] | None:
        """Like `get_referrals`. None if they were not recorded."""
        return self.graded_mild[self._find_cell(settings)].tolist() or None

    def snap_to_grid(self, settings: Settings) -> Settings:
        """Return the grid point nearest to `settings`."""
        row, column = self._find_cell(settings)
        return Settings(
            dict(zip(KINDS, self.grid_thetas[row].tolist(), strict=True)), *self.grid_nms[column].tolist()
        )

    def _find_cell(self, settings: Settings) -> tuple[int, int]:
        thetas = [settings.theta[kind] for kind in KINDS]
        return _find_nearest(self.grid_thetas, thetas), _find_nearest(self.grid_nms, _get_nms_pair(settings))


def get_tradeoffs_path(directory: Path, detector: str = "default", source: str | None = None) -> Path:
    """Return the path of a detector's tables: for one source's masks, or else for all sources."""
    return directory / ".".join(filter(None, (detector, source, "tradeoffs.npz")))


@cache
def load_lesion_tables(directory: Path = MODELS) -> dict[str, dict[str, Tradeoffs]]:
    """Return the tables by source and then by detector. Those of a source are on the same photographs."""
    tables: dict[str, dict[str, Tradeoffs]] = {}
    for path in sorted(directory.glob(get_tradeoffs_path(directory, "*", "*").name)):
        detector, source = path.name.removesuffix(".tradeoffs.npz").split(".", 1)
        tables.setdefault(source, {})[detector] = Tradeoffs.load(path)
    return tables


def move_thetas(anchor: Settings, theta: float) -> Settings:
    """Return `anchor` with the first kind's θ at `theta`, and the other kinds moved in the same direction.

    Every kind reaches 0 and 1 together, and the anchor's own value gives the anchor back.
    """
    start = anchor.theta[KINDS[0]]
    return replace(
        anchor, theta={kind: _interpolate(value, start, theta, 2) for kind, value in anchor.theta.items()}
    )


def move_nms(anchor: Settings, nms: float) -> Settings:
    """Like `move_thetas`, with the threshold for small lesions at `nms`."""
    return replace(anchor, nms_small=nms, nms_large=_interpolate(anchor.nms_large, anchor.nms_small, nms, 1))


def _interpolate(value: float, start: float, end: float, digits: int) -> float:
    """Move `value` towards 0 or 1 by the same fraction as the move from `start` to `end`."""
    if end == start:
        return value
    limit = float(end > start)
    return round(value + (limit - value) * (end - start) / (limit - start), digits)


def _get_nms_pair(settings: Settings) -> list[float]:
    return [settings.nms_small, settings.nms_large]


def _find_nearest(grid: np.ndarray, value: float | list[float]) -> int:
    return int(np.linalg.norm((grid - value).reshape(len(grid), -1), axis=1).argmin())
