"""The fast lane: sign the visits in which the machine found nothing, one key each."""

import streamlit as st

from redlesion.web.components.context import get_request_context, go_to_page, load_or_compute
from redlesion.web.formatting import escape_markdown, format_count
from redlesion.web.viewer.fast_lane import FastLaneController

context = get_request_context()
controller = load_or_compute("fast lane", lambda: FastLaneController(context))
controller.apply_pending_actions()
if controller.requested_id:
    go_to_page("case", visit=controller.requested_id)
controller.fill_queue()
if controller.is_empty:
    st.title("Fast lane")
    st.info(
        f"No more visits here. You signed {format_count(len(controller.signed), 'visit')}. "
        "Any that you skipped, or that need a closer look, are on the worklist.",
        icon=":material/check:",
    )
    for refusal in controller.refusals:
        st.error(escape_markdown(refusal))
    if st.button("Back to the worklist", type="primary"):
        go_to_page("worklist")
else:
    controller.show_lane()
