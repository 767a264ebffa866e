"""The Accounts tab of the Administration page.

Each dialog's form gets a new key when it opens. With a fixed key, the browser would restore the unsaved
edits of a closed dialog, and the next Save would apply them.
"""

import secrets

import streamlit as st

from redlesion.services import access, administration
from redlesion.storage.accounts import MIN_PASSWORD_LENGTH, Account, Role
from redlesion.storage.errors import RecordsError
from redlesion.storage.identities import Applicant
from redlesion.web import formatting
from redlesion.web.components.components import show_table
from redlesion.web.components.context import finish_action, get_request_context, show_errors_inline

_ROLE_HELP = "Photographers upload. Graders also read and sign. Administrators also manage, export and erase."


def render_accounts() -> None:
    context = get_request_context()
    if context.workspace.demo_label:
        st.info("The demo has no accounts. Make them in the clinic's own dashboard.")
        return
    users = {account.name: account for account in administration.list_users(context.actor)}
    if not access.has_accounts(context.actor.store):
        st.info(
            "There are no accounts, so the dashboard answers only on this computer, to the browser that has "
            "its link. The first account is an administrator's. Once it exists, everyone signs in, you too."
        )
    add_clicked = st.button("Add an account", type="primary", icon=":material/add:")
    account = _render_accounts_table(users)
    applicant = _render_applicants_table(
        {applicant.code: applicant for applicant in administration.list_applicants(context.actor)}
    )
    key = secrets.token_hex(8)
    if add_clicked:
        _show_add_dialog(key, first=not users)
    elif account:
        _show_edit_dialog(key, account)
    elif applicant:
        _show_approval_dialog(key, applicant, users)


def require_matching_passwords(password: str, again: str) -> None:
    if password != again:
        raise RecordsError("The two passwords differ.")


def _render_accounts_table(users: dict[str, Account]) -> Account | None:
    rows = [
        (
            name,
            [
                name,
                user.full_name,
                user.role.capitalize(),
                "Password" if user.has_password else "Single sign-on",
                formatting.make_chip("Active", "green")
                if user.active
                else formatting.make_chip("Disabled", "gray"),
            ],
        )
        for name, user in users.items()
    ]
    columns = ("User name", "Full name", "Role", "Signs in by", "State")
    return users.get(show_table("Accounts", columns, rows)) if rows else None


def _render_applicants_table(applicants: dict[str, Applicant]) -> Applicant | None:
    if not applicants:
        return None
    st.subheader("Waiting for approval")
    st.caption("Your organisation has signed these people in, but they have no account here.")
    rows = [
        (
            code,
            [
                code,
                applicant.identity.full_name,
                applicant.identity.address,
                formatting.format_timestamp(applicant.last_at),
            ],
        )
        for code, applicant in applicants.items()
    ]
    return applicants.get(show_table("Waiting for approval", ("Code", "Name", "Address", "Last tried"), rows))


def _render_role_field(role: Role) -> Role:
    return st.segmented_control(
        "Role", list(Role), default=role, format_func=str.capitalize, required=True, help=_ROLE_HELP
    )


def _render_password_field(label: str) -> str:
    hint = f"At least {MIN_PASSWORD_LENGTH} characters"
    return st.text_input(label, type="password", autocomplete="new-password", placeholder=hint)


@st.dialog("Add an account")
def _show_add_dialog(key: str, *, first: bool) -> None:
    with st.form(key, border=False), show_errors_inline():
        name = st.text_input("User name", autocomplete="off")
        full_name = st.text_input("Full name, as on reports", autocomplete="off")
        role = Role.ADMINISTRATOR if first else _render_role_field(Role.GRADER)
        password, again = _render_password_field("Password"), _render_password_field("The password again")
        if not first:
            st.caption("For single sign-on, give no password, and an e-mail address as the user name.")
        if st.form_submit_button("Add", type="primary"):
            require_matching_passwords(password, again)
            secret = password if first else password or None  # the first account needs a password
            administration.add_user(get_request_context().actor, name, role, secret, full_name=full_name)
            finish_action("The account is added.")


@st.dialog("Change an account")
def _show_edit_dialog(key: str, account: Account) -> None:
    st.text(f"{account.full_name} ({account.name})")
    with st.form(key, border=False), show_errors_inline():
        role = _render_role_field(account.role)
        active = st.toggle("May sign in", account.active)
        password = _render_password_field("New password, if it is forgotten")
        if st.form_submit_button("Save", type="primary"):
            # Send only the changed fields, so as not to overwrite a concurrent update.
            administration.update_user(
                get_request_context().actor,
                account.name,
                role=None if role is account.role else role,
                active=None if active == account.active else active,
                password=password or None,
            )
            finish_action("The account is saved.")


@st.dialog("Approve a sign-in")
def _show_approval_dialog(key: str, applicant: Applicant, users: dict[str, Account]) -> None:
    identity = applicant.identity
    st.text("\n".join(filter(None, (identity.full_name, identity.address, f"from {identity.issuer}"))))
    st.warning(f"Anyone can claim a name. Ask this person for their code, which must be {applicant.code}.")
    existing_name = st.selectbox(
        "Account",
        [None, *(name for name, user in users.items() if user.active)],
        format_func=lambda name: f"{name}, {users[name].role}" if name else "A new account",
        placeholder="A new account",
        key=f"{key} account",
    )
    with st.form(key, border=False), show_errors_inline():
        if existing_name:
            st.caption("They will sign as this account, in place of any identity that it has now.")
        else:
            name = st.text_input("User name", identity.address, autocomplete="off")
            full_name = st.text_input("Full name, as on reports", identity.full_name, autocomplete="off")
            role = _render_role_field(Role.PHOTOGRAPHER)
        with st.container(horizontal=True):
            approved = st.form_submit_button("Approve", type="primary")
            dismissed = st.form_submit_button("Turn down")
        if dismissed:
            administration.reject_applicant(get_request_context().actor, applicant.code)
            finish_action("The sign-in is turned down.")
        if approved:
            if existing_name:
                administration.approve_for_account(get_request_context().actor, applicant.code, existing_name)
            else:
                administration.approve_as_new_account(
                    get_request_context().actor, applicant.code, name, role, full_name=full_name
                )
            finish_action("Approved. They can sign in now.")
