"""A patient's issuer, sex, address and doctor; birth dates as one word; patterns; watched files."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    with op.batch_alter_table("patients", table_kwargs={"sqlite_autoincrement": True}) as patients:
        last_id = _last_id()
        for name in ("issuer", "address", "doctor"):
            patients.add_column(sa.Column(name, sa.Text(), nullable=False, server_default=""))
        patients.add_column(sa.Column("sex", sa.Text()))
        patients.drop_constraint("uq_patients_folded_code", type_="unique")
        patients.create_unique_constraint("uq_patients_folded_code_issuer", ["folded_code", "issuer"])
    if last_id:  # the copy of the table has forgotten the ids of erased patients
        op.execute("DELETE FROM sqlite_sequence WHERE name = 'patients'")
        op.execute(f"INSERT INTO sqlite_sequence (name, seq) VALUES ('patients', {last_id:d})")

    born = "replace(CAST(birth_date AS TEXT), '-', '')"
    for words, owner, source in (
        ("patient_words", "patients.id", "patients"),
        ("visit_words", "visits.id", "visits JOIN patients ON patients.id = patient_id"),
    ):
        op.execute(
            f"INSERT INTO {words} (word, owner_id) SELECT {born}, {owner} FROM {source} "
            "WHERE birth_date IS NOT NULL ON CONFLICT DO NOTHING"
        )

    op.add_column("batches", sa.Column("pattern", sa.Text()))
    op.create_table(
        "watched",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("mark", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_watched"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_watched_mark", "watched", ["mark"])


def _last_id() -> int | None:
    db = op.get_bind()
    query = sa.text("SELECT seq FROM sqlite_sequence WHERE name = 'patients'")
    return db.scalar(query) if db.dialect.name == "sqlite" else None
