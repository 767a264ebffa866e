"""Sign-in and sign-out routes. The form is plain HTML, so the app never runs for anonymous users."""

import html
import re
from string import Template

import streamlit as st
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from redlesion.paths import ASSETS
from redlesion.services import access
from redlesion.services.access import Actor
from redlesion.storage.errors import RecordsError
from redlesion.web.formatting import escape_markdown
from redlesion.web.server.guard import get_cookie_name, redirect_with_cookie
from redlesion.web.server.sessions import Session
from redlesion.web.server.site import get_site

_MAX_FORM_BYTES = 16_000
_LOCAL_URL = re.compile(r"/[\w-]*(\?[\w=&%+.,~-]*)?", re.ASCII)
_THEME = ("background", "secondaryBackground", "text", "border", "primary", "gray", "red")


def sign_in_with_provider(session: Session) -> None:
    """Redirect to the OIDC provider or, on return, authenticate `session` from the ID token's claims."""
    claims = st.user.to_dict()
    if not session.sent_to_provider:
        session.sent_to_provider = True
        st.login()
        return
    try:
        # Streamlit keeps the last claims in a cookie for 30 days. The nonce shows that they answer this
        # session's request, whatever the provider's clock says: Microsoft Entra backdates `iat`.
        if not (claims.get("is_logged_in") and session.nonce and claims.get("nonce") == session.nonce):
            raise RecordsError("Your organisation has not signed you in.")
        session.actor = access.sign_in_oidc(get_site().store, claims)
    except RecordsError as error:
        st.error(escape_markdown(error))
        st.html('<a href="/sign-in">Back to sign-in</a>')
    else:
        get_site().sessions.record_activity(session)
        st.rerun()


def _has_provider() -> bool:
    return st.secrets.load_if_toml_exists() and "auth" in st.secrets


def _render_form(request: Request, name: str = "", error_message: str = "") -> Response:
    by_account = access.has_accounts(get_site().store)
    if not by_account and get_site().get_session(request.cookies.get(get_cookie_name())):
        return RedirectResponse("/", 303)
    page = Template((ASSETS / "sign-in.html").read_text(encoding="utf-8")).substitute(
        {f"{part}Color": st.get_option(f"theme.{part}Color") for part in _THEME},
        name=html.escape(name),
        problem=html.escape(error_message),
        by_account="" if by_account else "hidden",
        by_link="hidden" if by_account else "",
        provider="" if _has_provider() else "hidden",
    )
    return HTMLResponse(page, 401 if error_message else 200)


async def _submit_form(request: Request) -> Response:
    if int(request.headers.get("content-length", _MAX_FORM_BYTES)) >= _MAX_FORM_BYTES:
        return Response(status_code=413)
    async with request.form(max_files=0) as form:
        name, password = str(form.get("name", "")), str(form.get("password", ""))
    return await run_in_threadpool(_authenticate_user, request, name, password)


def _authenticate_user(request: Request, name: str, password: str) -> Response:
    try:
        actor = access.sign_in(get_site().store, name, password)
    except RecordsError as error:
        return _render_form(request, name, str(error))
    next_url = request.query_params.get("next", "")
    return _start_session(request, actor, next_url if _LOCAL_URL.fullmatch(next_url) else "/")


def _start_provider_sign_in(request: Request) -> Response:
    return _start_session(request, None, "/") if _has_provider() else RedirectResponse("/sign-in", 303)


def _start_session(request: Request, actor: Actor | None, address: str) -> Response:
    get_site().sessions.end_session(request.cookies.get(get_cookie_name()))
    return redirect_with_cookie(request, get_site().sessions.create_session(actor), address)


def _sign_out(request: Request) -> Response:
    get_site().sessions.end_session(request.cookies.get(get_cookie_name()))
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(get_cookie_name())
    return response


def _handle_heartbeat(request: Request) -> Response:
    """Check that a page's session is valid. POST also records user activity."""
    session = request.state.session
    if request.query_params.get("id", session.id) != session.id:
        return Response(status_code=401)
    if request.method == "POST":
        get_site().sessions.record_activity(session)
    return Response(status_code=204)


ROUTES = [
    Route("/sign-in", _render_form),
    Route("/sign-in", _submit_form, methods=["POST"]),
    Route("/sign-in/provider", _start_provider_sign_in),
    Route("/sign-out", _sign_out, methods=["POST"]),
    Route("/session", _handle_heartbeat, methods=["GET", "POST"]),
]
