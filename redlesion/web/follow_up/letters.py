"""The Letters tab: the queue of owed letters, and printing."""

import streamlit as st

from redlesion.services.follow_up import letters, printing
from redlesion.services.follow_up.letters import ListedLetter
from redlesion.services.follow_up.printing import Printing, PrintResult
from redlesion.web import formatting
from redlesion.web.components.components import Cell
from redlesion.web.components.context import finish_action, get_request_context, show_errors_inline
from redlesion.web.follow_up import lists

COLUMNS = ("Letter", "Patient", "Visit", "Outcome", "State")


def render_tab() -> None:
    actor = get_request_context().actor
    if st.button("Print all unsent", type="primary", icon=":material/print:"):
        with show_errors_inline():
            with st.spinner("Printing"):
                result = printing.print_letters(actor)
            _open_result_dialog(result)
    visit_id = lists.render_paged_table(
        "Unsent letters",
        COLUMNS,
        lambda offset: letters.list_unsent_letters(actor, offset=offset),
        build_row,
        item_name="letter",
        empty_message="No letter is unsent. A visit's letters appear here when its last reading is signed.",
    )
    if recent := printing.list_recent_printings(actor):
        st.subheader("Printed lately")
        for each in recent:
            st.link_button(
                _format_title(each), _build_url(each.id), type="tertiary", icon=":material/download:"
            )
    if visit_id:
        open_dialog(visit_id)


def build_row(letter: ListedLetter) -> tuple[int, list[Cell]]:
    state: list[Cell] = [formatting.make_chip("Unsent", "orange") if letter.unsent else "Told in another way"]
    if letter.printed_at:
        state = [f"Printed {formatting.format_timestamp(letter.printed_at)}"]
    elif letter.delivery_problem:
        state.append(formatting.make_chip(letter.delivery_problem, "red"))
    return letter.visit_id, [
        letter.kind.capitalize(),
        formatting.make_patient_cell(letter.patient),
        formatting.format_date(letter.day),
        lists.make_outcome_chip(letter.outcome)
        if letter.outcome
        else formatting.make_chip("Correction", "gray"),
        state,
    ]


@st.dialog("This visit's letters", on_dismiss="rerun")
def open_dialog(visit_id: int) -> None:
    with st.container(horizontal=True):
        result = render_print_buttons(visit_id)
        is_skipped = st.button("Do not send", help="For a patient who has been told in another way.")
    with show_errors_inline():
        if is_skipped:
            letters.skip_letters(get_request_context().actor, visit_id)
            finish_action("Taken off the unsent list.")
    if result:
        render_result(result)


def render_print_buttons(visit_id: int) -> PrintResult | None:
    """Render the buttons that print one visit's letters. Returns the result in the run that prints them."""
    by_post = st.button("Print its letters", icon=":material/print:")
    by_hand = st.button("Print to hand over", help="For a patient who is here. It needs no address.")
    with show_errors_inline():
        if by_post or by_hand:
            return printing.print_letters(get_request_context().actor, visit_id, by_hand=by_hand)
    return None


def render_result(result: PrintResult) -> None:
    st.write("The printed letters are now recorded as sent. The PDF also stays under Follow-up, Letters.")
    if result.withheld:
        st.warning(printing.describe_withheld(result.withheld))
    st.link_button(
        "Download the PDF", _build_url(result.printing_id), type="primary", icon=":material/download:"
    )


@st.dialog("The letters are ready", on_dismiss="rerun")
def _open_result_dialog(result: PrintResult) -> None:
    render_result(result)


def _build_url(printing_id: int) -> str:
    return get_request_context().build_file_url(f"letters/{printing_id}")


def _format_title(record: Printing) -> str:
    parts = formatting.format_timestamp(record.printed_at), formatting.format_count(record.letters, "letter")
    return formatting.escape_markdown(" · ".join([*parts, record.printed_by]))
