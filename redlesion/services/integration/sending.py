"""The background job that sends one visit to one destination."""

from types import ModuleType

from sqlalchemy import Connection, select

from redlesion.services import export_visits
from redlesion.services.access import Actor
from redlesion.services.integration import dicom_sender, fhir_sender
from redlesion.services.integration.destinations import DestinationKind, load_destinations
from redlesion.services.jobs.runner import describe_error
from redlesion.services.reading import visits
from redlesion.storage.deliveries import DeliveryState, is_misfiled
from redlesion.storage.schema import AnyRow, deliveries, get_utc_now
from redlesion.storage.store import Store

SENDERS: dict[DestinationKind, ModuleType] = {
    DestinationKind.DICOM: dicom_sender,
    DestinationKind.FHIR: fhir_sender,
}
"""Each module has `check_connection(destination)` and `send_report(destination, report) -> remark`."""


def deliver_visit(store: Store, visit_id: int, destination: str) -> None:
    """Send the visit's pending delivery, if any. On failure, record the cause and raise for a retry."""
    kind, actor = DestinationKind(destination), Actor(store, "outbox (automatic)", "Outbox", owns_files=True)
    with store.read() as db:
        pending, target = _find_pending(db, visit_id, kind), load_destinations(db).get(kind)
    if pending is None or target is None:
        return
    update = deliveries.update().filter_by(id=pending.id)
    try:
        # An outage is detected first, so that its retries neither render nor audit a report.
        SENDERS[kind].check_connection(target)
        secret = export_visits.get_pseudonym_secret(actor)
        purpose = f"outbox to {target.address}"
        (visit,) = export_visits.load_visits_for_export(actor, purpose, [visit_id])
        report = export_visits.build_report(actor, visit, secret)
        with store.read() as db:
            # Any change cancels the delivery, so `report` is its final version if it is still pending.
            if _find_pending(db, visit_id, kind) != pending:
                return
        remark = SENDERS[kind].send_report(target, report)
    except Exception as error:
        with store.write() as db:
            db.execute(update.values(message=describe_error(error)))
        raise
    with store.write() as db:
        # The visit may have been refiled, merged or erased during the transfer.
        if row := db.execute(select(deliveries).filter_by(id=pending.id)).first():
            is_withdrawn = is_misfiled(row, visits.get_visit(db, row.visit_id))
            state = DeliveryState.WITHDRAWN if is_withdrawn else DeliveryState.SENT
            db.execute(update.values(state=state, sent_at=get_utc_now(), message=remark))


def _find_pending(db: Connection, visit_id: int, kind: DestinationKind) -> AnyRow | None:
    query = select(deliveries.c.id).filter_by(
        visit_id=visit_id, destination=kind, state=DeliveryState.PENDING
    )
    return db.execute(query).first()
