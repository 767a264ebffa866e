"""Detect an image whose end was replaced by a constant fill, as an interrupted copy leaves it.

Formats without a checksum or an end marker decode such a file without error. The result has a
constant block along one side, which cuts the field in a straight line. A camera's sensor and a
padded crop also cut the field, but on two opposite sides and about equally.
"""

import cv2
import numpy as np

from redlesion.imaging.field import find_field
from redlesion.imaging.photograph import Photograph, UnreadableError

_THUMBNAIL_SIDE = 256
_FILL_TOLERANCE = 2  # grey levels; re-encoding as JPEG adds this much to a constant block
_BOUNDARY_WIDTH = 16  # pixels next to the block in which JPEG causes ringing
_MIN_BRIGHTNESS = 20
_MIN_CHORD_FRACTION = 0.15  # of the widest row; a tiled file may have only one tile in its last row
_MIN_LOST_FRACTION = 0.1  # of the field's diameter


def is_truncated(photograph: Photograph) -> bool:
    """Test whether a constant fill replaces at least a tenth of the field's diameter on one side."""
    step = max(1, max(photograph.pixels.shape) // _THUMBNAIL_SIDE)
    thumbnail = np.ascontiguousarray(photograph.pixels[::step, ::step])
    boundary_row_count = _BOUNDARY_WIDTH // step + 1
    # BMP is stored from the bottom up, and an orientation tag can move the end to any side.
    rotations = (np.ascontiguousarray(np.rot90(thumbnail, turns)) for turns in range(4))
    return any(
        _has_filled_bottom(image, boundary_row_count) or _has_zeroed_last_plane(image) for image in rotations
    )


def _count_trailing(row_flags: np.ndarray) -> int:
    """Return the length of the run of true values at the end of `row_flags`."""
    return len(row_flags) if row_flags.all() else int(np.argmin(row_flags[::-1]))


def _has_filled_bottom(image: np.ndarray, boundary_row_count: int) -> bool:
    fill_difference = np.abs(image - image[-1, -1].astype(np.int16)).reshape(len(image), -1)
    filled_row_count = _count_trailing(fill_difference.max(axis=1) <= _FILL_TOLERANCE)
    content = image[: len(image) - filled_row_count]
    red, _, blue = np.moveaxis(content[:-boundary_row_count], 2, 0)
    if filled_row_count < _MIN_LOST_FRACTION / 2 * len(image) or not (red > _MIN_BRIGHTNESS).any():
        return False
    # A shadow fades out before it reaches black, and the tip of a complete field is narrow.
    chords = (red > np.median(red[red > _MIN_BRIGHTNESS]) / 2).sum(axis=1)
    if chords[-1] <= _MIN_CHORD_FRACTION * chords.max():
        return False
    if (red > np.maximum(blue, _MIN_BRIGHTNESS)).all():  # borderless: there is no circle to compare with
        return filled_row_count >= _MIN_LOST_FRACTION * len(image)
    try:
        field = find_field(Photograph.from_pixels(content))
    except UnreadableError:
        return False
    top, bottom = field.outline[:, 1].min(), field.outline[:, 1].max()
    (_, centre_y), _ = cv2.minEnclosingCircle(field.outline)
    asymmetry = (centre_y - top) - (bottom - centre_y)
    return bool(bottom >= len(red) and asymmetry >= _MIN_LOST_FRACTION * field.diameter)


def _has_zeroed_last_plane(image: np.ndarray) -> bool:
    """A planar file stores the blue plane last, so the fill removes blue and leaves red."""
    zeroed_row_count = _count_trailing(image[..., 2].max(axis=1) == 0)
    zeroed_rows = image[len(image) - zeroed_row_count :, :, 0]
    illuminated_row_count = ((zeroed_rows > 4 * _MIN_BRIGHTNESS).mean(axis=1) > _MIN_CHORD_FRACTION).sum()
    return bool(illuminated_row_count >= _MIN_LOST_FRACTION * len(image))
