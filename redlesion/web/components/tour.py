"""The demo's guided tour: a floating card that navigates from page to page."""

from dataclasses import dataclass, field, replace

import streamlit as st

from redlesion.paths import ASSETS
from redlesion.services import patients
from redlesion.services.reading import worklist
from redlesion.storage.errors import NotFoundError
from redlesion.web.components.context import get_request_context, go_to_page

_PATIENT_ID = 1  # the first that the demo registers
_SEARCHED_ROWS = 100  # of the worklist, for a borderline visit


@dataclass(frozen=True)
class _TourStop:
    """`parameters` is the page's query string. `highlight` is the key of a widget to outline."""

    title: str
    text: str
    page: str
    parameters: dict[str, int | str] = field(default_factory=dict)
    highlight: str = ""


@dataclass(frozen=True)
class _Tour:
    stops: list[_TourStop]
    index: int = 0


def show_tour_button() -> None:
    if "tour" not in st.session_state and st.button("Take the tour", type="primary", size="small"):
        _go_to_stop(_plan_tour())


def show_tour_card() -> None:
    if (tour := st.session_state.get("tour")) is None:
        return
    stop, count = tour.stops[tour.index], len(tour.stops)
    st.html(ASSETS / "tour.css")
    if stop.highlight:
        st.html(
            f"<style>.st-key-{stop.highlight} {{ outline: 2px solid #7db8f5; border-radius: 7px }}</style>"
        )
    with st.container(key="tour-card", border=True, gap="xsmall"):
        st.markdown(f"**{stop.title}** :gray[{tour.index + 1} of {count}]  \n{stop.text}")
        with st.container(horizontal=True):
            if tour.index + 1 < count and st.button("Next stop", type="primary", size="small"):
                _go_to_stop(replace(tour, index=tour.index + 1))
            if tour.index and st.button("Back", size="small"):
                _go_to_stop(replace(tour, index=tour.index - 1))
            st.button("End the tour", type="tertiary", size="small", on_click=_end_tour)


def _go_to_stop(tour: _Tour) -> None:
    st.session_state.tour = tour
    stop = tour.stops[tour.index]
    go_to_page(stop.page, **stop.parameters)


def _end_tour() -> None:
    st.session_state.pop("tour", None)


def _plan_tour() -> _Tour:
    """Return the stops for which the demo's store currently has an example."""
    actor = get_request_context().actor
    try:
        visit_ids = [visit.id for visit in patients.get_history(actor, _PATIENT_ID).visits]
    except NotFoundError:
        visit_ids = []
    unsigned = worklist.get_page(actor, worklist.WorklistQuery(), limit=_SEARCHED_ROWS).rows
    borderline_ids = [row.visit_id for row in unsigned if row.borderline]
    stops = [
        _TourStop(
            "The worklist",
            "Each photograph is analysed as it arrives, and the most urgent visit comes first. "
            "Every patient here, and every figure about this clinic, is simulated.",
            "worklist",
        ),
        _TourStop(
            "Your own photograph",
            "Drop a fundus photograph on the box at the top to see its marks and grade. "
            "It is not stored unless you save it to a patient.",
            "worklist",
            highlight="drop-box",
        ),
        visit_ids
        and _TourStop(
            "A case",
            "The machine has outlined the lesions and proposed a grade. Scroll on the photograph to zoom. "
            "A clinician can change any mark, and has the last word on the outcome.",
            "case",
            {"visit": visit_ids[-1]},
        ),
        visit_ids
        and _TourStop(
            "The sliders",
            "On the left, lower θ to see fainter marks, or raise it to keep the surest. NMS merges marks "
            "that overlap. The grade follows at once, and nothing counts until someone signs.",
            "case",
            {"visit": visit_ids[-1]},
        ),
        borderline_ids
        and _TourStop(
            "A borderline case",
            "The bars on the left show how sure the machine is. Here the chance of referable disease is "
            "close to the threshold, where the machine is most often wrong, so it asks for a careful look.",
            "case",
            {"visit": borderline_ids[0]},
        ),
        worklist.list_fast_lane(actor)
        and _TourStop(
            "The fast lane",
            "Most visits are normal. Where the machine found nothing, all the photographs are on one "
            "screen. Look, and press S to sign and see the next.",
            "fast_lane",
        ),
        len(visit_ids) > 1
        and _TourStop(
            "A comparison",
            "The same eye at two visits, aligned, with what is new, what persists and what has gone.",
            "patients",
            {"patient": _PATIENT_ID, "tab": "compare-two-visits"},
        ),
        _TourStop(
            "The trade-offs",
            "A lower threshold misses less disease and refers more healthy people. "
            "These curves are not simulated: they were measured on real, labelled photographs.",
            "tradeoffs",
        ),
        _TourStop(
            "Following up",
            "A referral stays on this list, late ones first, until the patient is seen. "
            "Open one to record a missed appointment. Recall and letters are beside it.",
            "follow_up",
        ),
        _TourStop(
            "The programme",
            "A simulated year: who was seen in time, and how readers and machine agree. "
            "Choose Readers to audit each one. None of this measures the machine.",
            "overview",
        ),
    ]
    return _Tour([stop for stop in stops if isinstance(stop, _TourStop)])
