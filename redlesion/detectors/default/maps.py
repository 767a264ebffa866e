"""The network's logit for each pixel and kind."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from redlesion.domain.lesions import KINDS, LesionKind


@dataclass(frozen=True)
class Maps:
    """`packed` is `(rows / 2, columns / 2, 16)`: for each kind in turn, the 2 × 2 pixels of a cell.

    An analysis reads only the few pixels above a threshold, so it never unpacks the maps.
    """

    packed: np.ndarray

    @classmethod
    def from_planes(cls, planes: np.ndarray) -> "Maps":
        """Pack `(kinds, rows, columns)` logits."""
        kinds, rows, columns = planes.shape
        cells = planes.reshape(kinds, rows // 2, 2, columns // 2, 2).transpose(1, 3, 0, 2, 4)
        return cls(cells.reshape(rows // 2, columns // 2, -1))

    def find_above(self, level: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The kind, y and x of each logit over `level`, sorted in that order."""
        y, x, part = np.unravel_index(np.flatnonzero(self.packed > np.float32(level)), self.packed.shape)
        # Packed into one integer, which sorts many times faster than three keys.
        keys = np.sort((part >> 2) << 32 | (2 * y + (part >> 1 & 1)) << 16 | 2 * x + (part & 1))
        return keys >> 32, keys >> 16 & 0xFFFF, keys & 0xFFFF

    def get_logits(self, kind: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        return self.packed[y // 2, x // 2, 4 * kind + y % 2 * 2 + x % 2]

    def unpack(self) -> np.ndarray:
        """`(kinds, rows, columns)` logits."""
        return np.stack([self._unpack_kind(kind) for kind in KINDS])

    def compute_probabilities(self, kind: LesionKind) -> np.ndarray:
        return expit(self._unpack_kind(kind))

    def _unpack_kind(self, kind: LesionKind) -> np.ndarray:
        rows, columns, _ = self.packed.shape
        cells = self.packed[..., 4 * kind.channel : 4 * kind.channel + 4].reshape(rows, columns, 2, 2)
        return cells.swapaxes(1, 2).reshape(2 * rows, 2 * columns)
