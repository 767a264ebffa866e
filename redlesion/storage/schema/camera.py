"""The clinic's cameras, their blemishes and their thresholds, and the latest measured directory."""

from sqlalchemy import JSON, Boolean, Column, Float, Index, Integer, LargeBinary, Text

from redlesion.storage.schema.columns import (
    UtcDateTime,
    define_foreign_key,
    define_required_column,
    define_table,
    get_utc_now,
)

cameras = define_table(
    "cameras",
    define_required_column("name", Text, default=""),
    define_required_column("make", Text),
    define_required_column("model", Text),
    define_required_column("serial", Text),
    define_required_column("width", Integer),
    define_required_column("height", Integer),
    define_required_column("aperture", Float),
    define_required_column("blemishes", JSON, default=list),
    define_required_column("unmapped", Integer, default=0, index=True),  # photographs since the map's update
    Column("cleaned_at", UtcDateTime),
    Column("parent_id", Integer),  # the camera with the same fingerprint that this one was split from
    Column("selector", JSON(none_as_null=True)),  # which of the parent's photographs are this camera's
    Index(None, "width", "height"),
)

# One row per photograph of a retina, in the order of analysis.
sightings = define_table(
    "sightings",
    define_foreign_key("photograph_id", "photographs", nullable=False, unique=True),
    define_foreign_key("camera_id", "cameras", nullable=False),
    define_required_column("points", LargeBinary),  # float32 pairs: the fovea, the disc, then the candidates
    define_required_column("stale", Boolean, default=False, index=True),  # it is queued for regrading
    Column("blemishes", JSON(none_as_null=True)),  # the regions that apply to it, if any
    Index(None, "camera_id", "id"),
)

thresholds = define_table(
    "thresholds",
    define_foreign_key("camera_id", "cameras", nullable=False, index=True),
    define_required_column("model", Text),
    define_required_column("value", Float),
    define_required_column("evidence", Text),
    define_required_column("adopted_at", UtcDateTime, default=get_utc_now),
    define_required_column("adopted_by", Text),
    Column("undone_at", UtcDateTime),
)

# Only the latest is kept.
measurements = define_table(
    "measurements", define_required_column("curves", LargeBinary), Column("record", JSON)
)

measured_files = define_table(
    "measured_files",
    define_foreign_key("measurement_id", "measurements", nullable=False, index=True),
    define_required_column("key", Text, unique=True),
    define_required_column("masked", Boolean),
    define_required_column("record", JSON),
    define_required_column("candidates", LargeBinary),
)
