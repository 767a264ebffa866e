"""Cameras, their blemishes and thresholds. The measured curves move from a file into the database."""

from pathlib import Path

import sqlalchemy as sa
from alembic import context, op
from sqlalchemy.schema import SchemaItem

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    _table(
        "cameras",
        *_required(sa.Text(), "name", "make", "model", "serial"),
        *_required(sa.Integer(), "width", "height"),
        *_required(sa.Float(), "aperture"),
        *_required(sa.JSON(), "blemishes"),
        *_required(sa.Integer(), "unmapped"),
        sa.Column("cleaned_at", sa.DateTime()),
    )
    _table(
        "sightings",
        *_link("sightings", "photograph_id", "photographs"),
        *_link("sightings", "camera_id", "cameras"),
        *_required(sa.LargeBinary(), "points"),
        *_required(sa.Boolean(), "stale"),
        sa.UniqueConstraint("photograph_id", name="uq_sightings_photograph_id"),
    )
    _table(
        "thresholds",
        *_link("thresholds", "camera_id", "cameras"),
        *_required(sa.Text(), "model"),
        *_required(sa.Float(), "value"),
        *_required(sa.Text(), "evidence"),
        *_required(sa.DateTime(), "adopted_at"),
        *_required(sa.Text(), "adopted_by"),
        sa.Column("undone_at", sa.DateTime()),
    )
    measurements = _table(
        "measurements", *_required(sa.LargeBinary(), "curves"), sa.Column("record", sa.JSON())
    )
    _table(
        "measured_files",
        *_link("measured_files", "measurement_id", "measurements"),
        *_required(sa.Text(), "key"),
        *_required(sa.Boolean(), "masked"),
        *_required(sa.JSON(), "record"),
        *_required(sa.LargeBinary(), "candidates"),
        sa.UniqueConstraint("key", name="uq_measured_files_key"),
    )
    for table, *columns in (
        ("cameras", "unmapped"),
        ("cameras", "width", "height"),
        ("sightings", "stale"),
        ("sightings", "camera_id", "id"),
        ("thresholds", "camera_id"),
        ("measured_files", "measurement_id"),
    ):
        op.create_index("_".join(("ix", table, *columns)), table, columns)

    home = context.config.attributes.get("home")
    if home and (curves := Path(home, "tradeoffs.npz")).is_file():
        op.execute(measurements.insert().values(curves=curves.read_bytes()))


def _table(name: str, *items: SchemaItem) -> sa.Table:
    key = sa.Column("id", sa.Integer(), nullable=False), sa.PrimaryKeyConstraint("id", name=f"pk_{name}")
    return op.create_table(name, *key, *items, sqlite_autoincrement=True)


def _required(kind: sa.types.TypeEngine, *names: str) -> list[SchemaItem]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _link(table: str, name: str, target: str) -> list[SchemaItem]:
    key = sa.ForeignKeyConstraint([name], [f"{target}.id"], name=f"fk_{table}_{name}", ondelete="CASCADE")
    return [*_required(sa.Integer(), name), key]
