"""Detect the files that a camera has finished writing to a directory."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

from redlesion.imaging import sources

_PARTIAL_SUFFIXES = {".tmp", ".part", ".partial", ".crdownload", ".filepart"}
_INCOMPLETE_TIMEOUT_FACTOR = 30  # multiple of `settle`, for a file that stays empty or locked


@dataclass
class _FileObservation:
    signature: tuple[int, int]
    since: float
    reported: bool = False


class DirectoryWatcher:
    """Polls, because network drives send no change notifications.

    A file is stable once unchanged for `settle` seconds. If the writer had only paused, the partial
    file is rejected as truncated, and the complete file is reported again.
    """

    def __init__(self, paths: Sequence[Path], settle: float = 2.0) -> None:
        self._paths = paths
        self._settle = settle
        self._seen: dict[Path, _FileObservation] = {}

    def poll_stable_files(self) -> dict[Path, tuple[int, int]]:
        """Return the files that became stable since the last call, each with its (size, mtime_ns)."""
        previous, self._seen, stable = self._seen, {}, {}
        for path in sources.iterate_files(self._paths):
            try:
                status = path.stat()
            except OSError:  # deleted, or its drive is unmounted
                continue
            signature, observation = (status.st_size, status.st_mtime_ns), previous.get(path)
            if observation is None or observation.signature != signature:
                observation = _FileObservation(signature, monotonic())
            elif not observation.reported and self._is_stable(path, observation):
                observation.reported = True
                stable[path] = signature
            self._seen[path] = observation
        return stable

    def get_signature(self, path: Path) -> tuple[int, int] | None:
        """Return the (size, mtime_ns) of `path` at the last poll, or None if it was absent."""
        return self._seen[path].signature if path in self._seen else None

    def _is_stable(self, path: Path, observation: _FileObservation) -> bool:
        idle_seconds = monotonic() - observation.since
        if idle_seconds < self._settle:
            return False
        try:
            with path.open("rb") as stream:  # Windows locks a file while it is being copied
                complete = bool(stream.read(1)) and path.suffix.lower() not in _PARTIAL_SUFFIXES
        except OSError:
            complete = False
        return complete or idle_seconds >= _INCOMPLETE_TIMEOUT_FACTOR * self._settle
