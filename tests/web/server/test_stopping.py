"""The server stops when it is told to, whatever its browsers are doing."""

import socket
from urllib.parse import urlsplit

from redlesion.services import access, administration
from redlesion.storage.accounts import Role
from redlesion.storage.store import Store
from tests.stores import PASSWORD
from tests.web.driver import TIMEOUT_SECONDS, Server


def test_stalled_request_does_not_block_shutdown(tmp_path):
    with Store(tmp_path) as store:
        administration.add_user(access.create_operator_actor(store), "ada", Role.ADMINISTRATOR, PASSWORD)
    with Server(tmp_path) as server:
        address = urlsplit(server.url)
        with socket.create_connection((address.hostname, address.port), TIMEOUT_SECONDS) as silent:
            silent.sendall(
                f"POST /sign-in HTTP/1.1\r\nHost: {address.netloc}\r\nExpect: 100-continue\r\n"
                "Content-Type: application/x-www-form-urlencoded\r\nContent-Length: 99\r\n\r\n".encode()
            )
            assert b"100 Continue" in silent.recv(99)
            server.process.terminate()
            server.process.wait(TIMEOUT_SECONDS / 4)
