"""Builds whole visits from their rows, with no blinding.

Only code that signs, refiles or derives records may import this module; the import contract lists it.
Anything that a user will see is loaded through `visits`.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import date
from functools import cache
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, Select, bindparam, exists, select

from redlesion.domain import readings
from redlesion.domain.clinical_context import ClinicalContext
from redlesion.domain.diseases import Disease
from redlesion.domain.findings import Findings, Laser, MachineFlag, Sign
from redlesion.domain.grades import Eye
from redlesion.domain.lesions import Settings
from redlesion.domain.outcomes import Outcome, Plan
from redlesion.domain.photos import VisitPhotograph
from redlesion.domain.readings import Reading, SignedPhotograph
from redlesion.domain.results import Result
from redlesion.domain.scene import Point
from redlesion.domain.verdicts import Verdict
from redlesion.domain.visits import Visit, parse_grade
from redlesion.domain.workflow import ReadingRound
from redlesion.services.reading.loading import get_outcome_table, get_reading_policy, parse_reasons
from redlesion.storage import schema
from redlesion.storage.clinical_context import load_contexts
from redlesion.storage.errors import NotFoundError
from redlesion.storage.people import PATIENT_COLUMNS, build_patient
from redlesion.storage.schema import AnyRow, patients, photographs, visits

_IDS: ColumnElement[Any] = bindparam("ids", expanding=True)


def _build_duplicate_filter() -> ColumnElement[bool]:
    duplicate, other = photographs.alias(), visits.alias()
    return exists().where(
        duplicate.c.sha256 == photographs.c.sha256,
        duplicate.c.visit_id == other.c.id,
        other.c.patient_id != visits.c.patient_id,
    )


_VISITS = (
    select(*visits.c["id", "version", "date", "second_wanted", "referral_disclosed"], *PATIENT_COLUMNS)
    .outerjoin(patients)
    .where(visits.c.id.in_(_IDS))
)
_PHOTOGRAPHS = (
    select(photographs, _build_duplicate_filter().label("duplicate"))
    .select_from(photographs.join(visits))
    .where(photographs.c.visit_id.in_(_IDS))
)
_GRADABILITY = select(
    *visits.c["id", "patient_id", "date", "ungradable_eyes", "right_grade", "left_grade"]
).where(visits.c.patient_id.in_(_IDS))


def load_visits(db: Connection, visit_ids: Collection[int]) -> list[Visit]:
    """Return those of `visit_ids` that exist, in the same order, with a fixed number of queries."""
    rows = {row.id: row for row in db.execute(_VISITS, {"ids": list(visit_ids)})}
    patient_ids = [row.patient_number for row in rows.values() if row.patient_number]
    photo_rows = _group_rows(db.execute(_PHOTOGRAPHS, {"ids": list(rows)}), "visit_id")
    result_rows = _load_children(db, schema.results.c.photograph_id, _get_row_ids(photo_rows))
    refiled_rows = _load_children(db, schema.refiled_urgent.c.photograph_id, _get_row_ids(photo_rows))
    reading_rows = _load_children(db, schema.readings.c.visit_id, list(rows))
    finding_rows = _load_children(db, schema.findings.c.reading_id, _get_row_ids(reading_rows))
    signed_rows = _load_children(db, schema.read_photographs.c.reading_id, _get_row_ids(reading_rows))
    absence_rows = _load_children(db, schema.absent_eyes.c.patient_id, patient_ids)
    summary_rows = _group_rows(db.execute(_GRADABILITY, {"ids": patient_ids}), "patient_id")
    table, policy, contexts = get_outcome_table(db), get_reading_policy(db), load_contexts(db, rows.keys())

    def build_visit(row: AnyRow) -> Visit:
        history = tuple(
            _build_reading(r, finding_rows[r.id], signed_rows[r.id]) for r in reading_rows[row.id]
        )
        current = readings.filter_current(history, [each.id for each in photo_rows[row.id]])
        return Visit(
            id=row.id,
            version=row.version,
            day=row.date,
            patient=build_patient(row) if row.patient_number else None,
            photographs=tuple(
                _build_photograph(each, result_rows[each.id], refiled_rows[each.id], current)
                for each in photo_rows[row.id]
            ),
            readings=history,
            absent=_get_absent_eyes(absence_rows[row.patient_number], row.date, current),
            second_requested=row.second_wanted,
            table=table,
            policy=policy,
            referral_disclosed=row.referral_disclosed,
            current_context=contexts[row.id],
            previously_ungradable=_get_previously_ungradable(summary_rows[row.patient_number], row.date),
        )

    return [build_visit(rows[visit_id]) for visit_id in visit_ids if visit_id in rows]


def get_visit(db: Connection, visit_id: int) -> Visit:
    """Return one visit, or raise NotFoundError."""
    for visit in load_visits(db, [visit_id]):
        return visit
    raise NotFoundError("That visit is no longer on record: it has been moved or erased.")


def get_photograph_visit(db: Connection, photograph_id: int) -> Visit:
    """Return the visit that holds a photograph, or raise NotFoundError."""
    visit_id = db.scalar(select(photographs.c.visit_id).where(photographs.c.id == photograph_id))
    if visit_id is None:
        raise NotFoundError("That photograph is no longer on record.")
    return get_visit(db, visit_id)


def _load_children(db: Connection, parent: Column[Any], ids: list[int]) -> dict[int, list[AnyRow]]:
    return _group_rows(db.execute(_build_select(parent), {"ids": ids}) if ids else (), parent.name)


@cache
def _build_select(parent: Column[Any]) -> Select[Any]:
    """Cached, because building the statement takes longer than running it."""
    return select(parent.table).where(parent.in_(_IDS))


def _group_rows(rows: Iterable[AnyRow], column_name: str) -> dict[int, list[AnyRow]]:
    """Group `rows` by a column, each group in order of id."""
    grouped = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.id):
        grouped[getattr(row, column_name)].append(row)
    return grouped


def _get_row_ids(grouped: dict[int, list[AnyRow]]) -> list[int]:
    return [row.id for rows in grouped.values() for row in rows]


def _parse_eye(stored: str | None) -> Eye | None:
    return Eye(stored) if stored else None


def _get_absent_eyes(entries: list[AnyRow], day: date, current: Sequence[Reading]) -> frozenset[Eye]:
    """The latest entry up to `day` applies. A signed value yields only to an entry of that day."""
    absent = dict.fromkeys(current[-1].absent, True) if current else {}
    for entry in sorted(entries, key=lambda entry: entry.since):
        if entry.since == day or (entry.since < day and not current):
            absent[Eye(entry.eye)] = entry.absent
    return frozenset(eye for eye in absent if absent[eye])


def _get_previously_ungradable(summaries: list[AnyRow], day: date) -> frozenset[Eye]:
    """Use the summaries, which disclose nothing of a blinded visit."""
    ungradable = {}
    for summary in sorted(summaries, key=lambda summary: summary.date):
        for eye, grade in ((Eye.RIGHT, summary.right_grade), (Eye.LEFT, summary.left_grade)):
            if summary.date < day and (eye in summary.ungradable_eyes or grade is not None):
                ungradable[eye] = eye in summary.ungradable_eyes
    return frozenset(eye for eye in ungradable if ungradable[eye])


def _build_photograph(
    row: AnyRow, results: list[AnyRow], refiled: list[AnyRow], current: Sequence[Reading]
) -> VisitPhotograph:
    signed_eyes = [reading.photograph_eyes[row.id] for reading in current if row.id in reading.photographs]
    return VisitPhotograph(
        id=row.id,
        visit_id=row.visit_id,
        file=row.file,
        sha256=row.sha256,
        stated_eye=_parse_eye(row.stated_eye),
        received_at=row.received_at,
        received_by=row.received_by,
        caution=row.caution,
        failure=row.failure,
        filed_elsewhere=bool(row.duplicate),
        results=tuple(
            Result(r.id, r.created_at, r.model, r.record, r.lesions, r.candidates) for r in results
        ),
        read=readings.merge_signed_photographs(current, row.id),
        signed_eye=signed_eyes[-1] if signed_eyes else None,
        refiled_outcome=Outcome(refiled[-1].outcome) if refiled and not signed_eyes else None,
    )


def _build_reading(row: AnyRow, finding_rows: list[AnyRow], signed_rows: list[AnyRow]) -> Reading:
    return Reading(
        id=row.id,
        signed_at=row.signed_at,
        reader=row.reader,
        reader_name=row.reader_name,
        round=ReadingRound(row.round),
        correction=row.correction,
        disputes=row.disputes,
        saw_machine=row.saw_machine,
        answers=tuple(row.answers),
        photograph_eyes={int(photo_id): _parse_eye(eye) for photo_id, eye in row.covers.items()},
        visit_day=row.visit_date,
        eyes={_parse_eye(each.eye): _build_findings(each) for each in finding_rows},
        plan=Plan(Outcome(row.outcome), row.due),
        proposed=Plan(Outcome(row.proposed), row.proposed_due),
        reason=row.reason,
        note=row.note,
        photographs={each.photograph_id: _build_signed_photograph(each) for each in signed_rows},
        blinded=row.blinded,
        absent=frozenset(map(Eye, row.absent_eyes)),
        context=ClinicalContext.from_record(row.clinical_context),
    )


def _build_findings(row: AnyRow) -> Findings:
    return Findings(
        grade=parse_grade(row.grade),
        macular_risk=row.macular_risk,
        signs=frozenset(map(Sign, row.signs)),
        laser=row.laser and Laser(row.laser),
        other_disease=row.other_disease,
        cannot_photograph=row.cannot_photograph,
        shows_through=row.shows_through,
        reason=row.reason,
        diseases=frozenset(map(Disease, row.disease_codes)),
        disease_note=row.disease_note,
        flag=MachineFlag(row.flag),
    )


def _build_signed_photograph(row: AnyRow) -> SignedPhotograph:
    return SignedPhotograph(
        result_id=row.result_id,
        verdict=Verdict(parse_grade(row.grade), row.macular_risk, parse_reasons(row.reasons), row.emergency),
        settings=row.settings and Settings.from_dict(row.settings),
        fovea=row.fovea and Point(**row.fovea),
        packed_lesions=row.lesions,
        packed_doubtful=row.doubtful,
        caution=row.caution,
        filed_elsewhere=row.filed_elsewhere,
    )
