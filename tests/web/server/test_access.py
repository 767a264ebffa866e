"""Who gets in, on a real server with accounts."""

import re

import httpx
import pytest
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from redlesion.services import access, administration, audit_trail, patients
from redlesion.storage import schema
from redlesion.storage.accounts import Role
from redlesion.storage.audit import Action
from tests.web.driver import (
    TIMEOUT_SECONDS,
    Server,
    get_button,
    get_table_rows,
    sign_case,
    visit_page,
    wait_for_viewer,
)
from tests.web.server.people import PASSWORD, create_accounts, sign_in

HEARTBEAT_URL = re.compile(r"/session(\?|$)")
PAGES = ["/", "/case?visit=1", "/patients?patient=1", "/upload", "/overview", "/administration", "/account"]
FILES = [
    "/files/clinic/photographs/1/colour",
    "/files/clinic/photographs/1/vessels",
    "/files/clinic/photographs/1/opinion/texture-svm",
    "/files/clinic/visits/1/pdf",
    "/files/clinic/all/csv",
]


@pytest.fixture(scope="module")
def server(home):
    create_accounts(home)
    with Server(home) as running:
        yield running


def create_client(server, name=None):
    session = httpx.Client(base_url=server.url, trust_env=False, timeout=TIMEOUT_SECONDS)
    if name:
        assert session.post("/sign-in", data={"name": name, "password": PASSWORD}).status_code == 303
    return session


def assert_refused(stream, **options):
    with (
        pytest.raises(InvalidStatus, match="403"),
        connect(stream, proxy=None, open_timeout=TIMEOUT_SECONDS, **options),
    ):
        pass


def sign_in_at(page, server, name, address="/"):
    return sign_in(page, server.url + address, name)


def test_on_a_cold_server_nothing_answers_without_a_session(home, server):
    with Server(home) as cold:
        anonymous = create_client(cold)
        for address in PAGES + FILES:
            response = anonymous.get(address, headers={"Accept": "text/html"})
            assert (response.status_code, response.content) == (303, b"")
            assert response.headers["location"].startswith("/sign-in?")
            assert anonymous.get(address).status_code == 401
        assert anonymous.put("/_stcore/upload_file/a/b").status_code == 401
        assert anonymous.get("/media/any.jpg").status_code == 404
        assert_refused(cold.url.replace("http", "ws") + "/_stcore/stream")


def test_each_role_gets_only_its_files(server):
    def get_statuses(name):
        session = create_client(server, name)
        return [session.get(FILES[index]).status_code for index in (0, 3, 4)]

    assert get_statuses("pia") == [403, 403, 403]
    assert get_statuses("gus") == [200, 200, 403]
    assert get_statuses("ada") == [200, 200, 200]
    assert create_client(server, "gus").get(FILES[0]).headers["cache-control"] == "no-store"
    assert create_client(server, "gus").get("/files/clinic/photographs/999/colour").status_code == 404


def test_other_sites_are_refused_even_with_a_session(server):
    grader = create_client(server, "gus")
    assert grader.get("/sign-in", headers={"Host": "elsewhere.test"}).status_code == 400
    assert grader.get(FILES[0], headers={"Sec-Fetch-Site": "same-site"}).status_code == 403
    assert grader.post("/sign-out", headers={"Origin": "http://elsewhere.test"}).status_code == 403
    cookie = {"Cookie": "; ".join(f"{name}={value}" for name, value in grader.cookies.items())}
    stream = server.url.replace("http", "ws") + "/_stcore/stream"
    with connect(stream, additional_headers=cookie, proxy=None, open_timeout=TIMEOUT_SECONDS) as websocket:
        assert websocket.response.status_code == 101
    assert_refused(stream, additional_headers=cookie, origin="http://elsewhere.test")


def test_sign_in_form_throttles_escapes_and_has_no_open_redirect(server):
    anonymous, name = create_client(server), '"><b>nobody'
    responses = [anonymous.post("/sign-in", data={"name": name, "password": "wrong"}) for _ in range(6)]
    assert "password is wrong" in responses[0].text
    assert "Too many attempts" in responses[-1].text
    assert name not in responses[0].text
    assert not anonymous.cookies

    response = anonymous.post("/sign-in?next=//elsewhere.test", data={"name": "gus", "password": PASSWORD})
    assert response.headers["location"] == "/"
    assert "HttpOnly" in response.headers["set-cookie"]


@pytest.mark.parametrize("url", ["/follow_up", "/case?visit=1", "/administration?tab=Audit+trail"])
def test_sign_in_returns_to_the_requested_page(server, url):
    client = create_client(server)
    form_url = client.get(url, headers={"Accept": "text/html"}).headers["location"]
    assert client.post(form_url, data={"name": "gus", "password": PASSWORD}).headers["location"] == url


def test_signing_out_or_being_disabled_ends_the_session_on_the_server(server):
    grader = create_client(server, "gil")
    old_cookies = httpx.Cookies(grader.cookies)
    grader.post("/sign-out")
    grader.cookies = old_cookies
    assert grader.get(FILES[0]).status_code == 401

    grader = create_client(server, "gil")
    with server.open_store() as actor:
        administration.update_user(actor, "gil", active=False)
        assert grader.get(FILES[0]).status_code == 401
        administration.update_user(actor, "gil", active=True)
    assert grader.get(FILES[0]).status_code == 401


