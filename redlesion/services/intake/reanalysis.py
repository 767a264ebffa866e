"""Analyse the stored photographs again with a newer model."""

from sqlalchemy import exists, literal, select

from redlesion.services.access import Actor
from redlesion.services.intake import batches
from redlesion.services.jobs import jobs
from redlesion.storage.accounts import Role
from redlesion.storage.audit import Action
from redlesion.storage.schema import entries, photographs, results


def enqueue_reanalysis(actor: Actor, model: str) -> int:
    """Queue each photograph without a result from `model`, behind all new work. Return the batch's id."""
    with actor.write(Role.ADMINISTRATOR) as db:
        batch_id = batches.add_batch(actor, db, batches.BatchKind.REANALYSIS)
        lacks_result = ~exists().where(results.c.photograph_id == photographs.c.id, results.c.model == model)
        entry_rows = select(literal(batch_id), photographs.c.id, photographs.c.file).where(lacks_result)
        db.execute(entries.insert().from_select(["batch_id", "photograph_id", "file"], entry_rows))
        jobs.enqueue_last(db, lacks_result)
        actor.record_event(db, Action.CONFIGURED, f"re-analysis with {model}")
        return batch_id
