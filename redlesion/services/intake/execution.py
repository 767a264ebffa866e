"""Execute an import plan. Nothing is decided here: if the records no longer match the plan, it stops."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count

from sqlalchemy import Connection, select

from redlesion.imaging import sources
from redlesion.services import patients
from redlesion.services.access import Actor
from redlesion.services.intake import batches, filing, planning, registry
from redlesion.services.intake.patterns import PathPattern
from redlesion.services.intake.plan import (
    FileAction,
    FileVersion,
    IdVersion,
    ImportPlan,
    PatientKey,
    PhotographRef,
    PlannedFile,
)
from redlesion.services.intake.request import ImportRequest
from redlesion.services.intake.scanning import FileSet
from redlesion.services.jobs import jobs
from redlesion.services.reading import visits
from redlesion.storage import clinical_context, id_conflicts, identity, schema, text
from redlesion.storage.accounts import Role
from redlesion.storage.audit import Action
from redlesion.storage.errors import ConflictError, RecordsError
from redlesion.storage.schema import arrival_labels, entries, photographs

ProgressCallback = Callable[[float, str], object]

_IDS_PER_TRANSACTION = 100  # so that a long list does not block other writers
_MAX_STALE_ATTEMPTS = 20


class StalePlanError(ConflictError):
    """The records have changed since the plan was built. `completed` are the file indices done so far."""

    def __init__(self, completed: frozenset[int]) -> None:
        super().__init__("The records have changed since this was shown. Check it again.")
        self.completed = completed


def create_batch(actor: Actor, kind: batches.BatchKind, pattern: PathPattern | None = None) -> int:
    with actor.write(Role.PHOTOGRAPHER) as db:
        return batches.add_batch(actor, db, kind, pattern.text if pattern else None)


def execute_plan(
    actor: Actor,
    plan: ImportPlan,
    file_set: FileSet,
    batch_id: int | None,
    progress: ProgressCallback | None = None,
    first_turn: int = 0,
) -> None:
    """Apply the plan's list rows, then its files. Each file is durable and queued in its own transaction.

    Args:
        actor: At least a photographer.
        plan: Built from `file_set`, with no undated file.
        file_set: Supplies the bytes. A file that has changed since the scan is rejected.
        batch_id: The batch that gets one entry per file. May be None if the plan has no files.
        progress: Called with the fraction done and a description.
        first_turn: The queue position of the first file, if earlier plans have added to the batch.

    Raises:
        StalePlanError: Before the first change that would depart from the plan.
    """
    with actor.read(Role.PHOTOGRAPHER):
        if plan.undated_files:
            raise RecordsError("Say on which day the photographs were taken.")
    executor, report = _Executor(actor, plan, batch_id, first_turn), progress or (lambda *_: None)
    codes = list(dict.fromkeys(row.code for row in plan.rows))
    for start in range(0, len(codes), _IDS_PER_TRANSACTION):
        report(start / len(codes), "Loading the patients…")
        with actor.write(Role.PHOTOGRAPHER) as db:
            for code in codes[start : start + _IDS_PER_TRANSACTION]:
                executor.apply_id(db, code)
    for done, (file, data) in enumerate(_pair_with_contents(plan, file_set)):
        report(done / len(plan.files), f"Storing {done + 1:,} of {len(plan.files):,}…")
        executor.apply_file(file, data)


def run_unattended(
    actor: Actor,
    request: ImportRequest,
    batch_id: int | None,
    *,
    show: Callable[[ImportPlan], object] | None = None,
    progress: ProgressCallback | None = None,
    first_turn: int = 0,
) -> list[ImportPlan]:
    """Plan and execute with nobody to confirm. If the records change meanwhile, plan the remainder again.

    Returns:
        The plans that were executed, each passed to `show` first. Usually there is one.
    """
    plans = []
    for attempt in count(1):
        plans.append(plan := planning.build_plan(actor, request))
        if show:
            show(plan)
        try:
            execute_plan(actor, plan, request.file_set, batch_id, progress, first_turn)
            break
        except StalePlanError as error:
            if attempt >= _MAX_STALE_ATTEMPTS and not error.completed:
                raise
            request = replace(request, completed=request.completed | error.completed)
    return plans


def _pair_with_contents(plan: ImportPlan, file_set: FileSet) -> Iterator[tuple[PlannedFile, bytes | None]]:
    """Yield each planned file with its bytes, or with None if they are not needed or have changed."""

    def needs_bytes(file: PlannedFile) -> bool:
        # A duplicate's bytes repair a damaged original.
        return file.action is FileAction.STORE or bool(file.sha256 and file.sha256 == file.content_sha256)

    pending = Counter((file.name, file.sha256) for file in plan.files if needs_bytes(file))
    contents = (content for content in file_set.iterate_contents() if pending[content[:2]] > 0)
    current = None
    for file in plan.files:
        data = None
        if needs_bytes(file):
            current = current or next(contents, None)
            if current and current[:2] == (file.name, file.sha256):
                data, current = current[2], None
            pending[file.name, file.sha256] -= 1
        yield file, data


class _Executor:
    """Holds the versions that the plan assumes, and advances them past its own writes."""

    def __init__(self, actor: Actor, plan: ImportPlan, batch_id: int | None, first_turn: int) -> None:
        self._actor, self._plan, self._batch_id = actor, plan, batch_id
        self._id_versions: dict[str, IdVersion] = {code: each.version for code, each in plan.ids.items()}
        self._file_versions: dict[str, FileVersion] = {
            file.content_sha256: file.version for file in plan.files
        }
        self._applied_ids: set[str] = set()
        self._patient_ids: dict[PatientKey, int] = {}
        self._photograph_ids: dict[int, int] = {}
        self._completed: set[int] = set()
        self._next_turn = first_turn

    def apply_id(self, db: Connection, code: str) -> None:
        """Check that the id is as planned and, on the first call, write its patients and conflicts."""
        if _read_id_version(db, code) != self._id_versions[code]:
            raise StalePlanError(frozenset(self._completed))
        if code in self._applied_ids:
            return
        actor, planned, saved = self._actor, self._plan.ids[code], []
        for index, holder in enumerate(planned.holders):
            if holder.record:
                patient = patients.update_patient(actor, db, holder.record, holder.details)
            else:
                patient = patients.insert_patient(actor, db, holder.details)
            if holder.attributes and clinical_context.save_patient_attributes(
                db, patient.id, holder.attributes
            ):
                actor.record_event(db, Action.CHANGED, "attributes", patient_id=patient.id)
            self._patient_ids[code, index] = patient.id
            saved.append(patient)
        for claim in planned.claims:
            rival_id = next(
                (each.id for each in saved if identity.find_difference(each, claim.details) != "issuer"), None
            )
            id_conflicts.insert_conflict(db, rival_id, claim.details, text.sanitise_text(claim.source))
            actor.record_event(db, Action.ADDED, "id conflict", patient_id=rival_id)
        self._applied_ids.add(code)
        self._id_versions[code] = _read_id_version(db, code)

    def apply_file(self, file: PlannedFile, data: bytes | None) -> None:
        with self._actor.write(Role.PHOTOGRAPHER, files=True) as db:
            for code in filter(None, (file.patient and file.patient[0], file.held_by)):
                self.apply_id(db, code)
            patient_id = self._patient_ids[file.patient] if file.patient else None
            ref = file.existing or PhotographRef()
            existing_id = ref.photograph_id or self._photograph_ids.get(ref.file_index)
            if file.action is FileAction.REJECT or not (
                existing_id or (data is not None and file.action is FileAction.STORE)
            ):
                reason = file.reason or "the file changed or disappeared while it was being imported"
                outcome: dict[str, object] = {"reason": reason, "patient_id": patient_id}
            else:
                outcome = self._apply_photograph(db, file, data, patient_id, existing_id)
            db.execute(
                entries.insert(),
                {"batch_id": self._batch_id, "file": text.sanitise_text(file.name)} | outcome,
            )
        self._completed.add(file.index)

    def _apply_photograph(
        self,
        db: Connection,
        file: PlannedFile,
        data: bytes | None,
        patient_id: int | None,
        photograph_id: int | None,
    ) -> dict[str, object]:
        """Return the columns of the file's batch entry."""
        if _read_file_version(db, file.content_sha256) != self._file_versions[file.content_sha256]:
            raise StalePlanError(frozenset(self._completed))
        if data is not None:
            self._actor.store.originals.add(data)
        warnings = " ".join(file.warnings) or None
        if file.action is FileAction.KEEP and photograph_id:
            outcome: dict[str, object] = {"duplicate": True, "reason": warnings}
        else:
            outcome, photograph_id = {}, self._file_photograph(db, file, patient_id, photograph_id, warnings)
        self._next_turn += jobs.enqueue_unless_analysed(db, photograph_id, turn=self._next_turn)
        self._photograph_ids[file.index] = photograph_id
        for sha256 in {file.sha256, file.content_sha256}:
            self._file_versions[sha256] = _read_file_version(db, sha256)
        return outcome | {"photograph_id": photograph_id}

    def _file_photograph(
        self,
        db: Connection,
        file: PlannedFile,
        patient_id: int | None,
        photograph_id: int | None,
        warnings: str | None,
    ) -> int:
        assert file.day is not None
        actor = self._actor
        columns = {"origin": file.origin, "caution": warnings, "stated_eye": file.eye and file.eye.value}
        if file.accession_number:
            columns["accession_number"] = file.accession_number
        if photograph_id:
            filing.refile_photograph(actor, db, photograph_id, patient_id, file.day)
            db.execute(photographs.update().where(photographs.c.id == photograph_id).values(columns))
            db.execute(arrival_labels.delete().filter_by(photograph_id=photograph_id))
        else:
            visit_id = visits.get_or_create_visit_id(db, patient_id, file.day)
            name = text.sanitise_text(sources.get_base_name(file.name))
            insert = photographs.insert().values(
                visit_id=visit_id, sha256=file.sha256, file=name, received_by=actor.name, **columns
            )
            photograph_id = db.execute(insert.returning(photographs.c.id)).scalar_one()
            ids = {"patient_id": patient_id, "visit_id": visit_id, "photograph_id": photograph_id}
            actor.record_event(db, Action.ADDED, "photograph", **ids)
        if file.path_name or file.held_by:
            db.execute(
                arrival_labels.insert().values(
                    photograph_id=photograph_id, path_name=file.path_name, held_code=file.held_by
                )
            )
        return photograph_id


def _read_id_version(db: Connection, code: str) -> IdVersion:
    return registry.compute_id_version(patients.find_by_code(db, code), id_conflicts.find_by_code(db, code))


def _read_file_version(db: Connection, sha256: str) -> FileVersion:
    query = (
        select(photographs.c.id, schema.visits.c.patient_id, schema.visits.c.date)
        .join(schema.visits, schema.visits.c.id == photographs.c.visit_id)
        .where(photographs.c.sha256 == sha256)
    )
    return tuple((row.id, row.patient_id, row.date) for row in db.execute(query.order_by(photographs.c.id)))
