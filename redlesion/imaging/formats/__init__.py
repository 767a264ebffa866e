"""One module for each file format, imported on first use.

Each has `decode_image(data, min_side) -> Photograph`. Those whose files can hold several photographs
also have `split_images(data) -> list[PartEncoder]`, which is empty unless the file does.
"""

import importlib
from collections.abc import Callable
from types import ModuleType

from redlesion.imaging.photograph import UnreadableError

PartEncoder = Callable[[], bytes]
"""Encodes one photograph of a container as a stand-alone file."""


def import_format_module(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")


def create_damaged_file_error() -> UnreadableError:
    return UnreadableError("the file is cut off or damaged: copy it from the camera again")


def check_compressed_tail(data: bytes) -> None:
    """Raise if compressed `data` ends in a long run of zeros, which lenient decoders turn into noise."""
    if data.endswith(bytes(max(256, len(data) // 100))):
        raise create_damaged_file_error()


def create_multiple_images_error(count: int) -> UnreadableError:
    return UnreadableError(f"the file holds {count} photographs, which must be analysed one by one")
