"""A reading becomes one reader's decision on a whole visit, with findings by eye and an outcome.

The first format had a row for each photograph, and derived the rest. Each signature's rows become one
reading, with the outcome and date that the first release showed for it. The clinical rules below are
those of this revision, and stay so when the package's change.
"""

import calendar
import itertools
from collections import defaultdict
from datetime import date, timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_OUTCOMES = ("routine_recall", "early_recall", "retake", "refer", "refer_urgently")
_ROUTINE, _EARLY, _RETAKE, _REFER, _URGENT = range(5)
_GRADES = ("none", "mild", "moderate", "severe", "proliferative")
_FIRST_MONTHS = dict(zip((*_GRADES, "incomplete"), (12, 6, 3, 3, 1, 1), strict=True))
_TABLE = {  # outcome, months, days
    "none": (_ROUTINE, 12, 0),
    "mild": (_EARLY, 6, 0),
    "moderate": (_REFER, 3, 0),
    "severe": (_REFER, 2, 0),
    "proliferative": (_URGENT, 0, 14),
    "macula_at_risk": (_REFER, 1, 0),
    "ungradable": (_RETAKE, 1, 0),
    "not_photographed": (_RETAKE, 1, 0),
}
_SIDES = ("right", "left")
_ONE_SIGNATURE = timedelta(seconds=5)  # the rows of one were written within this time of each other


def upgrade() -> None:
    db = op.get_bind()
    op.execute("CREATE TABLE first_readings AS SELECT * FROM readings")
    op.create_index("ix_first_readings_photograph_id", "first_readings", ["photograph_id"])
    op.drop_table("readings")
    _change_results()
    _change_visits()
    _create_tables()
    _Conversion(db).run()
    op.drop_table("first_readings")
    op.drop_column("photographs", "second_wanted")
    kept = [
        column["name"] for column in sa.inspect(db).get_columns("readings") if column["name"] != "visit_id"
    ]
    _forbid_update("readings", f" OF {', '.join(kept)}")  # it may move with its visit
    for table in ("results", "findings", "read_photographs"):
        _forbid_update(table)


def _forbid_update(table: str, columns: str = "") -> None:
    action = "EXECUTE FUNCTION refuse_change()"
    if op.get_bind().dialect.name == "sqlite":
        action = "BEGIN SELECT RAISE(ABORT, 'these records are only added to'); END"
    op.execute(f"CREATE TRIGGER {table}_no_update BEFORE UPDATE{columns} ON {table} {action}")


def _change_results() -> None:
    """One model may now give a photograph several. A record now says itself if disease shows through."""
    db = op.get_bind()
    op.execute("DROP TRIGGER results_no_update" + " ON results" * (db.dialect.name != "sqlite"))
    with op.batch_alter_table("results", table_kwargs={"sqlite_autoincrement": True}) as batch:
        batch.drop_constraint("uq_results_photograph_id_model", type_="unique")
    op.create_index("ix_results_photograph_id", "results", ["photograph_id"])
    results = sa.Table("results", sa.MetaData(), autoload_with=db)
    poor = sa.select(results.c.id, results.c.record).where(results.c.grade.is_(None), results.c.disease_seen)
    for number, record in db.execute(poor).all():
        record["assessment"]["reasons"] = _Verdict.of(
            None, record["assessment"]["macular_risk"], True
        ).reasons
        db.execute(results.update().where(results.c.id == number).values(record=record))


