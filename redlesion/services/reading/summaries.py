"""The summary columns of `visits`, which let lists and counts run without loading photographs or readings."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection, bindparam, select

from redlesion.domain.blinding import apply_blinding
from redlesion.domain.grades import Eye
from redlesion.domain.photos import PhotographState
from redlesion.domain.visits import Visit
from redlesion.domain.workflow import ReviewStatus
from redlesion.services.reading.unblinded import load_visits
from redlesion.storage import schema, text
from redlesion.storage.people import get_search_texts
from redlesion.storage.schema import visits

READING_DEADLINE = timedelta(days=14)
"""A visit with a hidden outcome is due this long after its date, so that it appears as overdue."""


def refresh_summaries(db: Connection, visit_ids: Sequence[int]) -> tuple[list[Visit], set[int]]:
    """Rewrite the summaries and search words of `visit_ids`, and delete the visits that are empty.

    Returns:
        The remaining visits, unblinded, and the ids of the patients whose visit was deleted.
    """
    remaining, owner_ids = [], set()
    for visit in load_visits(db, visit_ids):
        if visit.photographs or visit.readings:
            text.update_word_index(db, schema.visit_words, visit.id, get_visit_search_texts(visit))
            remaining.append(visit)
        else:
            db.execute(visits.delete().where(visits.c.id == visit.id))
            owner_ids.update([visit.patient.id] if visit.patient else [])
    _write_summaries(db, remaining)
    return remaining, owner_ids


def refresh_outdated_summaries(db: Connection, visit_ids: Sequence[int]) -> list[Visit]:
    """Rewrite only those summaries of `visit_ids` that differ from the stored ones. Return their visits."""
    rows = {
        row["id"]: dict(row)
        for row in db.execute(select(visits).where(visits.c.id.in_(visit_ids))).mappings()
    }
    outdated = [
        visit
        for visit in load_visits(db, visit_ids)
        if not build_summary(visit).items() <= rows[visit.id].items()
    ]
    _write_summaries(db, outdated)
    return outdated


def build_summary(visit: Visit) -> dict[str, Any]:
    """Return the summary columns of the unblinded `visit`.

    They are built from the view that every user may see, so no query on them can defeat blinding.
    """
    view = apply_blinding(None, visit)
    verdict, plan, signed_plan = view.verdict, view.plan, view.signed_plan
    hidden = view.readings_hidden or view.machine_hidden
    awaited = visit.review in (ReviewStatus.SECOND, ReviewStatus.DISPUTED)
    readers = [*dict.fromkeys(reading.reader for reading in visit.current_readings if awaited), None, None]
    return {
        "referral_disclosed": visit.referral_disclosed
        or bool(signed_plan and signed_plan.outcome.is_referral),
        "sealed": hidden,
        "urgency": view.urgency,
        "review": visit.review.value,
        "photographs": len(visit.photographs),
        "retina": any(photo.state is not PhotographState.REJECTED for photo in visit.photographs),
        "grade": verdict.grade if verdict else None,
        "right_grade": view.get_grade(Eye.RIGHT),
        "left_grade": view.get_grade(Eye.LEFT),
        "reasons": ";".join(verdict.reasons if verdict else ()),
        "ungradable": view.ungradable,
        "ungradable_eyes": ";".join(eye for eye in Eye if eye in view.eyes and view.eyes[eye].ungradable),
        "incomplete": view.incomplete and not hidden,
        "borderline": view.borderline,
        "machine_normal": view.machine_normal,
        "waiting": visit.waiting,
        "outcome": plan.outcome.value if plan else None,
        "due": plan.due if plan else visit.day + READING_DEADLINE if hidden else None,
        "refer": bool(plan and plan.outcome.is_referral),
        "signed_outcome": signed_plan.outcome.value if signed_plan else None,
        "signed_due": signed_plan.due if signed_plan else None,
        "reading_id": view.current_readings[-1].id if view.current_readings else None,
        "first_reader": readers[0],
        "second_reader": readers[1],
    }


def get_visit_search_texts(visit: Visit) -> list[str]:
    """Return the texts that find `visit`: its patient's, or its file names while it has no patient."""
    return get_search_texts(visit.patient) if visit.patient else [photo.file for photo in visit.photographs]


def _write_summaries(db: Connection, changed: Sequence[Visit]) -> None:
    if rows := [
        build_summary(visit) | {"visit": visit.id, "version": visit.version + 1} for visit in changed
    ]:
        db.execute(visits.update().where(visits.c.id == bindparam("visit")), rows)
