"""Import files that are given as bytes, with nobody to confirm the plan."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from functools import partial

from sqlalchemy import func, select

from redlesion.imaging import sources
from redlesion.services import patients
from redlesion.services.access import Actor
from redlesion.services.intake import execution
from redlesion.services.intake.batches import BatchKind
from redlesion.services.intake.labelling import PathLabels
from redlesion.services.intake.labels import Label
from redlesion.services.intake.plan import FileAction
from redlesion.services.intake.request import DatePolicy, ImportRequest
from redlesion.services.intake.scanning import FileSet
from redlesion.storage.accounts import Role
from redlesion.storage.schema import entries


@dataclass(frozen=True)
class Receipt:
    """The outcome of one received object.

    Attributes:
        batch_id: The batch that it was added to.
        photograph_ids: One per stored photograph. Empty if it was rejected, or was erased earlier.
        reason: Why it, or one of its frames, was rejected.
        duplicate: It was on record already.
        unassigned: It was stored without a patient.
    """

    batch_id: int
    photograph_ids: tuple[int, ...] = ()
    reason: str | None = None
    duplicate: bool = False
    unassigned: bool = False


def receive_file(actor: Actor, name: str, data: bytes, batch_id: int | None = None) -> Receipt:
    """File one object by its DICOM tags. On return it is durable, and its analysis is queued.

    Args:
        actor: At least a photographer.
        name: The file name to record.
        data: The file's bytes. With no date in its tags, it is dated today.
        batch_id: A batch to add to, such as the previous receipt's. By default a new one is created.

    Raises:
        StoreError: If the disk or the database fails.
    """
    batch_id = batch_id or execution.create_batch(actor, BatchKind.RECEIVER)
    in_batch = entries.c.batch_id == batch_id
    with actor.read(Role.PHOTOGRAPHER) as db:
        last_entry_id = db.scalar(select(func.max(entries.c.id)).where(in_batch)) or 0
    items = [
        item
        for item in sources.iterate_items([(name, data)])
        if not (item.data and patients.was_erased(actor.store, item.data))
    ]
    request = ImportRequest(FileSet(lambda: items), dates=DatePolicy(default=date.today()))
    files = [file for plan in execution.run_unattended(actor, request, batch_id) for file in plan.files]
    with actor.read(Role.PHOTOGRAPHER) as db:
        rows = db.execute(select(entries).where(in_batch, entries.c.id > last_entry_id)).all()
    return Receipt(
        batch_id,
        tuple(row.photograph_id for row in rows if row.photograph_id),
        next((row.reason for row in rows if not row.photograph_id), None),
        any(row.duplicate for row in rows),
        any(file.action is not FileAction.REJECT and not file.patient for file in files),
    )


def import_files(actor: Actor, files: Iterable[tuple[sources.Source, Label]]) -> int:
    """Store and queue each file, directory or ZIP archive under its label. Return the batch id.

    A file with no date is dated today. One that is not an image is rejected by its analysis.
    """
    batch_id = execution.create_batch(actor, BatchKind.UPLOAD)
    file_count = 0
    for source, label in files:
        file_set = FileSet(partial(sources.iterate_items, [source]), check_format=False)
        paths = {file.name: sources.get_base_name(file.name) for file in file_set.files}
        request = ImportRequest(
            file_set,
            labels=PathLabels(paths),
            stated=dict.fromkeys(range(len(file_set.files)), label),
            dates=DatePolicy(default=date.today()),
        )
        execution.run_unattended(actor, request, batch_id, first_turn=file_count)
        file_count += len(file_set.files)
    return batch_id
