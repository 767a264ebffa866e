"""Maintain each camera's blemish map, and the blemishes that apply to each of its photographs.

Only a camera's latest `WINDOW_SIZE` photographs are evidence, so the cost does not grow with the store.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, replace

import numpy as np
from sqlalchemy import Connection, select

from redlesion.domain.lesions import Candidates
from redlesion.domain.scene import Point, Region, Scene, parse_regions
from redlesion.grading.blemishes import (
    WINDOW_SIZE,
    Observation,
    filter_occupied_regions,
    find_active_blemishes,
    find_blemishes,
)
from redlesion.services.access import Actor
from redlesion.services.cameras import registry, regrading
from redlesion.services.cameras.registry import Camera, KnownBlemish
from redlesion.storage.accounts import Role
from redlesion.storage.audit import Action
from redlesion.storage.errors import NotFoundError
from redlesion.storage.schema import AnyRow, cameras, photographs, sightings, visits


def add_observation(
    db: Connection, camera: Camera, photograph_id: int, candidates: Candidates, scene: Scene
) -> None:
    """Store a photograph's candidate points, with the blemishes of `camera` or `scene` that they lie on."""
    observation = Observation.from_candidates(None, candidates, scene)
    known = dict.fromkeys([*scene.camera.blemishes, *(each.region for each in camera.active_blemishes)])
    regions = filter_occupied_regions(list(known), observation.points)
    row = {"points": _pack_observation(observation), "blemishes": _serialize_regions(regions)}
    db.execute(sightings.insert(), row | {"photograph_id": photograph_id, "camera_id": camera.id})
    db.execute(cameras.update().filter_by(id=camera.id).values(unmapped=cameras.c.unmapped + 1))


def update_map(db: Connection, camera_id: int) -> set[int]:
    """Detect the camera's blemishes again. Return the ids of the photographs whose blemishes changed.

    A blemish applies to each photograph since it appeared. One that has been cleaned off still applies
    to the photographs that show it; one that the evidence no longer supports applies to none.
    """
    camera, rows = registry.get_camera(db, camera_id), _query_window(db, camera_id)
    observations = [_unpack_observation(row) for row in rows]
    first_indices: dict[Region, int] = {}
    blemishes = [each for each in camera.blemishes if each.dismissed]
    for detected in find_active_blemishes(observations, camera.fingerprint.aperture):
        known = next((each for each in camera.blemishes if _is_same(each.region, detected.region)), None)
        known = known or KnownBlemish(detected.region, 0)
        if not known.dismissed and known.region not in first_indices:
            first_index = first_indices[known.region] = detected.observation_indices[0]
            frequency = len(detected.observation_indices) / (len(rows) - first_index)
            blemishes.append(replace(known, frequency=round(frequency, 3)))
    blemishes.sort(key=lambda each: (each.region.y, each.region.x))  # a stable order for display
    registry.save_blemishes(db, camera_id, blemishes, unmapped=0)

    retracted = {each.region for each in camera.active_blemishes} - first_indices.keys()
    for supported in find_blemishes(observations, camera.fingerprint.aperture) if retracted else ():
        retracted = {region for region in retracted if not _is_same(region, supported.region)}
    changed_ids = set()
    for index, (row, observation) in enumerate(zip(rows, observations, strict=True)):
        before = parse_regions(row.blemishes or ())
        new = [region for region, first in first_indices.items() if first <= index and region not in before]
        after = (
            *(r for r in before if r not in retracted),
            *filter_occupied_regions(new, observation.points),
        )
        if after != before:
            _set_regions(db, row.photograph_id, after)
            changed_ids.add(row.photograph_id)
    return changed_ids


def open_blemish(actor: Actor, camera_id: int, region: Region, limit: int) -> tuple[list[bytes], int]:
    """Return the files of the latest `limit` photographs with a candidate in `region`, and their total.

    Each file is recorded in the audit trail as viewed.
    """
    with actor.write(Role.GRADER) as db:
        rows = _query_window(db, camera_id)[::-1]
        rows = [row for row in rows if filter_occupied_regions([region], _unpack_observation(row).points)]
        for row in rows[:limit]:
            ids = {key: getattr(row, key) for key in ("photograph_id", "visit_id", "patient_id")}
            actor.record_event(db, Action.VIEWED, f"a blemish of camera {camera_id}", **ids)
    return [actor.store.originals.read(row.sha256) for row in rows[:limit]], len(rows)


def set_dismissed(actor: Actor, camera_id: int, region: Region, *, dismissed: bool) -> None:
    """Dismiss a blemish, so that marks there count again, or restore it. Unsigned results follow."""
    with actor.write(Role.GRADER) as db:
        blemishes = registry.get_camera(db, camera_id).blemishes
        if all(each.region != region for each in blemishes):
            raise NotFoundError("That blemish is no longer on the camera's map.")
        updated = [
            replace(each, dismissed=dismissed) if each.region == region else each for each in blemishes
        ]
        registry.save_blemishes(db, camera_id, updated)
        changed_ids = _remove_region(db, camera_id, region) if dismissed else update_map(db, camera_id)
        for photograph_id in changed_ids:
            regrading.enqueue_regrading(db, sightings.c.photograph_id == photograph_id)
        verb = "dismissed" if dismissed else "restored"
        actor.record_event(
            db, Action.CHANGED, f"camera {camera_id}: blemish at {region.x:.0f}, {region.y:.0f} {verb}"
        )


def _remove_region(db: Connection, camera_id: int, region: Region) -> set[int]:
    """Remove `region` from all of the camera's photographs, however old. Return their ids."""
    query = select(sightings.c.photograph_id, sightings.c.blemishes).filter_by(camera_id=camera_id)
    changed_ids = set()
    for photograph_id, records in db.execute(query.where(sightings.c.blemishes.is_not(None))).all():
        before = parse_regions(records)
        if (after := tuple(each for each in before if not _is_same(region, each))) != before:
            _set_regions(db, photograph_id, after)
            changed_ids.add(photograph_id)
    return changed_ids


def _query_window(db: Connection, camera_id: int) -> Sequence[AnyRow]:
    """Return the camera's latest rows of `sightings`, oldest first."""
    query = (
        select(sightings, photographs.c.visit_id, photographs.c.sha256, visits.c.patient_id)
        .select_from(sightings.join(photographs).join(visits))
        .where(sightings.c.camera_id == camera_id)
    )
    return db.execute(query.order_by(sightings.c.id.desc()).limit(WINDOW_SIZE)).all()[::-1]


def _set_regions(db: Connection, photograph_id: int, regions: Collection[Region]) -> None:
    update = sightings.update().filter_by(photograph_id=photograph_id)
    db.execute(update.values(blemishes=_serialize_regions(regions)))


def _serialize_regions(regions: Iterable[Region]) -> list[dict[str, float]] | None:
    return [asdict(region) for region in regions] or None


def _is_same(first: Region, second: Region) -> bool:
    return math.hypot(first.x - second.x, first.y - second.y) <= first.radius / 2


def _pack_observation(observation: Observation) -> bytes:
    landmarks = [(at.x, at.y) if at else (np.nan, np.nan) for at in (observation.fovea, observation.disc)]
    return np.vstack([landmarks, observation.points]).astype("<f4").tobytes()


def _unpack_observation(row: AnyRow) -> Observation:
    points = np.frombuffer(row.points, "<f4").reshape(-1, 2)
    fovea, disc = (None if math.isnan(x) else Point(x, y) for x, y in points[:2].tolist())
    return Observation(row.patient_id, points[2:], fovea, disc)
