"""Debian's nginx and Glewlwyd, each run from its own directory on a free port of the loopback address."""

import getpass
import re
import shutil
import socket
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
from joserfc.jwk import RSAKey

from redlesion.paths import ROOT
from redlesion.web.server import certificates
from tests.programs import find_program
from tests.web.driver import TIMEOUT_SECONDS

NAME = "eyes.localhost"  # Chromium takes it to the loopback address, and the dashboard for a network's name


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def run_listening_process(command, port, directory):
    with (directory / "log").open("wb") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, cwd=directory)
    try:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not _is_port_open(port):
            assert process.poll() is None and time.monotonic() < deadline, (directory / "log").read_text()
            time.sleep(0.1)
        yield
    finally:
        process.terminate()
        process.wait()


def _is_port_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def run_nginx(directory, port, upstream, plain_port=None):
    """The manual's own server block, in front of the dashboard at `upstream`."""
    certificates.ensure_certificate(directory, [NAME, "127.0.0.1"])
    block = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/access.md").read_text(encoding="utf-8"), re.S)[1]
    plain = f"listen 127.0.0.1:{plain_port};" if plain_port else ""
    for documented, replacement in {
        "listen 443 ssl;": f"listen 127.0.0.1:{port} ssl; {plain}",
        "eyes.example.org": NAME,
        "/etc/ssl/eyes": str(directory),
        "http://127.0.0.1:8501": upstream,
    }.items():
        assert documented in block
        block = block.replace(documented, replacement)
    temporary = " ".join(
        f"{use}_temp_path .;" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (directory / "nginx.conf").write_text(
        f"daemon off; user {getpass.getuser()}; pid pid; events {{}} "
        f"http {{ access_log off; {temporary} {block} }}"
    )
    with run_listening_process(
        [find_program("nginx"), "-p", directory, "-c", "nginx.conf", "-e", "stderr"], port, directory
    ):
        yield f"https://{NAME}:{port}"


@contextmanager
def run_glewlwyd(directory, client, people):
    """An OpenID provider that knows one client and these people. Yields its issuer."""
    program, port = find_program("glewlwyd"), find_free_port()
    url = f"http://127.0.0.1:{port}"
    with closing(sqlite3.connect(directory / "provider.sqlite")) as db:
        db.execute("PRAGMA synchronous = OFF")
        db.executescript(Path("/usr/share/dbconfig-common/data/glewlwyd/install/sqlite3").read_text())
    pages = shutil.copytree(
        "/usr/share/glewlwyd/webapp",
        directory / "pages",
        ignore=shutil.ignore_patterns("config.json", "*.map"),
    )
    shutil.copy("/usr/share/glewlwyd/templates/config.json", pages)
    (directory / "provider.conf").write_text(
        f"""
        port={port}; bind_address="127.0.0.1"; external_url="{url}"; login_url="login.html"; api_prefix="api";
        static_files_path="{pages}/"; log_mode="console"; log_level="INFO"; cookie_secure=0;
        admin_scope="g_admin"; profile_scope="g_profile"; hash_algorithm="SHA512";
        user_module_path="/usr/lib/glewlwyd/user"; client_module_path="/usr/lib/glewlwyd/client";
        user_auth_scheme_module_path="/usr/lib/glewlwyd/scheme";
        plugin_module_path="/usr/lib/glewlwyd/plugin";
        database={{ type="sqlite3"; path="provider.sqlite"; }};
        static_files_mime_types=(
            {{ extension=".html"; mime_type="text/html"; }}, {{ extension=".css"; mime_type="text/css"; }},
            {{ extension=".js"; mime_type="text/javascript"; }},
            {{ extension=".json"; mime_type="application/json"; }}
        );
        """
    )
    key, issuer = RSAKey.generate_key(2048), f"{url}/api/oidc"
    protocol = {
        "iss": issuer,
        "jwt-type": "rsa",
        "jwt-key-size": "256",
        "key": key.as_pem(private=True).decode(),
        "cert": key.as_pem(private=False).decode(),
        "jwks-show": True,
        "auth-type-code-enabled": True,
        "auth-type-refresh-enabled": True,
        "pkce-allowed": True,
        "subject-type": "public",  # and opaque
        "name-claim": "mandatory",
        "email-claim": "mandatory",
    }
    confidential = {
        "confidential": True,
        "authorization_type": ["code"],
        "token_endpoint_auth_method": ["client_secret_basic"],
    }
    with (
        run_listening_process([program, "--config-file=provider.conf"], port, directory),
        httpx.Client(base_url=f"{url}/api", trust_env=False, timeout=TIMEOUT_SECONDS) as api,
    ):
        for path, content in [
            ("/auth/", {"username": "admin", "password": "password"}),  # as every new database has it
            ("/mod/plugin/", {"module": "oidc", "name": "oidc", "parameters": protocol}),
            ("/client/", confidential | client),
            *(("/user/", {"scope": ["openid", "g_profile"], **person}) for person in people),
        ]:
            response = api.post(path, json=content)
            assert response.is_success, (path, response.text)
        yield issuer
