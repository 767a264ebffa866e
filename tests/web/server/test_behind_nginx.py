"""The dashboard as a hospital runs it: behind nginx with TLS, and signing in through Glewlwyd."""

import re
import ssl
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect

from tests.web import driver
from tests.web.driver import REDLESION, TIMEOUT_SECONDS, Server, get_button, get_table_rows, wait_for_viewer
from tests.web.server.people import PASSWORD, create_accounts, sign_in
from tests.web.server.programs import NAME, find_free_port, run_glewlwyd, run_nginx

CY = {"username": "cy", "password": "known to the provider", "name": "Dr *Cy* <b>", "email": "cy@clinic.test"}


@pytest.fixture(scope="module")
def hospital(home, tmp_path_factory):
    create_accounts(home, "ada")
    port, plain_port = find_free_port(), find_free_port()
    directory, proxy = tmp_path_factory.mktemp("server"), tmp_path_factory.mktemp("nginx")
    callback, secret = f"https://{NAME}:{port}/oauth2callback", "only-for-this-test"
    client = {"client_id": "redlesion", "password": secret, "redirect_uri": [callback]}
    with run_glewlwyd(tmp_path_factory.mktemp("provider"), client, [CY]) as issuer:
        (directory / ".streamlit").mkdir()
        (directory / ".streamlit" / "secrets.toml").write_text(
            f"""[auth]
            redirect_uri = "{callback}"
            cookie_secret = "only for this test, and long enough to sign with"
            client_id = "redlesion"
            client_secret = "{secret}"
            server_metadata_url = "{issuer}/.well-known/openid-configuration"
            """
        )
        with (
            Server(home, (*REDLESION, "serve", "--port=0", f"--allow-host={NAME}"), cwd=directory) as server,
            run_nginx(proxy, port, server.url, plain_port) as url,
        ):
            yield SimpleNamespace(
                url=url, port=port, plain_port=plain_port, certificate=proxy / "certificate.pem"
            )


@pytest.fixture
def new_page(browser):
    yield lambda: driver.create_page(browser, ignore_https_errors=True)
    for context in browser.contexts:
        context.close()


def test_a_reader_signs_in_reads_downloads_and_uploads(hospital, visits, new_page):
    page, visit = new_page(), visits["both eyes"]
    sign_in(page, f"{hospital.url}/case?visit={visit}", "ada")
    wait_for_viewer(page)
    (cookie,) = (each for each in page.context.cookies() if each["name"].startswith("redlesion"))
    assert cookie["secure"] and cookie["httpOnly"]
    report = page.evaluate(f"fetch('/files/clinic/visits/{visit}/pdf').then(answer => answer.text())")
    assert report.startswith("%PDF")

    page.goto(f"{hospital.url}/upload")
    large = {
        "name": "large.jpg",
        "mimeType": "image/jpeg",
        "buffer": bytes(3_000_000),
    }  # nginx's default is 1 MB
    with page.expect_response(lambda response: response.request.method == "PUT") as sent:
        page.locator("input[type=file]:not([webkitdirectory])").first.set_input_files(large)
    assert sent.value.ok

    get_button(page, "Sign out").click()
    expect(page).to_have_url(f"{hospital.url}/sign-in")


def test_anonymous_plain_http_and_unknown_hosts_are_rejected(hospital):
    ssl_context = ssl.create_default_context(cafile=hospital.certificate)
    secure, plain = f"https://127.0.0.1:{hospital.port}", f"http://127.0.0.1:{hospital.plain_port}"
    with httpx.Client(
        verify=ssl_context, headers={"Host": NAME}, trust_env=False, timeout=TIMEOUT_SECONDS
    ) as client:
        assert client.get(f"{secure}/files/clinic/all/csv").status_code == 401
        assert client.get(f"{secure}/sign-in", headers={"Host": "elsewhere.test"}).status_code == 400
        assert client.get(f"{plain}/sign-in").status_code == 403  # before a password can be typed
        response = client.post(f"{plain}/sign-in", data={"name": "ada", "password": PASSWORD})
        assert "only over HTTPS" in response.text
        assert not client.cookies


def test_someone_whose_address_is_not_verified_gets_in_once_approved(hospital, new_page):
    def through_provider(*, first_time):
        page = new_page()
        page.goto(hospital.url)
        page.get_by_role("link", name="Sign in with your organisation").click()
        page.locator("#username").fill(CY["username"])
        page.locator("#password").fill(CY["password"])
        page.locator("#loginbut").click()
        if first_time:
            with page.expect_response(lambda response: response.request.method == "PUT"):
                get_button(page, "Grant access").click()
        get_button(page, "Continue").click()
        return page

    refused = through_provider(first_time=True)
    code = re.search(r"the code (\w+)", refused.get_by_text("no account here yet").inner_text())[1]
    assert (
        refused.evaluate("fetch('/files/clinic/photographs/1/colour').then(answer => answer.status)") == 401
    )

    ada = sign_in(new_page(), f"{hospital.url}/administration", "ada")
    waiting = get_table_rows(ada, "Waiting for approval").filter(has_text=code)
    expect(waiting).to_contain_text(CY["name"])
    waiting.click()
    ada.get_by_role("radio", name="Grader").click()
    get_button(ada, "Approve").click()
    expect(get_table_rows(ada, "Accounts").filter(has_text=CY["email"])).to_contain_text("Grader")

    approved = through_provider(first_time=False)
    expect(approved.locator("#user")).to_have_text(CY["name"])
    expect(get_table_rows(approved, "Visits").first).to_be_visible()
