"""The clinic's cameras: their names, blemishes and thresholds."""

import math

import plotly.graph_objects as go
import streamlit as st

from redlesion.domain.scene import Region
from redlesion.imaging.photograph import UnreadableError
from redlesion.inference.cards import get_model_name
from redlesion.services.cameras import blemish_map, registry, splitting, thresholds
from redlesion.services.cameras.registry import Camera, CameraSelector
from redlesion.storage.accounts import Role
from redlesion.storage.errors import RecordsError
from redlesion.web.components import charts, context
from redlesion.web.components.context import (
    finish_action,
    get_request_context,
    load_or_compute,
    show_errors_inline,
)
from redlesion.web.formatting import escape_markdown, format_count, format_timestamp
from redlesion.web.tradeoffs.gallery import render_crop
from redlesion.web.tradeoffs.threshold import show_undo_button

PAGE_SIZE = 5
CROP_COUNT = 6
actor, has_role = get_request_context().actor, get_request_context().has_role


def show_blemish_map(camera: Camera) -> None:
    """Plot the blemishes in the camera's frame, numbered as in the list. Size shows frequency."""
    blemishes = camera.blemishes
    dots = go.Scatter(
        x=[each.region.x for each in blemishes],
        y=[each.region.y for each in blemishes],
        text=[f"{number}{', dismissed' * each.dismissed}" for number, each in enumerate(blemishes, 1)],
        customdata=[each.frequency for each in blemishes],
        mode="markers+text",
        textposition="middle right",
        marker={
            "size": [6 + 10 * each.frequency for each in blemishes],
            "color": [charts.get_colour("gray" if each.dismissed else "yellow") for each in blemishes],
        },
        hovertemplate="Blemish %{text}: in %{customdata:.0%} of photographs<extra></extra>",
    )
    width, height = camera.fingerprint.width, camera.fingerprint.height
    figure = go.Figure(dots).add_shape(type="rect", x0=0, y0=0, x1=width, y1=height)
    figure.update_shapes(line={"color": charts.get_colour("gray"), "width": 1})
    figure.update_xaxes(visible=False).update_yaxes(visible=False, autorange="reversed", scaleanchor="x")
    charts.show_chart(figure, f"Where the blemishes of camera {camera.id} lie in the frame", height=200)


def show_cleaning(camera: Camera) -> None:
    st.metric("Blemishes", len(camera.active_blemishes))
    if camera.needs_cleaning:
        st.warning(escape_markdown(registry.format_cleaning_advice(camera)))
    elif any(each.cleaned for each in camera.active_blemishes):
        st.caption(
            "Those cleaned off fade as photographs come. Any that stay lie inside, and need a service."
        )
    if camera.active_blemishes and st.button("It has been cleaned", key=f"cleaned {camera.id}"):
        with show_errors_inline():
            registry.record_cleaning(actor, camera.id)
            finish_action("Noted. You will be told if new specks come.")
    if camera.cleaned_at:
        st.caption(f"Last cleaned {format_timestamp(camera.cleaned_at)}.")


def render_blemish_crops(camera: Camera, region: Region) -> tuple[list[str], int]:
    """Return data URLs of the blemish in its latest photographs, and the number of photographs."""
    files, total = blemish_map.open_blemish(actor, camera.id, region, CROP_COUNT)
    box = [round(centre + sign * region.radius) for sign in (-1, 1) for centre in (region.x, region.y)]
    return [render_crop(data, box) for data in files], total


def show_blemish(camera: Camera) -> None:
    """Let a grader open one blemish, see it in the photographs, and dismiss or restore it."""
    blemishes = {each.region: each for each in camera.blemishes}
    # The widget identifies an option by its label, so the label must not include state that changes.
    labels = {
        each: f"Blemish {number} (x {each.x:.0f}, y {each.y:.0f})" for number, each in enumerate(blemishes, 1)
    }
    region = st.selectbox(
        "Open a blemish", labels, None, labels.__getitem__, key=f"blemish {camera.id}", width=360
    )
    if region is None:
        return
    try:
        crops, total = load_or_compute((camera.id, region), lambda: render_blemish_crops(camera, region))
    except (UnreadableError, RecordsError) as error:
        st.warning(escape_markdown(error))
    else:
        st.caption(f"Marked in {format_count(total, 'recent photograph')}. Dust looks the same in each.")
        for column, crop in zip(st.columns(CROP_COUNT), crops, strict=False):
            column.image(crop, width="stretch", alt="The blemish in one photograph")
    dismiss = not blemishes[region].dismissed
    label = "Dismiss: it is no blemish" if dismiss else "Restore the blemish"
    if st.button(label, key=f"dismiss {camera.id} {region} {dismiss}"):
        with show_errors_inline():
            blemish_map.set_dismissed(actor, camera.id, region, dismissed=dismiss)
            finish_action(
                f"Marks there {'count again' if dismiss else 'no longer count'}. Unsigned visits follow."
            )


