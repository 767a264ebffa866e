"""`redlesion receive`."""

import argparse
import signal
import threading

from redlesion.commands import add_device_argument, log_to_stderr


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=int, required=True, help="the TCP port to listen on, such as 11112")
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    parser.add_argument("--ae-title", default="REDLESION", help="the called AE title (default: %(default)s)")
    parser.add_argument(
        "--allow-caller",
        action="append",
        default=[],
        metavar="TITLE@ADDRESS",
        help="a calling AE title and its IP address or network; repeatable, and required beyond loopback",
    )
    add_device_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    from redlesion.services.integration.callers import AllowedCaller
    from redlesion.services.integration.receiver import DicomReceiver
    from redlesion.services.jobs.worker import Worker
    from redlesion.storage.store import Store

    callers = [AllowedCaller.parse(text) for text in arguments.allow_caller]
    stop_requested = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop_requested.set())
    with (
        log_to_stderr("%(asctime)s %(message)s"),
        Store.open() as store,
        DicomReceiver(store, arguments.host, arguments.port, arguments.ae_title, callers) as receiver,
        Worker(store),
    ):
        address = f"{arguments.host}, port {receiver.port}"
        print(f"Receiving as {arguments.ae_title} on {address}. Press Ctrl+C to stop.", flush=True)
        while not stop_requested.wait(1):  # on Windows, Ctrl+C does not interrupt an unbounded wait
            pass
    return 0
