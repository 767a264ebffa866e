"""Without accounts, the printed link is the only way in."""

import httpx
import pytest
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from redlesion.services import administration
from redlesion.storage.accounts import Role
from redlesion.web.server import startup
from tests.stores import PASSWORD
from tests.web.driver import TIMEOUT_SECONDS, Server, get_button

ADDRESSES = [
    "/",
    "/administration",
    "/files/clinic/all/csv",
    "/files/clinic/photographs/1/colour",
    "/session",
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("home")) as running:
        yield running


def test_another_user_of_the_computer_gets_nothing(server):
    anonymous = httpx.Client(base_url=server.url, trust_env=False, timeout=TIMEOUT_SECONDS)
    for address in [*ADDRESSES, "/?token=", "/?token=é", server.link[:-1]]:
        assert anonymous.get(address).status_code == 401
    assert anonymous.post("/sign-in", data={"name": "", "password": ""}).status_code == 401
    assert not anonymous.cookies
    with (
        pytest.raises(InvalidStatus),
        connect(f"ws{server.url[4:]}/_stcore/stream", proxy=None, open_timeout=TIMEOUT_SECONDS),
    ):
        pass
    assert server.create_client().get("/session").status_code == 204


def test_the_link_lets_a_browser_in_and_leaves_its_address_bar(server, new_page, tmp_path):
    page = new_page(has_links=False)
    page.goto(f"{server.url}/account")
    expect(page.get_by_text("Open the link that redlesion printed")).to_be_visible()
    expect(page.get_by_label("Password")).to_be_hidden()

    opened = startup.create_browser_url(server.link, tmp_path)
    assert "token" not in opened  # it would stand in the list of processes
    tab = page.context.new_page()
    tab.goto(opened)
    expect(tab.get_by_role("link", name="Upload", exact=True)).to_be_visible()
    assert tab.url == f"{server.url}/"


def test_another_name_to_sign_as_reaches_every_tab(server, page):
    page.goto(f"{server.url}/account")
    page.get_by_label("Sign reports as").fill("typed and left")
    other = page.context.new_page()
    other.goto(f"{server.url}/account")
    other.get_by_label("Sign reports as").fill("Dr Second")
    get_button(other, "Save").click()
    for tab in (other, page):
        expect(tab.get_by_text("You sign as Dr Second.")).to_be_visible()
        expect(tab.get_by_label("Sign reports as")).to_have_value("Dr Second")


def test_the_first_account_ends_the_link(server):
    holder = server.create_client()
    with server.open_store() as actor:
        administration.add_user(actor, "ada", Role.ADMINISTRATOR, PASSWORD)
    for address in [*ADDRESSES, server.link]:
        assert holder.get(address).status_code == 401
