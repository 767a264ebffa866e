"""Recognise one photograph saved in two formats, by comparing thumbnails."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from redlesion.imaging.loader import load_photograph
from redlesion.imaging.photograph import UnreadableError

_SIDE = 64
_MIN_DECODED_SIDE = 512  # a coarser decode would shift the edges between thumbnail pixels
_TOLERANCE = 4  # grey levels; JPEG recompression stays within it, and a shift of 0.2% exceeds it
_INDEX_SIDE = 4


@dataclass(frozen=True, eq=False)
class Thumbnail:
    """`pixels` is the green channel, `(64, 64)` uint8. `size` is the original's (width, height)."""

    size: tuple[int, int]
    pixels: np.ndarray

    def matches(self, other: "Thumbnail") -> bool:
        return self.size == other.size and bool(cv2.absdiff(self.pixels, other.pixels).max() <= _TOLERANCE)


def compute_thumbnail(data: bytes) -> Thumbnail | None:
    """Return the thumbnail of the file `data`, or None if it cannot be decoded."""
    try:
        photograph = load_photograph(data, min_side=_MIN_DECODED_SIDE)
    except UnreadableError:
        return None
    # A JPEG decoded at reduced size is padded to whole blocks. Crop to a region that every scale shares.
    scale = round(photograph.width / photograph.pixels.shape[1])
    rows, columns = (max(side // 8 * 8 // scale, 1) for side in (photograph.height, photograph.width))
    green = np.ascontiguousarray(photograph.pixels[:rows, :columns, 1])
    pixels = cv2.resize(green, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    return Thumbnail((photograph.width, photograph.height), pixels)


def match_thumbnails(queries: Mapping[str, Thumbnail], references: Mapping[str, Thumbnail]) -> dict[str, str]:
    """Map the key of each of `queries` to the key of a matching reference, if there is one."""
    from scipy.spatial import KDTree

    if not (queries and references):
        return {}
    keys = sorted(references)
    tree = KDTree([_compute_block_means(references[key]) for key in keys])
    matches = {}
    for key, query in queries.items():
        nearby = sorted(tree.query_ball_point(_compute_block_means(query), _TOLERANCE, p=np.inf))
        if match := next((keys[index] for index in nearby if query.matches(references[keys[index]])), None):
            matches[key] = match
    return matches


def _compute_block_means(thumbnail: Thumbnail) -> np.ndarray:
    blocks = thumbnail.pixels.reshape(_INDEX_SIDE, _SIDE // _INDEX_SIDE, _INDEX_SIDE, -1)
    return np.asarray(blocks.mean(axis=(1, 3))).ravel()
