"""Components shared by the follow-up lists."""

from collections.abc import Callable, Sequence
from datetime import date
from typing import Any, TypeVar
from urllib.parse import urlencode

import streamlit as st

from redlesion.domain.outcomes import Outcome
from redlesion.domain.patient import Patient
from redlesion.services.pagination import COUNT_LIMIT, PAGE_SIZE, Listing
from redlesion.storage.accounts import Role
from redlesion.storage.errors import RecordsError
from redlesion.web import formatting
from redlesion.web.components import forms
from redlesion.web.components.components import Cell, show_table
from redlesion.web.components.context import get_request_context

T = TypeVar("T")

_OUTCOME_COLOURS = dict(
    zip(Outcome, ("green", "blue", formatting.UNGRADABLE_TONE, "yellow", "red", "red"), strict=True)
)


def render_paged_table(
    label: str,
    columns: Sequence[str],
    load_page: Callable[[int], Listing[T]],
    build_row: Callable[[T], tuple[Any, Sequence[Cell]]],
    *,
    item_name: str,
    empty_message: str,
    filters: object = None,
) -> Any:
    """Render `load_page(offset)` as a paginated table, which returns to page 1 when `filters` changes.

    Returns:
        The key of the row that the user has just opened, or None.
    """
    table_container, key = st.container(), f"{label} page {filters}"
    page_number = st.session_state.get(key, 1)
    listing = load_page((page_number - 1) * PAGE_SIZE)
    if listing.total:
        with st.container(horizontal=True, horizontal_alignment="distribute", vertical_alignment="center"):
            count = formatting.format_count(listing.total, item_name)
            st.caption(label_statistic(count if listing.exact else f"At least {count}"))
            if listing.total > PAGE_SIZE or page_number > 1:
                st.pagination(max(-(-listing.total // PAGE_SIZE), page_number), key=key)
    with table_container:
        if listing.rows:
            return show_table(label, columns, [build_row(each) for each in listing.rows])
        st.info("This page is empty now. Go back a page." if listing.total else empty_message)
    return None


def render_period_fields(
    key: str, since: date | None, until: date | None, label: str = "From"
) -> tuple[date | None, date | None]:
    """Render two date fields; an empty one is unbounded. Raises RecordsError for an invalid period."""
    fields = (
        forms.show_date_input(label, since, key=f"{key} since", width=150),
        forms.show_date_input("Until", until, key=f"{key} until", width=150),
    )
    since, until = (each.parse() for each in fields)
    if since and until and since > until:
        raise RecordsError("The period ends before it starts.")
    return since, until


def render_export_link(
    label: str, name: str, since: date | None = None, until: date | None = None, *, deidentified: bool = False
) -> None:
    """Render a download link for the CSV table `name`, if the user is an administrator."""
    if (context := get_request_context()).has_role(Role.ADMINISTRATOR):
        query = urlencode({"since": since or "", "until": until or ""}) + "&deidentified" * deidentified
        st.link_button(label, context.build_file_url(f"all/{name}?{query}"), icon=":material/download:")


def label_statistic(label: str) -> str:
    """Return the label of a statistic, marked as simulated in the demo."""
    return f"{label} (simulated)" if get_request_context().workspace.demo_label else label


def format_capped_count(count: int) -> str:
    return f"{COUNT_LIMIT}+" if count >= COUNT_LIMIT else str(count)


def make_patient_cell(patient: Patient | None) -> Cell:
    return (
        formatting.make_patient_cell(patient)
        if patient
        else formatting.make_chip("Unassigned: file it first", "orange")
    )


def make_outcome_chip(outcome: Outcome) -> Cell:
    return formatting.make_chip(outcome.label, _OUTCOME_COLOURS[outcome])
