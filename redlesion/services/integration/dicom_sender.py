"""Send a visit to a DICOM archive with C-STORE."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydicom import Dataset, dcmread, uid
from pynetdicom import AE, Association, evt
from pynetdicom.status import STORAGE_SERVICE_CLASS_STATUS, code_to_category

from redlesion.exports import dicom
from redlesion.exports.report import Report
from redlesion.services.integration.destinations import DeliveryError, DicomArchive
from redlesion.services.integration.network import CONNECT_TIMEOUT_SECONDS, TIMEOUT_SECONDS

_IMAGE_CLASSES = (uid.OphthalmicPhotography8BitImageStorage, uid.SecondaryCaptureImageStorage)
_SOP_CLASSES = (uid.EncapsulatedPDFStorage, uid.SegmentationStorage, *_IMAGE_CLASSES)


def check_connection(archive: DicomArchive) -> None:
    """Raise DeliveryError unless `archive` accepts an association for the report. It sends no data."""
    with _open_association(archive):
        pass


def send_report(archive: DicomArchive, report: Report) -> str:
    """Store the visit's objects. Their UIDs follow from the content, so a repeat adds no duplicate.

    Returns:
        A remark that names the image or segmentation classes that the archive does not accept, or "".

    Raises:
        DeliveryError: The association or a C-STORE failed. Every object is attempted first.
    """
    datasets = [dcmread(io.BytesIO(file.data)) for file in dicom.write_visit(report)]
    with _open_association(archive) as association:
        accepted = {
            (context.abstract_syntax, context.transfer_syntax[0]) for context in association.accepted_contexts
        }
        accepted_classes = {sop_class for sop_class, _ in accepted}
        errors = []
        for dataset in datasets:
            syntax = dataset.file_meta.TransferSyntaxUID
            if dataset.SOPClassUID in accepted_classes:
                if syntax.is_compressed and (dataset.SOPClassUID, syntax) not in accepted:
                    dataset.decompress(generate_instance_uid=False)
                errors.append(_store_dataset(association, dataset))
    if error := next(filter(None, errors), None):
        raise DeliveryError(error)
    skipped = sorted(
        {dataset.SOPClassUID.name for dataset in datasets if dataset.SOPClassUID not in accepted_classes}
    )
    return f"The archive does not accept: {', '.join(skipped)}." if skipped else ""


def _store_dataset(association: Association, dataset: Dataset) -> str | None:
    """Return the error message, or None for a success or a warning."""
    status = association.send_c_store(dataset).get("Status") if association.is_established else None
    if status is None:
        return "The archive closed the connection, or did not answer."
    if code_to_category(status) in ("Success", "Warning"):
        return None
    _, meaning = STORAGE_SERVICE_CLASS_STATUS.get(status, ("", "Failure"))
    return f"The archive answered status {status:04X} ({meaning}) for {dataset.SOPClassUID.name}."


@contextmanager
def _open_association(archive: DicomArchive) -> Iterator[Association]:
    entity = AE(archive.calling_ae_title)
    entity.connection_timeout, entity.dimse_timeout = CONNECT_TIMEOUT_SECONDS, TIMEOUT_SECONDS
    for sop_class in _SOP_CLASSES:
        entity.add_requested_context(sop_class, [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
    for sop_class in _IMAGE_CLASSES:
        entity.add_requested_context(sop_class, uid.JPEGBaseline8Bit)
    handlers: list[Any] = [(evt.EVT_CONN_OPEN, _set_socket_timeout)]
    try:
        association = entity.associate(
            archive.host, archive.port, ae_title=archive.ae_title, evt_handlers=handlers
        )
    except OSError:
        raise DeliveryError(f"The host name {archive.host} cannot be resolved.") from None
    try:
        if association.is_rejected:
            reason: Any = association.acceptor.primitive
            raise DeliveryError(f"The archive rejected the association: {reason.reason_str}.")
        if not association.is_established and not association.rejected_contexts:
            raise DeliveryError(f"The archive at {archive.host}:{archive.port} cannot be reached.")
        if not any(
            each.abstract_syntax == uid.EncapsulatedPDFStorage for each in association.accepted_contexts
        ):
            raise DeliveryError("The archive does not accept the report's class, Encapsulated PDF Storage.")
        yield association
    finally:
        association.release()


def _set_socket_timeout(event: Any) -> None:
    """pynetdicom's socket blocks without limit if the peer stops reading."""
    event.assoc.dul.socket.socket.settimeout(TIMEOUT_SECONDS)
