"""Detect blemishes: sensor positions where dust or hot pixels cause recurring candidates.

A lesion moves with the retina; a blemish is fixed in the frame. A position is a blemish if it has candidates
in different patients, with different landmark positions, more often than a Poisson model predicts.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from scipy.spatial import KDTree
from scipy.special import pdtrc

from redlesion.domain.lesions import Candidates
from redlesion.domain.scene import Disc, Point, Region, Scene

WINDOW_SIZE = 200
"""The number of a camera's latest photographs that its blemish map is built from."""

MIN_EYE_COUNT = 4
"""The minimum number of distinct eyes that establishes a blemish."""

# Distances are fractions of the field diameter.
_CLUSTER_RADIUS = 0.003  # candidates within this distance form one cluster
_BLEMISH_RADIUS = 0.005
_DENSITY_RADIUS = 0.06  # the background density is estimated within this distance
_FOVEA_RADIUS = 0.05  # the foveal pit and reflex cause candidates in any eye
_MIN_LANDMARK_SHIFT = 0.02  # with a smaller shift of disc and fovea it may be the same eye

_MIN_SCORE = 0.05
_MAX_CANDIDATES = 100  # per photograph
_MIN_ABSENCE = 15  # consecutive photographs without a blemish before it can expire
_FALSE_BLEMISHES = 0.1  # the expected number of false positives allowed per map


@dataclass(frozen=True, eq=False)
class Observation:
    """One photograph's `(n, 2)` x, y candidate points by descending score. `patient` is None if unknown."""

    patient: Hashable
    points: np.ndarray
    fovea: Point | None
    disc: Disc | Point | None

    @classmethod
    def from_candidates(cls, patient: Hashable, candidates: Candidates, scene: Scene) -> "Observation":
        """Include candidates below θ, since a blemish's contrast varies between retinas."""
        best = np.argsort(-candidates.scores, kind="stable")
        points = candidates.points[best[candidates.scores[best] >= _MIN_SCORE]]
        first_indices = np.unique(points, axis=0, return_index=True)[
            1
        ]  # one peak is proposed in several boxes
        return cls(patient, points[np.sort(first_indices)], scene.fovea, scene.disc)


@dataclass(frozen=True)
class Blemish:
    """The indices, in ascending order, are those of the observations with a candidate in `region`."""

    region: Region
    observation_indices: tuple[int, ...]


def find_blemishes(observations: Sequence[Observation], field_diameter: float) -> list[Blemish]:
    """Return the blemishes in observations of one camera and frame size, most frequent first."""
    if len(observations) < MIN_EYE_COUNT:
        return []
    anatomy = (
        np.array([[_get_coordinates(s.fovea), _get_coordinates(s.disc)] for s in observations])
        / field_diameter
    )
    marks = [s.points[:_MAX_CANDIDATES] for s in observations]
    points = np.vstack(marks) / field_diameter
    photograph_indices = np.repeat(np.arange(len(marks)), [len(own) for own in marks])
    off_fovea = np.linalg.norm(points - anatomy[photograph_indices, 0], axis=1) > _FOVEA_RADIUS
    points, photograph_indices = points[off_fovea], photograph_indices[off_fovea]

    tree = KDTree(points)
    neighbour_counts = tree.query_ball_point(points, _CLUSTER_RADIUS, return_length=True)
    seeds = np.argsort(-neighbour_counts, kind="stable")[: (neighbour_counts >= MIN_EYE_COUNT).sum()]
    assigned, blemishes = np.zeros(len(points), bool), []
    for seed in seeds.tolist():
        if assigned[seed]:
            continue
        members = tree.query_ball_point(points[seed], _CLUSTER_RADIUS)
        assigned[members] = True
        centre = points[members].mean(axis=0)
        others = tree.query_ball_point(centre, _DENSITY_RADIUS, return_length=True) - len(members)
        required_count = _compute_required_count(
            others * (_CLUSTER_RADIUS / _DENSITY_RADIUS) ** 2, len(points)
        )
        seen_in = np.unique(photograph_indices[members]).tolist()
        if _has_distinct_eyes([observations[i].patient for i in seen_in], anatomy[seen_in], required_count):
            assigned[tree.query_ball_point(centre, _BLEMISH_RADIUS)] = True
            x, y, radius = (np.append(centre, _BLEMISH_RADIUS) * field_diameter).round(1).tolist()
            blemishes.append(Blemish(Region(x, y, radius), tuple(seen_in)))
    return blemishes


def find_active_blemishes(observations: Sequence[Observation], field_diameter: float) -> list[Blemish]:
    """Return the blemishes that persist at the end of a chronological sequence, with their latest run.

    A blemish expires after a gap of ten times its median gap. It returns only after `MIN_EYE_COUNT` new
    observations, so that a single lesion at its former position is not suppressed.
    """
    active = []
    for blemish in find_blemishes(observations, field_diameter):
        gaps = np.diff([*blemish.observation_indices, len(observations)])
        absences = np.flatnonzero(gaps > max(_MIN_ABSENCE, 10 * np.median(gaps)))
        run = blemish.observation_indices[absences.max(initial=-1) + 1 :]
        if len(run) >= MIN_EYE_COUNT:
            active.append(replace(blemish, observation_indices=run))
    return active


def filter_occupied_regions(regions: Sequence[Region], points: np.ndarray) -> tuple[Region, ...]:
    """Return the regions that contain any of the `(n, 2)` points."""
    circles = np.array([(each.x, each.y, each.radius) for each in regions]).reshape(-1, 3)
    distances = np.linalg.norm(points[:, None] - circles[:, :2], axis=2)
    return tuple(compress(regions, (distances <= circles[:, 2]).any(axis=0)))


def _get_coordinates(landmark: Point | Disc | None) -> tuple[float, float]:
    """Map a landmark that is out of view to a fixed, distant position."""
    return (landmark.x, landmark.y) if landmark else (-1e6, -1e6)


def _compute_required_count(expected: float, point_count: int) -> int:
    """Return the eye count that is significant for a Poisson mean of `expected` over `point_count` tests."""
    required_count = MIN_EYE_COUNT
    while pdtrc(required_count - 2, expected) * point_count > _FALSE_BLEMISHES * required_count:
        required_count += 1
    return required_count


def _has_distinct_eyes(patients: Sequence[Hashable], anatomy: np.ndarray, required_count: int) -> bool:
    """Return whether `required_count` photographs differ pairwise in both patient and landmark positions."""
    chosen: list[int] = []
    for index, patient in enumerate(patients):
        moved = np.linalg.norm(anatomy[chosen] - anatomy[index], axis=2).max(axis=1) > _MIN_LANDMARK_SHIFT
        if moved.all() and (patient is None or all(patients[other] != patient for other in chosen)):
            chosen.append(index)
            if len(chosen) == required_count:
                return True
    return False
