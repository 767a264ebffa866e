"""Temporary directories for backups, exports and database copies, which contain patient data.

Each directory is private, locked by its process and registered in a pointer file in the store. If the
process is killed the lock is released, and `remove_abandoned_directories` deletes the directory.
"""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from redlesion.storage.originals import PENDING_DIRECTORY, open_private

_DIRECTORY_PATTERN = f".redlesion-{'[0-9a-f]' * 32}.part"


@contextmanager
def create_temporary_directory(parent: Path, home: Path) -> Iterator[Path]:
    """Yield a new private directory in `parent`, and delete it on exit. `home` is the store's directory."""
    _remove_abandoned_in(parent)
    path = parent.resolve() / f".redlesion-{uuid.uuid4().hex}.part"
    pointer = home / PENDING_DIRECTORY / path.name
    try:
        with FileLock(path.with_suffix(".lock"), mode=0o600):
            # If the pointer cannot be written, the next call with this `parent` cleans up instead.
            with suppress(OSError), open(pointer, "wb", opener=open_private) as stream:
                stream.write(os.fsencode(path))
            path.mkdir(mode=0o700)
            yield path
    finally:
        _remove_if_unlocked(path, pointer)


@contextmanager
def write_atomically(path: Path, work_directory: Path) -> Iterator[BinaryIO]:
    """Yield a stream that atomically replaces `path`, with mode 0600, on successful exit.

    `work_directory` is a temporary directory on the same file system.
    """
    partial = work_directory / uuid.uuid4().hex
    with open(partial, "wb", opener=open_private) as stream:
        yield stream
        stream.flush()
        os.fsync(stream.fileno())
    path.parent.mkdir(parents=True, exist_ok=True)
    partial.replace(path)


def remove_abandoned_directories(home: Path) -> None:
    """Delete the temporary directories that killed processes left for the store in `home`."""
    _remove_abandoned_in(home)
    for pointer in (home / PENDING_DIRECTORY).glob(_DIRECTORY_PATTERN):
        with suppress(OSError):
            parent = Path(os.fsdecode(pointer.read_bytes())).parent
            if parent.is_dir():  # otherwise keep the pointer until the drive is mounted again
                _remove_if_unlocked(parent / pointer.name, pointer)


def _remove_abandoned_in(parent: Path) -> None:
    for path in parent.glob(_DIRECTORY_PATTERN):
        _remove_if_unlocked(path)


def _remove_if_unlocked(path: Path, pointer: Path | None = None) -> None:
    """Delete `path` and its `pointer` file, unless it is locked or belongs to another user."""
    lock = path.with_suffix(".lock")
    with suppress(OSError):  # includes filelock.Timeout
        if path.exists() or lock.exists():
            with FileLock(lock, timeout=0, mode=0o600), suppress(FileNotFoundError):
                shutil.rmtree(path)
            lock.unlink(missing_ok=True)
        if pointer:
            pointer.unlink(missing_ok=True)
