"""The input of the import planner."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date

from redlesion.services.intake.labelling import FilingRules, PathLabels
from redlesion.services.intake.labels import Label
from redlesion.services.intake.scanning import FileSet, ScannedFile

_TRUSTED_EXIF_AGE_DAYS = 365


@dataclass(frozen=True)
class DatePolicy:
    """How to date a file that has no stated date and no DICOM date. The sources apply in this order."""

    use_exif: bool = True
    default: date | None = None
    use_modified: bool = False

    def infer_date(self, file: ScannedFile) -> tuple[date | None, str | None]:
        """Return the date, or None if the user must be asked, and a warning if it is unreliable."""
        if self.use_exif and file.exif_date and file.exif_date <= date.today():
            is_old = (date.today() - file.exif_date).days > _TRUSTED_EXIF_AGE_DAYS
            return file.exif_date, "Dated by the camera's clock, over a year ago." if is_old else None
        if self.default or not self.use_modified:
            return self.default, None
        if file.modified_date and file.modified_date < date.today():
            return file.modified_date, "No date was given, so it has the day on which the file was saved."
        return date.today(), None


@dataclass(frozen=True)
class ImportRequest:
    """Everything that the user has supplied for one import.

    Attributes:
        labels: The result of applying `rules` to the files' paths.
        stated: What the user entered for a file, by its index in `file_set`.
        ignored_names: Texts in the paths that the user has confirmed are not names.
        completed: The indices of the files that an interrupted execution has already imported.
    """

    file_set: FileSet
    rules: FilingRules = field(default_factory=FilingRules)
    labels: PathLabels = field(default_factory=PathLabels)
    stated: Mapping[int, Label] = field(default_factory=dict)
    dates: DatePolicy = field(default_factory=DatePolicy)
    ignored_names: frozenset[str] = frozenset()
    completed: frozenset[int] = frozenset()
