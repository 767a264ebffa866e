"""Input size limits. Each is well above what cameras and clinics produce."""

from redlesion.imaging.photograph import UnreadableError

MAX_BYTES = 500_000_000
"""Maximum size of one file. An uncompressed 16-bit TIFF of 50 megapixels is 300 MB."""

MAX_PIXELS = 80_000_000
"""Maximum pixel count of one photograph."""

MAX_PHOTOGRAPHS = 100
"""Maximum image count of one PDF, DICOM, TIFF or HEIC file, and maximum page count of a PDF."""

MAX_ENTRIES = 50_000
"""Maximum entry count of one ZIP file, including nested ZIP files."""

MAX_EXPANSION = 100
"""A ZIP file may unpack to this many times its size, or to `MAX_BYTES` if that is more."""

MAX_NESTING = 3
"""Maximum depth of nested ZIP files, including the outermost."""


def check_byte_count(size: int) -> None:
    if size > MAX_BYTES:
        raise UnreadableError(f"the file is larger than the limit of {MAX_BYTES // 10**6} MB")


def check_pixel_count(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise create_pixel_limit_error()


def create_pixel_limit_error() -> UnreadableError:
    return UnreadableError(f"the picture is larger than the limit of {MAX_PIXELS // 10**6} megapixels")


def check_item_count(count: int, item_name: str) -> None:
    if count > MAX_PHOTOGRAPHS:
        raise UnreadableError(f"the file has more than the limit of {MAX_PHOTOGRAPHS} {item_name}")
