"""Run a slow function on a thread, so that it survives page reruns and can be polled."""

import logging
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")
ProgressCallback = Callable[[float, str], None]


class BackgroundTask(Generic[T]):
    """Runs `work(progress)` on a daemon thread.

    An exception of type `expected` sets `error` to its message, which is shown to the user. Any other
    exception is logged, and sets a generic message.
    """

    def __init__(self, work: Callable[[ProgressCallback], T], expected: type[Exception]) -> None:
        self.fraction, self.text = 0.0, "Starting…"
        self.result: T | None = None
        self.error: str | None = None
        self._thread = threading.Thread(target=self._run, args=(work, expected), daemon=True)
        self._thread.start()

    @property
    def running(self) -> bool:
        return self._thread.is_alive()

    def wait(self, seconds: float) -> None:
        self._thread.join(seconds)

    def _run(self, work: Callable[[ProgressCallback], T], expected: type[Exception]) -> None:
        try:
            self.result = work(self._report)
        except expected as error:
            self.error = str(error)
        except Exception:
            logging.getLogger(__name__).exception("background work failed")
            self.error = "This failed unexpectedly. Try again; the server's log says where it stopped."

    def _report(self, fraction: float, text: str) -> None:
        self.fraction, self.text = min(fraction, 1.0), text
