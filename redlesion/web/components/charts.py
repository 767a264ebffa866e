"""Shared styling for Plotly charts."""

import plotly.graph_objects as go
import streamlit as st

from redlesion.domain.grades import Grade
from redlesion.web.formatting import GRADE_TONES, UNGRADABLE_TONE


def get_colour(tone: str) -> str:
    """Return the theme's CSS colour for a tone such as "green"."""
    return st.get_option(f"theme.{tone}Color")


def get_grade_colour(grade: Grade | None) -> str:
    return get_colour(UNGRADABLE_TONE if grade is None else GRADE_TONES[grade])


def show_chart(figure: go.Figure, description: str, *, height: int = 300) -> None:
    """Render `figure`, `height` pixels high. `description` is its alternative text and its widget key."""
    figure.update_layout(
        margin={"l": 0, "r": 8, "t": 8, "b": 0},
        legend={"orientation": "h", "yanchor": "bottom", "y": 1.02, "x": 0, "title": None},
    )
    st.plotly_chart(figure, height=height, config={"displayModeBar": False}, alt=description, key=description)
