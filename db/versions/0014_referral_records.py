"""Referrals become records with their own steps, letters store what they state, and patients get a state.

The previous format derived a referral from its visit, and could drop a patient from every list. Those
patients are written to `care_alerts` and to the log.
"""

import json
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, timedelta
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"

Record = dict[str, Any]

_REFERRAL_OUTCOMES = ("refer", "refer_urgently", "same_day")
_FINDING_COLUMNS = (
    "eye",
    "grade",
    "macular_risk",
    "signs",
    "laser",
    "other_disease",
    "cannot_photograph",
    "shows_through",
)
_CLOSED_STATES = ("seen", "declined", "cancelled")
_LAST_READING_BEFORE_LETTERS = "last reading before letters"
_SAME_TRANSACTION = timedelta(seconds=5)


class _Snapshot:
    """The rows of the previous format. Child rows are grouped by their parent's id, oldest first."""

    def __init__(self) -> None:
        self.patients = {row["id"]: row for row in _read_rows("patients")}
        self.visits = {row["id"]: row for row in _read_rows("visits")}
        self.printed_at = {row["id"]: row["printed_at"] for row in _read_rows("printings")}
        self.patient_visits = _group_rows(self.visits.values(), "patient_id")
        self.statuses = _group_rows(_read_rows("patient_statuses"), "patient_id")
        self.absent_eyes = _group_rows(_read_rows("absent_eyes"), "patient_id")
        self.steps = _group_rows(_read_rows("referral_steps"), "visit_id")
        self.readings = _group_rows(_read_rows("readings"), "visit_id")
        self.findings = _group_rows(_read_rows("findings"), "reading_id")
        self.photographs = _group_rows(_read_rows("photographs", "id", "visit_id"), "visit_id")
        self.letters = _group_rows((row for row in _read_rows("letters") if not row["unsent"]), "visit_id")

    def list_current_readings(self, visit_id: int, at: datetime | None = None) -> list[Record]:
        """Return the readings of the visit that were neither replaced nor lapsed at time `at`."""
        signed = [row for row in self.readings[visit_id] if at is None or row["signed_at"] <= at]
        replaced_ids = {earlier for row in signed if row["round"] != 2 for earlier in row["answers"]}
        photograph_ids = {str(row["id"]) for row in self.photographs[visit_id]}
        return [
            row for row in signed if row["id"] not in replaced_ids and photograph_ids & set(row["covers"])
        ]

    def describe_findings(self, readings: Iterable[Record]) -> list[str]:
        rows = (row for reading in readings for row in self.findings[reading["id"]])
        normalised = (row | {"signs": sorted(row["signs"])} for row in rows)
        return sorted({json.dumps([row[name] for name in _FINDING_COLUMNS]) for row in normalised})


def upgrade() -> None:
    old = _Snapshot()
    candidates = {visit_id: _build_referral(old, visit) for visit_id, visit in old.visits.items()}
    referrals = {visit_id: referral for visit_id, referral in candidates.items() if referral}
    alerts = [
        {"patient_id": visit["patient_id"], "message": f"Visit of {visit['date']}: {message}"}
        for visit in old.visits.values()
        if visit["patient_id"]
        for message in _find_faults(old, visit, referrals.get(visit["id"]))
    ]

    _create_tables()
    columns = set(_reflect_table("referrals").c.keys())
    _insert_rows("referrals", [{name: row[name] for name in columns - {"id"}} for row in referrals.values()])
    for row in _read_rows("referrals", "id", "visit_id"):
        referrals[row["visit_id"]]["id"] = row["id"]
    _insert_rows(
        "referral_steps",
        [step | {"referral_id": row["id"]} for row in referrals.values() for step in row["steps"]],
    )
    statuses = _reflect_table("patient_statuses")
    for status_id in (each for row in referrals.values() for each in row["absorbed_status_ids"]):
        op.execute(statuses.delete().filter_by(id=status_id))
    _convert_letters(old, referrals)

    _insert_rows("care_alerts", alerts)
    for alert in alerts:
        code = old.patients[alert["patient_id"]]["code"]
        logging.getLogger(__name__).warning("Review patient %s. %s", code, alert["message"])

    # Opening the store refreshes the visits in `untracked`, and with them their patients' states.
    op.execute("DELETE FROM untracked")
    op.execute("INSERT INTO untracked (visit_id) SELECT id FROM visits ORDER BY id")
    _insert_rows("care_states", [_build_initial_state(old, patient_id) for patient_id in old.patients])


