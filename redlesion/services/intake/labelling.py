"""Label files by their paths, from a manifest and a pattern."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PureWindowsPath

from redlesion.domain.patient import PatientDetails
from redlesion.services import patients
from redlesion.services.intake import filing, lists
from redlesion.services.intake.labels import EYES, Label, merge_labels
from redlesion.services.intake.lists import ErrorCollector, ListOptions, ListRow, ParsedList
from redlesion.services.intake.patterns import PathPattern
from redlesion.storage import identity, text
from redlesion.storage.errors import RecordsError

_Parts = tuple[str, ...]


@dataclass(frozen=True)
class FilingRules:
    """The lists and the pattern that the user has supplied."""

    manifest: ParsedList = field(default_factory=ParsedList)
    patient_list: ParsedList = field(default_factory=ParsedList)
    pattern: PathPattern | None = None
    options: ListOptions = field(default_factory=ListOptions)

    @property
    def notes(self) -> tuple[str, ...]:
        return self.manifest.notes + self.patient_list.notes


@dataclass(frozen=True)
class PathLabels:
    """The result of applying `FilingRules` to files, which are identified by their item names.

    Attributes:
        paths: The part of each file's path that may describe it.
        labels: What the manifest and the pattern state about each file.
        missing: The manifest rows whose file was not found.
        unmatched: The files that match neither the pattern nor a manifest row.
    """

    paths: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, Label] = field(default_factory=dict)
    missing: Sequence[ListRow] = ()
    unmatched: Sequence[str] = ()

    def get_label(self, name: str) -> Label:
        return self.labels.get(name) or self.labels.get(name.rpartition("#")[0], Label())  # report.pdf#2

    def get_path(self, name: str) -> str:
        return self.paths.get(name) or self.paths.get(name.rpartition("#")[0], "")


def label_paths(
    paths: Mapping[str, str], rules: FilingRules, *, on_disk: bool, strict: bool = True
) -> PathLabels:
    """Apply the manifest and the pattern. The manifest's date and eye take precedence.

    Args:
        paths: Each item's path below the import's root, by item name.
        rules: The manifest, the pattern and the date order.
        on_disk: Whether the item names are paths on this computer.
        strict: Raise RecordsError for a path with an invalid field, and do not just leave it unassigned.
    """
    labels, missing = _match_manifest(rules.manifest.rows, paths, on_disk)
    matches = (
        {name: rules.pattern.match_fields(path) for name, path in paths.items()} if rules.pattern else {}
    )
    raw_dates = [fields.get(key, "") for fields in matches.values() if fields for key in ("date", "born")]
    orders, errors = rules.options.get_date_orders(raw_dates), ErrorCollector()
    for name, fields in matches.items():
        try:
            if fields:
                from_path = _parse_path_fields(fields, orders)
                labels[name] = merge_labels(labels.get(name, Label()), from_path, "the file's path")
        except (ValueError, RecordsError) as error:
            errors.add(paths[name], error)
            labels[name] = Label().without_patient(str(error).rstrip("."))
    if strict:
        errors.raise_if_any("These paths cannot be filed by the pattern.")
    return PathLabels(paths, labels, missing, [name for name in matches if name not in labels])


def _parse_path_fields(fields: Mapping[str, str], orders: tuple[str, ...]) -> Label:
    code, name = fields.get("patient", ""), re.sub("[_^]", " ", fields.get("name", ""))
    details = PatientDetails(code, name, lists.parse_date(fields.get("born", ""), "birth date", orders))
    patient = (
        None
        if identity.is_placeholder_id(code)
        else patients.validate_details(identity.strip_placeholders(details))
    )
    day = lists.parse_date(fields.get("date", ""), "date", orders)
    eye = EYES["".join(text.split_words(fields.get("eye", "")))]
    return Label(patient, day and filing.validate_visit_date(day, patient), eye, from_path=bool(patient))


def _match_manifest(
    rows: Sequence[ListRow], names: Iterable[str], on_disk: bool
) -> tuple[dict[str, Label], list[ListRow]]:
    """Return the label of each listed name, and the rows that match no name.

    A row gives a suffix of a path, in any case, with or without its extension.
    """
    rows_by_suffix = defaultdict(list)
    for row, parts in zip(rows, _split_manifest_paths(rows, on_disk), strict=True):
        rows_by_suffix[parts].append(row)
    labels: dict[str, Label] = {}
    first_matches: dict[ListRow, tuple[_Parts, str]] = {}
    errors = ErrorCollector()
    for name in names if rows else ():
        *directories, last = _split_path(os.path.abspath(name) if on_disk else name) or ("",)  # noqa: PTH100
        file_name = re.sub(r"#\d+$", "", last)  # report.pdf#2 is a part of report.pdf
        suffixes = [
            (*directories[start:], form)
            for start in range(len(directories) + 1)
            for form in (last, file_name, file_name.rpartition(".")[0])
        ]
        for row in next((rows_by_suffix[suffix] for suffix in suffixes if suffix in rows_by_suffix), ()):
            first_directories, other = first_matches.setdefault(row, (tuple(directories), name))
            if first_directories != tuple(directories):
                errors.add(row.location, f"{row.file} could be {other} or {name}. Give its folder too")
            if labels.setdefault(name, row.label) != row.label:
                errors.add(row.location, f"{row.file} is listed twice, with different details")
    errors.raise_if_any()
    return labels, [row for row in rows if row not in first_matches]


def _split_path(path: str) -> _Parts:
    return tuple(part for part in re.split(r"[\\/]", text.fold_text(path)) if part not in ("", ".", ".."))


def _split_manifest_paths(rows: Sequence[ListRow], on_disk: bool) -> list[_Parts]:
    """Split each row's path. Absolute paths from another computer lose their common directories."""
    absolute = {row: _split_path(row.file)[:-1] for row in rows if PureWindowsPath(row.file).root}
    levels = [len(set(directories)) == 1 for directories in zip(*absolute.values(), strict=False)]
    is_local = on_disk and any(os.path.exists(row.file) for row in absolute)  # noqa: PTH110
    shared_count = 0 if is_local else [*levels, False].index(False)
    return [_split_path(row.file)[shared_count if row in absolute else 0 :] for row in rows]
