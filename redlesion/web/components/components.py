"""The browser-side components in assets/: plain HTML, CSS and JavaScript modules, with no build step."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import streamlit as st

from redlesion.domain.lesions import KINDS
from redlesion.imaging.overlay import MARK_STYLES
from redlesion.paths import ASSETS

KIND_MARKS = [
    {"label": kind.label.capitalize(), "radius": kind.typical_radius, **vars(MARK_STYLES[kind])}
    for kind in KINDS
]

Cell = str | int | None | dict[str, str] | list[Any]
"""Text, a chip `{text, tone}`, text with secondary text `{text, detail}`, or a list of these."""


@cache
def load_component(name: str) -> Callable[..., Any]:
    """Register assets/NAME.{js,html,css} as a Streamlit component and return its mount function."""

    def read_asset(file: str) -> str:
        return (ASSETS / file).read_text(encoding="utf-8")

    return st.components.v2.component(
        f"redlesion_{name}",
        html=read_asset(f"{name}.html"),
        css=read_asset("shared.css") + read_asset(f"{name}.css"),
        js=f'const url = location.origin + "/assets/{name}.js"\nexport default (await import(url)).default',
    )


def show_table(label: str, columns: Sequence[str], rows: Sequence[tuple[Any, Sequence[Cell]]]) -> Any:
    """Render a table whose cells are inserted as text, never as markup.

    Args:
        label: The table's accessible name, unique on the page.
        columns: The column headings.
        rows: `(id, cells)` pairs. A row whose id is None is not clickable.

    Returns:
        The id of the row that was clicked since the previous run, or None.
    """
    data = {"label": label, "columns": columns, "rows": [{"id": id, "cells": cells} for id, cells in rows]}
    return load_component("table")(key=f"table {label}", data=data, on_opened_change=lambda: None).opened
