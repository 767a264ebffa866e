"""A dropped photograph with its marks and grade. Nothing is stored until it is saved to a patient."""

from functools import partial

import streamlit as st

from redlesion.web.components.context import get_query_id, get_request_context, go_to_page, load_or_compute
from redlesion.web.components.delivery import show_save_dialog
from redlesion.web.formatting import escape_markdown
from redlesion.web.server import unsaved
from redlesion.web.viewer.preview import PreviewController, show_drop_box

context = get_request_context()
photograph = unsaved.find_photograph(context.session, get_query_id("id"))
if photograph is None:
    st.info("That photograph was not saved, and is no longer held. Drop it again to see its grade.")
    show_drop_box(context, "drop-box-large")
    st.stop()

controller = load_or_compute(photograph.id, partial(PreviewController, photograph))
controller.apply_pending_actions()
with st.container(horizontal=True, vertical_alignment="center", wrap=False):
    st.markdown(
        f"**{escape_markdown(photograph.name)}** &ensp; :orange-badge[Not saved]", wrap=False, width="stretch"
    )
    if st.button("Save to a patient", type="primary"):
        show_save_dialog(photograph.name, photograph.data)
    if st.button("Discard"):
        unsaved.discard_photograph(context.session)
        go_to_page("worklist")
controller.show_viewer(context)
