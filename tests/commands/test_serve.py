import hashlib
import socket
import ssl
from contextlib import closing
from urllib.parse import urlsplit

import httpx
import psutil
import pytest
from websockets.sync.client import connect

from redlesion.cli import main
from redlesion.services import access, administration
from redlesion.storage.accounts import Role
from redlesion.storage.store import Store
from redlesion.web.server import certificates
from tests.web.driver import REDLESION, STREAMLIT, TIMEOUT_SECONDS, Server


def test_streamlit_run_from_another_directory_binds_to_loopback(tmp_path):
    with Server(tmp_path, STREAMLIT) as server:
        sockets = psutil.Process(server.process.pid).net_connections()
        assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
        assert server.create_client().get("/").status_code == 200
        assert server.create_client().get("/", headers={"Host": "elsewhere.test"}).status_code == 400


@pytest.mark.parametrize(
    "command", [(*REDLESION, "serve", "--port=0", "--host=0.0.0.0"), (*STREAMLIT, "--server.address=0.0.0.0")]
)
def test_another_address_is_refused_without_accounts(command, tmp_path):
    with pytest.raises(RuntimeError, match="account first") as error, Server(tmp_path, command):
        pass
    assert "Traceback" not in str(error.value)


@pytest.fixture
def home(tmp_path):
    with Store(tmp_path / "home") as store:
        administration.add_user(
            access.create_operator_actor(store), "ada", Role.ADMINISTRATOR, "correct horse"
        )
    return store.home


def test_beyond_loopback_it_makes_a_certificate_and_prints_its_fingerprint(home):
    with Server(home, (*REDLESION, "serve", "--port=0", "--host=0.0.0.0")) as server:
        port, ssl_context = (
            urlsplit(server.url).port,
            ssl.create_default_context(cafile=home / "tls/authority.crt"),
        )
        with closing(server.create_client(verify=ssl_context)) as client:
            assert client.get("/session").status_code == 401
        with pytest.raises(httpx.TransportError):
            httpx.get(f"http://127.0.0.1:{port}/sign-in", trust_env=False, timeout=TIMEOUT_SECONDS)
        served = ssl.PEM_cert_to_DER_cert(ssl.get_server_certificate(("127.0.0.1", port)))
        assert hashlib.sha256(served).digest().hex(":").upper() in server.log


def test_streamlit_run_requires_tls_off_loopback(home):
    command = (*STREAMLIT, "--server.address=0.0.0.0")
    with pytest.raises(RuntimeError, match="needs TLS"), Server(home, command):
        pass


def test_a_bad_certificate_is_named(tmp_path, capsys):
    assert main(["serve", "--certificate", str(tmp_path / "a.pem"), "--key", str(tmp_path / "b.pem")]) == 2
    assert "a.pem" in capsys.readouterr().err


def test_over_tls_and_under_its_own_name_the_cookie_is_secure(home, tmp_path):
    pem, key = certificates.ensure_certificate(tmp_path / "given", ["127.0.0.1"])
    command = (*REDLESION, "serve", "--port=0", "--certificate", pem, "--key", key, "--allow-host=Eyes.test")
    with Server(home, command) as server:
        response = httpx.post(
            f"{server.url}/sign-in",
            data={"name": "ada", "password": "correct horse"},
            headers={"Host": "eyes.test"},
            verify=ssl.create_default_context(cafile=pem),
            trust_env=False,
            timeout=TIMEOUT_SECONDS,
        )
    assert not (home / "tls").exists()
    assert response.status_code == 303
    assert "Secure" in response.headers["set-cookie"]


def test_allow_host_does_not_refuse_websockets_by_ip_address(home):
    with Server(home, (*REDLESION, "serve", "--port=0", "--allow-host=eyes.test")) as server:
        client, port = server.create_client(), urlsplit(server.url).port
        client.post("/sign-in", data={"name": "ada", "password": "correct horse"})
        cookie = {"Cookie": "; ".join(f"{name}={value}" for name, value in client.cookies.items())}
        # The URL sets only the Host header: an address of this machine that no option names.
        with (
            socket.create_connection(("127.0.0.1", port)) as connection,
            connect(
                f"ws://127.0.0.2:{port}/_stcore/stream",
                sock=connection,
                additional_headers=cookie,
                open_timeout=TIMEOUT_SECONDS,
            ) as websocket,
        ):
            assert websocket.response.status_code == 101


def test_demo_checks_its_port_before_it_builds(monkeypatch, capsys):
    monkeypatch.setattr("redlesion.web.server.site.Site.build_demo", lambda *_: pytest.fail("demo was built"))
    with socket.create_server(("127.0.0.1", 0)) as occupied:
        port = occupied.getsockname()[1]
        assert main(["demo", "--port", str(port)]) == 2
    assert f"Port {port} cannot be used" in capsys.readouterr().err
