"""Add the clinical context, the patient list's other columns, accession numbers and deliveries."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def _create_child_table(name: str, parent: str, *items: sa.schema.SchemaItem) -> None:
    """Create a table whose rows are deleted with their `parent`, "visit" or "patient"."""
    op.create_table(
        name,
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column(f"{parent}_id", sa.Integer(), nullable=False),
        *items,
        sa.ForeignKeyConstraint(
            [f"{parent}_id"], [f"{parent}s.id"], name=f"fk_{name}_{parent}_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=f"pk_{name}"),
        sqlite_autoincrement=True,
    )


def upgrade() -> None:
    op.add_column("photographs", sa.Column("accession_number", sa.Text(), nullable=True))
    _create_child_table(
        "context_entries",
        "visit",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.JSON(), nullable=True),
        sa.Column("recorded_at", sa.DateTime(), nullable=False),
        sa.Column("recorded_by", sa.Text(), nullable=False),
    )
    op.create_index("ix_context_entries_visit_id", "context_entries", ["visit_id"])
    _create_child_table(
        "patient_attributes",
        "patient",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.UniqueConstraint("patient_id", "name", name="uq_patient_attributes_patient_id_name"),
    )
    _create_child_table(
        "deliveries",
        "visit",
        sa.Column("destination", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("content_key", sa.Text(), nullable=False),
        sa.Column("patient_code", sa.Text(), nullable=False),
        sa.Column("photograph_ids", sa.JSON(), nullable=False),
        sa.Column("queued_at", sa.DateTime(), nullable=False),
        sa.Column("sent_at", sa.DateTime(), nullable=True),
        sa.Column("message", sa.Text(), nullable=False),
    )
    op.create_index("ix_deliveries_visit_id", "deliveries", ["visit_id"])
    op.create_index("ix_deliveries_state_id", "deliveries", ["state", "id"])
