"""Gather what each file of an import states, and what the database holds about it. Nothing is decided."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import cache
from itertools import islice
from typing import TypeVar

from sqlalchemy import Connection, Select, exists, select

from redlesion.domain.grades import Eye
from redlesion.imaging import dicom, sources, thumbnail
from redlesion.services.intake import labels, patterns, registry
from redlesion.services.intake.labels import Label
from redlesion.services.intake.path_names import NameFinder, PathSample
from redlesion.services.intake.registry import StoredId
from redlesion.services.intake.request import ImportRequest
from redlesion.services.intake.scanning import ScannedFile
from redlesion.storage import text
from redlesion.storage.errors import DamagedOriginalError
from redlesion.storage.schema import entries, patient_words, patients, photographs, visits
from redlesion.storage.store import Store

T = TypeVar("T")

_CHUNK_SIZE = 200  # lookups per read transaction; SQLite's writers wait for it
_HISTORY_SIZE = 300
_RECENT_PHOTOGRAPH_COUNT = 50
_MAX_PATH_SAMPLES = 2000
_PHOTOGRAPHS_WITH_PATIENTS = photographs.join(visits, visits.c.id == photographs.c.visit_id).outerjoin(
    patients, patients.c.id == visits.c.patient_id
)


@dataclass(frozen=True)
class FileEvidence:
    """One file and its combined label.

    `content_sha256` identifies the photograph: the file's own digest or, if the same photograph is
    in another format in this import or on record, that file's. `copy_of` is then that file's name.
    """

    index: int
    file: ScannedFile
    label: Label
    content_sha256: str
    path_name: str = ""
    copy_of: str | None = None


@dataclass(frozen=True)
class StoredCopy:
    """A stored photograph, and where it is filed. `code` is its patient's folded id."""

    photograph_id: int
    patient_id: int | None
    code: str | None
    day: date
    eye: Eye | None
    origin: str | None


