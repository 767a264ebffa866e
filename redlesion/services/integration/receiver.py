"""A DICOM storage service class provider (SCP) that files what it receives."""

import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from socketserver import BaseServer
from typing import Any, Self
from weakref import WeakKeyDictionary

from pydicom import Dataset, uid
from pynetdicom import AE, AllStoragePresentationContexts, Association, build_context, evt
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.transport import ThreadedAssociationServer

from redlesion.imaging import limits
from redlesion.services.access import Actor
from redlesion.services.intake import receiving
from redlesion.services.integration.admission import ObjectRefusedError, StoreStatus, check_object
from redlesion.services.integration.callers import AllowedCaller
from redlesion.services.integration.network import TIMEOUT_SECONDS, is_loopback_host, validate_ae_title
from redlesion.storage.errors import RecordsError, StoreError
from redlesion.storage.store import Store

TRANSFER_SYNTAXES = (
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.RLELossless,
    uid.JPEGBaseline8Bit,
    uid.JPEGExtended12Bit,
    uid.JPEGLossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLSLossless,
    uid.JPEGLSNearLossless,
    uid.JPEG2000Lossless,
    uid.JPEG2000,
)

_STORAGE_CLASSES = {context.abstract_syntax for context in AllStoragePresentationContexts}
_CALLING_AE_NOT_RECOGNISED = (0x01, 0x01, 0x03)  # A-ASSOCIATE-RJ result, source and reason
_MAX_PDU_BYTES = 2**17
_MAX_COMMENT_LENGTH = 64  # of ErrorComment, whose value representation is LO
_logger = logging.getLogger(__name__)


@dataclass
class _AssociationState:
    batch_id: int | None = None
    is_oversized: bool = False


class _FilteringServer(ThreadedAssociationServer):
    """Closes a connection from an unlisted address before it reads a byte."""

    allowed_callers: Sequence[AllowedCaller] = ()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        address = client_address[0]
        if self.allowed_callers and not any(caller.has_address(address) for caller in self.allowed_callers):
            _logger.warning("Refused a connection from %s: the address is not listed.", address)
            return False
        request.settimeout(TIMEOUT_SECONDS)  # or a peer that vanishes inside a PDU blocks its thread
        return True


