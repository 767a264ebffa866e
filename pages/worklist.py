"""The Worklist page: visits by urgency, and the drop box."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import streamlit as st

from redlesion.domain.grades import Grade
from redlesion.domain.wording import NOTICE, format_reasons
from redlesion.domain.workflow import ReviewStatus, Urgency
from redlesion.services.jobs import jobs
from redlesion.services.reading import worklist
from redlesion.services.reading.worklist import COUNT_LIMIT, WorklistQuery, WorklistRow, WorklistView
from redlesion.web import formatting
from redlesion.web.components import forms, refile
from redlesion.web.components.address import bind_to_url, get_widget_key
from redlesion.web.components.components import Cell, show_table
from redlesion.web.components.context import (
    get_page_cache,
    get_request_context,
    go_to_page,
    show_errors_inline,
    switch_workspace,
)
from redlesion.web.server.site import get_site
from redlesion.web.viewer.preview import show_drop_box

PAGE_SIZE = 25
EMPTY_MESSAGES = {
    WorklistView.UNSIGNED: "Every visit is signed. New uploads will appear here.",
    WorklistView.SECOND: "No visit awaits a second reading from you.",
    WorklistView.THIRD: "No disagreement awaits your decision.",
    WorklistView.REFERRED: "No visit calls for referral.",
    WorklistView.UNGRADABLE: "No eye needs a retake.",
    WorklistView.UNASSIGNED: "Every photograph is filed under a patient.",
    WorklistView.OVERDUE: "Nobody is overdue for recall.",
}
context = get_request_context()


def show_welcome() -> None:
    _, middle, _ = st.columns([1, 2, 1])
    with middle:
        st.space("medium")
        st.title("No photographs yet")
        st.write(
            "Drop a fundus photograph to see its lesions and grade. It is not stored unless you save it."
        )
        show_drop_box(context, "drop-box-large")
        with st.container(horizontal=True):
            if st.button("Upload photographs", icon=":material/upload:"):
                go_to_page("upload")
            if not context.workspace.demo_label and st.button("Try the demo", icon=":material/play_arrow:"):
                get_site().prepare_demo()
                get_page_cache()["demo requested"] = True
        st.caption("The demo has simulated patients, in a store of its own that is thrown away afterwards.")
        if get_page_cache().get("demo requested") and (job := get_site().demo_task):
            if job.running:
                forms.show_task_progress(job)
            elif job.error:
                st.error(formatting.escape_markdown(job.error))
            else:
                switch_workspace(demo=True)


@st.fragment(run_every=3)
def poll_for_changes(read: Callable[[], object], shown: object, rendered_at: float) -> None:
    """Rerun the page when `read()` no longer equals `shown`, whoever made the change."""
    if time.monotonic() - rendered_at > 1 and read() != shown:
        st.rerun()


def format_capped_count(count: int) -> str:
    return f"{COUNT_LIMIT}+" if count >= COUNT_LIMIT else str(count)


def show_filters(counts: dict[WorklistView, int]) -> WorklistQuery:
    def format_view(view: WorklistView) -> str:
        return view.capitalize() + (f" :gray[{format_capped_count(counts[view])}]" if counts[view] else "")

    with st.container(horizontal=True, vertical_alignment="center"):
        view = st.segmented_control(
            "Show",
            list(WorklistView),
            format_func=format_view,
            required=True,
            key=bind_to_url("view", WorklistView),
            label_visibility="collapsed",
            size="large",
        )
        search = forms.show_search_input(key="search", persist_state="session")
        is_filtered = any(st.session_state.get(key) for key in ("urgencies", "since", "until"))
        with st.popover("Filters on" if is_filtered else "Filters", key="filters"):
            urgencies = st.pills(
                "Urgency",
                list(Urgency),
                format_func=lambda urgency: formatting.make_urgency_chip(urgency)["text"],
                selection_mode="multi",
                key="urgencies",
                persist_state="session",
                width=400,
            )
            since = forms.show_date_input("Visits from", None, key="since", persist_state="session")
            until = forms.show_date_input("Visits until", None, key="until", persist_state="session")
    query = WorklistQuery(view or WorklistView.UNSIGNED, search, tuple(urgencies))
    with show_errors_inline():
        query = replace(query, since=since.parse(), until=until.parse())
    return query


def build_cells(row: WorklistRow) -> list[Cell]:
    def format_eye_cell(grade: Grade | None) -> Cell:
        if grade is None:
            return "No grade" if row.ungradable else "–"
        return formatting.format_grade(grade, signed=row.review is not ReviewStatus.UNSIGNED)

    patient = (
        formatting.make_patient_cell(row.patient)
        if row.patient
        else {"text": "Unassigned", "detail": row.file}
    )
    action = [
        formatting.make_urgency_chip(row.urgency),
        formatting.BORDERLINE_CHIP if row.borderline else None,
        {"text": "", "detail": format_reasons(row.reasons)},
    ]
    eyes = ["", ""] if row.blinded else [format_eye_cell(row.right_grade), format_eye_cell(row.left_grade)]
    due = (
        formatting.make_chip(formatting.format_date(row.due), "red")
        if row.overdue
        else formatting.format_date(row.due)
    )
    return [
        action,
        patient,
        *eyes,
        formatting.format_date(row.day),
        due,
        formatting.make_review_chip(row.review),
    ]


def show_visits(query: WorklistQuery, page: worklist.WorklistPage, number: int) -> None:
    rows = st.container()
    if page.total > PAGE_SIZE or number > 1:
        with st.container(horizontal=True, horizontal_alignment="distribute", vertical_alignment="center"):
            st.caption(
                f"{'' if page.is_exact else 'More than '}{formatting.format_count(page.total, 'visit')}"
            )
            st.pagination(max(-(-page.total // PAGE_SIZE), number), key=f"page {query}")
    with rows:
        if page.rows:
            columns = ("Action", "Patient", "Right eye", "Left eye", "Visit", "Due", "Reading")
            if opened := show_table(
                "Visits", columns, [(row.visit_id, build_cells(row)) for row in page.rows]
            ):
                go_to_page("case", visit=opened)
        elif query == WorklistQuery(query.view) and query.view in EMPTY_MESSAGES:
            st.info(EMPTY_MESSAGES[query.view], icon=":material/check:")
        else:
            st.info(
                "No visit here matches. Try fewer letters, or clear the filters.", icon=":material/search:"
            )
            if query.view is not WorklistView.ALL:
                st.button(
                    "Look in all visits",
                    on_click=lambda: st.session_state.update({get_widget_key("view"): WorklistView.ALL}),
                )


def show_worklist(counts: dict[WorklistView, int]) -> None:
    store = context.workspace.store
    with st.container(horizontal=True, vertical_alignment="center"):
        st.title("Worklist")
        if waiting := jobs.count_pending_jobs(store):
            st.caption(f"{formatting.format_count(waiting, 'photograph')} being analysed", width="content")
        show_drop_box(context, "drop-box")
        actions = st.container(horizontal=True, width="content")
    st.session_state.query = query = show_filters(counts)
    if problem := context.workspace.worker.error_message:
        st.error(formatting.escape_markdown(problem))
    first = worklist.find_next_visit(context.actor, query, skipped=st.session_state.get("skipped", ()))
    if normal_count := len(worklist.list_fast_lane(context.actor)):
        label = f"Fast lane :gray[{format_capped_count(normal_count)}]"
        if actions.button(label, icon=":material/bolt:", shortcut="F"):
            go_to_page("fast_lane")
    if actions.button("Start reading", type="primary", disabled=not first, shortcut="N") and first:
        go_to_page("case", visit=first)
    number = st.session_state.get(f"page {query}", 1)
    read = partial(worklist.get_page, context.actor, query, offset=(number - 1) * PAGE_SIZE, limit=PAGE_SIZE)
    show_visits(query, page := read(), number)
    if query.view is WorklistView.UNASSIGNED and actions.button(
        "File several", disabled=not counts[query.view]
    ):
        refile.open_unassigned_dialog()
        return  # a rerun would close the dialog
    poll_for_changes(
        lambda: (jobs.count_pending_jobs(store), worklist.count_visits(context.actor), read()),
        (waiting, counts, page),
        time.monotonic(),
    )


counts = worklist.count_visits(context.actor)
if counts[WorklistView.ALL]:
    show_worklist(counts)
else:
    show_welcome()
st.space("medium")
st.caption(NOTICE, text_alignment="center")
