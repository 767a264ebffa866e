"""Read the files of an import once, keeping what the plan needs and not their bytes."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import date

from redlesion.imaging import dicom, fingerprint, loader, thumbnail
from redlesion.imaging.photograph import UnreadableError
from redlesion.imaging.sources import SourceItem
from redlesion.storage.originals import compute_sha256


@dataclass(frozen=True)
class ScannedFile:
    """One file's identity and metadata. If it cannot be stored, `reason` is set and `sha256` is empty."""

    name: str
    sha256: str = ""
    reason: str | None = None
    is_dicom: bool = False
    tags: dicom.DicomTags | None = None
    exif_date: date | None = None
    modified_date: date | None = None


class FileSet:
    """The scanned files of one import. Only one file's bytes are in memory at a time.

    Args:
        read_items: Yields the items. It is called again whenever their bytes are needed.
        check_format: Reject a file that is in no image format now. Otherwise the analysis rejects it.
    """

    def __init__(self, read_items: Callable[[], Iterable[SourceItem]], *, check_format: bool = True) -> None:
        self._read_items = read_items
        self.files = tuple(_scan_item(item, check_format) for item in read_items())
        self._thumbnails: dict[str, thumbnail.Thumbnail | None] = {}

    def iterate_contents(self) -> Iterator[tuple[str, str, bytes]]:
        """Read the files again, yielding each one's name, SHA-256 and bytes as they are now."""
        for item in self._read_items():
            if item.data is not None:
                yield item.name, compute_sha256(item.data), item.data

    def find_copies(self) -> dict[str, ScannedFile]:
        """Map the digest of each file that shows the same photograph as a DICOM file to that file."""
        originals = {file.sha256: file for file in self.files if file.is_dicom}
        others = {file.sha256 for file in self.files if file.sha256 and not file.is_dicom}
        if not (originals and others):
            return {}
        thumbnails = self.get_thumbnails({*originals, *others})
        matches = thumbnail.match_thumbnails(
            {sha256: each for sha256, each in thumbnails.items() if sha256 in others},
            {sha256: each for sha256, each in thumbnails.items() if sha256 in originals},
        )
        return {sha256: originals[match] for sha256, match in matches.items()}

    def get_thumbnails(self, digests: Iterable[str]) -> dict[str, thumbnail.Thumbnail]:
        """Return the thumbnails of the decodable files among `digests`. Each is computed once."""
        requested = set(digests)
        if missing := requested - self._thumbnails.keys():
            self._thumbnails |= dict.fromkeys(missing)
            for _, sha256, data in self.iterate_contents():
                if sha256 in missing:
                    self._thumbnails[sha256] = thumbnail.compute_thumbnail(data)
        return {sha256: cached for sha256 in requested if (cached := self._thumbnails[sha256])}


def _scan_item(item: SourceItem, check_format: bool) -> ScannedFile:
    if item.data is None:
        return ScannedFile(item.name, reason=item.reason)
    try:
        if check_format:
            loader.detect_format(item.data)
    except UnreadableError as error:
        return ScannedFile(item.name, reason=str(error))
    return ScannedFile(
        item.name,
        compute_sha256(item.data),
        is_dicom=dicom.is_dicom(item.data),
        tags=dicom.read_tags(item.data),
        exif_date=fingerprint.read_capture_date(item.data),
        modified_date=item.modified_date,
    )
