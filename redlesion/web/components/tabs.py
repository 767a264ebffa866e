"""Tabs that each have their own URL."""

from collections.abc import Callable, Mapping

import streamlit as st

from redlesion.web.components.address import bind_to_url
from redlesion.web.components.context import show_errors_inline


def show_tabs(sections: Mapping[str, Callable[[], None]]) -> None:
    """Show a tab for each title, and call only the open tab's function. `?tab=` holds its slug."""
    tabs = st.tabs(list(sections), key=bind_to_url("tab", sections), on_change="rerun")
    for tab, render in zip(tabs, sections.values(), strict=True):
        if tab.open:
            with tab, show_errors_inline():
                render()
