"""The executor interface, and its local implementation in a restartable child process.

The child is started by module name, because `multiprocessing` would re-run the parent's main script, which
under Streamlit is the dashboard.
"""

import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Protocol, TypeVar

import psutil

from redlesion.domain.analysis import Analysis
from redlesion.domain.grades import Eye
from redlesion.services.jobs import tasks
from redlesion.services.jobs.tasks import AnalysisError, EngineError

T = TypeVar("T")

CRASH_MESSAGE = "the analysis crashed"
_TASK_TIMEOUT_SECONDS = 600  # seconds
_NICENESS = 10


class Executor(Protocol):
    def get_capacity(self) -> int:
        """Return the maximum number of files to have in flight."""

    def submit(self, data: bytes, eye: Eye | None = None) -> Future[Analysis]:
        """Start analysing a file of the stated `eye`. The future may raise AnalysisError or EngineError."""

    def close(self) -> None: ...


class ChildProcess:
    """An `Executor` whose process starts lazily, restarts after any error and exits with its parent."""

    command = (sys.executable, "-P", "-m", "redlesion.services.jobs.child")

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "executor")
        self._process: subprocess.Popen[bytes] | None = None
        self._closed = False

    def get_capacity(self) -> int:
        return 2  # one queued file keeps the engine busy while a result is stored

    def submit(self, data: bytes, eye: Eye | None = None) -> Future[Analysis]:
        return self._thread.submit(self._analyse, data, eye)

    def submit_task(self, task: Callable[[bytes], T], data: bytes) -> Future[T]:
        """Run a function from `tasks` that does not need the engine."""
        return self._thread.submit(self._call_child, task, data)

    def close(self) -> None:
        self._closed = True
        if process := self._process:
            process.kill()
        self._thread.shutdown(cancel_futures=True)
        self._reap()

    def _analyse(self, data: bytes, eye: Eye | None) -> Analysis:
        if self._process is None:
            try:
                self._call_child(tasks.load_engine)
            except AnalysisError:
                raise EngineError(
                    "The engine did not start. `redlesion screen` on a photograph shows why."
                ) from None
        return self._call_child(tasks.analyse_photograph, data, eye)

    def _call_child(self, task: Callable[..., Any], *arguments: object) -> Any:
        process = self._process = self._process or self._start_process()
        assert process.stdin and process.stdout
        watchdog = threading.Timer(0 if self._closed else _TASK_TIMEOUT_SECONDS, process.kill)
        watchdog.daemon = True
        watchdog.start()
        try:
            pickle.dump((task, arguments), process.stdin)
            process.stdin.flush()
            result, error = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            result, error = None, AnalysisError(CRASH_MESSAGE)
        finally:
            watchdog.cancel()
        if error:
            self._reap()  # a CUDA context may be unusable after an error
            raise error
        return result

    def _start_process(self) -> subprocess.Popen[bytes]:
        """Start the child at a low CPU priority, so that analysis yields to the dashboard's users."""
        process = subprocess.Popen(self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        with suppress(psutil.Error):  # it has exited already
            child = psutil.Process(process.pid)
            child.nice(psutil.BELOW_NORMAL_PRIORITY_CLASS if psutil.WINDOWS else max(child.nice(), _NICENESS))
        return process

    def _reap(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(OSError), process:
                process.kill()