def _build_referral(old: _Snapshot, visit: Record) -> Record | None:
    """Return the visit's row of `referrals`, with its converted steps, or None if it has no referral."""
    old_steps = old.steps[visit["id"]]
    signed = (
        (visit["signed_outcome"], visit["signed_due"])
        if visit["signed_outcome"] in _REFERRAL_OUTCOMES
        else None
    )
    plans = [(row["outcome"], row["seen_by"]) for row in old_steps if row["outcome"]]
    if (first_plan := plans[0] if plans else signed) is None:
        return None
    steps, absorbed_status_ids, plan = [], [], first_plan
    for row in old_steps:
        plan = (row["outcome"], row["seen_by"]) if row["outcome"] else plan
        # "Seen, stays under hospital care" used to write a status in the same transaction.
        status_ids = [
            status["id"]
            for status in old.statuses[visit["patient_id"]]
            if (row["state"], status["status"], status["date"]) == ("seen", "hospital_care", row["date"])
            and timedelta(0) <= row["recorded_at"] - status["recorded_at"] < _SAME_TRANSACTION
            and status["id"] not in absorbed_status_ids
        ][:1]
        absorbed_status_ids += status_ids
        kept = {
            name: row[name] for name in ("state", "date", "note", "recall_on", "recorded_at", "recorded_by")
        }
        steps.append(kept | {"outcome": plan[0], "seen_by": plan[1], "hospital_care": bool(status_ids)})

    was_lost_in_merge = False
    if signed and old_steps and old_steps[-1]["state"] != "to_send":
        last = old_steps[-1]
        satisfied = _REFERRAL_OUTCOMES[_REFERRAL_OUTCOMES.index(signed[0]) :]
        was_lost_in_merge = last["state"] == "cancelled" and _is_merged(old, visit)
        if was_lost_in_merge:
            steps.append(_build_reopening(signed, "Reopened: a cancelled duplicate was merged into it."))
        elif last["outcome"] not in satisfied:
            steps.append(_build_reopening(signed, "A reading made the referral more urgent."))
    plan = signed or plan
    signed = plan if visit["sealed"] else signed  # a blinded visit's summary has no outcome
    state = steps[-1]["state"] if steps else "to_send"
    is_open = state not in _CLOSED_STATES
    return {
        "patient_id": visit["patient_id"],
        "visit_id": visit["id"],
        "visit_date": visit["date"],
        "outcome": plan[0],
        "seen_by": plan[1],
        "signed_outcome": signed and signed[0],
        "signed_due": signed and signed[1],
        "state": "to_cancel" if is_open and not signed else state,
        "open": is_open,
        "steps": steps,
        "absorbed_status_ids": absorbed_status_ids,
        "was_lost_in_merge": was_lost_in_merge,
    }


def _build_reopening(plan: tuple[str, date], note: str) -> Record:
    step = {"state": "to_send", "date": date.today(), "note": note, "recall_on": None, "hospital_care": False}
    recorded = {"recorded_at": datetime.now(UTC).replace(tzinfo=None), "recorded_by": "Upgrade"}
    return step | recorded | {"outcome": plan[0], "seen_by": plan[1]}


def _is_merged(old: _Snapshot, visit: Record) -> bool:
    """Only a merge gives a visit two initial referral readings."""
    initial = [row for row in old.readings[visit["id"]] if not row["answers"]]
    return (
        len(initial) > 1
        and sum(row["outcome"] in _REFERRAL_OUTCOMES for row in old.readings[visit["id"]]) > 1
    )


def _find_faults(old: _Snapshot, visit: Record, referral: Record | None) -> Iterator[str]:
    """Yield a message for each way in which the previous format dropped this visit's patient."""
    statuses = old.statuses[visit["patient_id"]]
    if referral:
        steps = referral["steps"]
        if referral["was_lost_in_merge"]:
            yield "merging a cancelled duplicate closed the referral. It is open again."
        if referral["open"] and visit["sealed"]:
            yield "a second reading hid a referral that had been sent. It is listed again."
        if referral["open"] and statuses and statuses[-1]["status"] == "dead":
            yield "the referral was hidden because the patient is recorded as dead. Check that, and close it."
        if any(step["hospital_care"] for step in steps) and not steps[-1]["hospital_care"]:
            yield "hospital care stayed in force after its step was corrected. It has now ended."
        if referral["state"] == "sent" and any(map(_was_undeliverable, old.letters[visit["id"]])):
            yield "a letter with no address was recorded as sent. Send it again."
    is_latest = visit["date"] == max(row["date"] for row in old.patient_visits[visit["patient_id"]])
    if not is_latest or visit["sealed"] or visit["signed_outcome"] in _REFERRAL_OUTCOMES:
        return
    readings = old.readings[visit["id"]]
    current = old.list_current_readings(visit["id"])
    if any(
        earlier["id"] in row["answers"]
        and earlier["outcome"] in _REFERRAL_OUTCOMES
        and not row["reason"]
        and old.describe_findings([earlier]) == old.describe_findings(current)
        for row in readings
        for earlier in readings
    ):
        yield "a correction withdrew the referral, with no reason and no change in the findings."
    findings = [row for reading in current for row in old.findings[reading["id"]]]
    if any(row["laser"] == "stable" and row["grade"] == 4 and row["signs"] for row in findings):
        yield "an eye with stable laser and signs of severe retinopathy was not referred."


