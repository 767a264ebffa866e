import socket

import pytest
from starlette.requests import HTTPConnection

from redlesion.web.server.guard import _is_allowed_host


@pytest.mark.parametrize(
    ("host", "reached", "ours"),
    [
        ("localhost:8501", "127.0.0.1", True),
        ("[::1]:8501", "::1", True),
        ("192.0.2.7:8501", "192.0.2.7", True),
        ("192.0.2.7:8501", "::ffff:192.0.2.7", True),
        (socket.gethostname().upper(), "192.0.2.7", True),
        ("192.0.2.8:8501", "192.0.2.7", False),
        ("localhost.elsewhere.test", "127.0.0.1", False),
        ("127.0.0.1.elsewhere.test", "127.0.0.1", False),
        ("[broken", "127.0.0.1", False),
        ("", "127.0.0.1", False),
    ],
)
def test_host_header_validation(host, reached, ours):
    scope = {"type": "http", "headers": [(b"host", host.encode())], "server": (reached, 8501)}
    assert _is_allowed_host(HTTPConnection(scope)) is ours
