"""The receiver's allow list."""

import ipaddress
from dataclasses import dataclass

from redlesion.services.integration.network import validate_ae_title
from redlesion.storage.errors import RecordsError


@dataclass(frozen=True)
class AllowedCaller:
    """A calling AE title, and the addresses from which it is accepted."""

    ae_title: str
    network: ipaddress.IPv4Network | ipaddress.IPv6Network

    @classmethod
    def parse(cls, text: str) -> "AllowedCaller":
        """Parse "TITLE@ADDRESS", where ADDRESS is an IP address or a network in CIDR notation."""
        ae_title, _, address = text.rpartition("@")
        try:
            network = ipaddress.ip_network(address if ae_title else "")
        except ValueError:
            raise RecordsError(
                f'A caller is an AE title and an IP address, as in CAMERA1@192.0.2.10, not "{text}".'
            ) from None
        return cls(validate_ae_title(ae_title), network)

    def has_address(self, address: str) -> bool:
        parsed = ipaddress.ip_address(address)
        # A dual-stack socket reports an IPv4 peer as ::ffff:a.b.c.d.
        return (getattr(parsed, "ipv4_mapped", None) or parsed) in self.network