def show_threshold(camera: Camera) -> None:
    adopted = thresholds.get_active_adoption(actor, camera.id)
    st.metric("Referral threshold", f"{adopted.value:.2f}" if adopted else "The model's own")
    if st.button("Measure it", key=f"measure {camera.id}", width="stretch"):
        context.go_to_page("tradeoffs", camera=camera.id)
    if adopted:
        show_undo_button(adopted)


def show_adoptions(camera: Camera) -> None:
    for each in thresholds.list_adoptions(actor, camera.id):
        status = f" Undone {format_timestamp(each.undone_at)}." if each.undone_at else ""
        if not status and each.model != get_model_name():
            status = " It lapsed when the model changed: measure it again."
        adopted = f"{each.value:.2f}, adopted by {each.adopted_by}, {format_timestamp(each.adopted_at)}"
        st.caption(escape_markdown(f"{adopted}, on {each.evidence}.{status}"))


def show_name_form(camera: Camera) -> None:
    with st.popover("Name"), st.form(f"name {camera.id}", border=False):
        name = st.text_input("The camera's name", camera.name, autocomplete="off")
        if st.form_submit_button("Save the name"):
            with show_errors_inline():
                registry.rename_camera(actor, camera.id, name)
                finish_action("The name is saved.")


def show_split_form(camera: Camera) -> None:
    uploaders = load_or_compute(("uploaders", camera.id), lambda: splitting.list_uploaders(actor, camera.id))
    with st.popover("Two cameras?"), st.form(f"split {camera.id}", border=False):
        st.caption("If two cameras of one model are listed as one, say which photographs are the other's.")
        name = st.text_input("The other camera's name", autocomplete="off")
        path = st.text_input("Its files' paths contain", placeholder="room2/", autocomplete="off")
        uploader = st.selectbox("They are uploaded by", uploaders, None, placeholder="Anyone")
        if st.form_submit_button("Separate them"):
            with show_errors_inline():
                count = splitting.split_camera(actor, camera.id, name, CameraSelector(path, uploader or ""))
                finish_action(f"The other camera has {format_count(count, 'photograph')}.")


def show_merge_button(camera: Camera) -> None:
    with st.popover("One camera?"):
        st.caption(
            "Its photographs go back to the camera that it was separated from. Its thresholds are dropped."
        )
        if st.button("Join them again", key=f"merge {camera.id}"):
            with show_errors_inline():
                splitting.merge_camera(actor, camera.id)
                finish_action("They are one camera again.")


def format_details(camera: Camera, photograph_count: int) -> str:
    selector = camera.selector or CameraSelector()
    details = (
        camera.name and str(camera.fingerprint),
        selector.path_contains and f"paths with “{selector.path_contains}”",
        selector.uploaded_by and f"uploaded by {selector.uploaded_by}",
        format_count(photograph_count, "photograph"),
    )
    return escape_markdown(" · ".join(filter(None, details)))


st.title("Cameras")
st.caption(
    "A mark that comes back at one place in different patients' photographs is a blemish: dust, or a hot "
    "pixel. It is shown as one, and does not count."
)
cameras = registry.list_cameras(actor)
if not cameras:
    st.info("A camera appears here once one of its photographs has been analysed.")
page = st.pagination(math.ceil(len(cameras) / PAGE_SIZE)) if len(cameras) > PAGE_SIZE else 1
for camera, photograph_count in cameras[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]:
    card = st.card(escape_markdown(camera.title), caption=format_details(camera, photograph_count))
    if has_role(Role.ADMINISTRATOR):
        with card.header_extras:
            show_name_form(camera)
            if camera.parent_id:
                show_merge_button(camera)
            else:
                show_split_form(camera)
    left, middle, right = card.columns([2, 3, 2], gap="medium")
    with left:
        show_blemish_map(camera)
    with middle:
        show_cleaning(camera)
    if has_role(Role.GRADER):
        with right:
            show_threshold(camera)
        with card:
            if camera.blemishes:
                show_blemish(camera)
            show_adoptions(camera)
