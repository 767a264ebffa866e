"""Two photographs of one eye, from two visits, side by side."""

from typing import Any

import streamlit as st

from redlesion.domain.grades import Eye
from redlesion.domain.lesions import Candidates
from redlesion.domain.photos import VisitPhotograph
from redlesion.domain.visits import Visit
from redlesion.domain.wording import format_eye
from redlesion.services.intake import filing
from redlesion.services.patients import PatientHistory
from redlesion.services.reading import compare
from redlesion.web import formatting
from redlesion.web.components.components import KIND_MARKS, load_component
from redlesion.web.components.context import RequestContext, load_or_compute
from redlesion.web.serialization import serialize_marks
from redlesion.web.viewer import photographs

_VisitPhoto = tuple[Visit, VisitPhotograph]


def show_comparison(context: RequestContext, record: PatientHistory) -> None:
    """Show the comparison. Visits that are blinded for this reader are excluded."""

    def list_photos(eye: Eye) -> dict[int, _VisitPhoto]:
        photos = (
            (visit, photo)
            for visit in record.visits
            if not (visit.readings_hidden or visit.machine_hidden)
            for photo in visit.photographs
        )
        return {photo.id: (visit, photo) for visit, photo in photos if photo.eye is eye and photo.scene}

    eyes = [eye for eye in formatting.EYES if len({visit.id for visit, _ in list_photos(eye).values()}) > 1]
    if not eyes:
        st.info("A comparison needs the same eye from two visits, neither awaiting a blinded reading.")
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        eye = st.segmented_control(
            "Eye",
            eyes,
            default=eyes[0],
            format_func=format_eye,
            required=True,
            label_visibility="collapsed",
            size="large",
        )
        photos = list_photos(eye)
        ids, last = list(photos), list(photos.values())[-1][0]
        before = max(index for index, id in enumerate(ids) if photos[id][0] is not last)
        chosen = [
            st.selectbox(
                label,
                ids,
                index=index,
                format_func=lambda id: f"{formatting.format_date(photos[id][0].day)} · {photos[id][1].file}",
                label_visibility="collapsed",
            )
            for label, index in (("Earlier", before), ("Later", len(ids) - 1))
        ]
    _show_side_by_side(context, *(photos[id] for id in sorted(chosen, key=ids.index)))


def _show_side_by_side(context: RequestContext, earlier: _VisitPhoto, later: _VisitPhoto) -> None:
    key = f"compare-{earlier[1].id}-{later[1].id}"
    with st.spinner("Aligning the photographs…"):
        result = load_or_compute(key, lambda: _compare_or_explain(context, earlier[1], later[1]))
    if isinstance(result, str):
        st.warning(
            f"{formatting.escape_markdown(result)} They are shown as they are, and no lesion is called "
            "new or vanished."
        )
        matrix = None
        layers = [
            _build_layer("Earlier marks", earlier[1].lesions, "#ffffff", [0]),
            _build_layer("Later marks", later[1].lesions, "#ffffff", [1]),
        ]
    else:
        matrix = result.matrix.tolist()
        layers = [
            _build_layer("New", result.new, "#00E5FF", [1], width=2),
            _build_layer("Vanished", result.vanished, "#7CFF4F", [0, 1], dash=[4, 3], width=1.6),
            _build_layer("Persisting", result.persisting, "#c3ccd6", [0, 1], width=0.8),
            _build_layer("Not clear in both", result.not_compared, "#FF8AF0", [0, 1], dash=[1, 3]),
        ]
    frames = [
        photographs.serialize_frame(context, photo)
        | {"title": f"{formatting.format_date(visit.day)} · {_format_eye_grade(visit, photo)}"}
        for visit, photo in (earlier, later)
    ]
    data = {"photographs": frames, "matrix": matrix, "layers": layers, "kinds": KIND_MARKS}
    load_component("compare")(key=key, data=data)


def _format_eye_grade(visit: Visit, photo: VisitPhotograph) -> str:
    """Format the eye's grade as the history table does."""
    verdict = visit.eyes.get(photo.eye)
    return formatting.format_grade(verdict.grade if verdict else None, signed=visit.signed) + (
        "" if visit.signed else ", unsigned"
    )


def _compare_or_explain(
    context: RequestContext, earlier: VisitPhotograph, later: VisitPhotograph
) -> compare.Comparison | str:
    try:
        return compare.compare_photographs(
            filing.read_original(context.actor, earlier.id),
            earlier.lesions,
            filing.read_original(context.actor, later.id),
            later.lesions,
            earlier_faint=compare.find_uncounted_evidence(earlier),
            later_faint=compare.find_uncounted_evidence(later),
        )
    except compare.AlignmentError as error:
        return str(error)


def _build_layer(
    label: str, lesions: Candidates, colour: str, sides: list[int], **style: Any
) -> dict[str, Any]:
    return {
        "label": label,
        "marks": serialize_marks(lesions),
        "sides": sides,
        "style": {"colour": colour, **style},
    }
