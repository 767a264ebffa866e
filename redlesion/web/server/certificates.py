"""The TLS certificate that the dashboard generates when it is given none.

iOS can trust only a certificate authority (CA), so the server's certificate is signed by a CA of its own.
The CA's private key is never stored, so a device that trusts it trusts that one certificate and no other.
"""

import ipaddress
import socket
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from redlesion.storage.errors import RecordsError

AUTHORITY_FILENAME = "authority.crt"
_VALIDITY = timedelta(days=800)  # Apple's systems reject more than 825
_RENEW_WITHIN = timedelta(days=90)
_WILDCARD_ADDRESSES = ("0.0.0.0", "::")
_PEM = serialization.Encoding.PEM


def ensure_certificate(directory: Path, names: Iterable[str]) -> tuple[Path, Path]:
    """Return the paths of a PEM certificate chain for `names` and of its key, in the private `directory`.

    The files are reused, so that browsers keep trusting them, until they near expiry or lack one of
    `names`. A wildcard address stands for the IPv4 addresses that the machine has when they are
    generated; a later change of those does not replace the files.
    """
    chain_path, key_path, names = directory / "certificate.pem", directory / "key.pem", list(names)
    required_names = [_parse_general_name(name) for name in names if name not in _WILDCARD_ADDRESSES]
    if not ((directory / AUTHORITY_FILENAME).exists() and _is_usable(chain_path, key_path, required_names)):
        addresses = _list_interface_addresses() if set(names) & set(_WILDCARD_ADDRESSES) else []
        key = ec.generate_private_key(ec.SECP256R1())
        certificate, authority = _issue_chain(key, [*required_names, *map(_parse_general_name, addresses)])
        directory.mkdir(mode=0o700, exist_ok=True)
        key_pem = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        _write_private_file(key_path, key_pem)
        _write_private_file(directory / AUTHORITY_FILENAME, authority.public_bytes(_PEM))
        _write_private_file(chain_path, certificate.public_bytes(_PEM) + authority.public_bytes(_PEM))
    return chain_path, key_path


def compute_fingerprint(chain: Path) -> str:
    """Return the SHA-256 fingerprint of the first certificate in the file, as browsers show it."""
    return x509.load_pem_x509_certificate(chain.read_bytes()).fingerprint(hashes.SHA256()).hex(":").upper()


def _list_interface_addresses() -> list[str]:
    entries = (entry for interface in psutil.net_if_addrs().values() for entry in interface)
    return [entry.address for entry in entries if entry.family == socket.AF_INET]


def _parse_general_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        pass
    try:
        return x509.DNSName(name.lower().encode("idna").decode())
    except UnicodeError:
        raise RecordsError(f"{name} is not a computer's name or address.") from None


def _is_usable(chain_path: Path, key_path: Path, names: list[x509.GeneralName]) -> bool:
    try:
        certificate = x509.load_pem_x509_certificate(chain_path.read_bytes())
        key = serialization.load_pem_private_key(key_path.read_bytes(), None)
        covered_names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (FileNotFoundError, ValueError, x509.ExtensionNotFound):
        return False
    return (
        certificate.public_key() == key.public_key()
        and certificate.not_valid_after_utc - datetime.now(UTC) > _RENEW_WITHIN
        and set(names) <= set(covered_names)
    )


def _issue_chain(
    key: ec.EllipticCurvePrivateKey, names: list[x509.GeneralName]
) -> tuple[x509.Certificate, x509.Certificate]:
    """Return a server certificate for `key` and the certificate of the single-use CA that signed it."""
    authority_key = ec.generate_private_key(ec.SECP256R1())
    start = datetime.now(UTC) - timedelta(days=1)  # tolerates a client whose clock is behind
    authority_name = x509.Name.from_rfc4514_string(f"CN=redlesion CA {start:%Y-%m-%d %H%M%S}")

    def start_certificate(
        subject: x509.Name, public_key: ec.EllipticCurvePublicKey
    ) -> x509.CertificateBuilder:
        authority_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key())
        return (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(authority_name)
            .public_key(public_key)
            .serial_number(x509.random_serial_number())
            .not_valid_before(start)
            .not_valid_after(start + _VALIDITY)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(public_key), critical=False)
            .add_extension(authority_id, critical=False)
        )

    certificate_signing = x509.KeyUsage(
        digital_signature=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=True,
        crl_sign=True,
        encipher_only=False,
        decipher_only=False,
    )
    authority = (
        start_certificate(authority_name, authority_key.public_key())
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(certificate_signing, critical=True)
    )
    server = (
        start_certificate(x509.Name.from_rfc4514_string("CN=redlesion"), key.public_key())
        .add_extension(x509.SubjectAlternativeName(dict.fromkeys(names)), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([x509.oid.ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
    )
    return server.sign(authority_key, hashes.SHA256()), authority.sign(authority_key, hashes.SHA256())


def _write_private_file(path: Path, content: bytes) -> None:
    path.unlink(missing_ok=True)
    path.touch(mode=0o600)
    path.write_bytes(content)