def _was_undeliverable(letter: Record) -> bool:
    if not (content := letter["content"]):
        return False
    return not content["to"] or (letter["kind"] == "result" and "\n" not in content["to"])


def _build_initial_state(old: _Snapshot, patient_id: int) -> Record:
    """Return the state of a patient without visits. The refresh overwrites that of any other patient."""
    status = old.statuses[patient_id][-1]["status"] if old.statuses[patient_id] else "screening"
    states = {"screening": "never_screened", "hospital_care": "hospital_care"}
    return {"patient_id": patient_id, "state": states.get(status, "out_of_screening")}


def _convert_letters(old: _Snapshot, referrals: dict[int, Record]) -> None:
    """Replace each letter's `gist` by its statement, and record what was told without a letter."""
    options: dict[str, Any] = {"table_kwargs": {"sqlite_autoincrement": True}}
    with op.batch_alter_table("letters", **options) as batch:
        batch.add_column(sa.Column("referral_id", sa.Integer))
        batch.add_column(sa.Column("statement", sa.JSON))
        batch.drop_column("gist")
        batch.create_foreign_key(
            "fk_letters_referral_id", "referrals", ["referral_id"], ["id"], ondelete="CASCADE"
        )
    op.create_index("ix_letters_referral_id", "letters", ["referral_id"])
    letters, preferences = _reflect_table("letters"), _reflect_table("preferences")
    op.execute(letters.delete().where(letters.c.unsent))  # the refresh queues them again
    legacy = preferences.c.name == _LAST_READING_BEFORE_LETTERS
    last_legacy_id = op.get_bind().scalar(sa.select(preferences.c.value).where(legacy)) or 0
    op.execute(preferences.delete().where(legacy))

    updates, skipped = [], []
    for visit in old.visits.values():
        referral, kinds = referrals.get(visit["id"]), {row["kind"] for row in old.letters[visit["id"]]}
        for row in old.letters[visit["id"]]:
            printed_at = old.printed_at.get(row["printing_id"])
            converted = _convert_letter(old, visit, referral, row["kind"], row["gist"].split(), printed_at)
            updates.append(converted | {"letter_id": row["id"]})
        if not (visit["patient_id"] and visit["signed_outcome"]):
            continue
        # Format 0001 had no letters: its results were communicated in some other way.
        is_legacy = old.readings[visit["id"]][-1]["id"] <= last_legacy_id
        is_told = {
            "result": is_legacy,
            "referral": referral and (is_legacy or referral["state"] != "to_send"),
        }
        for kind in (kind for kind, told in is_told.items() if told and kind not in kinds):
            gist = [visit["signed_outcome"], str(visit["signed_due"]), *_select_phrases(old, visit)]
            converted = _convert_letter(old, visit, referral, kind, gist, None)
            skipped.append(converted | {"visit_id": visit["id"], "kind": kind, "unsent": False})
    if updates:
        op.get_bind().execute(letters.update().where(letters.c.id == sa.bindparam("letter_id")), updates)
    _insert_rows("letters", skipped)
    with op.batch_alter_table("letters", **options) as batch:
        batch.alter_column("statement", existing_type=sa.JSON, nullable=False)


