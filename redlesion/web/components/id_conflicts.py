"""The Upload page's section for settling conflicts over patient ids."""

import streamlit as st

from redlesion.domain.patient import PatientDetails
from redlesion.services.intake import conflicts, unassigned
from redlesion.services.intake.conflicts import OpenConflict
from redlesion.storage.accounts import Role
from redlesion.web import formatting
from redlesion.web.components import delivery, refile
from redlesion.web.components.context import (
    get_page_cache,
    get_request_context,
    queue_announcement,
    show_errors_inline,
)
from redlesion.web.formatting import escape_markdown, format_count

_PAGE_SIZE = 5
_KEEP, _REPLACE, _TWO_PEOPLE, _MISTAKE = (
    "One person: keep the record's details",
    "One person: use the new details",
    "Two people: register the second",
    "The new details are a mistake",
)


def show_conflicts() -> None:
    """Show the number of open conflicts and, to a grader, a form for each of the oldest."""
    context = get_request_context()
    if code := get_page_cache().pop("settled id", None):
        refile.open_unassigned_dialog(code)
    if not (count := conflicts.count_open_conflicts(context.actor)):
        return
    title = f"{format_count(count, 'patient id')} may belong to two people"
    explanation = "Until that is settled, a photograph that gives only the id stays unassigned."
    if not context.has_role(Role.GRADER):
        st.warning(f"{title}. {explanation} Ask a grader to settle it on this page.")
        return
    with st.expander(f":orange[**{title}**]", icon=":material/person_alert:", key="id conflicts"):
        st.caption(explanation)
        for shown in conflicts.list_open_conflicts(context.actor, limit=_PAGE_SIZE):
            with st.container(border=True):
                _show_conflict(shown)


def _show_conflict(shown: OpenConflict) -> None:
    actor, conflict, holder = get_request_context().actor, shown.conflict, shown.holder
    key = f"conflict {conflict.id} {holder and holder.version}"
    on_record, claimed, answers = st.columns(3)
    on_record.markdown("**On record**")
    on_record.text(_describe_person(holder) if holder else "Nobody has this id now.")
    if shown.holder_path_name:
        on_record.text(f"Its files are named {shown.holder_path_name}.")
    claimed.markdown(f"**From {escape_markdown(conflict.source)}**")
    claimed.text(_describe_person(conflict.claim))
    with answers:
        options = (_KEEP, _REPLACE, _TWO_PEOPLE, _MISTAKE) if holder else (_TWO_PEOPLE, _MISTAKE)
        answer = st.radio("Which is it?", options, index=None, key=key, label_visibility="collapsed")
        code, issuer = conflict.claim.code, conflict.claim.issuer
        if answer == _TWO_PEOPLE:
            code = st.text_input("Their own id", code, key=f"{key} id", autocomplete="off")
            issuer = st.text_input(
                "Or, if both have this id, its issuer", issuer, key=f"{key} issuer", autocomplete="off"
            )
        if not st.button("Settle", disabled=answer is None, key=f"{key} settle"):
            return
        with show_errors_inline():
            if answer == _TWO_PEOPLE:
                conflicts.register_other_person(actor, shown, code, issuer)
            elif answer == _MISTAKE:
                conflicts.dismiss_claim(actor, shown)
            else:
                conflicts.accept_same_person(actor, shown, use_new_details=answer == _REPLACE)
            if unassigned.find_unassigned(actor, conflict.claim.code, limit=1)[1]:
                get_page_cache()["settled id"] = conflict.claim.code
            delivery.discard_plan()
            queue_announcement(f"Settled the id {conflict.claim.code}.")
            st.rerun()


def _describe_person(details: PatientDetails) -> str:
    lines = (details.name or "No name", formatting.format_identity(details), details.sex, details.address)
    return "\n".join(filter(None, lines))
