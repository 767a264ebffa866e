"""Conflicts over patient ids, and the names found in photographs' paths."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.create_table(
        "id_conflicts",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("patient_id", sa.Integer(), nullable=True),
        *(
            sa.Column(name, sa.Text(), nullable=False)
            for name in ("folded_code", "code", "name", "issuer", "address", "doctor")
        ),
        sa.Column("birth_date", sa.Date(), nullable=True),
        sa.Column("sex", sa.Text(), nullable=True),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("resolution", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["patient_id"], ["patients.id"], name="fk_id_conflicts_patient_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_id_conflicts"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_id_conflicts_patient_id", "id_conflicts", ["patient_id"])
    op.create_index("ix_id_conflicts_folded_code", "id_conflicts", ["folded_code"])
    op.create_table(
        "arrival_labels",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("photograph_id", sa.Integer(), nullable=False),
        sa.Column("path_name", sa.Text(), nullable=False),
        sa.Column("held_code", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["photograph_id"], ["photographs.id"], name="fk_arrival_labels_photograph_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_arrival_labels"),
        sa.UniqueConstraint("photograph_id", name="uq_arrival_labels_photograph_id"),
        sqlite_autoincrement=True,
    )
