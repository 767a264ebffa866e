"""The Overview page: programme statistics and the readers' audit."""

from collections.abc import Sequence
from datetime import date, timedelta

import plotly.graph_objects as go
import streamlit as st

from redlesion.domain.grades import Grade
from redlesion.metrics.proportions import Proportion
from redlesion.services.statistics.overview import (
    AgreementMatrix,
    ProgrammeStatistics,
    compute_overview,
    get_recent_period,
)
from redlesion.storage.accounts import Role
from redlesion.web import formatting
from redlesion.web.components import charts
from redlesion.web.components.address import bind_to_url
from redlesion.web.components.context import get_request_context
from redlesion.web.follow_up import lists, readers
from redlesion.web.follow_up.lists import label_statistic

VIEWS = ("Programme", "Readers")
PERIODS = {
    "30 days": get_recent_period(30),
    "12 months": get_recent_period(365),
    "All time": (None, None),
    "Dates": None,
}
GRADE_NAMES = [formatting.format_grade(grade, signed=True) for grade in (*Grade, None)]
context = get_request_context()


def render_volume_chart(statistics: ProgrammeStatistics) -> None:
    counts, monthly = statistics.volume, statistics.monthly
    trace = go.Bar(
        x=list(counts),
        y=list(counts.values()),
        marker_color=charts.get_colour("blue"),
        hovertemplate="%{x}: %{y}<extra></extra>",
        width=(24 if monthly else 0.8) * 86_400_000,
    )
    date_format = "%b %Y" if monthly else "%e %b"
    margin = timedelta(20 if monthly else 4)
    chart = go.Figure(trace)
    chart.update_xaxes(
        tickformat=date_format, hoverformat=date_format, range=(min(counts) - margin, max(counts) + margin)
    )
    chart.update_yaxes(tickformat=",d", dtick=1 if max(counts.values()) < 6 else None)
    with st.card(label_statistic(f"Visits a {'month' if monthly else 'day'}")):
        charts.show_chart(chart, "Visits over time", height=170)


def render_bar_chart(
    title: str, names: Sequence[str], colours: Sequence[str], series: dict[str, Sequence[int]]
) -> None:
    """Draw stacked horizontal bars. Every series after the first is translucent and hatched."""
    chart = go.Figure(layout={"barmode": "stack"})
    for index, (name, counts) in enumerate(series.items()):
        marker = {"color": colours, "pattern_shape": "/" * index, "opacity": 0.5 if index else 1}
        chart.add_bar(
            y=names, x=counts, name=name, orientation="h", marker=marker, showlegend=len(series) > 1
        )
    totals = [sum(counts) for counts in zip(*series.values(), strict=True)]
    chart.data[-1].update(text=totals, textposition="outside", cliponaxis=False, constraintext="none")
    chart.update_traces(hovertemplate="%{x}")
    chart.update_yaxes(autorange="reversed", dtick=1).update_xaxes(
        visible=False, range=(0, 1.2 * max(*totals, 1))
    )
    with st.card(label_statistic(title)):
        charts.show_chart(chart, title, height=170)


def render_agreement_matrix(
    title: str, matrix: AgreementMatrix, rows: str, columns: str, empty_message: str
) -> None:
    if not matrix.exact.n:
        st.card(title).info(empty_message)
        return
    kappa = "" if matrix.kappa is None else f" Quadratic kappa {matrix.kappa:.2f}."
    heatmap = go.Heatmap(
        z=[[count**0.5 for count in row] for row in matrix.matrix],
        text=[[count or "" for count in row] for row in matrix.matrix],
        x=GRADE_NAMES,
        y=GRADE_NAMES,
        texttemplate="%{text}",
        colorscale=[charts.get_colour("secondaryBackground"), charts.get_colour("primary")],
        showscale=False,
        xgap=2,
        ygap=2,
        hoverinfo="skip",
    )
    chart = go.Figure(heatmap).update_xaxes(title=columns, showgrid=False)
    with st.card(label_statistic(title), caption=f"Eyes with the same grade: {matrix.exact}.{kappa}"):
        charts.show_chart(
            chart.update_yaxes(title=rows, autorange="reversed", showgrid=False), title, height=200
        )


