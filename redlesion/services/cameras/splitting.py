"""Separate two cameras whose files have the same fingerprint, and merge them again."""

from dataclasses import asdict, replace

from sqlalchemy import Connection, bindparam, select

from redlesion.services.access import Actor
from redlesion.services.cameras import blemish_map, registry, regrading
from redlesion.services.cameras.registry import CameraSelector
from redlesion.storage import text
from redlesion.storage.accounts import Role
from redlesion.storage.audit import Action
from redlesion.storage.errors import RecordsError
from redlesion.storage.schema import cameras, photographs, sightings


def list_uploaders(actor: Actor, camera_id: int) -> list[str]:
    """Return the accounts that have uploaded this camera's photographs."""
    query = select(photographs.c.received_by).join(sightings).where(sightings.c.camera_id == camera_id)
    with actor.read(Role.ADMINISTRATOR) as db:
        return sorted(db.scalars(query.distinct()))


def split_camera(actor: Actor, camera_id: int, name: str, selector: CameraSelector) -> int:
    """Add a camera for the past and future photographs of `camera_id` that match `selector`.

    It gets its own blemish map and starts at the model's own threshold.

    Returns:
        The number of photographs that were moved to it.
    """
    with actor.write(Role.ADMINISTRATOR) as db:
        selector = replace(selector, path_contains=text.clean_line(selector.path_contains, "path", 200))
        parent = registry.get_camera(db, camera_id)
        if parent.parent_id:
            raise RecordsError("That camera has itself been separated from another. Use the first one.")
        if not (name := registry.validate_name(db, name)):
            raise RecordsError("Give the other camera a name.")
        query = select(photographs.c.id, registry.SOURCE_PATH, photographs.c.received_by).join_from(
            photographs, sightings
        )
        rows = db.execute(query.where(sightings.c.camera_id == camera_id)).all()
        moved = [{"moved_id": row.id} for row in rows if selector.matches(row.path, row.received_by)]
        if not 0 < len(moved) < len(rows):
            quantity = "every one" if moved else "none"
            raise RecordsError(f"That fits {quantity} of this camera's photographs, so it tells none apart.")
        values = asdict(parent.fingerprint) | {
            "name": name,
            "parent_id": camera_id,
            "selector": asdict(selector),
        }
        new_id = db.execute(cameras.insert().values(values).returning(cameras.c.id)).scalar_one()
        registry.save_blemishes(
            db, new_id, parent.blemishes
        )  # the update below drops those of the other camera
        move = sightings.update().where(sightings.c.photograph_id == bindparam("moved_id"))
        db.execute(move.values(camera_id=new_id), moved)
        _refresh_cameras(db, camera_id, new_id)
        actor.record_event(db, Action.CONFIGURED, f"camera {new_id}: separated from camera {camera_id}")
    return len(moved)


def merge_camera(actor: Actor, camera_id: int) -> None:
    """Undo `split_camera`. The separated camera's thresholds are deleted with it."""
    with actor.write(Role.ADMINISTRATOR) as db:
        camera = registry.get_camera(db, camera_id)
        if camera.parent_id is None:
            raise RecordsError("That camera was not separated from another.")
        inherited = registry.get_camera(db, camera.parent_id).blemishes
        additional = [
            each for each in camera.blemishes if all(each.region != other.region for other in inherited)
        ]
        registry.save_blemishes(db, camera.parent_id, [*inherited, *additional])
        db.execute(sightings.update().filter_by(camera_id=camera_id).values(camera_id=camera.parent_id))
        db.execute(cameras.delete().filter_by(id=camera_id))
        _refresh_cameras(db, camera.parent_id)
        actor.record_event(
            db, Action.CONFIGURED, f"camera {camera_id}: merged into camera {camera.parent_id}"
        )


def _refresh_cameras(db: Connection, *camera_ids: int) -> None:
    for camera_id in camera_ids:
        blemish_map.update_map(db, camera_id)
    regrading.enqueue_regrading(db, sightings.c.camera_id.in_(camera_ids))
