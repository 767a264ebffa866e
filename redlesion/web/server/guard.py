"""ASGI middleware that checks every request and WebSocket message, including Streamlit's own."""

import ipaddress
import socket
from urllib.parse import parse_qsl, urlencode, urlsplit

import streamlit as st
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from redlesion.services import access
from redlesion.web.server.sessions import Session
from redlesion.web.server.site import get_site

_PUBLIC_PATHS = (
    "/static/",
    "/assets/",
    "/sign-in",
    "/sign-out",
    "/_stcore/health",
    "/favicon",
    "/oauth2callback",
)
"""Static assets and the sign-in and sign-out routes."""

_HANDSHAKE_PATHS = ("/", "/_stcore/host-config", "/_stcore/stream", "/auth/login")
"""Paths that `st.login` needs before the session has an actor."""

_BLOCKED_PATHS = ("/media/", "/component/", "/app/static/", "/_stcore/metrics", "/_stcore/agent")

_INLINE_SCRIPT = "'sha256-THxz9J9+wf7rhwR2YkXJoSZ13UCmYyC+3lNDv2+8ugA='"  # the one in Streamlit's index.html
_HEADERS = {
    # Prevent the browser from contacting any other origin.
    "Content-Security-Policy": (
        f"default-src 'self' blob: data:; script-src 'self' blob: 'wasm-unsafe-eval' {_INLINE_SCRIPT}; "
        "style-src 'self' 'unsafe-inline'; frame-ancestors 'none'; form-action 'self'; base-uri 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

extra_host_names: list[str] = []
"""From `--allow-host`. Setting Streamlit's `server.allowedHosts` would refuse WebSockets by IP address."""


def get_cookie_name() -> str:
    """Return the session cookie's name. It includes the port, because cookies are shared across ports."""
    return f"redlesion_{st.get_option('server.port')}"


def redirect_with_cookie(connection: HTTPConnection, token: str, url: str) -> Response:
    """Set the session cookie to `token` and redirect to `url`."""
    response = RedirectResponse(url, 303)
    response.set_cookie(
        get_cookie_name(), token, httponly=True, samesite="lax", secure=_is_encrypted(connection)
    )
    return response


def is_loopback(host: str) -> bool:
    address = _parse_ip_address(host)
    return address.is_loopback if address else host == "localhost"


class AccessMiddleware:
    """Authenticate each request, and store its `Session` in `request.state.session`."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        connection = HTTPConnection(scope)
        response = await run_in_threadpool(_intercept_request, connection)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                if scope["path"] == "/auth/login" and not response and "location" in headers:
                    headers["location"] = _bind_authorisation_request(
                        headers["location"], connection.state.session
                    )
                if not scope["path"].startswith("/static/"):
                    headers["Cache-Control"] = (
                        "no-cache" if scope["path"].startswith("/assets/") else "no-store"
                    )
            await send(message)

        async def receive_while_signed_in() -> Message:
            message = await receive()
            if message["type"] == "websocket.receive" and await run_in_threadpool(
                _has_session_changed, connection
            ):
                await send({"type": "websocket.close", "code": 1008})
                return {"type": "websocket.disconnect", "code": 1008}
            return message

        if scope["type"] == "http":
            await (response or self._app)(scope, receive, send_with_headers)
        elif response:
            await send({"type": "websocket.close", "code": 1008})
        else:
            await self._app(scope, receive_while_signed_in, send)


def _intercept_request(connection: HTTPConnection) -> Response | None:
    """Return an error or redirect response, or None to pass the request to the app."""
    path, headers = connection.scope["path"], connection.headers
    if not _is_allowed_host(connection):
        return PlainTextResponse("This dashboard does not answer to that name. See --allow-host.", 400)
    # Streamlit would check a foreign Origin by asking an outside service for this machine's address.
    foreign = "origin" in headers and headers["origin"].partition("://")[2] != headers["host"]
    if foreign or (path.startswith("/files/") and headers.get("sec-fetch-site", "").endswith("-site")):
        return PlainTextResponse("Requests from other sites are refused.", 403)
    if path.startswith(_BLOCKED_PATHS):
        return PlainTextResponse("Not found.", 404)
    if not _is_local(connection) and not access.has_accounts(get_site().store):
        return PlainTextResponse("Without accounts, the dashboard answers only on its own computer.", 403)
    if not _is_local(connection) and not _is_encrypted(connection):
        return PlainTextResponse(
            "Beyond its own computer, the dashboard answers only over HTTPS. "
            "A proxy says so with the header X-Forwarded-Proto.",
            403,
        )
    if path.startswith(_PUBLIC_PATHS):
        return None
    if (
        path == "/"
        and get_site().is_link_token(connection.query_params.get("token"))
        and get_site().needs_link
    ):
        return redirect_with_cookie(connection, get_site().link_token, "/")

    connection.state.session = session = _get_session(connection)
    if (
        session
        and (session.actor or path in _HANDSHAKE_PATHS)
        and _get_resumed_tab_ids(connection) <= session.tabs
    ):
        return None
    if connection.scope.get("method") == "GET" and "text/html" in headers.get("accept", ""):
        requested_url = f"{path}?{connection.url.query}".rstrip("?")
        return RedirectResponse(f"/sign-in?{urlencode({'next': requested_url})}", 303)
    return PlainTextResponse("Sign in to go on.", 401)


def _bind_authorisation_request(url: str, session: Session) -> str:
    """Store the nonce of Streamlit's OIDC redirect `url` in `session`, and add `prompt=login` to it.

    Without that prompt, the provider's own session would admit the next person at a shared computer.
    """
    parts = urlsplit(url)
    query = dict(parse_qsl(parts.query, keep_blank_values=True))
    if "nonce" not in query:  # Streamlit refused the request
        return url
    session.nonce = query["nonce"]
    return parts._replace(query=urlencode(query | {"prompt": "login"})).geturl()


def _get_session(connection: HTTPConnection) -> Session | None:
    return get_site().get_session(connection.cookies.get(get_cookie_name()))


def _has_session_changed(connection: HTTPConnection) -> bool:
    """Return whether the session that opened this WebSocket has ended or been replaced."""
    return _get_session(connection) is not connection.state.session


def _get_resumed_tab_ids(connection: HTTPConnection) -> set[str]:
    """Return the Streamlit session ids that a reconnecting tab sends, from the third subprotocol on."""
    return {entry.strip() for entry in connection.headers.get("sec-websocket-protocol", "").split(",")[2:]}


def _is_encrypted(connection: HTTPConnection) -> bool:
    """Uvicorn trusts X-Forwarded-Proto only from a proxy on the loopback address."""
    return connection.scope["scheme"] in ("https", "wss")


def _parse_host(connection: HTTPConnection) -> str:
    try:
        return urlsplit(f"//{connection.headers.get('host', '')}").hostname or ""
    except ValueError:
        return ""


def _is_local(connection: HTTPConnection) -> bool:
    return bool(
        connection.client and is_loopback(connection.client.host) and is_loopback(_parse_host(connection))
    )


def _is_allowed_host(connection: HTTPConnection) -> bool:
    """Validate the Host header, which prevents DNS rebinding."""
    host, local_address = _parse_host(connection), (connection.scope.get("server") or ("",))[0]
    names = [
        *extra_host_names,
        *st.get_option("server.allowedHosts"),
        st.get_option("server.address") or "localhost",
    ]
    if not is_loopback(local_address):
        names.append(socket.gethostname())
    if address := _parse_ip_address(host):
        return address.is_loopback or address in map(_parse_ip_address, (local_address, *names))
    return host in ("localhost", *map(str.lower, names))


def _parse_ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
