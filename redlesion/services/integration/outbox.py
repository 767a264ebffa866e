"""Configure and monitor the outbox. Everything here needs an administrator."""

from dataclasses import asdict, dataclass
from datetime import date, datetime
from enum import StrEnum

from sqlalchemy import Connection, func, select

from redlesion.domain.patient import Patient
from redlesion.services import patients, preferences
from redlesion.services.access import Actor
from redlesion.services.integration.destinations import (
    DeliveryError,
    Destination,
    DestinationKind,
    load_destinations,
)
from redlesion.storage.accounts import Role
from redlesion.storage.audit import Action
from redlesion.storage.deliveries import (
    PREFERENCE_NAME,
    DeliveryState,
    enqueue_delivery,
    load_destination_records,
)
from redlesion.storage.schema import deliveries, get_utc_now, visits

_IS_PENDING = deliveries.c.state == DeliveryState.PENDING


class DeliveryStatus(StrEnum):
    """The lists of the outbox, most urgent first. The values are the labels on screen."""

    FAILED = "Failed"
    WITHDRAWN = "To withdraw"
    WAITING = "Waiting"
    SENT = "Sent"


_STATUS_FILTERS = {
    DeliveryStatus.FAILED: _IS_PENDING & (deliveries.c.message != ""),
    DeliveryStatus.WITHDRAWN: deliveries.c.state == DeliveryState.WITHDRAWN,
    DeliveryStatus.WAITING: _IS_PENDING & (deliveries.c.message == ""),
    DeliveryStatus.SENT: deliveries.c.state == DeliveryState.SENT,
}


@dataclass(frozen=True)
class Delivery:
    """`patient_code` is the id that it is sent under, and `message` the last error or a remark."""

    id: int
    destination: DestinationKind
    visit_id: int
    visit_date: date
    patient: Patient | None
    patient_code: str
    queued_at: datetime
    sent_at: datetime | None
    message: str


def get_destinations(actor: Actor) -> dict[DestinationKind, Destination]:
    with actor.read(Role.ADMINISTRATOR) as db:
        return load_destinations(db)


def set_destination(actor: Actor, kind: DestinationKind, destination: Destination | None) -> None:
    """Add or change a destination and retry its deliveries, or with None remove it and cancel them.

    A new destination receives the visits that are signed from now on.
    """
    with actor.write(Role.ADMINISTRATOR) as db:
        records = load_destination_records(db)
        if destination:
            record = records.setdefault(kind, {"enabled_at": get_utc_now().isoformat()})
            record["settings"] = asdict(destination)
            _enqueue_pending(db)
        else:
            records.pop(kind, None)
            pending = deliveries.update().where(_IS_PENDING).filter_by(destination=kind)
            db.execute(pending.values(state=DeliveryState.CANCELLED))
        detail = f"{kind.label}: {destination.address if destination else 'none'}"
        preferences.set_preference(actor, db, PREFERENCE_NAME, records, detail)


def check_destination(actor: Actor, kind: DestinationKind) -> None:
    """Connect to the saved destination without sending data. Raises DeliveryError with the cause."""
    from redlesion.services.integration.sending import SENDERS  # it imports the slow export libraries

    if not (destination := get_destinations(actor).get(kind)):
        raise DeliveryError(f"No {kind.label} is saved.")
    SENDERS[kind].check_connection(destination)


def count_deliveries(actor: Actor) -> dict[DeliveryStatus, int]:
    with actor.read(Role.ADMINISTRATOR) as db:
        return {
            status: db.execute(select(func.count()).where(condition)).scalar_one()
            for status, condition in _STATUS_FILTERS.items()
        }


def list_deliveries(
    actor: Actor, status: DeliveryStatus = DeliveryStatus.FAILED, *, offset: int = 0, limit: int = 20
) -> list[Delivery]:
    """Return one page of the deliveries that have `status`, newest first."""
    query = select(deliveries, visits.c.date, visits.c.patient_id).join(visits).where(_STATUS_FILTERS[status])
    with actor.read(Role.ADMINISTRATOR) as db:
        return [
            Delivery(
                row.id,
                DestinationKind(row.destination),
                row.visit_id,
                row.date,
                patients.get_patient(db, row.patient_id) if row.patient_id else None,
                row.patient_code,
                row.queued_at,
                row.sent_at,
                row.message,
            )
            for row in db.execute(query.order_by(deliveries.c.id.desc()).offset(offset).limit(limit)).all()
        ]


def retry_deliveries(actor: Actor) -> None:
    """Make every pending delivery due now, without waiting for its backoff."""
    with actor.write(Role.ADMINISTRATOR) as db:
        _enqueue_pending(db)


def resolve_withdrawal(actor: Actor, delivery_id: int) -> None:
    """Record that the withdrawn delivery has been removed or corrected at its destination."""
    with actor.write(Role.ADMINISTRATOR) as db:
        update = deliveries.update().filter_by(id=delivery_id, state=DeliveryState.WITHDRAWN)
        if visit_id := db.scalar(
            update.values(state=DeliveryState.RESOLVED).returning(deliveries.c.visit_id)
        ):
            patient_id = db.scalar(select(visits.c.patient_id).filter_by(id=visit_id))
            detail = f"delivery {delivery_id} withdrawn at its destination"
            actor.record_event(db, Action.CHANGED, detail, patient_id=patient_id, visit_id=visit_id)


def _enqueue_pending(db: Connection) -> None:
    for row in db.execute(select(deliveries.c.destination, deliveries.c.visit_id).where(_IS_PENDING)).all():
        enqueue_delivery(db, row.destination, row.visit_id)
