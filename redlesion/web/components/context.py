"""Per-request state for pages: the user, the workspace, navigation and the page cache."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from redlesion.paths import ROOT
from redlesion.services.access import Actor
from redlesion.storage.accounts import Role
from redlesion.storage.errors import RecordsError
from redlesion.web.formatting import escape_markdown
from redlesion.web.server.guard import get_cookie_name
from redlesion.web.server.sessions import Session
from redlesion.web.server.site import Workspace, get_site

T = TypeVar("T")


@dataclass(frozen=True)
class RequestContext:
    session: Session
    workspace: Workspace
    actor: Actor

    def has_role(self, role: Role) -> bool:
        return self.actor.get_role().includes(role)

    def build_file_url(self, path: str) -> str:
        return f"/files/{self.workspace.name}/{path}"


def get_browser_session() -> Session | None:
    """Return this tab's session, or None if it has ended. A tab is never reused by another session."""
    session, run = get_site().get_session(st.context.cookies.get(get_cookie_name())), get_script_run_ctx()
    if not session or not run or st.session_state.setdefault("session id", session.id) != session.id:
        return None
    session.tabs.add(run.session_id)
    return session


def get_request_context() -> RequestContext:
    """Return the signed-in user's context, or stop the script. A tab stays in its initial workspace."""
    session = get_browser_session()
    if session and session.actor:
        demo = session.in_demo or not get_site().clinic
        name = st.session_state.setdefault("workspace", "demo" if demo else "clinic")
        if entered := get_site().resolve_workspace(session.actor, name):
            return RequestContext(session, *entered)
    st.stop()


def switch_workspace(*, demo: bool) -> NoReturn:
    get_request_context().session.in_demo = demo
    st.session_state.clear()
    go_to_page("worklist")


def go_to_page(page: str, **parameters: int | str) -> NoReturn:
    """Navigate to pages/`page`.py. Query parameters hold ids and view names, never patient details."""
    st.session_state.pop("memory", None)
    st.switch_page(
        ROOT / "pages" / f"{page}.py", query_params={key: str(value) for key, value in parameters.items()}
    )


def get_query_id(name: str) -> int:
    """Return the query parameter `name` as an id, or 0 if it is missing or not a number."""
    value = st.query_params.get(name, "")
    return int(value) if value.isascii() and value.isdigit() and len(value) < 10 else 0


def get_page_cache() -> dict[Any, Any]:
    """Return a dictionary that is cleared when the user leaves the page."""
    return st.session_state.setdefault("memory", {})


def load_or_compute(key: object, read: Callable[[], T]) -> T:
    """Call `read` once per page view and cache the result under `key`: for slow or audited reads."""
    if key not in get_page_cache():
        get_page_cache()[key] = read()
    return get_page_cache()[key]


def make_change_handler(key: str, shown: object, act: Callable[[Any], None]) -> Callable[[], None]:
    """Build an `on_change` callback that calls `act(value)` only if the value differs from `shown`.

    After an interrupted run, Streamlit also calls `on_change` for widgets that did not change.
    """

    def handle_change() -> None:
        if (value := st.session_state[key]) != shown:
            act(value)

    return handle_change


def finish_action(message: str) -> NoReturn:
    """Clear the page cache, queue `message` and rerun. Call this after a write."""
    st.session_state.pop("memory", None)
    queue_announcement(message)
    st.rerun()


def queue_announcement(message: str) -> None:
    """Show `message` in the top bar on the next run, on any page."""
    st.session_state.announcement = message


@contextmanager
def show_errors_inline() -> Iterator[None]:
    """Display a `RecordsError` inline and continue rendering the page."""
    try:
        yield
    except RecordsError as error:
        st.error(escape_markdown(error))