def test_a_photographer_following_a_link_to_a_case_sees_only_their_own_pages(server, page):
    sign_in_at(page, server, "pia", "/case?visit=1")
    expect(page.locator(".st-key-top-bar").get_by_role("link")).to_have_text(["Today", "Upload"])
    expect(page.locator("#viewer")).to_have_count(0)


def test_an_open_dialog_does_nothing_once_the_session_has_ended(server, page):
    page.route(HEARTBEAT_URL, lambda route: route.abort())  # so that the page does not clear itself first
    sockets = []
    page.on("websocket", lambda socket: sockets.append(socket))
    sign_in_at(page, server, "gus", "/patients?patient=1")
    get_button(page, "Edit").click()
    page.get_by_label("Name", exact=True).fill("Changed")
    page.request.post(f"{server.url}/sign-out")
    with sockets[-1].expect_event("close"):
        page.get_by_role("button", name="Save", exact=True).dispatch_event("click")
    with server.open_store() as actor:
        assert not patients.search_patients(actor, "Changed")


def test_an_idle_screen_is_cleared_though_its_page_refreshes_itself(server, page):
    sign_in_at(page, server, "gus")
    expect(get_table_rows(page, "Visits").first).to_be_visible()
    with server.open_store() as actor:
        with actor.store.write() as db:  # far less than an administrator may set
            db.execute(schema.preferences.insert().values(name="idle minutes", value=0.07))
        try:
            expect(page.get_by_label("Password")).to_be_visible()
        finally:
            with actor.store.write() as db:
                db.execute(schema.preferences.delete().filter_by(name="idle minutes"))


def test_a_tab_never_signs_for_one_reader_once_another_has_signed_in(server, visits, page):
    def list_signers():
        with server.open_store() as actor:
            return {event.who for event in audit_trail.list_events(actor, action=Action.SIGNED)}

    page.route(HEARTBEAT_URL, lambda route: route.abort())  # so that the page does not clear itself first
    sign_in_at(page, server, "gus", f"/case?visit={visits['earlier']}")
    wait_for_viewer(page)
    expect(page.get_by_text("You sign as Dr gus")).to_be_visible()
    sign_in_at(page.context.new_page(), server, "gil", "/sign-in").close()

    attempts = []  # to connect again, now with the second reader's cookie
    page.on("websocket", lambda socket: attempts.append(socket))
    with page.expect_event("websocket", lambda _: len(attempts) > 1):
        get_button(page, "and next").click()
    expect(page.locator("#user")).to_have_text("Dr gus")
    assert not list_signers()

    page.on("dialog", lambda dialog: dialog.dismiss())  # the unanswered signature must not hold the page
    page.unroute(HEARTBEAT_URL)
    expect(page.get_by_text("You sign as Dr gil")).to_be_visible()
    wait_for_viewer(page)
    sign_case(page)
    assert list_signers() == {"gil"}
    assert not re.search("Simulated|Zoë|jpg", server.log)


def test_an_account_dialog_forgets_what_was_not_saved(server, page):
    def open_pia():
        get_table_rows(page, "Accounts").filter(has_text="pia").click()
        expect(page.get_by_role("radio", name="Photographer")).to_be_checked()
        expect(page.get_by_label("May sign in")).to_be_checked()
        expect(password).to_have_value("")

    password = page.get_by_label("New password, if it is forgotten")
    sign_in_at(page, server, "ada", "/administration")
    open_pia()
    page.get_by_role("radio", name="Administrator").click()
    page.get_by_text("May sign in").click()
    password.fill("typed and left behind")
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_be_hidden()

    open_pia()
    password.fill(" " * 10)
    get_button(page, "Save").click()
    expect(page.get_by_text("needs at least 10 characters")).to_be_visible()
    password.fill(PASSWORD)
    get_button(page, "Save").click()
    expect(page.locator("#news")).to_contain_text("saved")
    with server.open_store() as actor:
        assert access.sign_in(actor.store, "pia", PASSWORD).get_role() is Role.PHOTOGRAPHER


def test_the_first_account_makes_everyone_sign_in(page, tmp_path):
    with Server(tmp_path) as server:
        assert create_client(server).get("/", headers={"X-Forwarded-For": "192.0.2.1"}).status_code == 403
        page.goto(f"{server.url}/administration")
        get_button(page, "Add an account").click()
        page.get_by_label("User name").fill("ada")
        page.get_by_label("Full name").fill("Dr ada")
        for label in ("Password", "The password again"):
            page.get_by_label(label, exact=True).fill(PASSWORD)
        page.get_by_role("button", name="Add", exact=True).click()
        expect(page).to_have_url(re.compile("/sign-in"))

        sign_in_at(page, server, "ada")
        elsewhere = create_client(server, "ada")
        visit_page(page, "Account")
        page.get_by_label("Current password").fill(PASSWORD)
        for label in ("New password", "The new password again"):
            page.get_by_label(label, exact=True).fill(PASSWORD.upper())
        get_button(page, "Change the password").click()
        expect(page.locator("#news")).to_contain_text("password is changed")
        assert elsewhere.get("/session").status_code == 401
        get_button(page, "Sign out").click()
        expect(page).to_have_url(re.compile("/sign-in"))
