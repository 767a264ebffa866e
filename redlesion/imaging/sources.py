"""Expand files, directories, ZIP archives and uploads into one item per photograph."""

import io
import math
import os
import time
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import BinaryIO

from redlesion.imaging import limits
from redlesion.imaging.loader import split_container
from redlesion.imaging.photograph import UnreadableError

Source = str | Path | tuple[str, bytes]
"""A file or directory on disk, or an upload's name and bytes."""

_SYSTEM_NAMES = {
    "thumbs.db",
    "ehthumbs.db",
    "desktop.ini",
    "dicomdir",
    "icon\r",
    "__macosx",
    "$recycle.bin",
    "system volume information",
    "@eadir",
    "lost+found",
}
_ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
_ZIP_EPOCH_YEAR = 1980
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OverflowError, ValueError)


@dataclass(frozen=True)
class SourceItem:
    """Either the `data` of one photograph, or the `reason` why it could not be read.

    `name` is the path as given, extended into an archive (`clinic.zip/left/a.jpg`) and numbered
    if a file holds several photographs (`report.pdf#2`). `path` is the file on disk, if any.
    `modified_date` comes from the file system or the archive; an upload has none.
    """

    name: str
    data: bytes | None = None
    reason: str | None = None
    path: Path | None = None
    modified_date: date | None = None

    @property
    def base_name(self) -> str:
        return get_base_name(self.name)


def iterate_items(
    sources: Iterable[Source], keep_whole: Callable[[str], bool] = lambda _: False
) -> Iterator[SourceItem]:
    """Yield the items of `sources` in order; directories and archives are sorted by name.

    One file is in memory at a time. Bad input yields an item with a `reason` and never raises. System
    files inside directories and archives are skipped; any other file yields at least one item.
    A file whose name `keep_whole` accepts, such as a workbook, is not unpacked.
    """
    for source in sources:
        if isinstance(source, tuple):
            name, data = source
            # A browser sends a directory file by file, system files included.
            if len(_split_path(name)) == 1 or not is_system_file(name):
                yield from _unpack_stream(name, io.BytesIO(data), _ExpansionBudget(len(data)), keep_whole)
            continue
        found = False
        for path in iterate_files([source]):
            found = True
            yield from (replace(item, path=path) for item in _read_file(path, keep_whole))
        if not found:
            yield SourceItem(format_path(Path(source)), reason="the folder holds no files", path=Path(source))


def iterate_files(paths: Iterable[str | Path]) -> Iterator[Path]:
    """Yield `paths` with directories expanded recursively. An unlistable directory is yielded itself."""
    for path in paths:
        yield from _walk_directory(Path(path), set())


def _walk_directory(path: Path, seen: set[Path]) -> Iterator[Path]:
    try:
        children = sorted(path.iterdir(), key=lambda child: child.name)
    except OSError:
        yield path
        return
    if (real := path.resolve()) not in seen:  # guard against symlink cycles
        seen.add(real)
        for child in children:
            if not is_system_file(child.name):
                yield from _walk_directory(child, seen)


def _read_file(path: Path, keep_whole: Callable[[str], bool]) -> Iterator[SourceItem]:
    name = format_path(path)
    try:
        status = path.stat()
        if not path.is_file():
            reason = "the folder cannot be opened" if path.is_dir() else "it is not an ordinary file"
            yield SourceItem(name, reason=reason)
            return
        with path.open("rb") as stream:
            items = _unpack_stream(name, stream, _ExpansionBudget(status.st_size), keep_whole)
            yield from _with_modified_date(items, time.localtime(max(status.st_mtime, 0)))
    except FileNotFoundError:
        yield SourceItem(name, reason="there is no such file or folder")
    except OSError as error:
        yield SourceItem(name, reason=f"the file cannot be read: {error.strerror}")


class _ExpansionBudget:
    """The remaining bytes and entries that a file may expand to, shared with nested archives."""

    def __init__(self, size: int) -> None:
        self.size = max(limits.MAX_BYTES, limits.MAX_EXPANSION * size)
        self.entries = limits.MAX_ENTRIES

    def consume(self, size: int, entries: int) -> None:
        self.size -= size
        self.entries -= entries
        if self.entries < 0:
            raise UnreadableError(f"the ZIP file holds more than the limit of {limits.MAX_ENTRIES:,} files")
        if self.size < 0:
            raise UnreadableError(
                f"the ZIP file unpacks to more than the limit of {limits.MAX_EXPANSION} times its size"
            )


