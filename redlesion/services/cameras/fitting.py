"""The step between an analysis and its storage: identify the camera, and apply and update its settings."""

from sqlalchemy import Connection, exists, select

from redlesion.domain.analysis import Analysis
from redlesion.imaging.fingerprint import Fingerprint
from redlesion.services.cameras import blemish_map, registry, regrading
from redlesion.storage import audit
from redlesion.storage.schema import cameras, jobs, photographs, sightings
from redlesion.storage.store import Store

_MAP_UPDATE_INTERVAL = 20  # photographs per camera, while more are queued


def apply_camera(store: Store, db: Connection, photograph_id: int, analysis: Analysis) -> Analysis:
    """Return the analysis to store for a photograph. Other unsigned photographs may be regraded."""
    db.execute(sightings.delete().filter_by(photograph_id=photograph_id))
    if analysis.scene:
        _record_observation(store, db, photograph_id, analysis)
    is_due = cameras.c.unmapped >= (_MAP_UPDATE_INTERVAL if db.scalar(select(exists(jobs))) else 1)
    for camera_id in db.scalars(select(cameras.c.id).where(is_due)).all():
        affected_ids = blemish_map.update_map(db, camera_id) - {photograph_id}
        if affected_ids and (count := regrading.regrade_photographs(db, affected_ids)):
            detail = f"camera {camera_id}: blemish map changed; unsigned photographs regraded: {count}"
            audit.record_event(db, "redlesion", audit.Action.CHANGED, detail)
    return regrading.apply_stored_settings(db, photograph_id, analysis) if analysis.scene else analysis


def _record_observation(store: Store, db: Connection, photograph_id: int, analysis: Analysis) -> None:
    assert analysis.scene and analysis.width and analysis.height
    photograph = db.execute(
        select(photographs, registry.SOURCE_PATH).where(photographs.c.id == photograph_id)
    ).one()
    fingerprint = Fingerprint.from_header(
        store.originals.read(photograph.sha256),
        analysis.width,
        analysis.height,
        analysis.scene.field_diameter,
    )
    camera = registry.resolve_camera(db, fingerprint, photograph.path, photograph.received_by)
    blemish_map.add_observation(db, camera, photograph_id, analysis.candidates, analysis.scene)
