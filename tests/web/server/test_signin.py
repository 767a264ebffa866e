"""Single sign-on through Streamlit, against a small OIDC provider on this machine."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from joserfc import jwt
from joserfc.jwk import RSAKey
from playwright.sync_api import expect

from redlesion.services import access, administration
from redlesion.storage.accounts import Role
from redlesion.storage.store import Store
from tests.web.driver import Server, get_button, get_table_rows

KEY = RSAKey.generate_key(2048, {"kid": "one"})


class Provider(BaseHTTPRequestHandler):
    """Authenticates `server.email` without a prompt. If that is None, it denies access."""

    def do_GET(self):
        address, issuer = urlsplit(self.path), self.server.issuer
        if address.path == "/authorize":
            query = dict(parse_qsl(address.query))
            self.server.nonce, self.server.prompt = query["nonce"], query["prompt"]
            answer = {"code": "granted"} if self.server.email else {"error": "access_denied"}
            self.send_response(302)
            self.send_header(
                "Location", f"{query['redirect_uri']}?{urlencode(answer | {'state': query['state']})}"
            )
            self.end_headers()
        elif address.path == "/keys":
            self.reply({"keys": [KEY.as_dict(private=False)]})
        else:
            paths = {"authorization_endpoint": "authorize", "token_endpoint": "token", "jwks_uri": "keys"}
            self.reply({"issuer": issuer} | {name: f"{issuer}/{path}" for name, path in paths.items()})

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        provider, now = self.server, int(time.time())
        claims = {
            "iss": provider.issuer,
            "aud": "redlesion",
            "iat": now - 300,  # as Microsoft Entra backdates it
            "exp": now + 600,
            "nonce": provider.nonce,
        }
        claims |= {"sub": f"id of {provider.email}", "email": provider.email, "email_verified": True}
        token = jwt.encode({"alg": "RS256", "kid": "one"}, claims, KEY)
        self.reply({"access_token": "unused", "token_type": "Bearer", "id_token": token})

    def reply(self, content):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def provider():
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as running:
        running.issuer = f"http://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, daemon=True).start()
        yield running
        running.shutdown()


def test_only_a_fresh_token_for_a_known_user_signs_in(home, provider, page, tmp_path):
    with Store(home) as store:
        administration.add_user(
            access.create_operator_actor(store), "ada@clinic.test", Role.ADMINISTRATOR, None
        )
    (tmp_path / ".streamlit").mkdir()
    (tmp_path / ".streamlit" / "secrets.toml").write_text(
        f"""[auth]
        redirect_uri = "http://127.0.0.1:{{port}}/oauth2callback"
        cookie_secret = "only for this test, and long enough to sign with"
        client_id = "redlesion"
        client_secret = "only for this test"
        server_metadata_url = "{provider.issuer}/.well-known/openid-configuration"
        """
    )

    with Server(home, cwd=tmp_path) as server:

        def sign_in_as(email):
            provider.email = email
            page.goto(f"{server.url}/sign-in")
            page.get_by_role("link", name="Sign in with your organisation").click()

        def get_photograph_status():
            return page.request.get(f"{server.url}/files/clinic/photographs/1/colour").status

        sign_in_as("stranger@clinic.test")
        expect(page.get_by_text("You have no account here yet")).to_be_visible()
        assert get_photograph_status() == 401

        sign_in_as("ada@clinic.test")
        expect(get_table_rows(page, "Visits").first).to_be_visible()
        assert (get_photograph_status(), provider.prompt) == (200, "login")

        get_button(page, "Sign out").click()
        expect(page.get_by_label("Password")).to_be_visible()
        sign_in_as(None)  # Streamlit's own cookie still names Ada
        expect(page.get_by_text("has not signed you in")).to_be_visible()
        assert get_photograph_status() == 401
