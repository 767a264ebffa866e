import ipaddress
from datetime import timedelta

import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store

from redlesion.storage.errors import RecordsError
from redlesion.web.server import certificates


def test_certificate_is_reused_until_it_is_unusable(tmp_path, monkeypatch):
    directory = tmp_path / "tls"

    def get_fingerprint(*names):
        return certificates.compute_fingerprint(
            certificates.ensure_certificate(directory, ["0.0.0.0", "::1", *names])[0]
        )

    first = get_fingerprint("eyes.test", "Øye.test")
    assert get_fingerprint("EYES.test") == first
    assert [path.stat().st_mode & 0o077 for path in (directory, directory / "key.pem")] == [0, 0]
    with_another_name = get_fingerprint("192.0.2.7")
    (directory / "key.pem").write_bytes(b"cut off")
    with_another_key = get_fingerprint("192.0.2.7")
    monkeypatch.setattr(certificates, "_RENEW_WITHIN", timedelta(days=900))
    assert len({first, with_another_name, with_another_key, get_fingerprint("192.0.2.7")}) == 4


def test_invalid_host_name_is_rejected(tmp_path):
    with pytest.raises(RecordsError, match="not a computer's name"):
        certificates.ensure_certificate(tmp_path, ["eyes..test"])


def test_chain_verifies_against_an_authority_whose_key_is_not_stored(tmp_path, monkeypatch):
    monkeypatch.setattr(certificates, "_list_interface_addresses", lambda: ["192.0.2.7"])
    chain_path, _ = certificates.ensure_certificate(tmp_path, ["0.0.0.0", "eyes.test"])
    certificate, authority = x509.load_pem_x509_certificates(chain_path.read_bytes())
    assert x509.load_pem_x509_certificate((tmp_path / "authority.crt").read_bytes()) == authority
    assert authority.extensions.get_extension_for_class(x509.BasicConstraints).value.ca
    for name in (x509.DNSName("eyes.test"), x509.IPAddress(ipaddress.ip_address("192.0.2.7"))):
        verifier = PolicyBuilder().store(Store([authority])).build_server_verifier(name)
        assert verifier.verify(certificate, []) == [certificate, authority]
    assert authority.public_key() != certificate.public_key()
    assert sum(path.read_text().count("BEGIN PRIVATE KEY") for path in tmp_path.iterdir()) == 1

    fingerprint = certificates.compute_fingerprint(chain_path)
    monkeypatch.setattr(certificates, "_list_interface_addresses", lambda: ["192.0.2.8"])
    certificates.ensure_certificate(tmp_path, ["0.0.0.0", "eyes.test"])
    assert certificates.compute_fingerprint(chain_path) == fingerprint
