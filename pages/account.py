"""The Account page: change one's own password or, without accounts, one's display name."""

import streamlit as st

from redlesion.services import access, administration
from redlesion.web.components import accounts
from redlesion.web.components.context import finish_action, get_request_context, show_errors_inline
from redlesion.web.server.site import get_site

session = get_request_context().session
assert session.actor
st.title("Account")
with st.form("account", width=460, clear_on_submit=True), show_errors_inline():
    if access.has_accounts(get_site().store):
        st.text(f"{session.actor.full_name} ({session.actor.name}), {session.actor.get_role()}")
        old = st.text_input("Current password", type="password", autocomplete="current-password")
        new = st.text_input("New password", type="password", autocomplete="new-password")
        again = st.text_input("The new password again", type="password", autocomplete="new-password")
        if st.form_submit_button("Change the password", type="primary"):
            accounts.require_matching_passwords(new, again)
            session.actor = administration.change_own_password(session.actor, old, new)
            finish_action("The password is changed, and your other sessions have ended.")
    else:
        st.text(f"You sign as {session.actor.full_name}.")
        name = st.text_input("Sign reports as", session.actor.full_name)
        st.caption("Without accounts, this name holds in every tab until the server stops.")
        if st.form_submit_button("Save", type="primary"):
            get_site().set_local_name(name)
            st.rerun()
