"""Accounts, and signing in to them."""

from playwright.sync_api import expect

from redlesion.services import access, administration
from redlesion.storage.accounts import Role
from redlesion.storage.store import Store
from tests.web.driver import get_button

PASSWORD = "correct horse battery"
USERS = {"ada": Role.ADMINISTRATOR, "gus": Role.GRADER, "gil": Role.GRADER, "pia": Role.PHOTOGRAPHER}


def create_accounts(home, *names):
    with Store(home) as store:
        for name in names or USERS:
            administration.add_user(
                access.create_operator_actor(store), name, USERS[name], PASSWORD, full_name=f"Dr {name}"
            )


def sign_in(page, address, name):
    page.goto(address)
    page.get_by_label("User name").fill(name)
    page.get_by_label("Password").fill(PASSWORD)
    get_button(page, "Sign in").click()
    expect(page.locator("#user")).to_have_text(f"Dr {name}")
    return page
