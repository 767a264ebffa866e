"""List letters, and store the clinic's stationery."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import date, datetime

from sqlalchemy import Connection, select, true

from redlesion.domain.letters import LetterKind, Statement
from redlesion.domain.outcomes import Outcome
from redlesion.domain.patient import Patient
from redlesion.domain.workflow import ReviewStatus
from redlesion.exports.stationery import Stationery
from redlesion.services import pagination, preferences
from redlesion.services.access import Actor
from redlesion.services.pagination import Listing
from redlesion.services.reading import visits
from redlesion.services.reading.loading import get_preference
from redlesion.storage import schema, text
from redlesion.storage.accounts import Role
from redlesion.storage.audit import Action
from redlesion.storage.errors import RecordsError
from redlesion.storage.people import PATIENT_COLUMNS, build_patient
from redlesion.storage.schema import letters, patients, printings

IS_NOT_BLINDED = (schema.visits.c.review != ReviewStatus.SECOND.value) | schema.visits.c.referral_disclosed
"""The condition on `visits` under which its letters may be listed or downloaded."""


@dataclass(frozen=True)
class ListedLetter:
    """A letter that is neither `unsent` nor printed was skipped: its recipient was told in another way.

    Attributes:
        outcome: None for a retraction, or for corrected findings after the patient was seen.
        delivery_problem: Why an unsent letter cannot be posted, if it cannot.
    """

    visit_id: int
    day: date
    patient: Patient
    kind: LetterKind
    outcome: Outcome | None
    unsent: bool
    printed_at: datetime | None
    delivery_problem: str | None


def get_stationery(actor: Actor) -> Stationery:
    with actor.read(Role.GRADER) as db:
        return _load_stationery(db)


def set_stationery(actor: Actor, texts: Mapping[str, str] | None = None, **changes: str) -> None:
    """Update fields of `Stationery`. `texts` is merged into the templates; an empty one is reset."""
    texts = {key: text.clean_paragraph(each, "text", 4000) for key, each in (texts or {}).items()}
    with actor.write(Role.ADMINISTRATOR) as db:
        stored = asdict(_load_stationery(db))
        stored |= {
            name: text.clean_paragraph(each, name.replace("_", " "), 400) for name, each in changes.items()
        }
        stored["texts"] = {key: each for key, each in (stored["texts"] | texts).items() if each}
        try:
            Stationery(**stored)
        except ValueError as error:
            raise RecordsError(str(error)) from None
        changed_names = ", ".join([*changes, *texts]).replace("_", " ")
        preferences.set_preference(actor, db, "letters", stored, f"letters: {changed_names}")


def list_unsent_letters(actor: Actor, *, offset: int = 0) -> Listing[ListedLetter]:
    """List the owed letters, oldest first."""
    query = select(letters.c.id).where(letters.c.unsent == true()).order_by(letters.c.id)
    with actor.read(Role.GRADER) as db:
        return pagination.fetch_page(db, query, offset, lambda ids: _load_listed(db, ids))


def list_patient_letters(actor: Actor, patient_id: int) -> list[ListedLetter]:
    query = select(letters.c.id).join(schema.visits).where(schema.visits.c.patient_id == patient_id)
    with actor.read(Role.GRADER) as db:
        return _load_listed(db, db.scalars(query).all())


def skip_letters(actor: Actor, visit_id: int) -> None:
    """Dequeue a visit's letters without printing them, as when the patient was told in person."""
    with actor.write(Role.GRADER) as db:
        db.execute(letters.update().filter_by(visit_id=visit_id).values(unsent=False))
        audit_ids = visits.get_audit_ids(visits.get_visit(db, visit_id))
        actor.record_event(db, Action.CHANGED, "letters: not to be sent", **audit_ids)


def find_delivery_problem(stationery: Stationery, kind: LetterKind, patient: Patient) -> str | None:
    """Return why a letter of `kind` about `patient` cannot be posted, or None if it can."""
    if kind is LetterKind.REFERRAL:
        return None if stationery.eye_clinic else "No eye clinic in the letterhead"
    if not patient.address:
        return "No address"
    return None if patient.name else "No name"


def _load_stationery(db: Connection) -> Stationery:
    return Stationery(**get_preference(db, "letters") or {})


def _load_listed(db: Connection, letter_ids: Sequence[int]) -> list[ListedLetter]:
    """Omit the letters of blinded visits, which would reveal the outcome."""
    columns = letters.c.visit_id, letters.c.kind, letters.c.statement, letters.c.unsent
    rows = db.execute(
        select(*columns, schema.visits.c.date, printings.c.printed_at, *PATIENT_COLUMNS)
        .select_from(letters.join(schema.visits).join(patients).outerjoin(printings))
        .where(letters.c.id.in_(letter_ids), IS_NOT_BLINDED)
        .order_by(letters.c.id)
    ).all()
    stationery, listed = _load_stationery(db), []
    for row in rows:
        patient, kind, outcome = build_patient(row), LetterKind(row.kind), _get_outcome(row.statement)
        problem = find_delivery_problem(stationery, kind, patient) if row.unsent else None
        listed.append(
            ListedLetter(row.visit_id, row.date, patient, kind, outcome, row.unsent, row.printed_at, problem)
        )
    return listed


def _get_outcome(statement: Statement) -> Outcome | None:
    facts = (statement["result"] or {}) | (statement["request"] or {})
    return Outcome(facts["outcome"]) if "outcome" in facts else None
