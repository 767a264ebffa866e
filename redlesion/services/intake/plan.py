"""The import plan: every change that an import will make. It is shown, and then executed unchanged."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from enum import StrEnum

from redlesion.domain.grades import Eye
from redlesion.domain.patient import Patient, PatientDetails

PatientKey = tuple[str, int]
"""A folded patient id, and an index into that id's holders."""

IdVersion = tuple[tuple[object, ...], ...]
"""A value that changes whenever the holders of an id, or its conflicts, change."""

FileVersion = tuple[tuple[int, int | None, date], ...]
"""The id, patient id and visit date of each stored photograph with a given SHA-256."""


@dataclass(frozen=True)
class PlannedPatient:
    """`record` is the patient before the import, or None if new. `details` is the result."""

    record: Patient | None
    details: PatientDetails
    attributes: Mapping[str, str]


@dataclass(frozen=True)
class Claim:
    """Details that came with an id but contradict its holder. `source` says where they came from."""

    details: PatientDetails
    source: str


@dataclass(frozen=True)
class PlannedId:
    """The holders of one patient id, and the conflicts to open. Valid while the id is at `version`."""

    version: IdVersion
    holders: tuple[PlannedPatient, ...]
    claims: tuple[Claim, ...]


class FileAction(StrEnum):
    STORE = "store"
    ASSIGN = "assign"  # it is stored as unassigned, and now gets a patient
    KEEP = "keep"  # it is stored already, and stays as it is
    REJECT = "reject"


@dataclass(frozen=True)
class PhotographRef:
    """A stored photograph by `photograph_id`, or one that this plan stores by its `file_index`."""

    photograph_id: int | None = None
    file_index: int = -1


@dataclass(frozen=True)
class PlannedFile:
    """The outcome of one file.

    Attributes:
        index: Its position in the file set. Manifest rows with no file follow the set's files.
        patient: Its patient afterwards; for a rejected file, the patient whose erasure removes its entry.
        day: The visit date. None means that the user must supply it before the plan can be executed.
        warnings: Stored with the photograph or, for `KEEP`, with the batch entry.
        note: Shown in the preview only.
        existing: The photograph that `ASSIGN` or `KEEP` refers to.
        path_name: The person's name found in its path.
        held_by: The folded id whose open conflict keeps it unassigned.
        origin: A digest of its content and patient id, which stops a repeated import undoing a move.
        content_sha256: `sha256`, or that of the same photograph in another format.
        version: The stored copies of `content_sha256` that the plan assumes.
    """

    index: int
    name: str
    action: FileAction
    sha256: str = ""
    patient: PatientKey | None = None
    day: date | None = None
    eye: Eye | None = None
    reason: str | None = None
    warnings: tuple[str, ...] = ()
    note: str | None = None
    existing: PhotographRef | None = None
    path_name: str = ""
    held_by: str | None = None
    origin: str | None = None
    accession_number: str | None = None
    version: FileVersion = ()
    content_sha256: str = ""

    @property
    def is_filed(self) -> bool:
        return self.action in (FileAction.STORE, FileAction.ASSIGN)


class RowOutcome(StrEnum):
    NEW = "new"
    UPDATED = "updated"
    UNCHANGED = "unchanged"
    LEFT_OUT = "left out"


@dataclass(frozen=True)
class PlannedRow:
    """The outcome of one row of a patient list. `code` is its folded id."""

    code: str
    outcome: RowOutcome
    warning: str | None = None


@dataclass(frozen=True)
class ImportPlan:
    """`ids` is keyed by folded patient id."""

    files: tuple[PlannedFile, ...]
    rows: tuple[PlannedRow, ...]
    ids: Mapping[str, PlannedId]

    def get_patient(self, file: PlannedFile) -> PlannedPatient | None:
        return self.ids[file.patient[0]].holders[file.patient[1]] if file.patient else None

    @property
    def undated_files(self) -> list[PlannedFile]:
        return [file for file in self.files if file.is_filed and file.day is None]

    @property
    def conflict_count(self) -> int:
        return sum(len(each.claims) for each in self.ids.values())

    @property
    def row_warnings(self) -> list[str]:
        return [row.warning for row in self.rows if row.warning]

    def summarise_files(self) -> str:
        """Return, for example, `4 files as 2 visits of 2 patients (1 new), 1 unassigned`."""
        assigned = [(file.patient, file.day) for file in self.files if file.is_filed and file.patient]
        keys = {key for key, _ in assigned}
        new_count = sum(self.ids[code].holders[index].record is None for code, index in keys)
        files, visits, patients = (
            f"{count:,} {noun}{'' if count == 1 else 's'}"
            for count, noun in (
                (len(assigned), "file"),
                (len(set(assigned)), "visit"),
                (len(keys), "patient"),
            )
        )
        counts = {
            "unassigned": sum(file.is_filed for file in self.files) - len(assigned),
            "duplicate": sum(file.action is FileAction.KEEP for file in self.files),
            "not stored": sum(file.action is FileAction.REJECT for file in self.files),
        }
        parts = [f"{files} as {visits} of {patients} ({new_count:,} new)"] if assigned else []
        return ", ".join(parts + [f"{count:,} {label}" for label, count in counts.items() if count])

    def summarise_rows(self) -> str:
        counts = Counter(row.outcome for row in self.rows)
        parts = ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items())
        return f"Patients in the list: {parts or 'none'}."
