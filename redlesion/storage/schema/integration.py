"""The clinical context, and the outbox's deliveries."""

from sqlalchemy import JSON, Column, Index, Text, UniqueConstraint

from redlesion.storage.schema.columns import (
    UtcDateTime,
    define_foreign_key,
    define_required_column,
    define_table,
    get_utc_now,
)

# Append-only, one row for each change of a field. The last row of a name counts, also after a merge.
context_entries = define_table(
    "context_entries",
    define_foreign_key("visit_id", "visits", nullable=False, index=True),
    define_required_column("name", Text),  # a key of ClinicalContext.to_record
    Column("value", JSON(none_as_null=True)),
    define_required_column("recorded_at", UtcDateTime, default=get_utc_now),
    define_required_column("recorded_by", Text),
)

# The columns of the patient list that are not part of the patient's identity.
patient_attributes = define_table(
    "patient_attributes",
    define_foreign_key("patient_id", "patients", nullable=False),
    define_required_column("name", Text),
    define_required_column("value", Text),
    UniqueConstraint("patient_id", "name"),
)

# One row for each final version of a visit and each destination.
deliveries = define_table(
    "deliveries",
    define_foreign_key("visit_id", "visits", nullable=False, index=True),
    define_required_column("destination", Text),
    define_required_column("state", Text),
    define_required_column("content_key", Text),  # changes when the visit must be sent again
    define_required_column("patient_code", Text),  # the patient id under which the visit is sent
    define_required_column("photograph_ids", JSON),
    define_required_column("queued_at", UtcDateTime, default=get_utc_now),
    Column("sent_at", UtcDateTime),
    define_required_column("message", Text, default=""),  # the last error, or a remark on a success
    Index(None, "state", "id"),
)
