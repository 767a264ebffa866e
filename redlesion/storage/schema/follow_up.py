"""Referrals, patient statuses, letters, and the tables that are derived from them."""

from sqlalchemy import JSON, Boolean, Column, Date, ForeignKey, Index, Integer, Table, Text

from redlesion.storage.schema.columns import (
    UtcDateTime,
    define_foreign_key,
    define_required_column,
    define_table,
    get_utc_now,
    metadata,
)

# A referral outlives its visit, and is deleted only with its patient.
referrals = define_table(
    "referrals",
    define_foreign_key("patient_id", "patients", index=True),
    Column("visit_id", ForeignKey("visits.id", ondelete="SET NULL"), index=True),
    define_required_column("visit_date", Date),
    define_required_column("outcome", Text),
    define_required_column("seen_by", Date),
    Column("signed_outcome", Text),  # the referral that the readings now call for; NULL if none
    Column("signed_due", Date),
    # Derived from the steps, for indexing.
    define_required_column("state", Text),
    define_required_column("open", Boolean),
    Index(None, "open", "seen_by", "id"),
    Index(None, "state", "open", "seen_by", "id"),
)

# Append-only.
referral_steps = define_table(
    "referral_steps",
    define_foreign_key("referral_id", "referrals", nullable=False, index=True),
    Column("state", Text),  # NULL for a postponement
    define_required_column("date", Date),
    define_required_column("note", Text),  # the eye clinic's finding, if the patient was seen
    Column("recall_on", Date),  # set by a closing step
    define_required_column("hospital_care", Boolean),
    define_required_column("outcome", Text),  # the referral's plan after this step
    define_required_column("seen_by", Date),
    define_required_column("recorded_at", UtcDateTime, default=get_utc_now),
    define_required_column("recorded_by", Text),
)

# Append-only. The last row of a patient applies.
patient_statuses = define_table(
    "patient_statuses",
    define_foreign_key("patient_id", "patients", nullable=False, index=True),
    define_required_column("status", Text),
    define_required_column("date", Date),
    define_required_column("recorded_at", UtcDateTime, default=get_utc_now),
    define_required_column("recorded_by", Text),
)

# Derived: one row a patient, which indexes the result of `derive_care_summary`.
care_states = Table(
    "care_states",
    metadata,
    define_foreign_key("patient_id", "patients", primary_key=True),
    define_required_column("state", Text),
    Column("next_date", Date),
    Index(None, "state", "next_date", "patient_id"),
)

# Patients whom an upgrade found to need review. A row is deleted when someone has reviewed it.
care_alerts = define_table(
    "care_alerts",
    define_foreign_key("patient_id", "patients", nullable=False, index=True),
    define_required_column("message", Text),
)

printings = define_table(
    "printings",
    define_required_column("printed_at", UtcDateTime, default=get_utc_now),
    define_required_column("printed_by", Text),
    define_required_column("letters", Integer),
)

# Unsent rows are derived. The others are the record of what each recipient was told.
letters = define_table(
    "letters",
    define_foreign_key("visit_id", "visits", nullable=False, index=True),
    define_foreign_key("referral_id", "referrals", index=True),  # set for a referral letter
    define_required_column("kind", Text),
    define_required_column("statement", JSON),  # domain.letters.Statement
    define_required_column("unsent", Boolean),
    define_foreign_key("printing_id", "printings", index=True),  # NULL if told in another way
    Column("content", JSON(none_as_null=True)),  # as printed
    Index(None, "unsent", "id"),
)

# Each visit's or patient's contribution to `tallies`. An orphaned row stays until it is subtracted.
tallied = define_table(
    "tallied",
    Column("visit_id", ForeignKey("visits.id", ondelete="SET NULL")),
    Column("patient_id", ForeignKey("patients.id", ondelete="SET NULL"), index=True),
    define_required_column("date", Date),
    define_required_column("counts", JSON),
    Index(None, "visit_id", "patient_id"),
)

# The sums of `tallied` for each day, month and year.
tallies = Table(
    "tallies",
    metadata,
    Column("span", Text, primary_key=True),
    Column("start", Date, primary_key=True),
    define_required_column("counts", JSON),
)

# Derived: each reader whose grade or referral decision differs from the final reading.
disagreements = define_table(
    "disagreements",
    define_foreign_key("visit_id", "visits", nullable=False, index=True),
    define_required_column("reader", Text),
    define_required_column("date", Date),
    Index(None, "reader", "date", "visit_id"),
)

# Visits whose derived rows a migration has invalidated. They are refreshed when the store is opened.
untracked = define_table("untracked", define_foreign_key("visit_id", "visits", nullable=False, index=True))
