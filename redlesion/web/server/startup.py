"""Server configuration for app.py: middleware, routes, start-up and shutdown."""

import html
import os
import signal
import socket
import sys
import tempfile
import threading
import webbrowser
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import streamlit as st
import uvicorn
from starlette.middleware import Middleware
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from redlesion.paths import ASSETS
from redlesion.services import access
from redlesion.storage.errors import RecordsError
from redlesion.web.formatting import escape_markdown
from redlesion.web.server import certificates, files, logs, signin, today
from redlesion.web.server.guard import AccessMiddleware, is_loopback
from redlesion.web.server.site import get_site

_SHUTDOWN_TIMEOUT_SECONDS = 10  # for open requests to finish


def check_accounts(address: str | None) -> None:
    """Raise RecordsError if `address` is not loopback and the store has no accounts."""
    if not access.has_accounts(get_site().store) and not is_loopback(address or "0.0.0.0"):
        raise RecordsError(
            f"Serving on {address} would open the records to the network. Make an administrator's "
            "account first, with `redlesion users add` or on the Administration page."
        )


def _check_tls(address: str | None) -> None:
    """Require TLS off loopback. Streamlit reads its TLS options before app.py could create a certificate."""
    if not st.get_option("server.sslCertFile") and not is_loopback(address or "0.0.0.0"):
        raise RecordsError(
            f"Serving on {address} needs TLS. Give --server.sslCertFile and --server.sslKeyFile, or use "
            "`redlesion serve --host`, which makes a certificate."
        )


def exit_unless_safe() -> None:
    """Exit if the configuration is unsafe. Call this after creating the app, which loads the config."""
    logs.redact_exception_messages()
    try:
        check_accounts(st.get_option("server.address"))
        _check_tls(st.get_option("server.address"))
    except RecordsError as error:
        sys.exit(f"redlesion: {error}")


def build_app_options() -> dict[str, Any]:
    """Return the keyword arguments of `st.App`."""
    return {
        "routes": [
            *signin.ROUTES,
            *files.ROUTES,
            *today.ROUTES,
            Mount("/assets", StaticFiles(directory=ASSETS)),
        ],
        "middleware": [Middleware(AccessMiddleware)],
        "exception_handlers": files.EXCEPTION_HANDLERS,
        "lifespan": _manage_lifespan,
        "on_script_error": _show_script_error,
    }


@asynccontextmanager
async def _manage_lifespan(app: st.App) -> AsyncIterator[None]:
    _set_shutdown_timeout()
    get_site().start()
    try:
        with tempfile.TemporaryDirectory(prefix="redlesion-link-") as private_directory:
            link = _print_link()
            if _is_interactive_desktop():
                address = create_browser_url(link, Path(private_directory))
                threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
            yield
    finally:
        get_site().close()


def _set_shutdown_timeout() -> None:
    """Set Uvicorn's graceful-shutdown timeout, which is unlimited and which Streamlit does not expose.

    The server instance is reachable only as the owner of the SIGTERM handler.
    """
    server = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
    if isinstance(server, uvicorn.Server):
        server.config.timeout_graceful_shutdown = _SHUTDOWN_TIMEOUT_SECONDS


def _print_link() -> str:
    """Print the dashboard's link, and return it."""
    host, port = st.get_option("server.address"), st.get_option("server.port")
    certificate, is_wildcard = st.get_option("server.sslCertFile"), host in ("0.0.0.0", "::")
    name = "localhost" if is_wildcard else f"[{host}]" if ":" in host else host
    link = f"{'https' if certificate else 'http'}://{name}:{port}"
    if get_site().needs_link:
        link += f"/?token={get_site().link_token}"
    lines = [f"redlesion is at {link} (Ctrl+C stops it)"]
    if is_wildcard:
        lines.append(f"On the network it is https://{socket.gethostname()}:{port}")
    if certificate:
        lines.append(f"Its certificate is {certificate}, with the SHA-256 fingerprint")
        lines.append(certificates.compute_fingerprint(Path(certificate)))
        if (authority := Path(certificate).with_name(certificates.AUTHORITY_FILENAME)).exists():
            lines.append(f"To trust it on a device, install {authority}, with the SHA-256 fingerprint")
            lines.append(certificates.compute_fingerprint(authority))
    print("\n".join(lines), flush=True)
    return link


def _is_interactive_desktop() -> bool:
    """Return whether the server was started from a terminal in a desktop session."""
    desktop = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)
    return bool(desktop) and sys.stdout.isatty()


def create_browser_url(link: str, private_directory: Path) -> str:
    """Return a URL for the browser's command line, which other users can read.

    A `link` with a token is replaced by a redirecting file in `private_directory`.
    """
    if "?token=" not in link:
        return link
    page = private_directory / "redlesion.html"
    page.write_text(f'<meta http-equiv="refresh" content="0; url={html.escape(link)}">', encoding="utf-8")
    return page.as_uri()


def _show_script_error(error: Exception) -> bool:
    if isinstance(error, RecordsError):
        st.error(escape_markdown(error))
    else:
        st.error("Something went wrong. What was saved or signed is safe. Reload the page to go on.")
    return True