def render_rate(label: str, proportion: Proportion, description: str) -> None:
    value = formatting.format_percent(proportion.value if proportion.n else None)
    st.metric(label_statistic(label), value, border=True, help=f"{description}: {proportion}.")


def render_programme(statistics: ProgrammeStatistics) -> None:
    if not statistics.visits:
        st.info("No visit falls in this period. Choose a longer one, or upload photographs.")
        return
    with st.grid(6):
        st.metric(label_statistic("Visits"), f"{statistics.visits:,}", border=True)
        st.metric(label_statistic("New patients"), f"{statistics.new_patients:,}", border=True)
        st.metric(label_statistic("Photographs"), f"{statistics.photographs:,}", border=True)
        render_rate("Signed", statistics.signed, "Visits whose last reading has been given")
        render_rate("Referred", statistics.referred, "Of the signed visits")
        render_rate("Ungradable", statistics.ungradable, "Signed visits with an eye that cannot be judged")
    with st.grid(3):
        render_volume_chart(statistics)
        unsigned = {"Machine alone": statistics.machine_grades} if any(statistics.machine_grades) else {}
        render_bar_chart(
            "Visits by the worse eye",
            [*GRADE_NAMES, "An eye missing"],
            [*map(charts.get_grade_colour, (*Grade, None)), charts.get_colour("gray")],
            {"Signed": statistics.signed_grades, **unsigned},
        )
        colours = [charts.get_colour(tone) for tone in ("green", "yellow", "red", "gray")]
        render_bar_chart(
            "Referrals",
            list(statistics.referrals),
            colours,
            {"Referrals": list(statistics.referrals.values())},
        )
    with st.grid(2):
        empty_message = "Sign a visit to see how the machine compares."
        render_agreement_matrix("Machine and readers", statistics.machine, "Machine", "Signed", empty_message)
        empty_message = "No second reading yet. An administrator can have them made by themselves."
        render_agreement_matrix(
            "First and second readers", statistics.readers, "First", "Second", empty_message
        )
    if statistics.machine.exact.n:
        st.caption(
            f"{label_statistic('The machine on moderate or worse retinopathy, against the signed grades')}: "
            f"sensitivity {statistics.machine.sensitivity}; specificity {statistics.machine.specificity}. "
            "First readers see its grade, which flatters it."
        )


def render_export_menu() -> None:
    with st.popover("Export", icon=":material/download:"):
        st.caption("Everything on record, whatever the period shown.")
        choices = {
            "Results for Excel": "xlsx",
            "Results as CSV": "csv",
            "Lesions as CSV": "lesions",
            "De-identified results": "csv?deidentified",
            "De-identified lesions": "lesions?deidentified",
            "Signed corrections as masks": "masks",
        }
        for label, path in choices.items():
            st.link_button(label, context.build_file_url(f"all/{path}"), width="stretch")


def select_period() -> tuple[date | None, date | None]:
    key = bind_to_url("period", PERIODS, "All time")
    chosen = st.segmented_control("Period", PERIODS, key=key, required=True, label_visibility="collapsed")
    return PERIODS[chosen or "All time"] or lists.render_period_fields("overview", *get_recent_period(90))


with st.container(horizontal=True, vertical_alignment="bottom"):
    st.title("Overview")
    view = st.segmented_control(
        "Show", VIEWS, key=bind_to_url("view", VIEWS), required=True, label_visibility="collapsed"
    )
    since, until = select_period()
    if view == "Readers":
        lists.render_export_link("Readings as CSV", "readings", since, until)
        lists.render_export_link("De-identified", "readings", since, until, deidentified=True)
    elif context.has_role(Role.ADMINISTRATOR):
        render_export_menu()
if view == "Readers":
    readers.render_audit(since, until)
else:
    render_programme(compute_overview(context.actor, since, until))