class Evidence:
    """`files` are in planning order: the file set's order, then copies of its DICOM files."""

    def __init__(self, store: Store, request: ImportRequest) -> None:
        self._store, self._request = store, request
        self.ids: dict[str, StoredId] = {}
        self.copies: dict[str, list[StoredCopy]] = defaultdict(list)
        files = [
            FileEvidence(index, file, self._combine_labels(index, file), file.sha256)
            for index, file in enumerate(request.file_set.files)
            if index not in request.completed
        ]
        rows = (*request.rules.patient_list.rows, *request.labels.missing)
        self._load_ids(_list_codes(row.label for row in rows))
        self._load_copies({each.content_sha256 for each in files})
        files = self._link_stored_copies(files)
        self._load_ids(_list_codes(each.label for each in files))
        self._load_ids(copy.code for copies in self.copies.values() for copy in copies if copy.code)
        self.files = self._link_copies(self._find_path_names(files))

    def _combine_labels(self, index: int, file: ScannedFile) -> Label:
        label = self._request.labels.get_label(file.name)
        if stated := self._request.stated.get(index):
            label = labels.merge_labels(stated, label, "the file's path or the list")
        return labels.apply_tags(label, file.tags)

    def _iterate_with_connection(self, values: Iterable[T]) -> Iterator[tuple[Connection, T]]:
        pending = list(values)
        for start in range(0, len(pending), _CHUNK_SIZE):
            with self._store.read() as db:
                yield from ((db, value) for value in pending[start : start + _CHUNK_SIZE])

    def _load_ids(self, codes: Iterable[str]) -> None:
        for db, code in self._iterate_with_connection(dict.fromkeys(codes)):
            if code not in self.ids:
                self.ids[code] = registry.load_id(db, code)

    def _load_copies(self, digests: Iterable[str]) -> None:
        query = select(
            *(photographs.c.id, visits.c.patient_id, patients.c.folded_code),
            *(visits.c.date, photographs.c.stated_eye, photographs.c.origin),
        ).select_from(_PHOTOGRAPHS_WITH_PATIENTS)
        for db, sha256 in self._iterate_with_connection(filter(None, digests)):
            rows = db.execute(query.where(photographs.c.sha256 == sha256).order_by(photographs.c.id))
            self.copies[sha256] = [
                StoredCopy(row.id, row.patient_id, row.folded_code, row.date, eye, row.origin)
                for row in rows
                for eye in [row.stated_eye and Eye(row.stated_eye)]
            ]

    def _link_copies(self, files: Sequence[FileEvidence]) -> list[FileEvidence]:
        """Give each JPEG (or other) copy of a DICOM file in this import the same label and content."""
        originals = {each.file.sha256: each for each in files if each.file.is_dicom}
        matches = {
            sha256: original.sha256
            for sha256, original in self._request.file_set.find_copies().items()
            if original.sha256 in originals and not self.copies[sha256]  # a stored copy stays where it is
        }
        copies = {each.index: each for each in files if each.file.sha256 in matches}
        for copy in copies.values():
            original = originals[matches[copy.file.sha256]]
            label = labels.merge_labels(original.label, copy.label, "the path of its other copy")
            path_name = original.path_name or copy.path_name
            originals[original.file.sha256] = replace(original, label=label, path_name=path_name)
        merged = {each.index: each for each in originals.values()}
        return [merged.get(each.index, each) for each in files if each.index not in copies] + [
            replace(original, index=copy.index, file=copy.file, copy_of=original.file.name)
            for copy in copies.values()
            for original in [originals[matches[copy.file.sha256]]]
        ]

    def _link_stored_copies(self, files: Sequence[FileEvidence]) -> list[FileEvidence]:
        """Point each new file at a stored copy in the other format (DICOM or not), if there is one."""
        candidates = self._find_stored_candidates([each for each in files if self._is_new(each)])
        thumbnails = self._request.file_set.get_thumbnails(sha256 for sha256, _ in candidates)

        @cache
        def load_stored(sha256: str) -> tuple[thumbnail.Thumbnail | None, dicom.DicomTags | None]:
            with suppress(DamagedOriginalError):
                data = self._store.originals.read(sha256)
                return thumbnail.compute_thumbnail(data), dicom.read_tags(data)
            return None, None

        matches = {
            sha256: stored_sha256
            for sha256, stored_sha256 in candidates
            if sha256 in thumbnails
            and (stored := load_stored(stored_sha256)[0])
            and stored.matches(thumbnails[sha256])
        }
        self._load_copies(matches.values())
        return [
            replace(each, label=labels.apply_tags(each.label, load_stored(match)[1]), content_sha256=match)
            if (match := matches.get(each.file.sha256))
            else each
            for each in files
        ]

    def _is_new(self, evidence: FileEvidence) -> bool:
        return bool(evidence.file.sha256) and not self.copies[evidence.file.sha256]

    def _find_stored_candidates(self, files: Sequence[FileEvidence]) -> list[tuple[str, str]]:
        """Pair each file with those in the other format in its visit, or recently stored under its name."""
        query = select(photographs.c.sha256, photographs.c.file).select_from(_PHOTOGRAPHS_WITH_PATIENTS)
        recent = defaultdict(list)
        with self._store.read() as db:
            for row in db.execute(query.order_by(photographs.c.id.desc()).limit(_RECENT_PHOTOGRAPH_COUNT)):
                recent[_get_stem(row.file)].append(row.sha256)

        @cache
        def is_stored_dicom(sha256: str) -> bool:
            with suppress(OSError), self._store.originals.get_path(sha256).open("rb") as stream:
                return dicom.is_dicom(stream.read(dicom.HEADER_LENGTH))
            return False

        pairs = []
        for db, each in self._iterate_with_connection(files):
            digests = list(recent.get(_get_stem(each.file.name), ()))
            if each.label.patient:
                day = each.label.day or self._request.dates.infer_date(each.file)[0] or date.today()
                in_visit = (
                    patients.c.folded_code == text.fold_text(each.label.patient.code),
                    visits.c.date == day,
                )
                digests += db.scalars(query.where(*in_visit))
            pairs += [
                (each.file.sha256, other) for other in digests if is_stored_dicom(other) != each.file.is_dicom
            ]
        return pairs

    def _find_path_names(self, files: Sequence[FileEvidence]) -> list[FileEvidence]:
        request, labelled = self._request, self._request.labels
        listed = [row.label.patient for row in request.rules.patient_list.rows if row.label.patient]
        stated = [each.label.patient for each in files if each.label.patient]
        names = {text.fold_text(each.code): each.name for each in (*stated, *listed) if each.name}
        names |= {
            code: state.records[0].name
            for code, state in self.ids.items()
            if state.records and state.records[0].name
        }
        # A watched directory's other files show which words are common to all of its paths.
        by_name = {name: labelled.labels[name] for name in islice(labelled.labels, _MAX_PATH_SAMPLES)}
        samples = [
            PathSample(labelled.get_path(name), code, names.get(code, ""))
            for name, label in (by_name | {each.file.name: each.label for each in files}).items()
            for code in _list_codes([label])
        ]
        name_words = {word for name in names.values() for word in text.split_words(name)}

        @cache
        def is_known_name(name: str) -> bool:
            words = text.split_words(name)
            with self._store.read() as db:
                return name_words.issuperset(words) or bool(
                    db.scalar(select(exists().where(patient_words.c.word.in_(words))))
                )

        with self._store.read() as db:
            history = [PathSample(*row) for row in db.execute(_build_history_query())]
        literal_text = re.sub(r"\{\w+\}", " ", request.rules.pattern.text if request.rules.pattern else "")
        finder = NameFinder(samples, history, [literal_text, *request.ignored_names], is_known_name)
        return [
            replace(
                each, path_name=finder.find_name(labelled.get_path(each.file.name), each.label.patient.code)
            )
            if each.label.patient and each.file.sha256
            else each
            for each in files
        ]


def _build_history_query() -> Select[str, str, str]:
    return (
        select(entries.c.file, patients.c.folded_code, patients.c.name)
        .select_from(_PHOTOGRAPHS_WITH_PATIENTS.join(entries, entries.c.photograph_id == photographs.c.id))
        .where(visits.c.patient_id.is_not(None))
        .order_by(entries.c.id.desc())
        .limit(_HISTORY_SIZE)
    )


def _list_codes(file_labels: Iterable[Label]) -> list[str]:
    return [text.fold_text(label.patient.code) for label in file_labels if label.patient]


def _get_stem(name: str) -> str:
    return patterns.strip_extension(sources.get_base_name(name)).casefold()
