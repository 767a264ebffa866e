"""Query the photographs that have no patient."""

from dataclasses import dataclass

from sqlalchemy import exists, func, select

from redlesion.domain.photos import VisitPhotograph
from redlesion.domain.visits import Visit
from redlesion.services.access import Actor
from redlesion.services.reading import visits
from redlesion.storage import schema, text
from redlesion.storage.accounts import Role
from redlesion.storage.schema import arrival_labels, entries, photographs


@dataclass(frozen=True)
class UnassignedPhotograph:
    """`path` is the import path, whose directories often identify the patient."""

    path: str
    visit: Visit
    photo: VisitPhotograph


def find_unassigned(
    actor: Actor, search: str = "", *, limit: int = 20
) -> tuple[list[UnassignedPhotograph], int]:
    """Return the first `limit` matches, sorted by path, and the total count.

    `search` is part of the path, or the patient id whose conflict kept the photograph unassigned.
    """
    first_entry = (
        select(entries.c.file)
        .where(entries.c.photograph_id == photographs.c.id)
        .order_by(entries.c.id)
        .limit(1)
    )
    path = func.coalesce(first_entry.scalar_subquery(), photographs.c.file)
    is_held = exists().where(
        arrival_labels.c.photograph_id == photographs.c.id,
        arrival_labels.c.held_code == text.fold_text(search),
    )
    query = (
        select(path, photographs.c.visit_id)
        .join(schema.visits, schema.visits.c.id == photographs.c.visit_id)
        .where(
            schema.visits.c.patient_id.is_(None),
            is_held | path.icontains(text.sanitise_text(search), autoescape=True),
        )
    )
    with actor.read(Role.GRADER) as db:
        total = db.execute(select(func.count()).select_from(query.subquery())).scalar_one()
        paths = {
            visit_id: path
            for path, visit_id in db.execute(query.order_by(path, photographs.c.id).limit(limit))
        }
        found = visits.load_visits(db, list(paths))
    return [
        UnassignedPhotograph(paths[visit.id], visit, photo) for visit in found for photo in visit.photographs
    ], total
