"""Bring unsigned results into line with their camera's threshold and blemishes.

A change marks the affected photographs stale and enqueues a job in the same transaction, so an
interrupted process leaves no result behind.
"""

from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, exists, select

from redlesion.domain.analysis import Analysis
from redlesion.domain.lesions import Candidates
from redlesion.domain.scene import CameraSettings, parse_regions
from redlesion.grading.assess import apply_camera_settings
from redlesion.services.reading.results import add_result
from redlesion.storage.job_queue import enqueue_job
from redlesion.storage.schema import (
    photographs,
    read_photographs,
    readings,
    results,
    sightings,
    thresholds,
)
from redlesion.storage.store import Store

JOB_KIND = "regrade"
_BATCH_SIZE = 20  # photographs per transaction, so that other writers wait only briefly

IS_UNSIGNED = ~exists(
    select(read_photographs.c.id)
    .join(readings)
    .join(photographs, photographs.c.id == read_photographs.c.photograph_id)
    .where(photographs.c.id == sightings.c.photograph_id, photographs.c.visit_id == readings.c.visit_id)
    .correlate(sightings)
)
"""A condition on `sightings`: no reading of the photograph's present visit covers it."""


def get_threshold_value(db: Connection, camera_id: int, model: str) -> float | None:
    """Return the camera's adopted threshold for `model`, or None if the model's own applies."""
    active = select(thresholds.c.value).filter_by(camera_id=camera_id, model=model, undone_at=None)
    return db.scalar(active.order_by(thresholds.c.id.desc()).limit(1))


def enqueue_regrading(db: Connection, condition: ColumnElement[bool]) -> None:
    """Queue the unsigned photographs whose row in `sightings` satisfies `condition`."""
    if db.execute(sightings.update().where(condition, IS_UNSIGNED).values(stale=True)).rowcount:
        enqueue_job(db, JOB_KIND)


def regrade_stale(store: Store) -> bool:
    """The job handler. Regrade one batch of stale photographs, and return whether more may remain."""
    with store.write() as db:
        query = select(sightings.c.photograph_id).filter_by(stale=True).limit(_BATCH_SIZE)
        regrade_photographs(db, photograph_ids := db.scalars(query).all())
    return len(photograph_ids) == _BATCH_SIZE


def regrade_photographs(db: Connection, photograph_ids: Collection[int]) -> int:
    """Add a result to each unsigned photograph whose camera settings have changed. Return their number."""
    selected, regraded_count = sightings.c.photograph_id.in_(photograph_ids), 0
    for photograph_id in db.scalars(select(sightings.c.photograph_id).where(selected, IS_UNSIGNED)).all():
        latest = select(results).filter_by(photograph_id=photograph_id).order_by(results.c.id.desc())
        row = db.execute(latest.limit(1)).one()
        before = Analysis.from_record(row.record, *map(Candidates.from_bytes, (row.candidates, row.lesions)))
        if (after := apply_stored_settings(db, photograph_id, before)) is not before:
            add_result(db, photograph_id, after)
            regraded_count += 1
    db.execute(sightings.update().where(selected).values(stale=False))
    return regraded_count


def apply_stored_settings(db: Connection, photograph_id: int, analysis: Analysis) -> Analysis:
    """Apply the photograph's blemishes and its camera's threshold. Returns `analysis` itself if unchanged."""
    assert analysis.scene
    row = db.execute(select(sightings).filter_by(photograph_id=photograph_id)).one()
    threshold = get_threshold_value(db, row.camera_id, analysis.model)
    settings = CameraSettings(parse_regions(row.blemishes or ()), threshold)
    if settings == analysis.scene.camera:
        return analysis
    regraded = apply_camera_settings(analysis, settings)
    return analysis if regraded.scene and regraded.scene.camera == analysis.scene.camera else regraded
