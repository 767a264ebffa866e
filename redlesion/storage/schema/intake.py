"""Photographs, their import batches, and conflicts over patient ids."""

from sqlalchemy import (
    Boolean,
    Column,
    Date,
    Text,
)

from redlesion.storage.schema.columns import (
    UtcDateTime,
    define_foreign_key,
    define_required_column,
    define_table,
    get_utc_now,
)

photographs = define_table(
    "photographs",
    define_foreign_key("visit_id", "visits", nullable=False, index=True),
    define_required_column("sha256", Text, index=True),
    define_required_column("file", Text),
    Column("origin", Text),  # a digest of the content and the patient id that it arrived under
    Column("stated_eye", Text),
    Column("caution", Text),  # warnings from its import
    Column("failure", Text),  # why it could not be analysed
    define_required_column("received_at", UtcDateTime, default=get_utc_now),
    define_required_column("received_by", Text),
    Column("accession_number", Text),  # from its DICOM tags
)

batches = define_table(
    "batches",
    define_required_column("created_at", UtcDateTime, default=get_utc_now),
    define_required_column("created_by", Text, index=True),
    define_required_column("kind", Text),
    Column("pattern", Text),  # the path pattern that was applied
)

# One row per imported file. A rejected file has a reason and no photograph.
# A duplicate's reason lists what its label did not change.
entries = define_table(
    "entries",
    define_foreign_key("batch_id", "batches", nullable=False, index=True),
    define_foreign_key("photograph_id", "photographs", index=True),
    define_foreign_key("patient_id", "patients", index=True),  # only without a photograph, which may be moved
    define_required_column("file", Text),
    define_required_column("duplicate", Boolean, default=False),
    Column("reason", Text),
)

# A digest of each erased photograph's digest: it identifies the file and reveals nothing else.
erased = define_table("erased", define_required_column("mark", Text, index=True))

# A digest of the path, size, time and label of each file imported from a watched directory.
watched = define_table("watched", define_required_column("mark", Text, index=True))

# Details that arrived with a patient id and contradict its holder. Open while `resolution` is null.
id_conflicts = define_table(
    "id_conflicts",
    define_foreign_key("patient_id", "patients", index=True),
    define_required_column("folded_code", Text, index=True),
    *(define_required_column(name, Text) for name in ("code", "name", "issuer", "address", "doctor")),
    Column("birth_date", Date),
    Column("sex", Text),
    define_required_column("source", Text),
    define_required_column("created_at", UtcDateTime, default=get_utc_now),
    Column("resolution", Text),
)

# The name in a photograph's path, and the folded id whose conflict kept it unassigned.
arrival_labels = define_table(
    "arrival_labels",
    define_foreign_key("photograph_id", "photographs", nullable=False, unique=True),
    define_required_column("path_name", Text),
    Column("held_code", Text),
)
