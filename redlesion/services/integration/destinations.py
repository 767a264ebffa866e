"""The outbox's destinations, and their validation."""

import re
from dataclasses import dataclass, field
from enum import StrEnum
from urllib.parse import urlsplit

from sqlalchemy import Connection

from redlesion.services.integration.network import DEFAULT_AE_TITLE, is_loopback_host, validate_ae_title
from redlesion.storage.deliveries import load_destination_records
from redlesion.storage.errors import RecordsError


class DestinationKind(StrEnum):
    """The values are stored."""

    DICOM = "dicom"
    FHIR = "fhir"

    @property
    def label(self) -> str:
        return "DICOM archive" if self is DestinationKind.DICOM else "FHIR server"


class DeliveryError(RecordsError):
    """A destination is unreachable or refused the data. The message has no patient data."""


@dataclass(frozen=True)
class DicomArchive:
    """A storage SCP. The field names are stored."""

    host: str
    port: int
    ae_title: str
    calling_ae_title: str = DEFAULT_AE_TITLE

    def __post_init__(self) -> None:
        if not re.fullmatch(
            r"([\w-]{1,63}\.)*[\w-]{1,63}\.?|[\da-fA-F.]*(:[\da-fA-F.]*){2,}", self.host, re.ASCII
        ):
            raise RecordsError(
                f'The host must be a name or an IP address, without a port, not "{self.host}".'
            )
        if not 1 <= self.port <= 65535:
            raise RecordsError(f"The port must be from 1 to 65535, not {self.port}.")
        validate_ae_title(self.ae_title)
        validate_ae_title(self.calling_ae_title)

    @property
    def address(self) -> str:
        return f"{self.ae_title}@{self.host}:{self.port}"


@dataclass(frozen=True)
class FhirServer:
    """`authorization` is the value of the Authorization header, if any. The field names are stored."""

    base_url: str
    authorization: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        try:
            url = urlsplit(self.base_url)
            is_valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
        except ValueError:
            is_valid = False
        if not is_valid or not re.fullmatch(r"[!-~]+", self.base_url) or re.search(r"[?#@]", self.base_url):
            raise RecordsError(
                "The base URL must look like https://fhir.example.org/r4, with no password or query."
            )
        if url.scheme == "http" and not is_loopback_host(url.hostname or ""):
            raise RecordsError("A FHIR server on another computer needs https://, as reports name patients.")
        if self.authorization and not re.fullmatch(r"[\w-]+ [ -~]*[!-~]", self.authorization, re.ASCII):
            raise RecordsError('The authorization must be a scheme and a credential, as in "Bearer abc123".')

    @property
    def address(self) -> str:
        return self.base_url


Destination = DicomArchive | FhirServer


def load_destinations(db: Connection) -> dict[DestinationKind, Destination]:
    types = {DestinationKind.DICOM: DicomArchive, DestinationKind.FHIR: FhirServer}
    records = load_destination_records(db)
    return {kind: types[kind](**records[kind]["settings"]) for kind in DestinationKind if kind in records}
