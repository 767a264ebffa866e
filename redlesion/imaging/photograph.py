"""A decoded photograph."""

from dataclasses import dataclass

import numpy as np


class UnreadableError(ValueError):
    """The bytes are not a usable colour photograph. The message gives the cause in plain words."""


@dataclass(frozen=True)
class Photograph:
    """Upright RGB pixels, `(rows, columns, 3)` uint8.

    `width` and `height` are those of the upright original. `pixels` is smaller than that when the
    photograph was decoded at reduced size.
    """

    pixels: np.ndarray
    width: int
    height: int

    @classmethod
    def from_pixels(cls, pixels: np.ndarray) -> "Photograph":
        return cls(pixels, pixels.shape[1], pixels.shape[0])