def _change_visits() -> None:
    op.alter_column("visits", "recall_on", new_column_name="due")
    for name in ("recall_fixed", "disease_seen"):
        op.drop_column("visits", name)
    for name in ("second_wanted", "sealed", "retina"):
        op.add_column("visits", sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("visits", sa.Column("reasons", sa.Text(), nullable=False, server_default=""))
    op.add_column("visits", sa.Column("outcome", sa.Text()))
    op.add_column("visits", sa.Column("signed_outcome", sa.Text()))
    op.add_column("visits", sa.Column("signed_due", sa.Date()))
    op.add_column("visits", sa.Column("reading_id", sa.Integer()))


def _create_tables() -> None:
    def required(kind: Any, *names: str) -> list[sa.Column[Any]]:
        return [sa.Column(name, kind, nullable=False) for name in names]

    def optional(kind: Any, *names: str) -> list[sa.Column[Any]]:
        return [sa.Column(name, kind) for name in names]

    def create(table: str, links: dict[str, str], *items: Any, indexed: bool = True) -> None:
        op.create_table(
            table,
            sa.Column("id", sa.Integer(), nullable=False),
            *(sa.Column(name, sa.Integer(), nullable=name == "result_id") for name in links),
            *items,
            *(
                sa.ForeignKeyConstraint([name], [f"{to}.id"], name=f"fk_{table}_{name}", ondelete="CASCADE")
                for name, to in links.items()
            ),
            sa.PrimaryKeyConstraint("id", name=f"pk_{table}"),
            sqlite_autoincrement=True,
        )
        for name in links if indexed else ():
            op.create_index(f"ix_{table}_{name}", table, [name])

    create(
        "readings",
        {"visit_id": "visits"},
        *required(sa.DateTime, "signed_at"),
        *required(sa.Text, "reader", "reader_name", "outcome", "proposed", "reason", "note"),
        *required(sa.Integer, "round"),
        *required(sa.Boolean, "correction", "disputes", "saw_machine"),
        *required(sa.JSON, "answers", "covers"),
        *required(sa.Date, "visit_date", "due", "proposed_due"),
        *optional(sa.Integer, "grade"),
    )
    create(
        "findings",
        {"reading_id": "readings"},
        *optional(sa.Text, "eye", "laser"),
        *optional(sa.Integer, "grade", "macular_risk"),
        *required(sa.JSON, "signs"),
        *required(sa.Text, "other_disease", "reason"),
        *required(sa.Boolean, "cannot_photograph", "shows_through"),
    )
    create(
        "read_photographs",
        {"reading_id": "readings", "photograph_id": "photographs", "result_id": "results"},
        *optional(sa.Integer, "grade", "macular_risk"),
        *required(sa.Text, "reasons"),
        *optional(sa.JSON, "settings", "fovea"),
        *required(sa.LargeBinary, "lesions"),
        *optional(sa.LargeBinary, "doubtful"),
    )
    create("refiled_urgent", {"photograph_id": "photographs"}, *required(sa.Text, "outcome"))
    create("drafts", {"visit_id": "visits"}, *required(sa.Text, "reader"), *required(sa.JSON, "content"))
    create(
        "absent_eyes",
        {"patient_id": "patients"},
        *required(sa.Text, "eye"),
        *required(sa.Date, "since"),
        sa.UniqueConstraint("patient_id", "eye", name="uq_absent_eyes_patient_id_eye"),
        indexed=False,
    )


class _Verdict(NamedTuple):
    grade: int | None
    risk: int | None
    retinopathy: bool
    ungradable: bool

    @classmethod
    def of(cls, grade: int | None, risk: int | None, disease_seen: bool = False) -> "_Verdict":
        return cls(grade, risk, (grade or 0) >= 2 or (disease_seen and risk != 2), None in (grade, risk))

    @property
    def disease_seen(self) -> bool:
        return self.retinopathy or self.risk == 2

    @property
    def shows_through(self) -> bool:
        return self.retinopathy and (self.grade or 0) < 2

    @property
    def reasons(self) -> list[str]:
        holds = {
            "retinopathy": self.retinopathy,
            "maculopathy": self.risk == 2,
            "ungradable": self.ungradable,
        }
        return [reason for reason, true in holds.items() if true]


_CANNOT_JUDGE = _Verdict.of(None, None)
_Eyes = dict[str | None, _Verdict]
_Plan = tuple[int, date]


class _Photo(NamedTuple):
    """`machine` is None while it waits."""

    id: int
    eye: str | None
    rejected: bool
    machine: _Verdict | None
    second_wanted: bool


def _worst(verdicts: list[_Verdict]) -> _Verdict:
    return _Verdict(
        max((each.grade for each in verdicts if each.grade is not None), default=None),
        max((each.risk for each in verdicts if each.risk is not None), default=None),
        any(each.retinopathy for each in verdicts),
        any(each.ungradable for each in verdicts),
    )


def _of_eye(verdicts: list[_Verdict]) -> _Verdict:
    worst = _worst([each for each in verdicts if each.grade is not None or each.disease_seen])
    return worst._replace(ungradable=None in (worst.grade, worst.risk))


def _by_eye(judged: list[tuple[_Photo, _Verdict]]) -> _Eyes:
    judged = [(p, v) for p, v in judged if p.eye or not p.rejected or v != _CANNOT_JUDGE] or judged
    return {eye: _of_eye([v for p, v in judged if p.eye == eye]) for eye in {p.eye for p, _ in judged}}


def _incomplete(eyes: _Eyes) -> bool:
    return any(eyes.get(side, _CANNOT_JUDGE).ungradable for side in _SIDES)


def _that_matter(eyes: _Eyes) -> _Eyes:
    return {eye: v for eye, v in eyes.items() if eye or v != _CANNOT_JUDGE or _incomplete(eyes)}


def _after(day: date, months: int, days: int = 0) -> date:
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    return date(year, month + 1, min(day.day, calendar.monthrange(year, month + 1)[1])) + timedelta(days)


def _worse(plans: list[_Plan]) -> _Plan:
    return max(outcome for outcome, _ in plans), min(due for _, due in plans)


def _verdict(row: Any) -> _Verdict:
    return _Verdict.of(row.grade, row.macular_risk, bool(row.disease_seen))


def _signatures(rows: list[Any]) -> list[list[Any]]:
    groups: list[list[Any]] = []
    for row in rows:
        last = groups[-1][-1] if groups else None
        if (
            last
            and (row.reader, row.note, row.recall_on) == (last.reader, last.note, last.recall_on)
            and row.id == last.id + 1
            and row.photograph_id > last.photograph_id
            and row.signed_at - last.signed_at < _ONE_SIGNATURE
        ):
            groups[-1].append(row)
        else:
            groups.append([row])
    return groups


def _differ(rounds: list[Any]) -> bool:
    """Whether a photograph's two readings awaited a third."""
    return len(rounds) == 2 and (rounds[0].grade, rounds[0].refer) != (rounds[1].grade, rounds[1].refer)


class _Conversion:
    def __init__(self, db: sa.Connection) -> None:
        self.db, self.numbers, tables = db, itertools.count(1), sa.MetaData()
        kinds = {
            "signed_at": sa.DateTime,
            "recall_on": sa.Date,
            "settings": sa.JSON,
            "lesions": sa.LargeBinary,
        }
        sa.Table("first_readings", tables, *(sa.Column(*each) for each in kinds.items()), autoload_with=db)
        tables.reflect(db, only=["findings", "read_photographs", "preferences"])
        tables.tables["read_photographs"].c.settings.type = sa.JSON(none_as_null=True)
        self.tables, self.added = tables.tables, defaultdict[str, list[dict[str, Any]]](list)
        self.months, self.table = _FIRST_MONTHS, _TABLE

    def run(self) -> None:
        self._convert_intervals()
        visits, last = self.tables["visits"], 0
        page = sa.select(visits.c.id, visits.c.date).order_by(visits.c.id).limit(200)
        while days := dict(self.db.execute(page.where(visits.c.id > last)).all()):
            photos, signed = self._read(list(days))
            summaries = [
                {"number": n, **self._visit(n, day, photos[n], signed[n])} for n, day in days.items()
            ]
            for name in ("readings", "findings", "read_photographs"):
                if rows := self.added.pop(name, None):
                    self.db.execute(self.tables[name].insert(), rows)
            self.db.execute(visits.update().where(visits.c.id == sa.bindparam("number")), summaries)
            last = max(days)
        op.execute("UPDATE visits SET due_on = due WHERE due_on IS NOT NULL")
        if self.db.dialect.name == "postgresql":
            op.execute(f"SELECT setval(pg_get_serial_sequence('readings', 'id'), {next(self.numbers):d})")

    def _convert_intervals(self) -> None:
        """The recall intervals that a clinic set become those of its outcome table."""
        preferences = self.tables["preferences"]
        this = preferences.c.name == "recall"
        if not (chosen := self.db.scalar(sa.select(preferences.c.value).where(this))):
            return
        self.months = chosen
        own = {name: chosen[name] for name in _GRADES}
        own |= dict.fromkeys(("ungradable", "not_photographed"), chosen["incomplete"])
        self.table = _TABLE | {name: (_TABLE[name][0], months, 0) for name, months in own.items()}
        value = {
            name: {"outcome": _OUTCOMES[outcome], "months": months, "days": days}
            for name, (outcome, months, days) in self.table.items()
        }
        self.db.execute(preferences.update().where(this).values(name="outcomes", value=value))

    def _read(self, ids: list[int]) -> tuple[dict[int, list[_Photo]], dict[int, list[Any]]]:
        photographs, results, old = (
            self.tables[name] for name in ("photographs", "results", "first_readings")
        )
        theirs = photographs.c.visit_id.in_(ids)
        found = sa.select(results.c.photograph_id, results.c.record, results.c.disease_seen).join(photographs)
        latest = {
            row.photograph_id: row for row in self.db.execute(found.where(theirs).order_by(results.c.id))
        }
        photos, signed = defaultdict(list), defaultdict(list)
        for row in self.db.execute(sa.select(photographs).where(theirs).order_by(photographs.c.id)):
            result = latest.get(row.id)
            record = result.record if result else {}
            machine = _CANNOT_JUDGE if result or row.failure else None
            if result and (made := record["assessment"]):
                machine = _Verdict.of(made["grade"], made["macular_risk"], result.disease_seen)
            eye = row.stated_eye or (record.get("scene") or {}).get("eye")
            rejected = record.get("status") == "rejected"
            photos[row.visit_id].append(_Photo(row.id, eye, rejected, machine, row.second_wanted))
        read = sa.select(old, photographs.c.visit_id).join(
            photographs, photographs.c.id == old.c.photograph_id
        )
        for row in self.db.execute(read.where(theirs).order_by(old.c.id)):
            signed[row.visit_id].append(row)
        return photos, signed

    def _visit(self, visit_id: int, day: date, photos: list[_Photo], rows: list[Any]) -> dict[str, Any]:
        """Add the visit's readings, and return its summary."""
        rounds: dict[int, list[Any]] = {}
        standing: list[dict[str, Any]] = []
        for signature in _signatures(rows):
            own, before = {row.photograph_id: row for row in signature}, set(rounds)
            for number, row in own.items():
                rounds[number] = [row] if row.round == 1 else [*rounds.get(number, ()), row]
            # A photograph that was signed earlier and left alone is taken into the new reading as it stood.
            read = {
                number: (
                    row,
                    _verdict(row) if number in own or len(past) != 2 else _worst([*map(_verdict, past)]),
                )
                for number, past in rounds.items()
                for row in past[-1:]
            }
            reading = self._reading(visit_id, day, [p for p in photos if p.id in read], read, signature)
            still_disputed = any(_differ(past) for number, past in rounds.items() if number not in own)
            answered = [] if still_disputed and reading["round"] != 2 else standing
            reading["answers"] = [each["id"] for each in answered]
            reading["correction"] = reading["round"] == 1 and not before.isdisjoint(own)
            reading["disputes"] = reading["round"] == 2 and any(_differ(rounds[number]) for number in own)
            standing = [*standing, reading] if reading["round"] == 2 or still_disputed else [reading]
        return self._summary(day, photos, standing, [photo for photo in photos if photo.id not in rounds])

    def _reading(
        self, visit_id: int, day: date, photos: list[_Photo], read: dict[int, Any], signature: list[Any]
    ) -> dict[str, Any]:
        last, number = signature[-1], next(self.numbers)
        eyes = _that_matter(_by_eye([(photo, read[photo.id][1]) for photo in photos]))
        outcome, due = self._first_plan(day, eyes)
        for eye, found in eyes.items():
            reasons = dict.fromkeys(read[photo.id][0].reason for photo in photos if photo.eye == eye)
            self.added["findings"].append(
                {"reading_id": number, "eye": eye, "grade": found.grade, "macular_risk": found.risk}
                | {"signs": [], "other_disease": "", "cannot_photograph": False}
                | {"shows_through": found.shows_through, "reason": "; ".join(filter(None, reasons))}
            )
        for row, found in read.values():
            self.added["read_photographs"].append(
                {"reading_id": number, "grade": found.grade, "macular_risk": found.risk}
                | {name: getattr(row, name) for name in ("photograph_id", "result_id", "settings", "lesions")}
                | {"reasons": ";".join(found.reasons)}
            )
        unplaced = [read[photo.id][0].reason for photo in photos if photo.eye not in eyes]
        reading = {name: getattr(last, name) for name in ("signed_at", "reader", "reader_name", "note")} | {
            "id": number,
            "visit_id": visit_id,
            "round": max(row.round for row in signature),
            "saw_machine": True,
            "covers": {str(photo.id): photo.eye for photo in photos},
            "visit_date": day,
            "grade": _worst(list(eyes.values())).grade,
            "outcome": _OUTCOMES[outcome],
            "due": last.recall_on or due,
            "proposed": _OUTCOMES[outcome],
            "proposed_due": due,
            "reason": "; ".join(filter(None, unplaced)),
            "eyes": eyes,
        }
        self.added["readings"].append(reading)
        return reading

    def _first_plan(self, day: date, eyes: _Eyes) -> _Plan:
        """What the first release's report recommended, and its recall date."""
        worst = _worst(list(eyes.values()))
        unjudged = any(eye.grade is None for eye in eyes.values())
        incomplete = any(eyes.get(side, _CANNOT_JUDGE).grade is None for side in _SIDES)
        months = self.months[_GRADES[max(worst.grade or 0, 2 * worst.disease_seen)]]
        if incomplete or (unjudged and not worst.disease_seen):
            months = min(months, self.months["incomplete"])
        ladder = (True, worst.grade == 1, incomplete, worst.disease_seen or unjudged, worst.grade == 4)
        return max(outcome for outcome, holds in enumerate(ladder) if holds), _after(day, months)

    def _propose(self, day: date, found: list[_Verdict], missing: bool) -> _Plan:
        rows = ["none", *["not_photographed"] * missing]
        for eye in found:
            rows += [_GRADES[eye.grade or 0], *["moderate"] * eye.shows_through]
            rows += ["macula_at_risk"] * (eye.risk == 2) + ["ungradable"] * eye.ungradable
        return _worse([(self.table[row][0], _after(day, *self.table[row][1:])) for row in rows])

    def _summary(
        self, day: date, photos: list[_Photo], standing: list[dict[str, Any]], unread: list[_Photo]
    ) -> dict[str, Any]:
        machine = _by_eye([(photo, photo.machine) for photo in unread if photo.machine])
        eyes = dict(machine)
        for eye in {eye for reading in standing for eye in reading["eyes"]}:
            agreed = _worst([reading["eyes"][eye] for reading in standing if eye in reading["eyes"]])
            eyes[eye] = _of_eye([agreed, eyes[eye]]) if eye in eyes else agreed
        eyes = _that_matter(eyes)
        plans = [(_OUTCOMES.index(reading["outcome"]), reading["due"]) for reading in standing]
        signed = _worse(plans) if plans else None
        if unread and eyes:
            missing = any(side not in eyes for side in _SIDES)
            plans.append(self._propose(day, [eyes[eye] for eye in machine if eye in eyes], missing))
        plan = _worse(plans) if plans else None

        wanted = any(photo.second_wanted for photo in photos)
        review = "signed" if standing and not unread else "unsigned"
        if wanted or any(reading["disputes"] for reading in standing):
            review = "awaiting second reading" if wanted else "awaiting third reading"
        readers = [*dict.fromkeys(r["reader"] for r in standing if review.startswith("awaiting")), None, None]
        if sealed := wanted and not (signed and signed[0] == _URGENT):
            alarm = self._propose(day, list(machine.values()), False)
            eyes, signed, plan = {}, None, alarm if alarm[0] == _URGENT else None
        worst, outcome = _worst(list(eyes.values())), plan[0] if plan else None
        incomplete, waiting = _incomplete(eyes) and not sealed, any(p.machine is None for p in photos)
        ladder = (
            (1, outcome == _URGENT),
            (6, sealed),
            (2, outcome == _REFER and (worst.grade or 0) >= 3),
            (3, outcome == _REFER),
            (4, outcome == _RETAKE and (worst.ungradable or not incomplete)),
            (5, waiting),
            (7, outcome == _RETAKE),
            (8, outcome == _EARLY),
        )
        return {
            "second_wanted": wanted,
            "sealed": sealed,
            "urgency": next((urgency for urgency, holds in ladder if holds), 9),
            "review": review,
            "retina": not all(photo.rejected for photo in photos),
            "grade": worst.grade,
            **{f"{side}_grade": eyes.get(side, _CANNOT_JUDGE).grade for side in _SIDES},
            "reasons": ";".join(worst.reasons),
            "ungradable": worst.ungradable,
            "incomplete": incomplete,
            "waiting": waiting,
            "outcome": _OUTCOMES[plan[0]] if plan else None,
            "due": plan[1] if plan else day + timedelta(14) if sealed else None,
            "refer": bool(plan and plan[0] >= _REFER),
            "signed_outcome": _OUTCOMES[signed[0]] if signed else None,
            "signed_due": signed[1] if signed else None,
            "reading_id": standing[-1]["id"] if signed else None,
            "first_reader": readers[0],
            "second_reader": readers[1],
        }
