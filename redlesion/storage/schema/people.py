"""Patients and their search index."""

from sqlalchemy import (
    Column,
    Date,
    Integer,
    Text,
    UniqueConstraint,
)

from redlesion.storage.schema.columns import define_required_column, define_table, define_word_index

patients = define_table(
    "patients",
    define_required_column("code", Text),  # the clinic's own patient id
    define_required_column("folded_code", Text),
    define_required_column("name", Text),
    Column("birth_date", Date),
    define_required_column("version", Integer, default=1),
    define_required_column("issuer", Text, server_default=""),
    define_required_column("address", Text, server_default=""),
    define_required_column("doctor", Text, server_default=""),
    Column("sex", Text),
    UniqueConstraint("folded_code", "issuer"),
)

patient_words = define_word_index("patient_words", "patients")
