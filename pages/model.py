"""The model's accuracy on every test source, what it misses, its training data, and its cards."""

from functools import partial

import streamlit as st

from redlesion import __version__
from redlesion.evaluation import tables
from redlesion.evaluation.figures import Figures
from redlesion.inference.cards import CORE_MODELS, Card, get_model_name, read_all_cards
from redlesion.paths import MODELS
from redlesion.web.components.address import bind_to_url
from redlesion.web.components.components import show_table
from redlesion.web.components.tabs import show_tabs
from redlesion.web.formatting import escape_markdown


def show_bullets(title: str, lines: list[str]) -> None:
    if lines:
        st.subheader(title)
        st.markdown("\n".join(f"- {escape_markdown(line)}" for line in dict.fromkeys(lines)))


def show_accuracy_table(figures: Figures, layout: tables.TableLayout) -> None:
    table = tables.build_table(figures, layout)
    if table.rows:
        st.markdown(f"**{table.title}**")
        show_table(table.title, table.header, [(None, row) for row in table.rows])


def describe_range(figures: Figures, metric: str, meaning: str) -> str:
    """Name the sources with the lowest and the highest value of `metric`."""
    values = sorted(
        (e.value, figures.sources[name].title) for name, e in figures.get_by_source(metric).items()
    )
    if not values:
        return ""
    low, high = (f"**{value:.0%}** ({escape_markdown(title)})" for value, title in (values[0], values[-1]))
    return f"- **{metric.capitalize()}**, {meaning}, runs from {low} to {high}.\n"


def show_summary(figures: Figures, cards: list[Card]) -> None:
    st.subheader("How well it does")
    if figures.sources:
        count = sum(source.photograph_count for source in figures.sources.values())
        st.markdown(
            f"Measured on {count:,} photographs that it did not learn from. Results differ by camera.\n"
            + describe_range(figures, "sensitivity", "the share of referable eyes that it refers")
            + describe_range(figures, "specificity", "the share of other eyes that it does not refer")
        )
        show_accuracy_table(figures, tables.REFERRAL_BY_PHOTOGRAPH)
        show_accuracy_table(figures, tables.REFERRAL_BY_PATIENT)
        st.caption(
            "Referable is moderate retinopathy or worse. A photograph that gets no grade counts as referred; "
            "a patient who only needs a retake does not. Brackets hold 95% intervals, and a dash means that "
            "the set has no such labels."
        )
    else:
        st.warning("The models in use have not been measured. Run `redlesion evaluate` with `--publish`.")
    st.subheader("What it misses")
    st.markdown("New vessels, venous beading and IRMA are not detected, and never ruled out.")
    show_accuracy_table(figures, tables.MISSED_RETINOPATHY)
    show_accuracy_table(figures, tables.MISSED_OTHER_DISEASE)
    show_bullets(
        "What it learned from", [line for card in cards if card.name in CORE_MODELS for line in card.data]
    )


def show_all_figures(figures: Figures) -> None:
    for layout in tables.LAYOUTS:
        show_accuracy_table(figures, layout)


def flatten_operating_point(values: dict[str, object], prefix: str = "") -> list[str]:
    lines = []
    for key, value in values.items():
        name = f"{prefix}{key}".replace("_", " ").replace("theta", "θ").replace("nms", "NMS")
        text = f"{value:.3g}" if isinstance(value, float) else value
        lines += (
            flatten_operating_point(value, f"{name} ") if isinstance(value, dict) else [f"{name}: {text}"]
        )
    return lines


def show_cards(cards: list[Card]) -> None:
    by_name = {card.name: card for card in cards}
    card = by_name[st.selectbox("Card", by_name, key=bind_to_url("card", by_name), width=260)]
    st.markdown(escape_markdown(card.summary))
    left, right = st.columns(2, gap="large")
    with left:
        if card.figures:
            st.subheader("Figures from its training")
            rows = [(None, row) for row in card.figures.items()]
            show_table(f"Figures of {card.name}", ("Measure", "Result"), rows)
        show_bullets("Limits", card.limits)
        show_bullets("Operating point", flatten_operating_point(card.operating_point))
    with right:
        show_bullets("Data and credit", card.data)
        show_bullets("Recipe", card.recipe)
    st.caption(f"SHA-256 of the weights: {card.sha256 or card.onnx_sha256}")


published_figures, all_cards = Figures.read(MODELS, get_model_name()), read_all_cards()
with st.container(horizontal=True, vertical_alignment="center"):
    st.title("Model")
    st.caption(f"redlesion {__version__} · model {published_figures.model}", width="content")
show_tabs(
    {
        "Summary": partial(show_summary, published_figures, all_cards),
        "All figures": partial(show_all_figures, published_figures),
        "Model cards": partial(show_cards, all_cards),
    }
)
