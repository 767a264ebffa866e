"""The frame around every page: sign-in, navigation by role, and the top bar."""

from enum import Enum, auto

import streamlit as st

from redlesion.paths import ASSETS, ROOT
from redlesion.services import access
from redlesion.storage.accounts import Role
from redlesion.storage.errors import RecordsError
from redlesion.web.components import tour
from redlesion.web.components.components import load_component
from redlesion.web.components.context import (
    RequestContext,
    get_browser_session,
    get_request_context,
    switch_workspace,
)
from redlesion.web.formatting import escape_markdown
from redlesion.web.server import signin
from redlesion.web.server.site import get_site


class _Placement(Enum):
    BAR = auto()
    MENU = auto()
    HIDDEN = auto()


_PAGES = (
    ("worklist", "Worklist", Role.GRADER, _Placement.BAR),
    ("today", "Today", Role.PHOTOGRAPHER, _Placement.BAR),
    ("upload", "Upload", Role.PHOTOGRAPHER, _Placement.BAR),
    ("patients", "Patients", Role.GRADER, _Placement.BAR),
    ("follow_up", "Follow-up", Role.GRADER, _Placement.BAR),
    ("overview", "Overview", Role.GRADER, _Placement.BAR),
    ("tradeoffs", "Trade-offs", Role.GRADER, _Placement.BAR),
    ("cameras", "Cameras", Role.PHOTOGRAPHER, _Placement.MENU),
    ("model", "Model", Role.PHOTOGRAPHER, _Placement.MENU),
    ("outbox", "Outbox", Role.ADMINISTRATOR, _Placement.MENU),
    ("administration", "Administration", Role.ADMINISTRATOR, _Placement.MENU),
    ("account", "Account", Role.PHOTOGRAPHER, _Placement.MENU),
    ("preview", "Unsaved photograph", Role.GRADER, _Placement.HIDDEN),
    ("fast_lane", "Fast lane", Role.GRADER, _Placement.HIDDEN),
    ("case", "Case", Role.GRADER, _Placement.HIDDEN),
)
"""Script, title, required role and placement. A user's home page is the first that their role allows."""


def run_app() -> None:
    icon = (ASSETS / "icon.svg").read_text(encoding="utf-8")
    st.set_page_config(page_title="redlesion", page_icon=icon, layout="wide")
    st.html(ASSETS / "page.css")
    if (session := get_browser_session()) is None:
        load_component("session")(key="who", data={"ended": True})
        return
    if not session.actor:
        signin.sign_in_with_provider(session)
        return

    context = get_request_context()
    role = context.actor.get_role()
    entries = [
        (st.Page(ROOT / "pages" / f"{name}.py", title=title), placement)
        for name, title, required_role, placement in _PAGES
        if role.includes(required_role)
    ]
    pages = [page for page, _ in entries]
    page = st.navigation(pages, position="hidden")
    if st.session_state.get("page") != page.title:
        st.session_state.update(page=page.title, memory={})
    with st.container(key="top-bar", horizontal=True, vertical_alignment="center", wrap=False, gap="xsmall"):
        _show_navigation(entries, page)
        st.space("stretch")
        _show_session(context)
    with st.container(key="guide"):
        tour.show_tour_card()
    try:
        page.run()
    except RecordsError as error:
        st.error(escape_markdown(error))
        st.page_link(pages[0], label=f"Go to {pages[0].title}", icon=":material/arrow_back:")
    st.session_state.pop("announcement", None)  # only now: an interrupted run may not have displayed it


def _show_navigation(entries: list[tuple[st.Page, _Placement]], current: st.Page) -> None:
    """Streamlit's own navigation keeps the query string on a link to the current page; these clear it."""
    st.html('<span id="product-name">redlesion</span>', width="content")
    for page, placement in entries:
        if placement is _Placement.BAR:
            st.page_link(page, query_params={})
    with st.popover("Menu", type="tertiary", key=f"menu {current.title}"):  # a new key closes it
        for page, placement in entries:
            if placement is _Placement.MENU:
                st.page_link(page, query_params={}, width="stretch")


def _show_session(context: RequestContext) -> None:
    data = {
        "user": context.actor.full_name if access.has_accounts(get_site().store) else "",
        "demo": context.workspace.demo_label,
        "news": st.session_state.get("announcement"),
        "session": context.session.id,
    }
    load_component("session")(key="who", data=data, width="content")
    if context.workspace.demo_label:
        tour.show_tour_button()
        if get_site().clinic and st.button("Leave demo", size="small"):
            switch_workspace(demo=False)