class DicomReceiver:
    """Listens from construction, and serves inside a `with` block.

    Args:
        store: Where objects are filed.
        host: The address to listen on. Unless it is loopback, `allowed_callers` is required.
        port: 0 selects a free port, which the attribute `port` then has.
        ae_title: The called AE title that an association must name.
        allowed_callers: If not empty, every other caller is rejected.
    """

    def __init__(
        self, store: Store, host: str, port: int, ae_title: str, allowed_callers: Sequence[AllowedCaller] = ()
    ) -> None:
        if not allowed_callers and not is_loopback_host(host):
            raise RecordsError(f"To listen on {host}, list each camera with --allow-caller TITLE@ADDRESS.")
        self._store = store
        self._allowed_callers = allowed_callers
        self._states: WeakKeyDictionary[Association, _AssociationState] = WeakKeyDictionary()
        self._filing_lock = threading.Lock()  # bounds memory to one decoded image
        entity = AE(validate_ae_title(ae_title))
        entity.require_called_aet = True
        entity.maximum_pdu_size = _MAX_PDU_BYTES
        entity.add_supported_context(Verification)
        handlers: list[Any] = [
            (evt.EVT_REQUESTED, self._handle_request),
            (evt.EVT_REJECTED, self._log_rejection),
            (evt.EVT_PDU_RECV, self._discard_oversized_data),
            (evt.EVT_C_STORE, self._handle_store),
        ]
        try:
            server = entity.make_server((host, port), evt_handlers=handlers, server_class=_FilteringServer)
        except (OSError, OverflowError) as error:
            raise RecordsError(f"Cannot listen on {host}, port {port}: {error}") from None
        assert isinstance(server, _FilteringServer)
        server.allowed_callers = allowed_callers
        self._server = server
        self.port: int = server.server_address[1]

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.1,), name="receiver", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        BaseServer.shutdown(self._server)  # the override is only for servers from AE.start_server
        self._server.server_close()
        for association in self._server.active_associations:
            association.abort()

    def _handle_request(self, event: evt.Event) -> None:
        association = event.assoc
        request: Any = association.requestor.primitive
        if self._allowed_callers and not any(
            caller.ae_title == request.calling_ae_title and caller.has_address(association.requestor.address)
            for caller in self._allowed_callers
        ):
            association.acse.send_reject(*_CALLING_AE_NOT_RECOGNISED)
            self._log_rejection(event)
            association.kill()
            return
        self._states[association] = _AssociationState()
        # Every storage class is accepted, so that a wrong object gets a status and the rest still arrive.
        # The caller's order of transfer syntaxes is kept, so that it need not transcode.
        syntaxes: dict[uid.UID, list[uid.UID]] = {}
        for context in request.presentation_context_definition_list:
            if context.abstract_syntax == Verification or context.abstract_syntax in _STORAGE_CLASSES:
                readable = [syntax for syntax in context.transfer_syntax if syntax in TRANSFER_SYNTAXES]
                syntaxes.setdefault(context.abstract_syntax, []).extend(readable)
        association.acceptor.supported_contexts = [
            build_context(sop_class, [*preferred, *TRANSFER_SYNTAXES])
            for sop_class, preferred in syntaxes.items()
        ]

    @staticmethod
    def _log_rejection(event: evt.Event) -> None:
        request: Any = event.assoc.requestor.primitive
        _logger.warning(
            "Rejected an association from %s@%s to %s.",
            *(request.calling_ae_title, event.assoc.requestor.address, request.called_ae_title),
        )

    def _discard_oversized_data(self, event: evt.Event) -> None:
        """pynetdicom buffers a whole object before the C-STORE handler runs, whatever its size."""
        buffer = event.assoc.dimse.message and event.assoc.dimse.message.data_set
        if buffer and (state := self._states.get(event.assoc)):
            state.is_oversized |= buffer.tell() > limits.MAX_BYTES
            if state.is_oversized:
                buffer.seek(0)
                buffer.truncate()

    def _handle_store(self, event: evt.Event) -> Dataset:
        response, caller = Dataset(), event.assoc.requestor.ae_title
        try:
            with self._filing_lock:
                self._file_object(event, caller)
        except ObjectRefusedError as error:
            _logger.warning("Refused an object from %s (status %04X): %s", caller, error.status, error)
            response.Status = int(error.status)
            comment = str(error).encode("ascii", "replace").decode().replace("\\", "/")
            response.ErrorComment = comment[:_MAX_COMMENT_LENGTH]
        else:
            response.Status = int(StoreStatus.SUCCESS)
        return response

    def _file_object(self, event: evt.Event, caller: str) -> None:
        """Return once the object is durable and its analysis is queued."""
        state = self._states[event.assoc]
        if state.is_oversized:
            state.is_oversized = False
            raise ObjectRefusedError(
                StoreStatus.CANNOT_UNDERSTAND,
                f"the file is larger than the limit of {limits.MAX_BYTES // 10**6} MB",
            )
        data = event.encoded_dataset()
        actor = Actor(self._store, f"{caller} (DICOM)", caller, owns_files=True)
        name = f"{event.file_meta.MediaStorageSOPInstanceUID}.dcm"
        try:
            check_object(event.context.abstract_syntax, data)
            receipt = receiving.receive_file(actor, name, data, state.batch_id)
        except (StoreError, MemoryError) as error:
            raise ObjectRefusedError(StoreStatus.OUT_OF_RESOURCES, str(error) or "out of memory") from None
        state.batch_id = receipt.batch_id
        if receipt.reason:
            raise ObjectRefusedError(StoreStatus.CANNOT_UNDERSTAND, receipt.reason)
        _logger.info("Stored an object from %s in batch %d.", caller, receipt.batch_id)
