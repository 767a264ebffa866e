"""Referrals, patients' statuses, letters, and the running sums behind the Overview."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    _table(
        "referral_steps",
        _link("visit_id", "visits"),
        _required("state", sa.Text),
        _required("date", sa.Date),
        _required("note", sa.Text),
        sa.Column("recall_on", sa.Date),
        sa.Column("outcome", sa.Text),
        sa.Column("seen_by", sa.Date),
        _required("recorded_at", sa.DateTime),
        _required("recorded_by", sa.Text),
        indexes=["visit_id"],
    )
    _table(
        "referrals",
        _link("visit_id", "visits"),
        _required("outcome", sa.Text),
        _required("seen_by", sa.Date),
        _required("state", sa.Text),
        _required("open", sa.Boolean),
        indexes=["visit_id", "open seen_by visit_id", "state open seen_by visit_id"],
    )
    _table(
        "patient_statuses",
        _link("patient_id", "patients"),
        _required("status", sa.Text),
        _required("date", sa.Date),
        _required("recorded_at", sa.DateTime),
        _required("recorded_by", sa.Text),
        indexes=["patient_id"],
    )
    _table(
        "printings",
        _required("printed_at", sa.DateTime),
        _required("printed_by", sa.Text),
        _required("letters", sa.Integer),
        indexes=[],
    )
    _table(
        "letters",
        _link("visit_id", "visits"),
        _required("kind", sa.Text),
        _required("gist", sa.Text),
        _required("unsent", sa.Boolean),
        _link("printing_id", "printings", nullable=True),
        sa.Column("content", sa.JSON(none_as_null=True)),
        indexes=["visit_id", "printing_id", "unsent id"],
    )
    _table(
        "tallied",
        _link("visit_id", "visits", nullable=True, ondelete="SET NULL"),
        _link("patient_id", "patients", nullable=True, ondelete="SET NULL"),
        _required("date", sa.Date),
        _required("counts", sa.JSON),
        indexes=["patient_id", "visit_id patient_id"],
    )
    op.create_table(
        "tallies",
        sa.Column("span", sa.Text, primary_key=True),
        sa.Column("start", sa.Date, primary_key=True),
        _required("counts", sa.JSON),
    )
    _table(
        "disagreements",
        _link("visit_id", "visits"),
        _required("reader", sa.Text),
        _required("date", sa.Date),
        indexes=["visit_id", "reader date visit_id"],
    )
    _table("untracked", _link("visit_id", "visits"), indexes=["visit_id"])
    op.create_index("ix_visits_due_on_id", "visits", ["due_on", "id"])

    # The program works out the referrals and sums of these visits when they are first asked for.
    op.execute("INSERT INTO untracked (visit_id) SELECT id FROM visits ORDER BY id")
    if last := op.get_bind().scalar(sa.text("SELECT max(id) FROM readings")):
        preferences = sa.table("preferences", sa.column("name", sa.Text), sa.column("value", sa.JSON))
        op.bulk_insert(preferences, [{"name": "last reading before letters", "value": last}])


def _table(name: str, *columns: sa.Column, indexes: list[str]) -> None:
    op.create_table(name, sa.Column("id", sa.Integer, primary_key=True), *columns, sqlite_autoincrement=True)
    for index in indexes:
        op.create_index(f"ix_{name}_{index.replace(' ', '_')}", name, index.split())


def _required(name: str, kind: type[sa.types.TypeEngine]) -> sa.Column:
    return sa.Column(name, kind, nullable=False)


def _link(name: str, table: str, *, nullable: bool = False, ondelete: str = "CASCADE") -> sa.Column:
    return sa.Column(name, sa.Integer, sa.ForeignKey(f"{table}.id", ondelete=ondelete), nullable=nullable)
