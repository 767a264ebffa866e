"""The latest measurement of a labelled directory. It is stored in the database, so backups include it."""

import io
from collections.abc import Collection, Sequence

from sqlalchemy import ColumnElement, select

from redlesion.domain.lesions import Candidates
from redlesion.grading.measured import MeasuredDirectory, MeasuredFile
from redlesion.grading.tradeoffs import Tradeoffs
from redlesion.services.access import Actor
from redlesion.storage.accounts import Role
from redlesion.storage.audit import Action
from redlesion.storage.schema import measured_files, measurements


def save_measurement(
    actor: Actor, summary: MeasuredDirectory, curves: Tradeoffs, files: Sequence[MeasuredFile]
) -> None:
    """Replace the stored measurement."""
    curves.save(packed := io.BytesIO())
    rows = [
        {
            "key": file.key,
            "masked": bool(file.truths),
            "record": file.to_record(),
            "candidates": file.analysis.candidates.to_bytes(),
        }
        for file in files
    ]
    insert = measurements.insert().values(curves=packed.getvalue(), record=summary.to_record())
    with actor.write(Role.ADMINISTRATOR) as db:
        db.execute(measurements.delete())
        measurement_id = db.execute(insert.returning(measurements.c.id)).scalar_one()
        db.execute(measured_files.insert().values(measurement_id=measurement_id), rows)
        actor.record_event(db, Action.CONFIGURED, f"labelled folder measured: {len(files):,} photographs")


def get_latest_measurement(actor: Actor) -> tuple[Tradeoffs, MeasuredDirectory | None] | None:
    """Return the curves and their summary, condition is None for a measurement migrated from format 0001."""
    with actor.read(Role.GRADER) as db:
        row = db.execute(select(measurements)).first()
    if row is None:
        return None
    return Tradeoffs.load(io.BytesIO(row.curves)), row.record and MeasuredDirectory.from_record(row.record)


def get_files(actor: Actor, keys: Collection[str]) -> dict[str, MeasuredFile]:
    return _query_files(actor, measured_files.c.key.in_(keys))


def get_masked_files(actor: Actor) -> dict[str, MeasuredFile]:
    return _query_files(actor, measured_files.c.masked)


def _query_files(actor: Actor, condition: ColumnElement[bool]) -> dict[str, MeasuredFile]:
    with actor.read(Role.GRADER) as db:
        rows = db.execute(select(measured_files).where(condition).order_by(measured_files.c.id)).all()
    return {
        row.key: MeasuredFile.from_record(row.key, row.record, Candidates.from_bytes(row.candidates))
        for row in rows
    }