def _unpack_stream(
    name: str, stream: BinaryIO, budget: _ExpansionBudget, keep_whole: Callable[[str], bool], depth: int = 0
) -> Iterator[SourceItem]:
    try:
        if stream.read(4) in _ZIP_SIGNATURES and not keep_whole(name):
            yield from _unpack_zip(name, stream, budget, keep_whole, depth + 1)
            return
        limits.check_byte_count(stream.seek(0, os.SEEK_END))
        stream.seek(0)
        data = stream.read()
        parts = split_container(data)
    except UnreadableError as error:
        yield SourceItem(name, reason=str(error))
        return
    if not parts:
        yield SourceItem(name, data)
    for number, part in enumerate(parts, 1):
        try:
            yield SourceItem(f"{name}#{number}", part())
        except UnreadableError as error:
            yield SourceItem(f"{name}#{number}", reason=str(error))


def _unpack_zip(
    name: str, stream: BinaryIO, budget: _ExpansionBudget, keep_whole: Callable[[str], bool], depth: int
) -> Iterator[SourceItem]:
    if depth > limits.MAX_NESTING:
        raise UnreadableError(f"ZIP files are nested deeper than the limit of {limits.MAX_NESTING}")
    with _open_zip(stream) as archive:
        entries = archive.infolist()
        budget.consume(sum(entry.file_size for entry in entries), len(entries))
        if {"[Content_Types].xml", "META-INF/manifest.xml"} & set(archive.namelist()):
            raise UnreadableError("the file is an office document, not a photograph")
        entries = [
            entry
            for entry in entries
            if _split_path(entry.filename)[-1] and not is_system_file(entry.filename)
        ]
        if not entries:
            raise UnreadableError("the ZIP file holds no files")
        for entry in sorted(entries, key=lambda entry: _split_path(entry.filename)):
            inner = "/".join([name, *_split_path(entry.filename)])
            try:
                member = io.BytesIO(_extract_entry(archive, entry))
                items = _unpack_stream(inner, member, budget, keep_whole, depth)
                yield from _with_modified_date(items, entry.date_time)
            except UnreadableError as error:
                yield SourceItem(inner, reason=str(error))


def _with_modified_date(items: Iterable[SourceItem], timestamp: Sequence[int]) -> Iterator[SourceItem]:
    """Set the date from `timestamp` (year, month, day, ...) on the items that have none."""
    modified_date = None
    with suppress(ValueError):
        if timestamp[0] > _ZIP_EPOCH_YEAR:  # earlier dates mean that the time was not recorded
            modified_date = date(*timestamp[:3])
    return (replace(item, modified_date=item.modified_date or modified_date) for item in items)


class _BoundedReader:
    """A stream that rejects a read longer than the central directory of the largest permitted ZIP.

    `zipfile` reads the whole central directory on opening, and allocates an object per entry.
    """

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.seek, self.tell, self.seekable = stream.seek, stream.tell, stream.seekable
        self.max_read_size: float = max(500 * limits.MAX_ENTRIES, 1 << 17)

    def read(self, size: int = -1) -> bytes:
        if size > self.max_read_size:
            raise UnreadableError(f"the ZIP file holds more than the limit of {limits.MAX_ENTRIES:,} files")
        return self._stream.read(size)


def _open_zip(stream: BinaryIO) -> zipfile.ZipFile:
    reader = _BoundedReader(stream)
    try:
        try:
            # macOS writes UTF-8 names without setting the flag.
            archive = zipfile.ZipFile(reader, metadata_encoding="utf-8")
        except UnicodeDecodeError:
            archive = zipfile.ZipFile(reader)
    except UnreadableError:
        raise
    except _ZIP_ERRORS as error:
        raise UnreadableError("the ZIP file is cut off or damaged") from error
    reader.max_read_size = math.inf
    return archive


def _extract_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    limits.check_byte_count(entry.file_size)
    if entry.flag_bits & 1:
        raise UnreadableError("the ZIP file is protected by a password: unpack it first")
    # `zipfile` puts no bound on the memory that the other methods take.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise UnreadableError("the ZIP file uses an unusual kind of compression: unpack it first")
    try:
        with archive.open(entry) as member:
            return member.read(entry.file_size + 1)
    except (*_ZIP_ERRORS, OSError) as error:
        raise UnreadableError("the file is damaged inside the ZIP file") from error


def _split_path(name: str) -> list[str]:
    return name.replace("\\", "/").split("/")


def get_base_name(name: str) -> str:
    """Return the last component of an item's name, with either kind of separator."""
    return _split_path(name)[-1]


def is_system_file(name: str) -> bool:
    """Return whether any component of the path `name` is hidden or an operating system file."""
    return any(
        part.lower() in _SYSTEM_NAMES or (part.startswith((".", "~$")) and part not in (".", ".."))
        for part in _split_path(name)
    )


def format_path(path: Path) -> str:
    """Return `path` as valid Unicode, which JSON and databases require and Linux does not."""
    return os.fsencode(path).decode(errors="replace")
