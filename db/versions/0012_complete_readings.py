"""Store in each reading everything that its report prints, and add the coded diseases.

Existing readings take the absent eyes and filing warnings that their reports print today. An outcome
table is brought within the new limits. Every visit is queued, so that its summary is rebuilt.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

_UNNAMED_DISEASE = "does not look healthy"
_OUTCOME_MAX_MONTHS = {  # from the least to the most urgent
    "routine_recall": 36,
    "early_recall": 24,
    "retake": 6,
    "refer": 6,
    "refer_urgently": 1,
    "same_day": 0,
}
_ROW_MAX_MONTHS = {
    "moderate": 12,
    "mild": 24,
    "severe": 3,
    "proliferative": 1,
    "macula_at_risk": 3,
    "laser_stable": 12,
    "laser_active": 3,
}
_REFERRAL_ROWS = ("severe", "macula_at_risk", "other_disease", "laser_active")


def upgrade() -> None:
    _add_columns()
    with _allow_updates("readings"):
        _fill_readings()
    with _allow_updates("findings"):
        op.execute(f"UPDATE findings SET flag = 1 WHERE other_disease = '{_UNNAMED_DISEASE}'")
        op.execute("UPDATE findings SET disease_note = other_disease WHERE flag = 0 AND other_disease != ''")
    with _allow_updates("read_photographs"):
        _fill_filing_warnings()
    op.execute(
        "UPDATE visits SET referral_disclosed = true WHERE id IN (SELECT visit_id FROM referral_steps) "
        "OR id IN (SELECT visit_id FROM letters WHERE kind = 'referral' AND NOT unsent)"
    )
    _convert_drafts()
    _limit_outcome_table()
    op.execute("DELETE FROM untracked")
    op.execute("INSERT INTO untracked (visit_id) SELECT id FROM visits ORDER BY id")


def _add_columns() -> None:
    for table, name, column_type, default in (
        ("visits", "referral_disclosed", sa.Boolean, sa.false()),
        ("visits", "ungradable_eyes", sa.Text, ""),
        ("visits", "borderline", sa.Boolean, sa.false()),
        ("visits", "machine_normal", sa.Boolean, sa.false()),
        ("readings", "blinded", sa.Boolean, sa.false()),
        ("readings", "absent_eyes", sa.JSON, "[]"),
        ("findings", "disease_codes", sa.JSON, "[]"),
        ("findings", "disease_note", sa.Text, ""),
        ("findings", "flag", sa.Integer, "0"),
        ("read_photographs", "emergency", sa.Boolean, sa.false()),
        ("read_photographs", "filed_elsewhere", sa.Boolean, sa.false()),
        ("absent_eyes", "absent", sa.Boolean, sa.true()),
    ):
        op.add_column(table, sa.Column(name, column_type, nullable=False, server_default=default))
    op.add_column("readings", sa.Column("clinical_context", sa.JSON))
    op.add_column("read_photographs", sa.Column("caution", sa.Text))
    with op.batch_alter_table("absent_eyes", table_kwargs={"sqlite_autoincrement": True}) as batch:
        batch.drop_constraint("uq_absent_eyes_patient_id_eye", type_="unique")
        batch.create_unique_constraint("uq_absent_eyes_patient_id_eye_since", ["patient_id", "eye", "since"])


def _reflect_table(name: str) -> sa.Table:
    return sa.Table(name, sa.MetaData(), autoload_with=op.get_bind(), resolve_fks=False)


@contextmanager
def _allow_updates(table: str) -> Iterator[None]:
    """Drop the append-only trigger of `table`, then create it again over the new columns too."""
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    op.execute(f"DROP TRIGGER {table}_no_update" + ("" if is_sqlite else f" ON {table}"))
    yield
    columns = ", ".join(column.name for column in _reflect_table(table).c if column.name != "visit_id")
    action = "EXECUTE FUNCTION refuse_change()"
    if is_sqlite:
        action = "BEGIN SELECT RAISE(ABORT, 'these records are only added to'); END"
    op.execute(f"CREATE TRIGGER {table}_no_update BEFORE UPDATE OF {columns} ON {table} {action}")


def _fill_readings() -> None:
    db = op.get_bind()
    readings, visits, absences = map(_reflect_table, ("readings", "visits", "absent_eyes"))
    applies = (absences.c.patient_id == visits.c.patient_id) & (absences.c.since <= visits.c.date)
    absent_eyes = defaultdict(list)
    for visit_id, eye in db.execute(sa.select(visits.c.id, absences.c.eye).join(absences, applies)).all():
        absent_eyes[visit_id].append(eye)
    for visit_id, eyes in absent_eyes.items():
        db.execute(readings.update().filter_by(visit_id=visit_id).values(absent_eyes=sorted(eyes)))

    # An urgent first reading was never hidden from its second reader.
    urgent_ids = set(
        db.scalars(sa.select(readings.c.id).where(readings.c.outcome.in_(["refer_urgently", "same_day"])))
    )
    for reading_id, answers in db.execute(
        sa.select(readings.c.id, readings.c.answers).filter_by(round=2)
    ).all():
        if urgent_ids.isdisjoint(answers):
            db.execute(readings.update().filter_by(id=reading_id).values(blinded=True))


def _fill_filing_warnings() -> None:
    op.execute(
        "UPDATE read_photographs SET caution = (SELECT caution FROM photographs WHERE id = photograph_id) "
        "WHERE photograph_id IN (SELECT id FROM photographs WHERE caution IS NOT NULL)"
    )
    op.execute(
        "UPDATE read_photographs SET filed_elsewhere = true WHERE photograph_id IN ("
        "SELECT p.id FROM photographs p JOIN visits v ON v.id = p.visit_id WHERE EXISTS ("
        "SELECT 1 FROM photographs q JOIN visits w ON w.id = q.visit_id "
        "WHERE q.sha256 = p.sha256 AND w.patient_id != v.patient_id))"
    )


def _convert_drafts() -> None:
    db, drafts = op.get_bind(), _reflect_table("drafts")
    for draft_id, content in db.execute(sa.select(drafts.c.id, drafts.c.content)).all():
        converted = content | {"eyes": [_convert_eye_draft(eye) for eye in content["eyes"]]}
        db.execute(drafts.update().filter_by(id=draft_id).values(content=converted))


def _convert_eye_draft(record: dict[str, Any]) -> dict[str, Any]:
    """`other_disease` was None to follow the machine's warning, and "" to dismiss it."""
    text = record["other_disease"]
    return {key: value for key, value in record.items() if key != "other_disease"} | {
        "diseases": [],
        "disease_note": "" if text in (None, _UNNAMED_DISEASE) else text,
        "flag_dismissed": text == "",
        "proliferative_confirmed": False,
    }


def _limit_outcome_table() -> None:
    db, preferences = op.get_bind(), _reflect_table("preferences")
    if not (rules := db.scalar(sa.select(preferences.c.value).filter_by(name="outcomes"))):
        return
    for row, rule in rules.items():
        if row in _REFERRAL_ROWS and rule["outcome"] in ("routine_recall", "early_recall", "retake"):
            rule["outcome"] = "refer"
        max_months = min(_ROW_MAX_MONTHS.get(row, 36), _OUTCOME_MAX_MONTHS[rule["outcome"]])
        if 30 * rule["months"] + rule["days"] > 30 * max_months:
            rule.update(months=max_months, days=0)
    db.execute(preferences.update().filter_by(name="outcomes").values(value=rules))
