"""Split cameras, dismissed blemishes, and the blemishes that apply to each photograph.

Regrading that an earlier release left unfinished is put on the job queue.
"""

from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("cameras", sa.Column("parent_id", sa.Integer()))
    op.add_column("cameras", sa.Column("selector", sa.JSON(none_as_null=True)))
    op.add_column("sightings", sa.Column("blemishes", sa.JSON(none_as_null=True)))
    db, metadata = op.get_bind(), sa.MetaData()
    cameras, sightings, results, background_jobs = (
        sa.Table(name, metadata, autoload_with=db, resolve_fks=False)
        for name in ("cameras", "sightings", "results", "background_jobs")
    )

    for camera_id, blemishes in db.execute(sa.select(cameras.c.id, cameras.c.blemishes)).all():
        renamed = [
            {
                "region": each["place"],
                "frequency": each["share"],
                "cleaned": each["wiped"],
                "dismissed": False,
            }
            for each in blemishes
        ]
        db.execute(cameras.update().filter_by(id=camera_id).values(blemishes=renamed))

    latest_ids = sa.select(sa.func.max(results.c.id)).group_by(results.c.photograph_id)
    applied = sa.select(results.c.photograph_id, results.c.record["scene", "camera", "blemishes"])
    for photograph_id, blemishes in db.execute(applied.where(results.c.id.in_(latest_ids))).all():
        if blemishes:
            db.execute(sightings.update().filter_by(photograph_id=photograph_id).values(blemishes=blemishes))

    if db.scalar(sa.select(sa.exists().where(sightings.c.stale))):
        job = {"kind": "regrade", "payload": "{}", "attempts": 0, "version": 0}
        db.execute(background_jobs.insert(), job | {"run_at": datetime.now(UTC).replace(tzinfo=None)})