def _convert_letter(
    old: _Snapshot, visit: Record, referral: Record | None, kind: str, gist: list[str], at: datetime | None
) -> Record:
    """Return the new columns of a letter that was sent at time `at`; None means as the visit is now."""
    outcome, due, *phrases = gist
    patient = defaultdict(str, old.patients.get(visit["patient_id"], {}))
    if kind == "result":
        result = {"outcome": outcome, "due": due, "phrases": sorted(phrases)}
        request = (
            {"name": patient["name"], "address": patient["address"]}
            if outcome in _REFERRAL_OUTCOMES
            else None
        )
        return {"referral_id": None, "statement": {"result": result, "request": request}}
    readings = old.list_current_readings(visit["id"], at)
    result = {
        "findings": old.describe_findings(readings),
        "absent": sorted(
            row["eye"] for row in old.absent_eyes[visit["patient_id"]] if row["since"] <= visit["date"]
        ),
        "notes": sorted({row["note"] for row in readings if row["note"]}),
        "context": [],
    }
    steps = referral["steps"] if referral else []
    if referral and referral["state"] == "to_send":  # only the latest request is outstanding
        steps = [step for step in steps[:-1] if at is None or step["recorded_at"] <= at]
    request = {
        "outcome": outcome,
        "due": due,
        "revision": sum(step["state"] == "to_send" for step in steps),
        "patient": [patient["code"], patient["issuer"], patient["name"], str(patient["birth_date"] or "")],
        "contact": [patient["address"], patient["doctor"]],
    }
    return {"referral_id": referral and referral["id"], "statement": {"result": result, "request": request}}


def _select_phrases(old: _Snapshot, visit: Record) -> list[str]:
    phrases = set(filter(None, visit["reasons"].split(";")))
    if visit["incomplete"]:
        phrases.add("ungradable")
    if any(
        row["laser"]
        for reading in old.list_current_readings(visit["id"])
        for row in old.findings[reading["id"]]
    ):
        phrases.add("retinopathy")
    if visit["grade"] == 1 and "retinopathy" not in phrases:
        phrases.add("mild")
    return sorted(phrases) or ["none"]


def _create_tables() -> None:
    op.drop_table("referral_steps")
    op.drop_table("referrals")
    _create_table(
        "referrals",
        _define_foreign_key("patient_id", "patients", nullable=True),
        _define_foreign_key("visit_id", "visits", nullable=True, ondelete="SET NULL"),
        *_define_required(
            visit_date=sa.Date, outcome=sa.Text, seen_by=sa.Date, state=sa.Text, open=sa.Boolean
        ),
        sa.Column("signed_outcome", sa.Text),
        sa.Column("signed_due", sa.Date),
        indexes=["patient_id", "visit_id", "open seen_by id", "state open seen_by id"],
    )
    _create_table(
        "referral_steps",
        _define_foreign_key("referral_id", "referrals"),
        sa.Column("state", sa.Text),
        sa.Column("recall_on", sa.Date),
        *_define_required(
            date=sa.Date, note=sa.Text, hospital_care=sa.Boolean, outcome=sa.Text, seen_by=sa.Date
        ),
        *_define_required(recorded_at=sa.DateTime, recorded_by=sa.Text),
        indexes=["referral_id"],
    )
    _create_table(
        "care_alerts",
        _define_foreign_key("patient_id", "patients"),
        *_define_required(message=sa.Text),
        indexes=["patient_id"],
    )
    op.create_table(
        "care_states",
        _define_foreign_key("patient_id", "patients"),
        *_define_required(state=sa.Text),
        sa.Column("next_date", sa.Date),
        sa.PrimaryKeyConstraint("patient_id"),
    )
    op.create_index(
        "ix_care_states_state_next_date_patient_id", "care_states", ["state", "next_date", "patient_id"]
    )


def _create_table(name: str, *columns: sa.Column, indexes: list[str]) -> None:
    op.create_table(name, sa.Column("id", sa.Integer, primary_key=True), *columns, sqlite_autoincrement=True)
    for index in indexes:
        op.create_index(f"ix_{name}_{index.replace(' ', '_')}", name, index.split())


def _define_required(**types: type[sa.types.TypeEngine]) -> list[sa.Column]:
    return [sa.Column(name, column_type, nullable=False) for name, column_type in types.items()]


def _define_foreign_key(
    name: str, table: str, *, nullable: bool = False, ondelete: str = "CASCADE"
) -> sa.Column:
    return sa.Column(name, sa.Integer, sa.ForeignKey(f"{table}.id", ondelete=ondelete), nullable=nullable)


def _reflect_table(name: str) -> sa.Table:
    return sa.Table(name, sa.MetaData(), autoload_with=op.get_bind(), resolve_fks=False)


def _read_rows(name: str, *column_names: str) -> list[Record]:
    table = _reflect_table(name)
    columns = [table.c[each] for each in column_names] or list(table.c)
    return [dict(row) for row in op.get_bind().execute(sa.select(*columns).order_by(table.c.id)).mappings()]


def _group_rows(rows: Iterable[Record], parent_column: str) -> dict[int, list[Record]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row[parent_column]].append(row)
    return grouped


def _insert_rows(name: str, rows: list[Record]) -> None:
    if rows:
        op.get_bind().execute(_reflect_table(name).insert(), rows)
