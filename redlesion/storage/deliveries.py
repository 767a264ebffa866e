"""The outbox's table, which follows the visits in the transaction that changes them."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import Connection, select

from redlesion.domain.visits import Visit
from redlesion.storage import job_queue
from redlesion.storage.schema import AnyRow, deliveries, preferences

PREFERENCE_NAME = "outbox"


class DeliveryState(StrEnum):
    """The values are stored."""

    PENDING = "pending"
    SENT = "sent"
    CANCELLED = "cancelled"  # the visit changed, or the destination was removed, before it was sent
    WITHDRAWN = "withdrawn"  # it was sent, and then a photograph left the visit or the patient's id changed
    RESOLVED = "resolved"  # an administrator has dealt with the withdrawal at the destination


def load_destination_records(db: Connection) -> dict[str, dict[str, Any]]:
    """Return `{"settings": ..., "enabled_at": ISO time}` for each configured destination."""
    return db.scalar(select(preferences.c.value).filter_by(name=PREFERENCE_NAME)) or {}


def enqueue_delivery(db: Connection, destination: str, visit_id: int) -> None:
    """There is one job for each visit and destination, so a correction cannot overtake its original."""
    job_queue.enqueue_job(db, f"{destination} delivery", visit_id=visit_id, destination=destination)


def update_deliveries(db: Connection, visits: Sequence[Visit]) -> None:
    """Queue each of `visits` that has a new final version, and cancel or withdraw outdated deliveries.

    Args:
        db: The write transaction in which the visits changed.
        visits: Unblinded, as they now are.
    """
    records = load_destination_records(db)
    query = select(deliveries).where(deliveries.c.visit_id.in_([visit.id for visit in visits]))
    history: dict[int, list[AnyRow]] = {}
    for row in db.execute(query.order_by(deliveries.c.id)):
        history.setdefault(row.visit_id, []).append(row)
    for visit in visits:
        rows = history.get(visit.id, [])
        _retire_outdated(db, visit, rows)
        if not (visit.patient and (content_key := _compute_content_key(visit))):
            continue
        for destination, record in records.items():
            earlier = [r for r in rows if r.destination == destination and r.state != DeliveryState.CANCELLED]
            is_new = visit.current_readings[-1].signed_at >= datetime.fromisoformat(record["enabled_at"])
            if earlier[-1].content_key != content_key if earlier else is_new:
                values = {
                    "visit_id": visit.id,
                    "destination": destination,
                    "state": DeliveryState.PENDING,
                    "content_key": content_key,
                    "patient_code": visit.patient.code,
                    "photograph_ids": sorted(visit.photograph_eyes),
                }
                db.execute(deliveries.insert().values(values))
                enqueue_delivery(db, destination, visit.id)


def _compute_content_key(visit: Visit) -> str | None:
    """Identify the visit's final version. None while it has no patient or awaits any reading."""
    if not (visit.signed and visit.patient):
        return None
    return f"{visit.id} {[reading.id for reading in visit.current_readings]} {visit.patient.code}"


def _retire_outdated(db: Connection, visit: Visit, rows: Iterable[AnyRow]) -> None:
    for row in rows:
        update = deliveries.update().filter_by(id=row.id)
        if row.state == DeliveryState.PENDING and row.content_key != _compute_content_key(visit):
            db.execute(update.values(state=DeliveryState.CANCELLED))
        elif row.state == DeliveryState.SENT and is_misfiled(row, visit):
            db.execute(update.values(state=DeliveryState.WITHDRAWN))


def is_misfiled(row: AnyRow, visit: Visit) -> bool:
    """Test whether delivery `row` has a photograph or a patient id that is no longer `visit`'s."""
    has_same_code = visit.patient is not None and visit.patient.code == row.patient_code
    return not (has_same_code and set(row.photograph_ids) <= visit.photograph_eyes.keys())
