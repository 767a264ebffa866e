"""The export service: every format, for the command line and the dashboard alike."""

import io
import itertools
import os
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, TypedDict, TypeVar, Unpack

from sqlalchemy import select

from redlesion.exports import csv, tables
from redlesion.exports.report import ExportFile, Report
from redlesion.services import export_visits, patients
from redlesion.services.access import Actor
from redlesion.services.cameras import registry
from redlesion.services.follow_up import exporting as follow_up
from redlesion.storage import schema, scratch
from redlesion.storage.accounts import Role
from redlesion.storage.errors import NotFoundError, RecordsError

T = TypeVar("T")


@dataclass(frozen=True)
class ExportFormat:
    """The properties of a format.

    Attributes:
        suffix: The suffix of a single file for all visits, or None if the format has no such file.
        table_name: The default file stem if the format is always one table, else None.
        can_deidentify: Whether the format has a form for research.
        is_follow_up: Whether `follow_up.exporting` supplies its content. That needs an administrator.
    """

    suffix: str | None
    table_name: str | None = None
    can_deidentify: bool = False
    is_follow_up: bool = False


FORMATS = {
    "csv": ExportFormat(".csv", "results", can_deidentify=True),
    "xlsx": ExportFormat(".xlsx", "results", can_deidentify=True),
    "lesions": ExportFormat(".csv", "lesions", can_deidentify=True),
    "pdf": ExportFormat(".pdf"),
    "dicom": ExportFormat(None),
    "fhir": ExportFormat(".json"),
    "masks": ExportFormat(None),
    "readings": ExportFormat(".csv", "readings", can_deidentify=True, is_follow_up=True),
    "referrals": ExportFormat(".csv", "referrals", is_follow_up=True),
    "due": ExportFormat(".csv", "due", is_follow_up=True),
    "letters": ExportFormat(".pdf", is_follow_up=True),
}
_MEDIA_TYPES = {
    ".csv": "text/csv",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ".pdf": "application/pdf",
    ".json": "application/fhir+json",
    ".zip": "application/zip",
}
_CAMERA_BATCH_SIZE = 50


class ExportOptions(TypedDict, total=False):
    """`visit_ids` defaults to all visits, which needs an administrator. Both dates are inclusive."""

    visit_ids: Sequence[int] | None
    since: date | None
    until: date | None
    deidentified: bool


@dataclass(frozen=True)
class Download:
    """`name` contains no patient data. Read the content from either `chunks` or `data`."""

    name: str
    chunks: Iterable[bytes]

    @property
    def media_type(self) -> str:
        return _MEDIA_TYPES[Path(self.name).suffix]

    @cached_property
    def data(self) -> bytes:
        return b"".join(self.chunks)


def create_download(actor: Actor, format: str, **options: Unpack[ExportOptions]) -> Download:
    """Return an export for a browser: a single file as it is, or several in a ZIP file."""
    export = _Export(actor, format, options)
    if export.table_filename:
        chunks = export.stream_single_file()
        first_chunks = list(itertools.islice(chunks, 2))  # raise any error before the response starts
        return Download(export.table_filename, itertools.chain(first_chunks, chunks))
    files = export.iterate_files()
    first_files = list(itertools.islice(files, 2))
    if len(first_files) == 1 and "/" not in first_files[0].name:
        return Download(first_files[0].name, [first_files[0].data])
    _write_zip(itertools.chain(first_files, files), buffer := io.BytesIO())
    if export.faults:
        raise RecordsError(export.faults[0])
    visit_ids = options.get("visit_ids") or ()
    stem = f"visit-{visit_ids[0]:06}-{format}" if len(visit_ids) == 1 else format
    return Download(f"{stem}.zip", [buffer.getvalue()])


def save_export(
    actor: Actor,
    format: str,
    destination: str,
    progress: Callable[[Iterable[ExportFile]], Iterable[ExportFile]] = iter,
    **options: Unpack[ExportOptions],
) -> list[str]:
    """Write an export to disk, each file atomically.

    Args:
        destination: A .zip file, a file with the format's suffix, or a directory. For a table, it is a
            directory only if it exists or ends with a separator.
        progress: Wraps the files to report progress, as `tqdm` does.

    Returns:
        A message for each visit that had to be omitted.
    """
    export, path = _Export(actor, format, options), Path(destination)
    is_directory = path.is_dir() or destination.endswith(("/", os.sep))
    suffix = "" if is_directory else path.suffix.lower()
    if export.table_filename and is_directory:
        path /= export.table_filename
    if format == "masks" and suffix != ".zip" and (path / "masks").exists():
        # A stale mask would bring back a mark that a reader has since rejected.
        raise RecordsError(f"{path} already holds masks: choose a new folder")

    parent = next(directory for directory in (path, *path.resolve().parents) if directory.is_dir())
    with scratch.create_temporary_directory(parent, actor.store.home) as export.work_directory:
        if suffix == ".zip":
            with scratch.write_atomically(path, export.work_directory) as stream:
                _write_zip(progress(export.iterate_files()), stream)
        elif export.table_filename or suffix == FORMATS[format].suffix:
            with scratch.write_atomically(path, export.work_directory) as stream:
                stream.writelines(export.stream_single_file())
        else:
            for file in progress(export.iterate_files()):
                with scratch.write_atomically(path / file.name, export.work_directory) as stream:
                    stream.write(file.data)
    return export.faults


def list_patient_visit_ids(actor: Actor, code: str) -> list[int]:
    """Return the visit ids of the patient whose clinic id is `code`, oldest first."""
    with actor.read(Role.GRADER) as db:
        patient = patients.find_unique_patient(db, code)
        if patient is None:
            raise NotFoundError("No patient has that id.")
        query = select(schema.visits.c.id).filter_by(patient_id=patient.id)
        return list(db.scalars(query.order_by(schema.visits.c.date)))


