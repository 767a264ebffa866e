"""The Follow-up page: a list for each care state, and the letters."""

import streamlit as st

from redlesion.web.components import tabs
from redlesion.web.follow_up import letters, recall, referrals

st.title("Follow-up")
recall.render_alerts()
tabs.show_tabs(
    {
        "Referrals": referrals.render_tab,
        "Recall": recall.render_tab,
        "Other patients": recall.render_other_states_tab,
        "Letters": letters.render_tab,
    }
)
