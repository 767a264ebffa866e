"""Visits, the machine's results and the clinicians' readings."""

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Date,
    Index,
    Integer,
    LargeBinary,
    Text,
    UniqueConstraint,
)

from redlesion.storage.schema.columns import (
    UtcDateTime,
    define_foreign_key,
    define_required_column,
    define_table,
    define_word_index,
    get_utc_now,
)

_BY_URGENCY = ("urgency", "date", "id")

# A photograph with no patient gets its own visit, so that it appears on the worklist.
visits = define_table(
    "visits",
    define_foreign_key("patient_id", "patients"),
    define_required_column("date", Date),
    define_required_column("version", Integer, default=0),
    Column("opened_by", Text),
    Column("opened_at", UtcDateTime),
    define_required_column("second_wanted", Boolean, default=False),
    # Set once a signed referral has been visible to all users. The visit is then never blinded.
    define_required_column("referral_disclosed", Boolean, default=False),
    # The remaining columns are the summary, which is rewritten at each commit that changes the visit.
    # While `sealed`, the findings and any outcome that is not urgent are left blank.
    define_required_column("sealed", Boolean, default=False),
    define_required_column("urgency", Integer, default=0),
    define_required_column("review", Text, default="unsigned"),
    define_required_column("photographs", Integer, default=0),
    define_required_column("retina", Boolean, default=True),  # false if every photograph was rejected
    Column("grade", Integer),
    Column("right_grade", Integer),
    Column("left_grade", Integer),
    define_required_column("reasons", Text, default=""),  # joined by ";"
    define_required_column("ungradable", Boolean, default=False),
    define_required_column("ungradable_eyes", Text, default=""),  # joined by ";"
    define_required_column("borderline", Boolean, default=False),
    define_required_column("machine_normal", Boolean, default=False),
    define_required_column("incomplete", Boolean, default=True),
    define_required_column("waiting", Boolean, default=True),
    Column("outcome", Text),  # signed, or else proposed for the machine's result
    Column("due", Date),
    define_required_column("refer", Boolean, default=False),  # the outcome is a referral
    Column("signed_outcome", Text),
    Column("signed_due", Date),
    Column("reading_id", Integer),  # the latest current reading
    Column("first_reader", Text),  # excluded from the awaited reading
    Column("second_reader", Text),
    Column("due_on", Date),  # when the patient is next due, on their latest visit
    UniqueConstraint("patient_id", "date"),
    Index(None, "date"),
    Index(None, *_BY_URGENCY),
    *(Index(None, first, *_BY_URGENCY) for first in ("review", "refer", "ungradable", "patient_id")),
    Index(None, "urgency", "due_on", "id"),
    Index(None, "due_on", "id"),
)

visit_words = define_word_index("visit_words", "visits")

results = define_table(
    "results",
    define_foreign_key("photograph_id", "photographs", nullable=False, index=True),
    define_required_column("created_at", UtcDateTime, default=get_utc_now),
    define_required_column("model", Text),
    Column("grade", Integer),
    define_required_column("disease_seen", Boolean),
    define_required_column("record", JSON),
    define_required_column("lesions", LargeBinary),
    define_required_column("candidates", LargeBinary),
)

# One reader's decision on a whole visit.
readings = define_table(
    "readings",
    define_foreign_key("visit_id", "visits", nullable=False, index=True),
    define_required_column("signed_at", UtcDateTime, default=get_utc_now),
    define_required_column("reader", Text),
    define_required_column("reader_name", Text),
    define_required_column("round", Integer),
    define_required_column("correction", Boolean),
    define_required_column("disputes", Boolean),  # a second reading that disagrees with the first
    define_required_column("saw_machine", Boolean),
    define_required_column(
        "answers", JSON
    ),  # the ids of the readings that it replaces or, in the second round, checks
    define_required_column("covers", JSON),  # the eye of each photograph that was read, by its id
    define_required_column("visit_date", Date),
    Column("grade", Integer),  # the worse eye's
    define_required_column("outcome", Text),
    define_required_column("due", Date),
    define_required_column("proposed", Text),
    define_required_column("proposed_due", Date),
    define_required_column("reason", Text),
    define_required_column("note", Text),
    define_required_column("blinded", Boolean, default=False),
    define_required_column("absent_eyes", JSON, default=[]),
    Column("clinical_context", JSON(none_as_null=True)),
)

findings = define_table(
    "findings",
    define_foreign_key("reading_id", "readings", nullable=False, index=True),
    Column("eye", Text),
    Column("grade", Integer),
    Column("macular_risk", Integer),
    define_required_column("signs", JSON),
    Column("laser", Text),
    define_required_column("other_disease", Text),
    define_required_column("cannot_photograph", Boolean),
    define_required_column("shows_through", Boolean),
    define_required_column("disease_codes", JSON, default=[]),
    define_required_column("disease_note", Text, default=""),
    define_required_column("flag", Integer, default=0),
    define_required_column("reason", Text),
)

read_photographs = define_table(
    "read_photographs",
    define_foreign_key("reading_id", "readings", nullable=False, index=True),
    define_foreign_key("photograph_id", "photographs", nullable=False, index=True),
    define_foreign_key("result_id", "results", index=True),
    Column("grade", Integer),
    Column("macular_risk", Integer),
    define_required_column("reasons", Text),
    Column("settings", JSON(none_as_null=True)),
    Column("fovea", JSON(none_as_null=True)),
    define_required_column("lesions", LargeBinary),
    Column("doubtful", LargeBinary),
    define_required_column("emergency", Boolean, default=False),
    Column("caution", Text),
    define_required_column("filed_elsewhere", Boolean, default=False),
)

# The urgent outcome of the visit that a photograph was refiled from. It applies until the next reading.
refiled_urgent = define_table(
    "refiled_urgent",
    define_foreign_key("photograph_id", "photographs", nullable=False, index=True),
    define_required_column("outcome", Text),
)

# A reader's unsigned work on a visit.
drafts = define_table(
    "drafts",
    define_foreign_key("visit_id", "visits", nullable=False, index=True),
    define_required_column("reader", Text),
    define_required_column("content", JSON),
)

# Whether an eye is absent, from a date until the next entry.
absent_eyes = define_table(
    "absent_eyes",
    define_foreign_key("patient_id", "patients", nullable=False),
    define_required_column("eye", Text),
    define_required_column("since", Date),
    define_required_column("absent", Boolean, default=True),
    UniqueConstraint("patient_id", "eye", "since"),
)
