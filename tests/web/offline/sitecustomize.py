"""Loaded by every server under test: an attempt to reach another machine is stopped, and logged."""

import sys


def _refuse(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in ("127.0.0.1", b"127.0.0.1", "::1", "0.0.0.0", "localhost", None):
        print(f"OUTSIDE CONTACT: {host}", file=sys.stderr, flush=True)
        raise OSError("the tests are offline")


sys.addaudithook(_refuse)
