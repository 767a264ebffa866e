"""The whole field as a small square."""

import cv2
import numpy as np

from redlesion.imaging.fundus import DIAMETER, Fundus


def create_thumbnail(fundus: Fundus, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Centre the field in a square whose side is the field's diameter.

    Returns:
        `(side, side, 3)` uint8 RGB, black outside the field, and the x, y offset that centred it:
        `thumbnail point = working point * side / DIAMETER + offset`.
    """
    size = np.maximum(np.round(np.array(fundus.mask.shape[::-1]) * side / DIAMETER), 1).astype(int).tolist()
    colour = cv2.resize(fundus.half, size, interpolation=cv2.INTER_AREA)
    mask = cv2.resize(fundus.mask, size, interpolation=cv2.INTER_NEAREST_EXACT)
    left, top, width, height = cv2.boundingRect(mask)
    field = cv2.copyTo(colour, mask)[top : top + min(height, side), left : left + min(width, side)]
    y, x = (side - np.array(field.shape[:2])) // 2
    square = np.zeros((side, side, 3), np.uint8)
    square[y : y + field.shape[0], x : x + field.shape[1]] = field
    return square, np.array([x - left, y - top])
