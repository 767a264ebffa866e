"""Today's visits as the photographer sees them: what is done, what to retake, and whom to keep waiting."""

from dataclasses import dataclass
from datetime import date

from sqlalchemy import func, select

from redlesion.domain.capture import EyeCapture, assess_capture, needs_grader_now
from redlesion.domain.clinical_context import ClinicalContext
from redlesion.domain.grades import Eye
from redlesion.domain.patient import Patient
from redlesion.domain.visits import Visit
from redlesion.services.access import Actor
from redlesion.services.reading import unblinded
from redlesion.storage import schema
from redlesion.storage.accounts import Role
from redlesion.storage.errors import NotFoundError
from redlesion.storage.schema import photographs


@dataclass(frozen=True)
class TodayVisit:
    """`eyes` are the right, the left and, if any photograph has no known side, None.

    `cautions` are doubts about the filing, such as a photograph that looks like the other eye.
    """

    id: int
    patient: Patient | None
    eyes: tuple[EyeCapture, ...]
    needs_grader: bool
    cautions: tuple[str, ...]
    context: ClinicalContext


def list_visits(actor: Actor, *, offset: int = 0, limit: int = 20) -> tuple[list[TodayVisit], int]:
    """Return one page of today's visits, the most recently photographed first, and their total count."""
    query = (
        select(photographs.c.visit_id)
        .join(schema.visits, schema.visits.c.id == photographs.c.visit_id)
        .where(schema.visits.c.date == date.today())
        .group_by(photographs.c.visit_id)
    )
    with actor.read(Role.PHOTOGRAPHER) as db:
        visit_count = db.execute(select(func.count()).select_from(query.subquery())).scalar_one()
        ids = db.scalars(query.order_by(func.max(photographs.c.id).desc()).offset(offset).limit(limit)).all()
        # Blinding must not hide a retake or an emergency, and `domain.capture` reveals nothing else.
        loaded = {visit.id: visit for visit in unblinded.load_visits(db, ids)}
    return [_summarise_visit(loaded[visit_id]) for visit_id in ids], visit_count


def read_photograph(actor: Actor, photograph_id: int) -> bytes:
    """Return the original file of a photograph of today's visits, from which a thumbnail is rendered."""
    query = (
        select(photographs.c.sha256)
        .join(schema.visits, schema.visits.c.id == photographs.c.visit_id)
        .where(photographs.c.id == photograph_id, schema.visits.c.date == date.today())
    )
    with actor.read(Role.PHOTOGRAPHER) as db:
        sha256 = db.scalar(query)
    if sha256 is None:
        raise NotFoundError("That is not one of today's photographs.")
    return actor.store.originals.read(sha256)


def _summarise_visit(visit: Visit) -> TodayVisit:
    eyes = (Eye.RIGHT, Eye.LEFT, *[None] * (None in visit.photograph_eyes.values()))
    cautions = [photograph.caution for photograph in visit.photographs if photograph.caution]
    cautions += [
        f"A photograph of the {photograph.eye} eye looks like a {photograph.detected_eye} eye."
        for photograph in visit.photographs
        if photograph.detected_eye and photograph.detected_eye != photograph.eye
    ]
    captures = tuple(assess_capture(visit, eye) for eye in eyes)
    return TodayVisit(
        visit.id,
        visit.patient,
        captures,
        needs_grader_now(visit),
        tuple(dict.fromkeys(cautions)),
        visit.current_context,
    )
