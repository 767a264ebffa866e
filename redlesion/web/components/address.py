"""Keep a page's current view in its URL, so that reload, Back and links restore it.

Streamlit's `bind="query-params"` writes a widget's displayed label, which may hold a changing
count, adds no history entry, and carries the parameter over to other pages.
"""

import re
from collections.abc import Iterable
from typing import TypeVar

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from redlesion.web.components.context import get_page_cache

T = TypeVar("T")


def slugify(value: object) -> str:
    """Return the form of `value` in a URL: "Compare two visits" gives "compare-two-visits"."""
    return re.sub(r"\W+", "-", str(value).lower()).strip("-")


def get_widget_key(name: str) -> str:
    """Return the session-state key of the widget that is bound to the parameter `name`."""
    return f"{st.session_state.page} {name}"


def bind_to_url(name: str, options: Iterable[T], default: T | None = None) -> str:
    """Synchronise a single-choice widget with the query parameter `name`. Call it before the widget.

    The URL sets the widget on entering the page and after Back or Forward; otherwise the widget sets
    the URL. The parameter is omitted for the default, and an unknown value selects the default.

    Args:
        name: The query parameter, unique on the page.
        options: The widget's values. They appear in the URL, so they must not be patient details.
        default: One of `options`; the first if None. Do not pass a default to the widget too.

    Returns:
        The `key` to pass to the widget.
    """
    by_slug = {slugify(option): option for option in options}
    default = next(iter(by_slug.values())) if default is None else default
    key, run = get_widget_key(name), get_script_run_ctx()
    is_entering = key not in get_page_cache() or key not in st.session_state
    get_page_cache()[key] = True
    # An interrupted run can leave the widget's state as None.
    if is_entering or st.session_state[key] is None or (run and run.is_history_navigation):
        st.session_state[key] = by_slug.get(st.query_params.get(name, ""), default)
    elif st.session_state[key] == default:
        st.query_params.pop(name, None)
    elif st.query_params.get(name) != slugify(st.session_state[key]):
        st.query_params[name] = slugify(st.session_state[key])
    return key
