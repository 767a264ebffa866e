"""The files on disk that an import reads, and the lists and pattern that describe them."""

import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from redlesion.imaging import sources
from redlesion.imaging.sources import SourceItem
from redlesion.services.intake import lists
from redlesion.services.intake.labelling import FilingRules
from redlesion.services.intake.lists import ListOptions, ParsedList
from redlesion.services.intake.patterns import PathPattern
from redlesion.services.intake.request import DatePolicy


@dataclass(frozen=True)
class ImportSource:
    """`paths` are files, directories and ZIP archives. `manifest` and `patients` are list files."""

    paths: Sequence[Path]
    manifest: Path | None = None
    patients: Path | None = None
    pattern: PathPattern | None = None
    options: ListOptions = field(default_factory=ListOptions)
    dates: DatePolicy = field(default_factory=lambda: DatePolicy(use_modified=True))
    ignored_names: frozenset[str] = frozenset()

    @property
    def list_files(self) -> list[Path]:
        return [path.resolve() for path in (self.manifest, self.patients) if path]

    def read_rules(self) -> FilingRules:
        """Read the lists. Raise RecordsError if either is invalid or ambiguous."""
        manifest = lists.read_manifest(self.manifest, self.options) if self.manifest else ParsedList()
        patient_list = lists.read_patient_list(self.patients, self.options) if self.patients else ParsedList()
        return FilingRules(manifest, patient_list, self.pattern, self.options)

    def is_list(self, path: Path) -> bool:
        return any(path.name == each.name and path.resolve() == each for each in self.list_files)

    def iterate_items(self, is_excluded: Callable[[Path], bool] = lambda _: False) -> Iterator[SourceItem]:
        """Yield the items below `paths`, without the lists and the files that `is_excluded` accepts."""
        for item in sources.iterate_items(self.paths):
            if not (item.path and (self.is_list(item.path) or is_excluded(item.path))):
                yield item

    def get_relative_paths(self, file: Path) -> dict[str, str]:
        """Map the name of each item in `file` to its path below its root. Only a ZIP archive is read."""
        is_zip = file.is_file() and zipfile.is_zipfile(file)
        prefix = sources.format_path(file)
        root = next((path for path in self.paths if path != file and file.is_relative_to(path)), None)
        relative = sources.format_path(file.relative_to(root) if root else Path(file.name))
        names = [item.name for item in sources.iterate_items([file])] if is_zip else [prefix]
        # An archive that is named in `paths` is itself the root.
        paths = {name: (relative if root or name == prefix else "") + name[len(prefix) :] for name in names}
        return {name: path.replace("\\", "/").lstrip("/") for name, path in paths.items()}

    def list_relative_paths(self) -> dict[str, str]:
        files = (path for path in sources.iterate_files(self.paths) if not self.is_list(path))
        return {name: path for file in files for name, path in self.get_relative_paths(file).items()}