class _Export:
    """One validated and authorised export. The writers are imported on use, because they are slow to load.

    `faults` collects a message for each omitted visit. Intermediate files go under `work_directory`.
    """

    def __init__(self, actor: Actor, format: str, options: ExportOptions) -> None:
        if format not in FORMATS:
            raise RecordsError(f"The formats are {', '.join(FORMATS)}.")
        self._actor, self._name, self._format = actor, format, FORMATS[format]
        self._deidentified = options.get("deidentified", False)
        self._selection = follow_up.ExportSelection(
            options.get("visit_ids"), options.get("since"), options.get("until")
        )
        is_bulk = self._selection.visit_ids is None or self._format.is_follow_up
        with actor.store.read() as db:
            actor.require_role(db, Role.ADMINISTRATOR if is_bulk else Role.GRADER)
        if self._deidentified and not self._format.can_deidentify:
            names = ", ".join(name for name, each in FORMATS.items() if each.can_deidentify)
            raise RecordsError(f"Only the tables {names} can be de-identified.")
        self.table_filename = self._format.table_name and f"{self._format.table_name}{self._format.suffix}"
        self.work_directory = actor.store.home
        self.faults: list[str] = []

    def stream_single_file(self) -> Iterator[bytes]:
        """Yield one file for all the visits, in chunks. The format must have a suffix."""
        if self._name == "letters":
            yield from follow_up.stream_letters(self._actor, self._selection)
        elif self._format.is_follow_up:
            yield from follow_up.stream_table(
                self._actor, self._name, self._selection, deidentified=self._deidentified
            )
        elif not self.table_filename:
            yield from self._stream_document(self._load_printable_reports())
        elif self._name == "lesions":
            yield from csv.stream_table(
                tables.build_lesions_table(self._load_reports(), deidentified=self._deidentified)
            )
        else:
            table = tables.build_results_table(
                self._add_cameras(self._load_reports()), deidentified=self._deidentified
            )
            yield from csv.stream_table(table) if self._name == "csv" else [self._write_workbook(table)]

    def iterate_files(self) -> Iterator[ExportFile]:
        if self.table_filename:
            yield ExportFile(self.table_filename, b"".join(self.stream_single_file()))
        elif self._name == "letters":
            yield from follow_up.iter_letter_files(self._actor, self._selection)
        elif self._name == "masks":
            from redlesion.exports import masks

            files = masks.write_labelled_directory(self._load_printable_reports())
            yield from _require_any(files, "No photograph has been signed with a grade yet.")
        elif self._name == "dicom":
            yield from self._iterate_dicom_files()
        else:
            for report in self._load_printable_reports():
                yield ExportFile(
                    f"{report.name}{self._format.suffix}", b"".join(self._stream_document([report]))
                )

    def _stream_document(self, reports: Iterable[Report]) -> Iterator[bytes]:
        from redlesion.exports import fhir, pdf

        return pdf.stream_pdf(reports) if self._name == "pdf" else fhir.stream_bundle(reports)

    def _write_workbook(self, table: tables.ExportTable) -> bytes:
        from redlesion.exports import xlsx

        with scratch.create_temporary_directory(self.work_directory, self._actor.store.home) as directory:
            return xlsx.write_workbook(table, directory)

    def _iterate_dicom_files(self) -> Iterator[ExportFile]:
        from redlesion.exports import dicom, dicom_patient

        has_output = False
        for report in self._load_printable_reports():
            try:
                yield from dicom.write_visit(report)
                has_output = True
            except dicom_patient.UnsupportedIdentifierError as error:
                self.faults.append(str(error))
        if not has_output:
            raise RecordsError(self.faults[0])

    def _load_reports(self) -> Iterator[Report]:
        actor, purpose = self._actor, self._name + ", de-identified" * self._deidentified
        secret = export_visits.get_pseudonym_secret(actor)
        for visit in export_visits.load_visits_for_export(actor, purpose, **vars(self._selection)):
            if visit.photographs:
                yield export_visits.build_report(actor, visit, secret)

    def _load_printable_reports(self) -> Iterator[Report]:
        """Skip unassigned files that show no retina, unless they were selected by id."""
        reports = (
            report
            for report in self._load_reports()
            if self._selection.visit_ids or report.patient or any(each.scene for each in report.photographs)
        )
        return _require_any(reports, "There is no visit to export.")

    def _add_cameras(self, reports: Iterator[Report]) -> Iterator[Report]:
        titles = {camera.id: camera.title for camera, _ in registry.list_cameras(self._actor)}
        columns = schema.sightings.c
        while batch := list(itertools.islice(reports, _CAMERA_BATCH_SIZE)):
            ids = [photograph.number for report in batch for photograph in report.photographs]
            query = select(columns.photograph_id, columns.camera_id).where(columns.photograph_id.in_(ids))
            with self._actor.store.read() as db:
                cameras = {row.photograph_id: titles.get(row.camera_id, "") for row in db.execute(query)}
            for report in batch:
                photographs = (
                    replace(each, camera=cameras.get(each.number, "")) for each in report.photographs
                )
                yield replace(report, photographs=tuple(photographs))


def _write_zip(files: Iterable[ExportFile], stream: BinaryIO) -> None:
    """Write `files` uncompressed: photographs take seconds to deflate and hardly shrink."""
    with zipfile.ZipFile(stream, "w") as archive:
        for file in files:
            archive.writestr(*file)


def _require_any(items: Iterator[T], empty_message: str) -> Iterator[T]:
    """Fetch the first item now, and raise RecordsError with `empty_message` if there is none."""
    if (first := next(items, None)) is None:
        raise RecordsError(empty_message)
    return itertools.chain([first], items)
