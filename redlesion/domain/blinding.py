"""The only rule for what a user may see of a visit. `services.reading.visits` applies it to every load."""

from dataclasses import replace

from redlesion.domain.photos import EYES
from redlesion.domain.readings import filter_unreplaced
from redlesion.domain.visits import Visit


def apply_blinding(reader: str | None, visit: Visit) -> Visit:
    """Return `visit` without what `reader` must not know before signing it.

    An urgent or same-day plan is never hidden.

    Args:
        reader: A user name, or None for the view that every user may see.
        visit: A whole visit. A view with something hidden is returned as it is.
    """
    if visit.readings_hidden or visit.machine_hidden:
        return visit
    authors = {each.reader for each in visit.current_readings or filter_unreplaced(visit.readings)}
    view = visit
    if visit.second_requested and reader not in authors:
        view = replace(visit, for_second_reader=bool(visit.current_readings))
        if not visit.is_disclosed:
            photographs = tuple(replace(photo, read=None, signed_eye=None) for photo in visit.photographs)
            view = replace(view, photographs=photographs, readings=(), readings_hidden=view.for_second_reader)

    hide_from_first = visit.policy.hide_machine_from_first and not visit.current_readings
    if hide_from_first or (view.readings_hidden and visit.policy.hide_machine):
        # Before the first reading, the photographer still needs to know whether to retake.
        photographs = tuple(photo.without_opinion(keep_quality=hide_from_first) for photo in view.photographs)
        view = replace(view, photographs=photographs, machine_hidden=bool(photographs))

    if view.readings_hidden or view.machine_hidden:
        # Computed without the hidden readings, so that its date discloses nothing about them.
        unread = replace(visit, readings=(), photographs=visit.unread_photographs, second_requested=False)
        plan = unread.compute_pending_plan(EYES)
        view = replace(view, urgent_plan=plan if plan.outcome.is_urgent else None)
    return view
