import numpy as np
import pytest

from redlesion.detectors.default.maps import Maps
from redlesion.detectors.default.peaks import find_peaks
from redlesion.detectors.default.scorer import find_clustered_exudates
from redlesion.domain.lesions import LesionKind
from redlesion.imaging.fundus import Frame


@pytest.mark.parametrize(
    ("kind", "columns", "logit", "expected_count"),
    [
        (LesionKind.HARD_EXUDATE, (20, 30, 40), 2, 3),
        (LesionKind.HARD_EXUDATE, (20, 30, 40, 180), 2, 3),
        (LesionKind.HARD_EXUDATE, (20, 30), 2, 0),
        (LesionKind.HARD_EXUDATE, (20, 100, 180), 2, 0),
        (LesionKind.HARD_EXUDATE, (20, 30, 40), 1, 0),
        (LesionKind.MICROANEURYSM, (20, 30, 40), 2, 0),
    ],
)
def test_cluster_is_three_strong_exudates_close_together(kind, columns, logit, expected_count):
    planes = np.full((4, 32, 200), -9, np.float32)
    planes[kind.channel, 16, columns] = logit
    frame = Frame((0.0, 0.0), (1.0, 1.0), (32, 200), (32, 200))
    peaks = find_peaks(Maps.from_planes(planes), np.ones((32, 200), np.uint8), frame)
    assert len(peaks.best) == len(columns)
    assert find_clustered_exudates(peaks, diameter=1000).sum() == expected_count
