"""Where a pooled logit's evidence lies."""

import cv2
import numpy as np

from redlesion.domain.scene import Region
from redlesion.imaging.fundus import DIAMETER, Fundus

_RADIUS = 0.1  # fraction of the field's diameter
_MAX_REGIONS = 3
_MIN_RELATIVE_EVIDENCE = 0.3  # of the first region's, for a further one


def find_regions(logits: np.ndarray, origin: np.ndarray, stride: float, fundus: Fundus) -> tuple[Region, ...]:
    """Return up to three regions, the strongest first, that contribute most to the log-sum-exp of `logits`.

    Args:
        logits: `(rows, columns)`, one for each cell of a grid over the working frame.
        origin: x, y of the first cell's centre, in the working frame.
        stride: The distance between cells, in working pixels.
    """
    evidence = cv2.GaussianBlur(
        np.exp(logits - logits.max()), (0, 0), _RADIUS * DIAMETER / 3 / stride
    ).ravel()
    points = np.indices(logits.shape)[::-1].reshape(2, -1).T * stride + origin
    x, y = points.astype(int).clip(0, np.array(fundus.mask.shape[::-1]) - 1).T
    evidence *= fundus.mask[y, x]
    minimum, radius = _MIN_RELATIVE_EVIDENCE * evidence.max(), round(_RADIUS * fundus.field.diameter, 1)
    regions: list[Region] = []
    while len(regions) < _MAX_REGIONS and evidence.max() >= minimum:
        centre = points[evidence.argmax()]
        regions.append(Region(*[*fundus.frame.to_original(centre).round(1).tolist(), radius]))
        evidence[np.linalg.norm(points - centre, axis=1) < 2 * _RADIUS * DIAMETER] = -1
    return tuple(regions)
