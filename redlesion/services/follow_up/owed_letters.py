"""Compare each letter with the version last sent, and queue those that differ."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, select

from redlesion.domain.care import CareSummary, PatientStatus
from redlesion.domain.follow_up import Referral
from redlesion.domain.letters import LetterDraft, draft_letters
from redlesion.domain.visits import Visit
from redlesion.services.follow_up.care_records import load_care_summaries
from redlesion.services.follow_up.referral_records import load_referrals
from redlesion.services.reading import unblinded
from redlesion.storage import schema
from redlesion.storage.schema import AnyRow, letters

_COLUMNS = [column for column in letters.c if column is not letters.c.content]


@dataclass(frozen=True)
class CurrentLetter:
    """`replaces` is true if the recipient has been sent a printed version that differs from `draft`."""

    draft: LetterDraft
    is_owed: bool
    replaces: bool


def load_current_letters(db: Connection, visit_ids: Sequence[int]) -> list[CurrentLetter]:
    """Return the letters that the visits call for, in order, whether owed or already sent.

    A letter does not depend on who prints it. A blinded visit has none.
    """
    visits = unblinded.load_visits(db, visit_ids)
    referrals = load_referrals(db, schema.referrals.c.visit_id, visit_ids)
    summaries = load_care_summaries(db, {visit.patient.id for visit in visits if visit.patient})
    return _compare_with_history(visits, referrals, summaries, _load_rows(db, visits))


def update_letter_queue(
    db: Connection,
    visits: Sequence[Visit],
    referrals: Mapping[int, Sequence[Referral]],
    summaries: Mapping[int, CareSummary],
) -> None:
    """Make the unsent rows of `visits` exactly their owed letters. An unchanged row keeps its position.

    Args:
        referrals: By visit id.
        summaries: By patient id.
    """
    rows = _load_rows(db, visits)
    owed = {
        letter.draft.key: letter.draft
        for letter in _compare_with_history(visits, referrals, summaries, rows)
        if letter.is_owed
    }
    obsolete_ids = []
    for row in (row for row in rows if row.unsent):
        key = row.visit_id, row.kind, row.referral_id
        if key in owed and owed[key].statement == row.statement:
            del owed[key]
        else:
            obsolete_ids.append(row.id)
    if obsolete_ids:
        db.execute(letters.delete().where(letters.c.id.in_(obsolete_ids)))
    if owed:
        db.execute(letters.insert(), [build_row(draft) | {"unsent": True} for draft in owed.values()])


def build_row(draft: LetterDraft) -> dict[str, object]:
    """Return the columns of `letters` that identify `draft` and record its statement."""
    visit_id, kind, referral_id = draft.key
    return {"visit_id": visit_id, "kind": kind, "referral_id": referral_id, "statement": draft.statement}


def _load_rows(db: Connection, visits: Sequence[Visit]) -> list[AnyRow]:
    query = select(*_COLUMNS).where(letters.c.visit_id.in_([visit.id for visit in visits]))
    return sorted(db.execute(query), key=lambda row: row.id)


def _compare_with_history(
    visits: Sequence[Visit],
    referrals: Mapping[int, Sequence[Referral]],
    summaries: Mapping[int, CareSummary],
    rows: Sequence[AnyRow],
) -> list[CurrentLetter]:
    """No letter is written to or about a patient who is recorded as dead."""
    history = defaultdict(list)
    for row in rows:
        if not row.unsent:
            history[row.visit_id, row.kind, row.referral_id].append(row)
    current = []
    for visit in visits:
        if visit.patient is None or summaries[visit.patient.id].status is PatientStatus.DEAD:
            continue
        for draft in draft_letters(visit, referrals[visit.id]):
            sent = history[draft.key]
            if sent or not draft.is_correction_only:
                replaces = any(row.printing_id and draft.is_owed(row.statement) for row in sent)
                current.append(
                    CurrentLetter(draft, draft.is_owed(sent[-1].statement if sent else None), replaces)
                )
    return current
