"""Read a user's table of labels."""

import re
import sys
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from redlesion.domain.grades import Eye, Grade
from redlesion.services.intake.headings import FILE_HEADINGS, MANIFEST_COLUMNS
from redlesion.services.intake.labels import EYES
from redlesion.services.intake.tables import Headings, TableRow, read_table

_COLUMNS = {
    "file": FILE_HEADINGS,
    "grade": Headings(
        "retinopathy grade, dr grade, adjudicated dr grade, dr level, dr stage, icdr, dr icdr, final icdr",
        "grade, level, diagnosis",
    ),
    "fully annotated": Headings("fully annotated, fully marked"),
    # A bare "id" column usually numbers the rows, so it does not name a patient.
    "patient": Headings(MANIFEST_COLUMNS["patient"].specific),
    "eye": MANIFEST_COLUMNS["eye"],
}
_GRADE_ALIASES = {
    alias: int(grade) for grade in Grade for alias in (f"{grade:d}", grade.name.lower(), grade.label)
}
_BOOLEANS = dict.fromkeys(("yes", "y", "true", "1"), True) | dict.fromkeys(
    ("no", "n", "false", "0", ""), False
)
_IGNORED_SUFFIXES = {".csv", ".xlsx", ".txt", ".db", ".ini", ".json", ".md"}


@dataclass(frozen=True)
class PhotographLabels:
    """One row of the table. The fields are those of `Sample`."""

    grade: int | None
    fully_annotated: bool
    patient: str | None
    eye: Eye | None


def list_photographs(directory: Path) -> list[Path]:
    return sorted(
        p for p in directory.glob("[!.]*") if p.is_file() and p.suffix.lower() not in _IGNORED_SUFFIXES
    )


def read_labels(directory: Path) -> dict[Path, PhotographLabels]:
    """Read `labels.csv` and `labels.xlsx` in `directory`, and print the column mapping to standard error.

    A file is named relative to `directory` or its `images` subdirectory, in any letter case, with or
    without its extension. A row is skipped if it has no grade and is not fully annotated.

    Raises:
        ValueError: If a table is invalid. The message names the row and the cause.
    """
    paths_by_name = defaultdict(set)
    for path in (*list_photographs(directory), *list_photographs(directory / "images")):
        for name in (path.name, path.stem, path.relative_to(directory).as_posix()):
            paths_by_name[name.casefold()].add(path)

    labels: dict[Path, PhotographLabels] = {}
    for row in _read_rows(directory):
        parsed, name = _parse_row(row), row.cells["file"].replace("\\", "/")
        if parsed.grade is None and not parsed.fully_annotated:
            continue
        paths = {directory / name} if (directory / name).is_file() else paths_by_name[name.casefold()]
        if len(paths) != 1:
            raise ValueError(
                f"{row.location}: {'several photographs are' if paths else 'no photograph is'} named {name!r}"
            )
        if (earlier := labels.setdefault(next(iter(paths)), parsed)) != parsed:
            difference = "another grade" if earlier.grade != parsed.grade else "other labels"
            raise ValueError(f"{row.location}: {name!r} was already given {difference}")
    return labels


def _read_rows(directory: Path) -> list[TableRow]:
    rows = []
    for path in sorted(directory.glob("*")):
        if path.name.lower() in ("labels.csv", "labels.xlsx"):
            table = read_table(path, _COLUMNS, required=("file", "grade"))
            print(*table.notes, sep="\n", file=sys.stderr)
            rows += table.rows
    return rows


def _parse_row(row: TableRow) -> PhotographLabels:
    text, flag = row.cells["grade"].lower(), row.cells["fully annotated"].lower()
    grade = _GRADE_ALIASES.get(text)
    with suppress(ValueError):
        grade = _GRADE_ALIASES.get(f"{float(text.replace(',', '.')):g}")
    if grade is None and text not in ("", "ungradable"):
        raise ValueError(f"{row.location}: {text!r} is not a grade; use 0 to 4, or none to proliferative")
    if flag not in _BOOLEANS:
        raise ValueError(f"{row.location}: fully annotated must be yes or no, got {flag!r}")
    # Public sets code the side as 1 or 2 by differing conventions, so any other value is an unknown side.
    eye = EYES.get(re.sub(r"\W", "", row.cells["eye"].lower()))
    return PhotographLabels(grade, _BOOLEANS[flag], row.cells["patient"] or None, eye)
