"""Address rules and DICOM connection settings that the receiver and the senders share."""

import ipaddress
import re

from redlesion.storage.errors import RecordsError

DEFAULT_AE_TITLE = "REDLESION"
TIMEOUT_SECONDS = 60
CONNECT_TIMEOUT_SECONDS = 10


def is_loopback_host(host: str) -> bool:
    """Test whether `host` is "localhost" or a loopback address. No name is resolved."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def validate_ae_title(title: str) -> str:
    """Return `title` without its padding, or raise RecordsError if DICOM does not allow it."""
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", title := title.strip()):
        raise RecordsError(f'An AE title is 1 to 16 ASCII characters with no backslash, not "{title}".')
    return title
