"""Import a watched directory's files, newest first, recovering from transient errors."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from sqlalchemy import select

from redlesion.imaging import sources
from redlesion.services import patients
from redlesion.services.access import Actor
from redlesion.services.intake import execution, labelling
from redlesion.services.intake.batches import BatchKind
from redlesion.services.intake.importing import ImportSource
from redlesion.services.intake.labelling import FilingRules, PathLabels
from redlesion.services.intake.lists import ParsedList
from redlesion.services.intake.request import ImportRequest
from redlesion.services.intake.scanning import FileSet
from redlesion.services.intake.watch import DirectoryWatcher
from redlesion.storage import originals
from redlesion.storage.accounts import Role
from redlesion.storage.errors import RecordsError
from redlesion.storage.schema import watched

_FILES_PER_POLL = 50  # so that a new file overtakes a backlog
_KEYS_PER_QUERY = 500


@dataclass
class _PendingBatch:
    """Files that were detected in one poll. The newest is last."""

    files: list[Path]
    batch_id: int | None = None


class DirectoryImporter:
    """Imports a file again only if its content or its label has changed.

    A key for each imported file is stored, so a restart reads no old file. `report` receives the notes
    on the lists. `settle` is the number of seconds for which a file must be unchanged.
    """

    def __init__(
        self, actor: Actor, source: ImportSource, report: Callable[[str], object], settle: float = 2.0
    ) -> None:
        self._actor, self._source, self._report = actor, source, report
        self._watcher = DirectoryWatcher([*source.paths, *source.list_files], settle)
        self._mounts = {path for path in source.paths if os.path.ismount(path)}
        self._rules = FilingRules()
        self._list_signatures: list[tuple[int, int] | None] | None = None
        self._labels = PathLabels()
        self._relative_paths: dict[Path, dict[str, str]] = {}
        self._signatures: dict[Path, tuple[int, int]] = {}
        self._keys: dict[Path, str] = {}
        self._pending: list[_PendingBatch] = []
        self._stale = True

    @property
    def is_busy(self) -> bool:
        return bool(self._pending)

    def poll(self) -> list[int]:
        """Import some files, and return the batch that this completes, if any. Safe to retry."""
        for path in self._source.paths:
            if not path.is_dir() or (path in self._mounts and not os.path.ismount(path)):
                raise RecordsError(f"The folder {path} has gone. Nothing is taken in until it is back.")
        for path, signature in self._watcher.poll_stable_files().items():
            self._stale = True
            if not (self._source.is_list(path) or self._actor.store.owns_path(path)):
                self._relative_paths[path] = self._source.get_relative_paths(path)
                self._signatures[path] = signature
        if self._stale:
            self._reload_lists()
            self._queue_changed_files()
            self._stale = False
        return self._import_chunk(self._pending[-1]) if self._pending else []

    def _reload_lists(self) -> None:
        signatures = [self._watcher.get_signature(path) for path in self._source.list_files]
        if signatures == self._list_signatures:
            return
        previous, rules = self._rules, self._source.read_rules()
        for note in rules.notes:
            if note not in previous.notes:
                self._report(note)
        if rules.patient_list != previous.patient_list:
            request = ImportRequest(FileSet(tuple), FilingRules(patient_list=rules.patient_list))
            plan = execution.run_unattended(self._actor, request, None)[-1]
            self._report("\n".join([*plan.row_warnings, plan.summarise_rows()]))
        self._rules, self._list_signatures = rules, signatures

    def _queue_changed_files(self) -> None:
        present = [path for path in self._relative_paths if self._watcher.get_signature(path)]
        self._relative_paths = {path: self._relative_paths[path] for path in present}
        self._signatures = {path: self._signatures[path] for path in present}
        paths = {name: path for each in self._relative_paths.values() for name, path in each.items()}
        labels = labelling.label_paths(paths, self._rules, on_disk=True, strict=False)
        self._labels = replace(labels, missing=())  # a listed file may still arrive
        keys = {path: self._compute_key(path) for path in present}
        changed = {key: path for path, key in keys.items() if self._keys.get(path) != key}
        unknown = list(changed)
        with self._actor.read(Role.PHOTOGRAPHER) as db:
            for start in range(0, len(unknown), _KEYS_PER_QUERY):
                in_chunk = watched.c.mark.in_(unknown[start : start + _KEYS_PER_QUERY])
                for key in db.scalars(select(watched.c.mark).where(in_chunk)):
                    changed.pop(key, None)
        if changed:
            by_time = sorted(changed.values(), key=lambda path: (self._signatures[path][1], path))
            self._pending.append(_PendingBatch(by_time))
        self._keys = keys

    def _compute_key(self, path: Path) -> str:
        labels = map(self._labels.get_label, self._relative_paths[path])
        values = [(each.patient and each.patient.code, each.day, each.eye) for each in labels]
        return originals.compute_sha256(
            ascii((str(path.absolute()), self._signatures[path], values)).encode()
        )

    def _import_chunk(self, pending: _PendingBatch) -> list[int]:
        actor, source = self._actor, self._source
        if pending.batch_id is None:
            pending.batch_id = execution.create_batch(actor, BatchKind.WATCH, source.pattern)
        paths = [path for path in reversed(pending.files[-_FILES_PER_POLL:]) if path in self._keys]
        readable: set[Path] = set()

        def read_items() -> Iterator[sources.SourceItem]:
            for item in sources.iterate_items(paths):
                if item.path and item.data is not None:
                    readable.add(item.path)
                # An erased photograph may still be in the directory.
                if not (item.data and patients.was_erased(actor.store, item.data)):
                    yield item

        request = ImportRequest(
            FileSet(read_items),
            replace(self._rules, patient_list=ParsedList()),
            self._labels,
            dates=source.dates,
            ignored_names=source.ignored_names,
        )
        execution.run_unattended(actor, request, pending.batch_id)
        if readable:  # an unreadable file is tried again at the next start
            with actor.write(Role.PHOTOGRAPHER) as db:
                db.execute(watched.insert(), [{"mark": self._keys[path]} for path in readable])
        del pending.files[-_FILES_PER_POLL:]
        if pending.files:
            return []
        self._pending.pop()
        return [pending.batch_id]
