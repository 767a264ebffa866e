"""Where signed visits are sent, and how each delivery stands."""

import streamlit as st

from redlesion.web.components import outbox, tabs
from redlesion.web.components.context import get_request_context

st.title("Outbox")
if get_request_context().workspace.demo_label:
    st.info("The demo sends nothing. In the clinic, signed visits go to a DICOM archive or a FHIR server.")
else:
    tabs.show_tabs(
        {
            "Deliveries": outbox.show_deliveries,
            "DICOM archive": outbox.show_archive_form,
            "FHIR server": outbox.show_fhir_form,
        }
    )
