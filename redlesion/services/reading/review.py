"""Opens a case, saves its draft and signs it."""

from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import Connection, select

from redlesion.domain.blinding import apply_blinding
from redlesion.domain.drafts import Draft
from redlesion.domain.lesions import Settings
from redlesion.domain.visits import Visit
from redlesion.domain.workflow import ReadingRound
from redlesion.services.access import Actor
from redlesion.services.reading import decisions, resuming, signing, unblinded, visits
from redlesion.services.reading.loading import get_preference
from redlesion.storage import changes, schema
from redlesion.storage.accounts import Role
from redlesion.storage.audit import Action
from redlesion.storage.errors import ConflictError, RecordsError
from redlesion.storage.schema import get_utc_now

CLAIM_TIMEOUT = timedelta(minutes=10)
"""How long after a reader opens a case it counts as being read."""


@dataclass(frozen=True)
class Case:
    """A visit as one reader sees it.

    Attributes:
        round: The round that the reader would sign; None if they cannot sign now.
        blocked_reason: Why they cannot.
        also_open_by: Another reader who opened the visit within `CLAIM_TIMEOUT`.
        previous: The patient's previous visit.
        draft: The reader's saved draft if there is one, else `initial_draft`.
    """

    visit: Visit
    round: ReadingRound | None
    correction: bool
    blocked_reason: str | None
    also_open_by: str | None
    previous: Visit | None
    initial_draft: Draft
    draft: Draft


def open_case(actor: Actor, visit_id: int) -> Case:
    """Load a visit for reading, claim it, and record the view in the audit trail."""
    table = schema.visits
    with actor.write(Role.GRADER) as db:
        visit = _get_reader_view(db, actor, visit_id)
        claimed = (table.c.opened_at > get_utc_now() - CLAIM_TIMEOUT) & (table.c.opened_by != actor.name)
        other_reader = db.scalar(select(table.c.opened_by).where(table.c.id == visit_id, claimed))
        claim = table.update().filter_by(id=visit_id).values(opened_by=actor.name, opened_at=get_utc_now())
        db.execute(claim, execution_options=changes.UNTRACKED)
        actor.record_event(db, Action.VIEWED, "visit", **visits.get_audit_ids(visit))
        previous, initial = _load_previous_visit(db, actor, visit), _create_initial_draft(db, visit)
        draft = resuming.load_draft(db, actor.name, visit, initial) or initial
    try:
        return Case(
            visit, *signing.get_next_round(actor.name, visit), None, other_reader, previous, initial, draft
        )
    except RecordsError as error:
        return Case(visit, None, False, str(error), other_reader, previous, initial, draft)


def save_draft(actor: Actor, visit: Visit, draft: Draft) -> None:
    """Store `draft` for this reader's next `open_case`. No other user sees it."""
    with actor.write(Role.GRADER) as db:
        if db.scalar(select(schema.visits.c.id).filter_by(id=visit.id)):
            resuming.save_draft(db, actor.name, visit, draft)


def discard_draft(actor: Actor, visit_id: int) -> None:
    with actor.write(Role.GRADER) as db:
        resuming.delete_draft(db, actor.name, visit_id)


def sign_visit(actor: Actor, visit: Visit, draft: Draft | None = None) -> Visit:
    """Sign `draft`, or the initial draft if it is None. A draft equal to the signed reading adds no reading.

    Returns:
        The visit after signing.

    Raises:
        ConflictError: The visit or the outcome table has changed since `visit` was loaded.
        RecordsError: The draft is invalid, or this reader cannot sign now.
    """
    with actor.write(Role.GRADER) as db:
        current = _get_reader_view(db, actor, visit.id)
        if _get_conflict_key(current) != _get_conflict_key(visit):
            raise ConflictError(
                "This visit has changed since you opened it, so nothing was signed. Look at it again."
            )
        draft = draft or _create_initial_draft(db, current)
        signing.get_next_round(actor.name, current)
        if not decisions.evaluate_draft(current, draft).unchanged:
            title = signing.add_reading(db, current, draft, actor.name, actor.full_name, get_utc_now())
            actor.record_event(db, Action.SIGNED, title, **visits.get_audit_ids(current))
        elif draft.ask_second and not current.second_requested:
            _set_second_requested(db, actor, current, requested=True)
        resuming.delete_draft(db, actor.name, visit.id)
        changes.flush(db)
        return _get_reader_view(db, actor, visit.id)


def request_second_reading(actor: Actor, visit_id: int, *, requested: bool = True) -> None:
    """Request or cancel a second reading. Only the first reader or an administrator can cancel it."""
    with actor.write(Role.GRADER) as db:
        visit = _get_reader_view(db, actor, visit_id)
        is_author = not visit.for_second_reader and any(each.reader == actor.name for each in visit.readings)
        if not requested and visit.second_requested and not is_author:
            actor.require_role(db, Role.ADMINISTRATOR)
        _set_second_requested(db, actor, visit, requested=requested)


def _set_second_requested(db: Connection, actor: Actor, visit: Visit, *, requested: bool) -> None:
    first_only = visit.signed and all(each.round is ReadingRound.FIRST for each in visit.current_readings)
    if not (first_only or visit.second_requested):
        raise RecordsError("A second reading follows a first one, and there is only one of each.")
    db.execute(schema.visits.update().filter_by(id=visit.id).values(second_wanted=requested))
    detail = "second reading asked for" if requested else "second reading called off"
    actor.record_event(db, Action.CHANGED, detail, **visits.get_audit_ids(visit))


def _get_reader_view(db: Connection, actor: Actor, visit_id: int) -> Visit:
    """Blind the visit even for a command-line operator, whose signature counts like any other."""
    return apply_blinding(actor.name, unblinded.get_visit(db, visit_id))


def _get_conflict_key(visit: Visit) -> tuple[object, ...]:
    return visit.version, visit.table, visit.machine_hidden, visit.previously_ungradable


def _create_initial_draft(db: Connection, visit: Visit) -> Draft:
    stored = get_preference(db, "preset")
    return resuming.create_initial_draft(
        visit, Settings.from_dict(stored) if stored and not visit.machine_hidden else None
    )


def _load_previous_visit(db: Connection, actor: Actor, visit: Visit) -> Visit | None:
    if visit.patient is None:
        return None
    column = schema.visits.c
    earlier = select(column.id).where(column.patient_id == visit.patient.id, column.date < visit.day)
    previous_id = db.scalar(earlier.where(column.retina).order_by(column.date.desc()).limit(1))
    return _get_reader_view(db, actor, previous_id) if previous_id else None
