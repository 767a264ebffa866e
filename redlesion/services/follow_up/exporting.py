"""Export readings, referrals and due dates as CSV, and letters as PDF. All need an administrator."""

import codecs
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, TypeVar

from sqlalchemy import Connection, Select, select

from redlesion.domain.care import CareState
from redlesion.domain.letters import LetterDraft
from redlesion.exports import csv
from redlesion.exports import letters as layout
from redlesion.exports.letters import Letter
from redlesion.exports.report import ExportFile, Report
from redlesion.services import export_visits, pagination
from redlesion.services.access import Actor
from redlesion.services.follow_up import letters, owed_letters, recall, referrals, rows
from redlesion.services.follow_up.owed_letters import CurrentLetter
from redlesion.services.reading import visits
from redlesion.storage import schema
from redlesion.storage.accounts import Role
from redlesion.storage.errors import RecordsError

T = TypeVar("T")
_AuditIds = dict[str, int | None]

TABLES = {"readings": rows.READING_COLUMNS, "referrals": rows.REFERRAL_COLUMNS, "due": rows.DUE_COLUMNS}
"""The columns of each table, by its name."""

_PAGE_SIZE = 100


@dataclass(frozen=True)
class ExportSelection:
    """`since` and `until` bound the visit's date, inclusively; in the table `due`, the due date."""

    visit_ids: Sequence[int] | None = None
    since: date | None = None
    until: date | None = None


def stream_table(
    actor: Actor, name: str, selection: ExportSelection, *, deidentified: bool = False
) -> Iterator[bytes]:
    """Return the table `name` as chunks of UTF-8 CSV. Authorisation is checked before this returns."""
    if deidentified and name != "readings":
        raise RecordsError(f"The table {name} cannot be de-identified.")
    ids, secret = _select_ids(actor, name, selection), export_visits.get_pseudonym_secret(actor)
    columns = rows.DEIDENTIFIED_READING_COLUMNS if deidentified else TABLES[name]

    def load_rows(db: Connection, page: Sequence[int]) -> Iterator[tuple[_AuditIds, rows.Row]]:
        if name == "due":
            for due in recall.load_listed(db, page):
                row = rows.build_due_row(due)
                yield {"patient_id": due.patient.id, "visit_id": row["visit"]}, row
        elif name == "referrals":
            for listed in referrals.load_listed(db, page):
                audit_ids = {"patient_id": listed.referral.patient_id, "visit_id": listed.referral.visit_id}
                yield audit_ids, rows.build_referral_row(listed)
        else:
            for visit in visits.load_visits(db, page):
                report = export_visits.build_report(actor, visit, secret) if deidentified else None
                for reading in visit.readings:
                    row = rows.build_reading_row(visit, reading)
                    if report:
                        row = rows.deidentify_reading_row(row, report, secret)
                    yield visits.get_audit_ids(visit), row

    def iter_chunks() -> Iterator[bytes]:
        yield codecs.BOM_UTF8 + csv.encode_rows([columns])
        for page in _iter_audited_pages(actor, name + ", de-identified" * deidentified, ids, load_rows):
            yield csv.encode_rows([csv.format_cell(row.get(column)) for column in columns] for row in page)

    return iter_chunks()


def stream_letters(actor: Actor, selection: ExportSelection) -> Iterator[bytes]:
    """Yield one PDF of the letters as they would be written today. None is recorded as sent."""
    return layout.stream_pdf((letter, report) for _, letter, report in _compose_letters(actor, selection))


def iter_letter_files(actor: Actor, selection: ExportSelection) -> Iterator[ExportFile]:
    """Yield the letters of `stream_letters` as one PDF each. A visit's second referral is "referral-2"."""
    name_counts: Counter[str] = Counter()
    for draft, letter, report in _compose_letters(actor, selection):
        stem = f"{report.name}-{draft.kind}"
        name_counts[stem] += 1
        suffix = f"-{name_counts[stem]}" if name_counts[stem] > 1 else ""
        yield ExportFile(f"{stem}{suffix}.pdf", b"".join(layout.stream_pdf([(letter, report)])))


def _compose_letters(
    actor: Actor, selection: ExportSelection
) -> Iterator[tuple[LetterDraft, Letter, Report]]:
    visit_ids = _select_ids(actor, "letters", selection)
    stationery, secret = letters.get_stationery(actor), export_visits.get_pseudonym_secret(actor)

    def load_letters(db: Connection, page: Sequence[int]) -> Iterator[tuple[_AuditIds, CurrentLetter]]:
        for letter in owed_letters.load_current_letters(db, page):
            yield visits.get_audit_ids(letter.draft.visit), letter

    is_empty = True
    for page in _iter_audited_pages(actor, "letters", visit_ids, load_letters):
        for letter in page:
            is_empty, report = False, export_visits.build_report(actor, letter.draft.visit, secret)
            content = layout.compose_letter(
                stationery, letter.draft, report, date.today(), replaces=letter.replaces
            )
            yield letter.draft, content, report
    if is_empty:
        raise RecordsError("There is no letter to export: a letter needs a patient and a signature.")


def _select_ids(actor: Actor, name: str, selection: ExportSelection) -> Sequence[int]:
    """Return patient ids for `due`, referral ids for `referrals`, and otherwise visit ids."""
    visit, referral = schema.visits.c, schema.referrals.c
    period = selection.since or date.min, selection.until or date.max
    query: Select[Any]
    if name == "due":
        query = recall.select_patient_ids([CareState.AWAITING_READING, CareState.DUE_FOR_RECALL], *period)
        due_visits = select(visit.patient_id).where(
            visit.due_on.is_not(None), visit.id.in_(selection.visit_ids or ())
        )
        is_selected = schema.care_states.c.patient_id.in_(due_visits)
    elif name == "referrals":
        query = select(referral.id).where(referral.visit_date.between(*period))
        query = query.order_by(referral.visit_date, referral.visit_id, referral.id)
        is_selected = referral.visit_id.in_(selection.visit_ids or ())
    else:
        query = select(visit.id).where(
            visit.date.between(*period), visit.id.in_(select(schema.readings.c.visit_id))
        )
        query, is_selected = query.order_by(visit.date, visit.id), visit.id.in_(selection.visit_ids or ())
    with actor.read(Role.ADMINISTRATOR) as db:
        for visit_id in selection.visit_ids or ():
            visits.get_visit(db, visit_id)  # raises NotFoundError
        return db.scalars(query if selection.visit_ids is None else query.where(is_selected)).all()


def _iter_audited_pages(
    actor: Actor,
    purpose: str,
    ids: Sequence[int],
    load: Callable[[Connection, Sequence[int]], Iterator[tuple[_AuditIds, T]]],
) -> Iterator[list[T]]:
    """Load `ids` a page at a time, and audit each page's subjects before yielding it."""
    for page in pagination.split_pages(ids, _PAGE_SIZE):
        with actor.read(Role.ADMINISTRATOR) as db:
            loaded = list(load(db, page))
        subjects = {tuple(audit_ids.values()): audit_ids for audit_ids, _ in loaded}
        export_visits.audit_export(actor, purpose, subjects.values())
        yield [item for _, item in loaded]
