"""`redlesion serve`."""

import argparse
import os
import socket
import ssl
from contextlib import suppress
from pathlib import Path

from redlesion.commands import CommandError, add_device_argument
from redlesion.paths import ROOT


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--host",
        default="127.0.0.1",
        help="the address to listen on; any but this computer's own needs accounts, and gets TLS",
    )
    add_port_argument(parser)
    parser.add_argument(
        "--allow-host", action="append", default=[], metavar="NAME", help="a name that browsers reach it by"
    )
    parser.add_argument(
        "--certificate",
        type=Path,
        metavar="FILE",
        help="a PEM chain for TLS (default: self-signed)",
    )
    parser.add_argument("--key", type=Path, metavar="FILE", help="the certificate's private key")
    add_device_argument(parser)


def add_port_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=parse_port, metavar="N", help="default: the first free one from 8501")


def parse_port(text: str) -> int:
    if not 0 <= int(text) <= 65535:
        raise ValueError(text)
    return int(text)


def require_free_port(host: str, port_number: int | None) -> None:
    """Raise CommandError if `port_number` was given and cannot be bound on the IPv4 address `host`."""
    try:
        socket.create_server((host, port_number or 0)).close()
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise CommandError(
            f"Port {port_number} cannot be used: {cause}. Choose another with --port."
        ) from None


def run(arguments: argparse.Namespace) -> int:
    from redlesion.web.server import certificates, guard, startup
    from redlesion.web.server.site import get_site

    host, extra_names = arguments.host, arguments.allow_host
    names = [*extra_names, host, socket.gethostname(), "localhost", "127.0.0.1", "::1"]
    guard.extra_host_names.extend(extra_names)
    tls = (
        _build_tls_flags(arguments.certificate, arguments.key)
        if arguments.certificate or arguments.key
        else []
    )
    startup.check_accounts(host)
    if not tls and not guard.is_loopback(host):
        tls = _build_tls_flags(*certificates.ensure_certificate(get_site().store.home / "tls", names))
    return start_server(host, arguments.port, *tls)


def start_server(host: str, port_number: int | None, *flags: str) -> int:
    """Run app.py in this process until it is stopped."""
    import click
    from streamlit.web import cli

    port_flags = [] if port_number is None else [f"--server.port={port_number}"]
    with suppress(click.Abort):  # Ctrl+C
        cli.main(
            ["run", str(ROOT / "app.py"), f"--server.address={host}", *port_flags, *flags],
            standalone_mode=False,
        )
    return 0


def _build_tls_flags(certificate: Path | None, key: Path | None) -> list[str]:
    if not certificate or not key:
        raise CommandError("--certificate and --key go together")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key)
    except OSError as error:
        raise CommandError(
            f"{certificate} and {key} are not a PEM certificate and its key: {error}"
        ) from error
    return [f"--server.sslCertFile={certificate}", f"--server.sslKeyFile={key}"]
