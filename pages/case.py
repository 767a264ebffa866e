"""The Case page: read, correct and sign one visit."""

import streamlit as st

from redlesion.domain.workflow import ReviewStatus
from redlesion.services.reading import worklist
from redlesion.web import formatting
from redlesion.web.components import refile
from redlesion.web.components.address import slugify
from redlesion.web.components.clinical_context import show_context_dialog
from redlesion.web.components.context import (
    get_page_cache,
    get_query_id,
    get_request_context,
    go_to_page,
    load_or_compute,
    queue_announcement,
)
from redlesion.web.formatting import escape_markdown
from redlesion.web.viewer import panel, payload
from redlesion.web.viewer.case_controller import CaseController

FORMATS = {"pdf": "PDF report", "dicom": "DICOM", "fhir": "FHIR bundle", "lesions": "Lesions as CSV"}
context = get_request_context()


def get_query() -> worklist.WorklistQuery:
    """Return the worklist's filters as the reader last set them."""
    return st.session_state.get("query", worklist.WorklistQuery())


def show_header(controller: CaseController) -> None:
    visit, patient, photo = controller.visit, controller.visit.patient, controller.open_photo
    with st.container(
        key="case-header", horizontal=True, vertical_alignment="center", wrap=False, gap="xsmall"
    ):
        name = (patient.name or patient.code) if patient else "Unassigned photograph"
        identity = formatting.format_identity(patient) if patient else photo.file if photo else ""
        day = formatting.format_date(visit.day)
        with st.container(gap=None, width="stretch"):
            st.markdown(
                f"**{escape_markdown(name)}** &ensp; {escape_markdown(identity)} · visit {day}", wrap=False
            )
            if lines := visit.context.format_lines():
                st.text(" · ".join(f"{label}: {text}" for label, text in lines), width="stretch")
        show_status(controller)
        remaining = load_or_compute(
            "remaining", lambda: worklist.get_page(context.actor, get_query(), limit=1)
        )
        st.caption(f"{remaining.total}{'' if remaining.is_exact else '+'} on your list", width="content")
        if st.button("Clinical details"):
            show_context_dialog(context.actor, visit.id)
        if patient and st.button("History", icon=":material/timeline:"):
            go_to_page("patients", patient=patient.id)
        filing = "Refile" if patient else "Save to a patient"
        if photo and st.button(filing, type="secondary" if patient else "primary"):
            refile.open_refile_dialog(visit, photo)
        show_report_menu(controller)


def show_status(controller: CaseController) -> None:
    """Show the review status or, if the screen differs from what was signed, the unsaved-changes menu."""
    if controller.has_changes:
        with st.popover(":orange[Unsigned changes]", key=f"changes {controller.key}"):
            st.write("They are kept for you until you sign or discard them. Nobody else sees them.")
            st.button("Discard my changes", on_click=controller.discard_changes)
    else:
        plan = controller.visit.signed_plan
        chips = [
            formatting.make_review_chip(controller.visit.review),
            *([formatting.make_outcome_chip(plan.outcome)] if plan else []),
        ]
        st.markdown(" ".join(map(formatting.format_badge, chips)), width="content")


def show_report_menu(controller: CaseController) -> None:
    with st.popover("Report", icon=":material/download:", key=f"report {controller.visit.id}"):
        if controller.has_changes:
            st.warning(
                "The report leaves out your unsigned changes. Sign first to have them in it.", width=280
            )
        for format, label in FORMATS.items():
            st.link_button(
                label, context.build_file_url(f"visits/{controller.visit.id}/{format}"), width="stretch"
            )


def open_next_case(controller: CaseController) -> None:
    skipped = st.session_state.setdefault("skipped", set())
    if visit := controller.signed:
        messages = {
            ReviewStatus.DISPUTED: "Readings differ; sent to a third reader",
            ReviewStatus.SECOND: "Signed; sent to a second reader",
        }
        message = (
            "Signed before, and unchanged"
            if controller.decision.unchanged
            else messages.get(visit.review, "Signed")
        )
        queue_announcement(f"{message}: {panel.get_visit_name(visit)}")
    else:
        skipped.add(controller.visit.id)
    next_id = worklist.find_next_visit(context.actor, get_query(), after=controller.visit.id, skipped=skipped)
    if next_id is None or next_id in skipped:
        skipped.clear()  # every remaining visit was skipped, so show the list
        go_to_page("worklist", view=slugify(get_query().view))
    st.query_params["visit"] = str(next_id)
    get_page_cache().clear()
    st.rerun()


@st.fragment(run_every=1)
def poll_until_analysed(controller: CaseController) -> None:
    if controller.is_stale():
        get_page_cache().clear()
        st.rerun()


visit_id = get_query_id("visit")
if not visit_id:
    go_to_page("worklist")
if visit_id not in get_page_cache():
    get_page_cache().clear()  # reload a case that the browser's Back returns to
controller = load_or_compute(visit_id, lambda: CaseController(context.actor, visit_id))
controller.apply_pending_actions()
if controller.signed or controller.skipped:
    open_next_case(controller)
show_header(controller)
payload.show_viewer(context, controller)
if controller.visit.waiting:
    poll_until_analysed(controller)
