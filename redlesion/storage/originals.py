"""Content-addressed storage of the original photograph files, keyed by SHA-256.

A file and its database row cannot be written atomically. A transaction that adds or deletes a row
therefore first writes a pending marker for the file, and `resolve_pending` later keeps or deletes the file
according to the committed rows. Both steps hold the database's write lock, so a crash at any point is
recoverable.
"""

import hashlib
import os
import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path

from redlesion.storage.errors import DamagedOriginalError, StoreError

PENDING_DIRECTORY = "pending"
DAMAGED_FILE_MESSAGE = (
    "The stored file is missing or damaged. Import the photograph again, or restore a backup."
)


def compute_sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def open_private(path: str, flags: int) -> int:
    """Open `path` with mode 0600. Pass this as the `opener` of `open`."""
    return os.open(path, flags, 0o600)


def sync_directory(directory: Path) -> None:
    """Flush the directory's entries to disk. This is a no-op on Windows."""
    if os.name == "posix":
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class OriginalStore:
    """`damaged_digests` collects the files that this process has found missing or corrupt."""

    def __init__(self, home: Path) -> None:
        self.directory = home / "photographs"
        self.damaged_digests: set[str] = set()
        self._pending_directory = home / PENDING_DIRECTORY

    def create_directories(self) -> None:
        """Create the directories of an empty store. In any other store, their absence is an error."""
        for directory in (self.directory, self._pending_directory):
            directory.mkdir(mode=0o700, exist_ok=True)

    def get_path(self, sha256: str) -> Path:
        return self.directory / sha256[:2] / sha256

    def contains_path(self, path: Path) -> bool:
        return path == self.get_path(path.name) or path in self.list_pending()

    def read(self, sha256: str) -> bytes:
        """Return the file's bytes after verifying its digest.

        Raises:
            DamagedOriginalError: This file is missing or corrupt.
            StoreError: The whole directory is unavailable.
        """
        try:
            data = self.get_path(sha256).read_bytes()
        except OSError:
            if self._is_unavailable():
                raise self._create_unavailable_error() from None
            data = None
        if data is None or compute_sha256(data) != sha256:
            self.damaged_digests.add(sha256)
            raise DamagedOriginalError(DAMAGED_FILE_MESSAGE)
        self.damaged_digests.discard(sha256)
        return data

    def add(self, data: bytes) -> str:
        """Store `data`, replacing a corrupt copy if there is one, and return its SHA-256."""
        sha256 = compute_sha256(data)
        target = self.get_path(sha256)
        if not self.directory.is_dir():
            raise self._create_unavailable_error()
        with suppress(OSError):
            if target.read_bytes() == data:
                return sha256
        if not target.parent.exists():
            target.parent.mkdir(mode=0o700)
            sync_directory(self.directory)
        self.mark_pending([sha256])
        partial = self._pending_directory / f"{sha256}.part"
        with open(partial, "wb", opener=open_private) as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(target)
        sync_directory(target.parent)
        return sha256

    def mark_pending(self, digests: Iterable[str]) -> None:
        """Mark files whose rows the current transaction adds or deletes."""
        self._pending_directory.mkdir(mode=0o700, exist_ok=True)
        for sha256 in digests:
            (self._pending_directory / sha256).touch(mode=0o600)
        sync_directory(self._pending_directory)

    def list_pending(self) -> list[Path]:
        return [
            path for path in self._pending_directory.glob("*") if _is_digest(path.name.removesuffix(".part"))
        ]

    def resolve_pending(self, is_referenced: Callable[[str], bool]) -> None:
        """Remove the pending markers, and each marked file for which `is_referenced(sha256)` is false."""
        for marker in self.list_pending():
            if not marker.suffix and not is_referenced(marker.name):
                if self._is_unavailable():
                    continue  # keep the marker, to delete the file once the directory is back
                self.get_path(marker.name).unlink(missing_ok=True)
            marker.unlink()

    def find_orphans(self, list_referenced: Callable[[], Collection[str]]) -> list[Path]:
        """Return the files that no row references, which indicates a mismatched database.

        No lock is needed: a file being added is marked pending before `list_referenced` is called, and one
        being deleted is marked or gone after it.
        """
        names = {path.name for path in self.directory.glob("??/*") if _is_digest(path.name)}
        names -= {marker.name for marker in self.list_pending()}
        names -= set(list_referenced())
        names -= {marker.name for marker in self.list_pending()}
        return [path for path in map(self.get_path, sorted(names)) if path.exists()]

    def _is_unavailable(self) -> bool:
        """Subdirectories are never removed, so a directory without any is an unmounted drive."""
        return not any(self.directory.glob("??"))

    def _create_unavailable_error(self) -> StoreError:
        return StoreError(
            f"The photographs are not in {self.directory}, or cannot be read. Put that folder or its drive "
            "back. If it is lost, make an empty one and import them again, or restore a backup."
        )


def _is_digest(name: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{64}", name))
