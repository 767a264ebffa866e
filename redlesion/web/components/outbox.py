"""The tabs of the Outbox page."""

import streamlit as st

from redlesion.services.integration import outbox
from redlesion.services.integration.destinations import DestinationKind, DicomArchive, FhirServer
from redlesion.services.integration.network import DEFAULT_AE_TITLE
from redlesion.services.integration.outbox import Delivery, DeliveryStatus
from redlesion.web.components.components import Cell, show_table
from redlesion.web.components.context import (
    finish_action,
    get_request_context,
    go_to_page,
    load_or_compute,
    show_errors_inline,
)
from redlesion.web.formatting import (
    escape_markdown,
    format_date,
    format_timestamp,
    make_patient_cell,
)

_PAGE_SIZE = 20
_REFRESH_SECONDS = 3
_DICOM_PORT = 104
_CAPTIONS = {
    DeliveryStatus.FAILED: "These are tried again automatically, at least every 15 minutes.",
    DeliveryStatus.WITHDRAWN: (
        "After these were sent, a photograph was refiled or erased, or the patient's id changed. "
        "Ask the destination's administrator to remove or correct what was sent."
    ),
    DeliveryStatus.WAITING: "These are being sent.",
    DeliveryStatus.SENT: "A corrected visit is sent again, and is listed again.",
}


@st.fragment(run_every=_REFRESH_SECONDS)
def show_deliveries() -> None:
    actor = get_request_context().actor
    counts = outbox.count_deliveries(actor)
    if not outbox.get_destinations(actor):
        st.info("Nothing is sent yet. Set a DICOM archive, a FHIR server, or both.")
    for column, (status, count) in zip(st.columns(len(counts)), counts.items(), strict=True):
        column.metric(status, f"{count:,}", border=True)
    initial = load_or_compute("list", lambda: next(filter(counts.get, counts), DeliveryStatus.SENT))
    status = st.segmented_control("List", list(counts), default=initial, required=True, key="outbox list")
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(_CAPTIONS[status])
        if status is DeliveryStatus.FAILED and counts[status] and st.button("Try again now"):
            outbox.retry_deliveries(actor)
            finish_action("The deliveries are being tried again.")
    table_area, page_count = st.container(), -(-counts[status] // _PAGE_SIZE)
    page_number = st.pagination(page_count, key=f"outbox {status}") if page_count > 1 else 1
    deliveries = outbox.list_deliveries(
        actor, status, offset=(page_number - 1) * _PAGE_SIZE, limit=_PAGE_SIZE
    )
    with table_area:
        if status is DeliveryStatus.WITHDRAWN:
            for delivery in deliveries:
                _show_withdrawal(delivery)
        elif deliveries:
            time_heading = "Sent" if status is DeliveryStatus.SENT else "Queued"
            rows = [(delivery.visit_id, _build_cells(delivery)) for delivery in deliveries]
            if visit_id := show_table(
                "Deliveries", ("Patient", "Visit", "To", time_heading, "Remarks"), rows
            ):
                go_to_page("case", visit=visit_id)


def show_archive_form() -> None:
    actor, kind = get_request_context().actor, DestinationKind.DICOM
    stored = outbox.get_destinations(actor).get(kind)
    archive = stored if isinstance(stored, DicomArchive) else None
    with st.form("archive"), show_errors_inline():
        st.caption(
            "Each visit that is signed from now on is sent with its photographs, lesions and report. "
            "DICOM is not encrypted, so the archive must be on a network that you trust."
        )
        with st.container(horizontal=True):
            host = st.text_input("Host", archive.host if archive else "")
            port = st.number_input("Port", 1, 65535, archive.port if archive else _DICOM_PORT)
            ae_title = st.text_input("The archive's AE title", archive.ae_title if archive else "")
            own_title = st.text_input(
                "Our AE title", archive.calling_ae_title if archive else DEFAULT_AE_TITLE
            )
        if st.form_submit_button("Save the archive", type="primary"):
            outbox.set_destination(
                actor, kind, DicomArchive(host.strip(), port, ae_title.strip(), own_title.strip())
            )
            finish_action("The archive is saved.")
    if archive:
        _show_destination_actions(kind)


def show_fhir_form() -> None:
    actor, kind = get_request_context().actor, DestinationKind.FHIR
    stored = outbox.get_destinations(actor).get(kind)
    server = stored if isinstance(stored, FhirServer) else None
    with st.form("fhir"), show_errors_inline():
        st.caption(
            "Each visit that is signed from now on is sent as one FHIR R4 transaction, with its report."
        )
        base_url = st.text_input(
            "Base URL", server.base_url if server else "", placeholder="https://fhir.example.org/r4"
        ).strip()
        authorization = st.text_input(
            "Authorization header, if the server needs one",
            type="password",
            placeholder="Saved. Leave empty to keep it" if server and server.authorization else "Bearer …",
        ).strip()
        if st.form_submit_button("Save the server", type="primary"):
            if server and server.base_url == base_url:  # a credential never follows a change of URL
                authorization = authorization or server.authorization
            outbox.set_destination(actor, kind, FhirServer(base_url, authorization))
            finish_action("The FHIR server is saved.")
    if server:
        _show_destination_actions(kind)


def _show_destination_actions(kind: DestinationKind) -> None:
    actor, buttons = get_request_context().actor, st.container(horizontal=True)
    with buttons.popover("Stop sending"):
        st.write("Deliveries that have not been sent yet are cancelled.")
        if st.button(f"Remove the {kind.label}"):
            outbox.set_destination(actor, kind, None)
            finish_action(f"The {kind.label} is removed.")
    if buttons.button("Test the connection"):
        with st.spinner("Connecting…"):
            outbox.check_destination(actor, kind)
        st.success(f"The {kind.label} answers.")


def _show_withdrawal(delivery: Delivery) -> None:
    patient_code, visit_date = escape_markdown(delivery.patient_code), format_date(delivery.visit_date)
    sent_at = format_timestamp(delivery.sent_at or delivery.queued_at)
    with st.container(horizontal=True, vertical_alignment="center", border=True):
        st.markdown(
            f"Patient id **{patient_code}**, visit of {visit_date}: "
            f"sent to the {delivery.destination.label} on {sent_at}",
            width="stretch",
        )
        if st.button("Mark as withdrawn", key=f"withdrawn {delivery.id}"):
            outbox.resolve_withdrawal(get_request_context().actor, delivery.id)
            finish_action("The delivery is marked as withdrawn.")


def _build_cells(delivery: Delivery) -> list[Cell]:
    return [
        make_patient_cell(delivery.patient) if delivery.patient else "Unassigned",
        format_date(delivery.visit_date),
        delivery.destination.label,
        format_timestamp(delivery.sent_at or delivery.queued_at),
        delivery.message,
    ]
