"""Run analyses on a Dask cluster, whose workers receive only pixels and need no database.

Files are decoded locally in a child process, so no metadata is transmitted.
"""

import ipaddress
import logging
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from redlesion.domain.analysis import Analysis
from redlesion.domain.grades import Eye
from redlesion.services.jobs.executors import CRASH_MESSAGE, ChildProcess
from redlesion.services.jobs.tasks import AnalysisError, EngineError, analyse_photograph, decode_photograph

_WORKER_POLL_SECONDS = 2  # interval between queries of the worker list
_log = logging.getLogger(__name__)


def is_private(address: str) -> bool:
    """Return whether `address` uses TLS or is a loopback address."""
    if address.startswith("tls://"):
        return True
    try:
        host = _parse_host(address)
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Cluster:
    """An `Executor` backed by the Dask scheduler at `address`. It reconnects after a lost connection."""

    def __init__(self, address: str) -> None:
        if not is_private(address):
            raise EngineError(
                f"Photographs would travel to {address} unencrypted. "
                "A scheduler on another computer needs a tls:// address."
            )
        self._address = address
        self._client = self._connect()
        self._decoder = ChildProcess()
        self._tasks: set[Any] = set()  # Dask cancels a task whose future is unreferenced
        self._workers: dict[str, int] | None = None
        self._polled_at = 0.0

    def get_capacity(self) -> int:
        if self._client is None:
            self._client = self._connect()
        if self._workers is None or time.monotonic() - self._polled_at > _WORKER_POLL_SECONDS:
            with self._use_client() as client:
                workers = client.nthreads()
            if exposed := [address for address in workers if not is_private(address)]:
                raise EngineError(f"The Dask worker at {exposed[0]} is on another computer, and needs TLS.")
            if not workers and self._workers != {}:
                _log.warning("The scheduler has no workers. Waiting for one.")
            self._workers, self._polled_at = workers, time.monotonic()
        return 2 * sum(self._workers.values())

    def submit(self, data: bytes, eye: Eye | None = None) -> Future[Analysis]:
        from distributed import KilledWorker

        future: Future[Analysis] = Future()

        @contextmanager
        def relay_errors() -> Iterator[None]:
            with suppress(InvalidStateError):  # the future was cancelled
                try:
                    yield
                except (AnalysisError, EngineError) as error:
                    future.set_exception(error)
                except KilledWorker:
                    future.set_exception(AnalysisError(CRASH_MESSAGE))
                except BaseException as error:
                    cause = type(error).__name__
                    future.set_exception(EngineError(f"The cluster failed ({cause}). See its workers' logs."))

        def send_pixels(decoded: Future[Any]) -> None:
            with relay_errors():
                task = self._send(decoded.result(), eye)
                self._tasks.add(task)
                task.add_done_callback(receive_result)

        def receive_result(task: Any) -> None:
            self._tasks.discard(task)
            with relay_errors():
                if task.cancelled():
                    raise self._create_disconnection_error()
                future.set_result(task.result())

        self._decoder.submit_task(decode_photograph, data).add_done_callback(send_pixels)
        return future

    def close(self) -> None:
        self._decoder.close()
        self._disconnect()

    def _send(self, pixels: object, eye: Eye | None) -> Any:
        # Without TLS, pin the task to known hosts: a remote worker may join before the next poll.
        hosts = None if self._address.startswith("tls://") else {_parse_host(w) for w in self._workers or ()}
        # Suppress Dask's warning about large task graphs.
        with self._use_client() as client, warnings.catch_warnings(action="ignore"):
            return client.submit(analyse_photograph, pixels, eye, pure=False, workers=hosts and list(hosts))

    def _connect(self) -> Any:
        try:
            import distributed
        except ImportError:
            raise EngineError("A scheduler needs redlesion's `dask` extra: install distributed.") from None
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # reported as EngineError
        try:
            return distributed.Client(self._address, timeout=10, set_as_default=False)
        except (OSError, ValueError, RuntimeError, TypeError):
            secure = " with the certificates in Dask's settings" * self._address.startswith("tls://")
            raise EngineError(f"No Dask scheduler answers at {self._address}{secure}.") from None

    @contextmanager
    def _use_client(self) -> Iterator[Any]:
        try:
            if (client := self._client) is None or client.status != "running":
                raise ConnectionError
            yield client
        except Exception:  # Dask raises many types for a lost connection, including bare Exception
            self._disconnect()
            raise self._create_disconnection_error() from None

    def _disconnect(self) -> None:
        client, self._client, self._workers = self._client, None, None
        if client:
            with suppress(OSError):
                client.close(timeout=5)

    def _create_disconnection_error(self) -> EngineError:
        return EngineError(f"The Dask scheduler at {self._address} has gone.")


def _parse_host(address: str) -> str:
    return urlsplit(address if "://" in address else f"tcp://{address}").hostname or ""
