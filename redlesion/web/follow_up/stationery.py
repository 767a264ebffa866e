"""An administrator's forms for the letterhead and the letters' wording."""

import streamlit as st

from redlesion.domain.outcomes import Outcome
from redlesion.exports.stationery import DATE_FORMATS, FIELDS, LETTERS, PHRASES, Stationery
from redlesion.services.follow_up import letters
from redlesion.web.components.context import finish_action, get_request_context, show_errors_inline

_TITLES = {outcome.value: outcome.label for outcome in Outcome} | {
    "referral": "To the eye clinic",
    "referral_update": "Correction to the eye clinic",
    "seen": "Already seen",
    "closed": "Referral closed",
    "retraction": "Result withdrawn",
    "phrases": "Phrases",
}
_PHRASE_LABELS = {
    "none": "No retinopathy",
    "mild": "Mild retinopathy",
    "retinopathy": "Moderate or worse, or earlier laser",
    "maculopathy": "Macula at risk",
    "other_disease": "Other disease",
    "ungradable": "An eye was not judged",
    "reduced_acuity": "Visual acuity below 6/12",
    "replaces": "At the top of a corrected letter",
}


def render_tab() -> None:
    stored = letters.get_stationery(get_request_context().actor)
    left, right = st.columns([1, 2], gap="large")
    with left:
        _render_letterhead_form(stored)
    with right:
        _render_template_form(stored)


def _render_letterhead_form(stored: Stationery) -> None:
    with st.form("letterhead"), show_errors_inline():
        st.subheader("Letterhead")
        formats = list(DATE_FORMATS)
        fields = {
            "clinic": st.text_input("The clinic's name", stored.clinic),
            "contact": st.text_area("Its address and telephone", stored.contact),
            "eye_clinic": st.text_area("Where referrals go", stored.eye_clinic),
            "date_format": st.selectbox("Dates are written as", formats, formats.index(stored.date_format)),
        }
        if st.form_submit_button("Save the letterhead"):
            letters.set_stationery(get_request_context().actor, None, **fields)
            finish_action("The letterhead is saved.")


def _render_template_form(stored: Stationery) -> None:
    template_key = st.pills(
        "Wording", _TITLES, default=next(iter(LETTERS)), format_func=lambda key: _TITLES[key], required=True
    )
    with st.form(f"wording {template_key}"), show_errors_inline():
        if template_key in LETTERS:
            texts = {
                template_key: st.text_area(
                    _TITLES[template_key], stored.get_template(template_key), height=300
                )
            }
            st.caption("; ".join(f"`{{{name}}}` is {meaning}" for name, meaning in FIELDS.items()) + ".")
        else:
            texts = {key: st.text_input(_PHRASE_LABELS[key], stored.get_template(key)) for key in PHRASES}
        st.caption("Write in any language. Save an empty text to get the original back.")
        if st.form_submit_button("Save the wording"):
            letters.set_stationery(get_request_context().actor, texts)
            finish_action("The wording is saved.")
