"""Galleries of the errors behind a metric. Images are inlined as data URLs, so no route serves them."""

import base64
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import cv2
import numpy as np
import streamlit as st

from redlesion.domain.analysis import Analysis
from redlesion.domain.marks import compute_blemish_mask
from redlesion.grading.measured import Box
from redlesion.imaging import overlay
from redlesion.imaging.loader import load_photograph
from redlesion.imaging.photograph import UnreadableError
from redlesion.storage.errors import RecordsError
from redlesion.web.components.context import go_to_page, load_or_compute
from redlesion.web.formatting import escape_markdown

T = TypeVar("T")

_COLUMNS, _ROWS = 4, 2
_PHOTOGRAPH_WIDTH, _CROP_WIDTH = 1000, 300  # in pixels


@dataclass(frozen=True)
class Tile:
    """`image_url` is a data URL. `visit_id` is set for a stored photograph."""

    image_url: str
    caption: str
    visit_id: int | None = None


def show_gallery(
    title: str, groups: Mapping[str, Sequence[T]], build_tile: Callable[[T], Tile], state: object
) -> None:
    """Render a page of the selected group. A tile is cached by its item and `state`."""
    with st.card(title):
        name = st.segmented_control(
            title,
            list(groups),
            format_func=lambda name: f"{name}: {len(groups[name]):,}",
            key=f"gallery {title}",
            label_visibility="collapsed",
        )
        if not name or not (items := groups[name]):
            return
        size = _COLUMNS * _ROWS
        pages = math.ceil(len(items) / size)
        page = st.pagination(pages, key=f"pages {title} {name} {pages}") if pages > 1 else 1
        for index, item in enumerate(items[(page - 1) * size : page * size]):
            if index % _COLUMNS == 0:
                columns = st.columns(_COLUMNS)
            with columns[index % _COLUMNS]:
                _show_tile(build_tile, item, state)


def render_photograph(data: bytes, analysis: Analysis | None) -> str:
    """Return a data URL of the photograph with its marks, except those on a blemish."""
    photograph = load_photograph(data, min_side=_PHOTOGRAPH_WIDTH)
    if analysis is None or analysis.scene is None:
        return _encode_data_url(photograph.pixels, _PHOTOGRAPH_WIDTH)
    lesions = analysis.lesions[~compute_blemish_mask(analysis.lesions, analysis.scene)]
    return _encode_data_url(overlay.draw_overlay(photograph, lesions, analysis.scene), _PHOTOGRAPH_WIDTH)


def render_crop(data: bytes, box: Box) -> str:
    """Return a data URL of the crop around `box` (x0, y0, x1, y1), with a circle on it."""
    pixels = load_photograph(data).pixels
    centre, box_size = np.reshape(box, (2, 2)).mean(axis=0), max(box[2] - box[0], box[3] - box[1])
    side = round(max(3 * box_size, min(pixels.shape[:2]) / 12))
    crop = cv2.resize(
        cv2.getRectSubPix(pixels, (side, side), (centre - 0.5).tolist()), (_CROP_WIDTH, _CROP_WIDTH)
    )
    radius = round(_CROP_WIDTH * max(0.8 * box_size / side, 0.1))
    return _encode_data_url(
        cv2.circle(crop, (_CROP_WIDTH // 2,) * 2, radius, (255, 255, 255), 1, cv2.LINE_AA), _CROP_WIDTH
    )


def _show_tile(build_tile: Callable[[T], Tile], item: T, state: object) -> None:
    try:
        tile = load_or_compute(("tile", repr(item), repr(state)), lambda: build_tile(item))
    except (UnreadableError, RecordsError) as error:
        st.warning(escape_markdown(error))
        return
    st.image(tile.image_url, escape_markdown(tile.caption), width="stretch", alt=tile.caption)
    if tile.visit_id and st.button("Open the visit", key=f"open {item!r}", size="small"):
        go_to_page("case", visit=tile.visit_id)


def _encode_data_url(pixels: np.ndarray, width: int) -> str:
    scale = min(1, width / pixels.shape[1])
    resized = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    jpeg = cv2.imencode(".jpg", cv2.cvtColor(resized, cv2.COLOR_RGB2BGR), (cv2.IMWRITE_JPEG_QUALITY, 88))[1]
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.tobytes()).decode()}"
