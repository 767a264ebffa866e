"""Print letters. Each is stored as printed, so that a printing can be downloaded again."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime

from sqlalchemy import Connection, select, true

from redlesion.domain.follow_up import ReferralState
from redlesion.exports import letters as layout
from redlesion.exports.letters import Letter
from redlesion.exports.report import Report
from redlesion.exports.typeset import find_missing_fonts
from redlesion.services import export_visits, pagination
from redlesion.services.access import Actor
from redlesion.services.follow_up import owed_letters, referrals
from redlesion.services.follow_up.letters import IS_NOT_BLINDED, find_delivery_problem, get_stationery
from redlesion.services.follow_up.owed_letters import CurrentLetter
from redlesion.services.reading import visits
from redlesion.storage import schema
from redlesion.storage.accounts import Role
from redlesion.storage.audit import Action
from redlesion.storage.errors import NotFoundError, RecordsError
from redlesion.storage.schema import get_utc_now, letters, printings

_VISITS_PER_TRANSACTION = 25


@dataclass(frozen=True)
class Printing:
    id: int
    printed_at: datetime
    printed_by: str
    letters: int


@dataclass(frozen=True)
class PrintResult:
    """`withheld` counts, by reason, the letters that were not printed and are still owed."""

    printing_id: int
    withheld: Counter[str]


def list_recent_printings(actor: Actor, limit: int = 10) -> list[Printing]:
    with actor.read(Role.GRADER) as db:
        rows = db.execute(select(printings).order_by(printings.c.id.desc()).limit(limit))
        return [Printing(*row) for row in rows]


def print_letters(
    actor: Actor, visit_id: int | None = None, *, by_hand: bool = False, printed_at: datetime | None = None
) -> PrintResult:
    """Record letters as printed, and their referrals as sent.

    Letters are composed outside any transaction and recorded in short ones, so other users can work
    meanwhile. A letter that changes in between stays owed.

    Args:
        visit_id: Print all of this visit's letters, owed or not. By default, print every owed letter.
        by_hand: The letters are handed to the patient, so they need no postal address.
        printed_at: The time to record and to date the letters with. The default is now.

    Raises:
        RecordsError: No letter could be printed.
    """
    stationery, secret = get_stationery(actor), export_visits.get_pseudonym_secret(actor)
    if not (stationery.clinic and stationery.contact):
        raise RecordsError(
            "Letters need the clinic's name and contact details. An administrator enters them."
        )
    printed_at, printing_id = printed_at or get_utc_now(), None
    day = printed_at.astimezone().date()
    withheld: Counter[str] = Counter()

    def load_letters(db: Connection, visit_ids: Sequence[int]) -> list[CurrentLetter]:
        current = owed_letters.load_current_letters(db, visit_ids)
        return [letter for letter in current if visit_id or letter.is_owed]

    for page in pagination.split_pages(
        [visit_id] if visit_id else _list_queued(actor), _VISITS_PER_TRANSACTION
    ):
        with actor.read(Role.GRADER) as db:
            candidates = load_letters(db, page)
        composed = {}
        for letter in candidates:
            draft = letter.draft
            report = export_visits.build_report(actor, draft.visit, secret)
            content = layout.compose_letter(stationery, draft, report, day, replaces=letter.replaces)
            problem = None if by_hand else find_delivery_problem(stationery, draft.kind, draft.patient)
            if problem := problem or _find_font_problem(content):
                withheld[problem] += 1
            else:
                composed[draft.key] = draft, content
        if not composed:
            continue
        with actor.write(Role.GRADER) as db:
            for letter in load_letters(db, page):
                draft = letter.draft
                if draft.key not in composed:
                    continue
                original, content = composed[draft.key]
                if (original.statement, original.patient) != (draft.statement, draft.patient):
                    withheld["Changed while printing"] += 1
                    continue
                printing_id = printing_id or _create_printing(actor, db, printed_at)
                _record_letter(actor, db, letter, content, printing_id, day)
    if printing_id is None:
        nothing_owed = "This visit has no letter yet." if visit_id else "No letter is unsent."
        raise RecordsError(
            f"Nothing was printed. {describe_withheld(withheld)}" if withheld else nothing_owed
        )
    return PrintResult(printing_id, withheld)


def describe_withheld(withheld: Counter[str]) -> str:
    return " ".join(f"{reason}: {count:,} not printed." for reason, count in withheld.most_common())


def stream_printing(actor: Actor, printing_id: int) -> Iterator[bytes]:
    """Yield a printing as one PDF, omitting the visits that have since been erased or blinded."""
    secret = export_visits.get_pseudonym_secret(actor)
    query = select(letters).join(schema.visits).where(letters.c.printing_id == printing_id)
    query = query.where(IS_NOT_BLINDED).order_by(letters.c.id)
    with actor.read(Role.GRADER) as db:
        letter_ids = db.scalars(query.with_only_columns(letters.c.id)).all()
    if not letter_ids:
        raise NotFoundError("That printing has no letter to show.")

    def iter_letters() -> Iterator[tuple[Letter, Report]]:
        for page in pagination.split_pages(letter_ids, _VISITS_PER_TRANSACTION):
            with actor.read(Role.GRADER) as db:
                rows = db.execute(query.where(letters.c.id.in_(page))).all()
                by_id = {visit.id: visit for visit in visits.load_visits(db, {row.visit_id for row in rows})}
            export_visits.audit_export(actor, "letters", map(visits.get_audit_ids, by_id.values()))
            yield from (
                (row.content, export_visits.build_report(actor, by_id[row.visit_id], secret)) for row in rows
            )

    return layout.stream_pdf(iter_letters())


def _list_queued(actor: Actor) -> list[int]:
    """Return the ids of the visits that have an owed letter, in queue order."""
    query = select(letters.c.visit_id).where(letters.c.unsent == true()).order_by(letters.c.id)
    with actor.read(Role.GRADER) as db:
        return list(dict.fromkeys(db.scalars(query)))


def _find_font_problem(content: Letter) -> str | None:
    fonts = find_missing_fonts(content)
    return f"Install the font {' and '.join(fonts)}" if fonts else None


def _create_printing(actor: Actor, db: Connection, printed_at: datetime) -> int:
    row = {"printed_at": printed_at, "printed_by": actor.full_name or actor.name, "letters": 0}
    return db.execute(printings.insert().returning(printings.c.id), row).scalar_one()


def _record_letter(
    actor: Actor, db: Connection, letter: CurrentLetter, content: Letter, printing_id: int, day: date
) -> None:
    draft = letter.draft
    row = owed_letters.build_row(draft) | {"unsent": False, "printing_id": printing_id, "content": content}
    db.execute(letters.insert(), row)
    db.execute(printings.update().filter_by(id=printing_id).values(letters=printings.c.letters + 1))
    actor.record_event(
        db, Action.EXPORTED, f"{draft.kind} letter printed", **visits.get_audit_ids(draft.visit)
    )
    if draft.referral and draft.referral.state is ReferralState.TO_SEND:
        sent_on = max(day, draft.visit.day)
        referrals.add_step(actor, db, draft.referral, ReferralState.SENT, sent_on, "Letter printed.")
