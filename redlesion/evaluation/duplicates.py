"""Find photographs of one eye that were saved again, or taken again, under another name."""

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from redlesion.imaging.field import Field
from redlesion.imaging.photograph import Photograph

DUPLICATE_CORRELATION = 0.5
"""Signatures that correlate above this are of the same photograph."""

SAME_EYE_CORRELATION = 0.33
"""Signatures that correlate above this are probably of the same eye."""

_SIDE = 96
_BLOCK_ROWS = 1000  # rows of the correlation matrix that are held at once


def compute_signature(photograph: Photograph, field: Field) -> np.ndarray:
    """Return the high-pass green channel of the field's thumbnail, as a float16 unit vector."""
    outline = field.outline * photograph.pixels.shape[1] / photograph.width
    (left, top), (right, bottom) = outline.min(axis=0).clip(0).astype(int), outline.max(axis=0).astype(int)
    green = photograph.pixels[top : bottom + 1, left : right + 1, 1]
    green = np.log(cv2.resize(green, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA) + np.float32(10))
    polygon = ((outline - (left, top)) / np.ptp(outline, axis=0) * _SIDE).astype(np.int32)
    inside = cv2.fillConvexPoly(np.zeros(green.shape, np.uint8), polygon, 1)
    inside = cv2.erode(inside, np.ones((13, 13)), borderValue=0)
    detail = (green - cv2.GaussianBlur(green, (0, 0), 1.5)) * inside
    # Clipping keeps one bright speck on the lens from correlating two featureless photographs.
    limit = 3 * np.abs(detail).sum() / max(1, inside.sum())
    detail = detail.clip(-limit, limit).ravel()
    return (detail / max(float(np.linalg.norm(detail)), 1e-6)).astype(np.float16)


def find_similar_pairs(signatures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the pairs of rows that correlate above `SAME_EYE_CORRELATION`.

    Returns:
        `(n, 2)` row indices, the smaller first, and the `(n,)` correlations.
    """
    vectors = signatures.astype(np.float32)
    pairs, correlations = [np.empty((0, 2), int)], [np.empty(0)]
    for start in range(0, len(vectors), _BLOCK_ROWS):
        block = np.triu(vectors[start : start + _BLOCK_ROWS] @ vectors[start:].T, 1)
        pairs.append(np.argwhere(block > SAME_EYE_CORRELATION) + start)
        correlations.append(block[block > SAME_EYE_CORRELATION])
    return np.concatenate(pairs), np.concatenate(correlations)


def label_components(pairs: np.ndarray, count: int) -> np.ndarray:
    """Return a label for each of `count` items, equal for those that `(n, 2)` `pairs` connect."""
    graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), (count, count))
    return connected_components(graph, directed=False)[1]
