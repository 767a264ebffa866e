"""The first tables."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "accounts",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("full_name", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("active", sa.Boolean(), nullable=False),
        sa.Column("password_hash", sa.Text()),
        sa.Column("oidc_subject", sa.Text()),
        sa.Column("oidc_issuer", sa.Text()),
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_accounts"),
        sa.UniqueConstraint("name", name="uq_accounts_name"),
        sa.UniqueConstraint("oidc_subject", name="uq_accounts_oidc_subject"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "attempts",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("name_digest", sa.Text(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("last_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_attempts"),
        sa.UniqueConstraint("name_digest", name="uq_attempts_name_digest"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_attempts_last_at", "attempts", ["last_at"])
    op.create_table(
        "audit",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.Column("who", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("patient_id", sa.Integer()),
        sa.Column("visit_id", sa.Integer()),
        sa.Column("photograph_id", sa.Integer()),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_audit"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_audit_action", "audit", ["action"])
    op.create_index("ix_audit_patient_id", "audit", ["patient_id"])
    op.create_index("ix_audit_visit_id", "audit", ["visit_id"])
    op.create_index("ix_audit_who", "audit", ["who"])
    op.create_table(
        "batches",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_batches"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_batches_created_by", "batches", ["created_by"])
    op.create_table(
        "erased",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("mark", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_erased"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_erased_mark", "erased", ["mark"])
    op.create_table(
        "patients",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("code", sa.Text(), nullable=False),
        sa.Column("folded_code", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("birth_date", sa.Date()),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_patients"),
        sa.UniqueConstraint("folded_code", name="uq_patients_folded_code"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "preferences",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_preferences"),
    )
    op.create_table(
        "patient_words",
        sa.Column("word", sa.Text().with_variant(sa.Text(collation="C"), "postgresql"), nullable=False),
        sa.Column("owner_id", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["owner_id"], ["patients.id"], name="fk_patient_words_owner_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("word", "owner_id", name="pk_patient_words"),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_patient_words_owner_id_word", "patient_words", ["owner_id", "word"])
    op.create_table(
        "visits",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("patient_id", sa.Integer()),
        sa.Column("date", sa.Date(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("opened_by", sa.Text()),
        sa.Column("opened_at", sa.DateTime()),
        sa.Column("urgency", sa.Integer(), nullable=False),
        sa.Column("review", sa.Text(), nullable=False),
        sa.Column("photographs", sa.Integer(), nullable=False),
        sa.Column("grade", sa.Integer()),
        sa.Column("right_grade", sa.Integer()),
        sa.Column("left_grade", sa.Integer()),
        sa.Column("refer", sa.Boolean(), nullable=False),
        sa.Column("disease_seen", sa.Boolean(), nullable=False),
        sa.Column("ungradable", sa.Boolean(), nullable=False),
        sa.Column("incomplete", sa.Boolean(), nullable=False),
        sa.Column("waiting", sa.Boolean(), nullable=False),
        sa.Column("first_reader", sa.Text()),
        sa.Column("second_reader", sa.Text()),
        sa.Column("recall_on", sa.Date()),
        sa.Column("recall_fixed", sa.Boolean(), nullable=False),
        sa.Column("due_on", sa.Date()),
        sa.ForeignKeyConstraint(
            ["patient_id"], ["patients.id"], name="fk_visits_patient_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_visits"),
        sa.UniqueConstraint("patient_id", "date", name="uq_visits_patient_id_date"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_visits_date", "visits", ["date"])
    op.create_index("ix_visits_patient_id_urgency_date_id", "visits", ["patient_id", "urgency", "date", "id"])
    op.create_index("ix_visits_refer_urgency_date_id", "visits", ["refer", "urgency", "date", "id"])
    op.create_index("ix_visits_review_urgency_date_id", "visits", ["review", "urgency", "date", "id"])
    op.create_index("ix_visits_ungradable_urgency_date_id", "visits", ["ungradable", "urgency", "date", "id"])
    op.create_index("ix_visits_urgency_date_id", "visits", ["urgency", "date", "id"])
    op.create_index("ix_visits_urgency_due_on_id", "visits", ["urgency", "due_on", "id"])
    op.create_table(
        "photographs",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("visit_id", sa.Integer(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("file", sa.Text(), nullable=False),
        sa.Column("origin", sa.Text()),
        sa.Column("stated_eye", sa.Text()),
        sa.Column("caution", sa.Text()),
        sa.Column("failure", sa.Text()),
        sa.Column("second_wanted", sa.Boolean(), nullable=False),
        sa.Column("received_at", sa.DateTime(), nullable=False),
        sa.Column("received_by", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["visit_id"], ["visits.id"], name="fk_photographs_visit_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_photographs"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_photographs_sha256", "photographs", ["sha256"])
    op.create_index("ix_photographs_visit_id", "photographs", ["visit_id"])
    op.create_table(
        "visit_words",
        sa.Column("word", sa.Text().with_variant(sa.Text(collation="C"), "postgresql"), nullable=False),
        sa.Column("owner_id", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["owner_id"], ["visits.id"], name="fk_visit_words_owner_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("word", "owner_id", name="pk_visit_words"),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_visit_words_owner_id_word", "visit_words", ["owner_id", "word"])
    op.create_table(
        "entries",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("batch_id", sa.Integer(), nullable=False),
        sa.Column("photograph_id", sa.Integer()),
        sa.Column("patient_id", sa.Integer()),
        sa.Column("file", sa.Text(), nullable=False),
        sa.Column("duplicate", sa.Boolean(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.ForeignKeyConstraint(["batch_id"], ["batches.id"], name="fk_entries_batch_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(
            ["patient_id"], ["patients.id"], name="fk_entries_patient_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["photograph_id"], ["photographs.id"], name="fk_entries_photograph_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_entries"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_entries_batch_id", "entries", ["batch_id"])
    op.create_index("ix_entries_patient_id", "entries", ["patient_id"])
    op.create_index("ix_entries_photograph_id", "entries", ["photograph_id"])
    op.create_table(
        "jobs",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("photograph_id", sa.Integer(), nullable=False),
        sa.Column("turn", sa.Integer(), nullable=False),
        sa.Column("worker", sa.Text()),
        sa.Column("leased_until", sa.DateTime()),
        sa.ForeignKeyConstraint(
            ["photograph_id"], ["photographs.id"], name="fk_jobs_photograph_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_jobs"),
        sa.UniqueConstraint("photograph_id", name="uq_jobs_photograph_id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_jobs_turn", "jobs", ["turn"])
    op.create_index("ix_jobs_worker", "jobs", ["worker"])
    op.create_table(
        "results",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("photograph_id", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("grade", sa.Integer()),
        sa.Column("disease_seen", sa.Boolean(), nullable=False),
        sa.Column("record", sa.JSON(), nullable=False),
        sa.Column("lesions", sa.LargeBinary(), nullable=False),
        sa.Column("candidates", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["photograph_id"], ["photographs.id"], name="fk_results_photograph_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_results"),
        sa.UniqueConstraint("photograph_id", "model", name="uq_results_photograph_id_model"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "readings",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("photograph_id", sa.Integer(), nullable=False),
        sa.Column("result_id", sa.Integer()),
        sa.Column("signed_at", sa.DateTime(), nullable=False),
        sa.Column("reader", sa.Text(), nullable=False),
        sa.Column("reader_name", sa.Text(), nullable=False),
        sa.Column("round", sa.Integer(), nullable=False),
        sa.Column("grade", sa.Integer()),
        sa.Column("macular_risk", sa.Integer()),
        sa.Column("refer", sa.Boolean(), nullable=False),
        sa.Column("disease_seen", sa.Boolean(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("note", sa.Text(), nullable=False),
        sa.Column("recall_on", sa.Date()),
        sa.Column("settings", sa.JSON(none_as_null=True)),
        sa.Column("lesions", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["photograph_id"], ["photographs.id"], name="fk_readings_photograph_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["result_id"], ["results.id"], name="fk_readings_result_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_readings"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_readings_photograph_id", "readings", ["photograph_id"])
    op.create_index("ix_readings_result_id", "readings", ["result_id"])
    preferences = sa.table("preferences", sa.column("name", sa.Text), sa.column("value", sa.JSON))
    op.bulk_insert(preferences, [{"name": "secret", "value": secrets.token_hex(32)}])
    _forbid(("audit", "UPDATE"), ("audit", "DELETE"), ("results", "UPDATE"), ("readings", "UPDATE"))


def _forbid(*changes: tuple[str, str]) -> None:
    """SQLite drops a table's triggers when a batch operation copies it: make them again after one."""
    refusal = "'these records are only added to'"
    if op.get_bind().dialect.name == "sqlite":
        action = f"BEGIN SELECT RAISE(ABORT, {refusal}); END"
    else:
        body = f"BEGIN RAISE EXCEPTION {refusal}; END"
        op.execute(f"CREATE FUNCTION refuse_change() RETURNS trigger AS $$ {body} $$ LANGUAGE plpgsql")
        action = "EXECUTE FUNCTION refuse_change()"
        changes += (("audit", "TRUNCATE"),)
    for table, change in changes:
        op.execute(f"CREATE TRIGGER {table}_no_{change.lower()} BEFORE {change} ON {table} {action}")
