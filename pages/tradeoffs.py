"""The costs and gains of θ, NMS and a camera's referral threshold."""

import streamlit as st

from redlesion.web.components.address import bind_to_url
from redlesion.web.components.context import get_query_id
from redlesion.web.tradeoffs import labelled_directory, marks, sliders, threshold

SHIPPED, SIGNED, OWN = VIEWS = "Shipped results", "Our signed readings", "Our labelled folder"

side, main = st.columns([1, 4], gap="medium")
with side:
    st.title("Trade-offs")
    controls = st.container()
    threshold.show_aims_form()
with main:
    key = bind_to_url("view", VIEWS, SIGNED if get_query_id("camera") else SHIPPED)
    view = st.segmented_control("Measured on", VIEWS, required=True, key=key, label_visibility="collapsed")
    if view == SIGNED:
        threshold.show_signed_readings(controls)
    elif view == OWN:
        labelled_directory.show_directory_results(controls)
    else:
        with controls:
            settings = sliders.show_sliders()
        marks.show_shipped_results(settings)
