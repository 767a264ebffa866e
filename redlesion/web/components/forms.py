"""Fields and dialogs that more than one page uses."""

from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import streamlit as st

from redlesion.domain import dates
from redlesion.domain.patient import Patient, PatientDetails, Sex
from redlesion.services import patients
from redlesion.services.intake import merging
from redlesion.storage.errors import RecordsError
from redlesion.storage.text import fold_text
from redlesion.web.background import BackgroundTask
from redlesion.web.components.context import (
    get_request_context,
    go_to_page,
    queue_announcement,
    show_errors_inline,
)
from redlesion.web.formatting import escape_markdown, format_identity

NEW_PATIENT, KNOWN_PATIENT = "New patient", "Known patient"


@dataclass(frozen=True)
class DateInput:
    """The raw text of a date input. The date is only available through validation."""

    label: str
    text: str
    birth: bool = False

    def parse(self) -> date | None:
        """Return the date, or None if the input is empty. Raises RecordsError if invalid or ambiguous."""
        try:
            return dates.parse_date(self.text, birth=self.birth) if self.text else None
        except ValueError as error:
            raise RecordsError(f"{self.label}: {self.text} {error}.") from None


def show_date_input(label: str, value: date | None, *, birth: bool = False, **options: Any) -> DateInput:
    """Show a text input for a date: `st.date_input` silently reports the last valid value instead."""
    shown = value.isoformat() if value else ""
    typed = st.text_input(label, shown, max_chars=40, placeholder="YYYY-MM-DD", autocomplete="off", **options)
    return DateInput(label.partition(",")[0], (typed or "").strip(), birth)


def show_search_input(**options: Any) -> str:
    return st.text_input(
        "Search",
        placeholder="Id, name or birth date",
        icon=":material/search:",
        autocomplete="off",
        live=True,
        label_visibility="collapsed",
        **options,
    )


@dataclass(frozen=True)
class DetailsInput:
    """Patient details as entered. `details` excludes the birth date, which is unvalidated in `born`."""

    details: PatientDetails
    born: DateInput

    @property
    def is_blank(self) -> bool:
        return self.details == PatientDetails("") and not self.born.text

    def parse(self) -> PatientDetails:
        return patients.validate_details(replace(self.details, birth_date=self.born.parse()))


def show_details_inputs(key: str, known: PatientDetails | None = None) -> DetailsInput:
    """Show the patient inputs. Without `known`, the optional ones are in a popover."""
    shown = known or PatientDetails("")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        code = st.text_input("Patient id", shown.code, key=f"{key} id", autocomplete="off", live=True)
        name = st.text_input("Name", shown.name, key=f"{key} name", autocomplete="off")
        born = show_date_input("Birth date", shown.birth_date, birth=True, key=f"{key} born")
        popover = None if known else st.popover("More")
    with popover or st.container():
        with st.container(horizontal=True):
            sex = st.segmented_control(
                "Sex", Sex, default=shown.sex, format_func=str.capitalize, key=f"{key} sex"
            )
            issuer = st.text_input("Issuer of the id", shown.issuer, key=f"{key} issuer", autocomplete="off")
        with st.container(horizontal=True):
            address = st.text_area("Address", shown.address, key=f"{key} address")
            doctor = st.text_area("Doctor, and their address", shown.doctor, key=f"{key} doctor")
    return DetailsInput(
        PatientDetails(code.strip(), name.strip(), None, issuer.strip(), sex, address, doctor), born
    )


@dataclass(frozen=True)
class PatientChoice:
    """The user's selection: a known patient, a new patient, or a caller-defined `mode`."""

    mode: str
    chosen: Patient | None = None
    typed: DetailsInput | None = None

    @property
    def is_blank(self) -> bool:
        return self.typed.is_blank if self.typed else self.chosen is None

    def parse(self) -> PatientDetails | None:
        """Return the details, or None in a caller-defined mode. Raises RecordsError on invalid input."""
        if self.mode == KNOWN_PATIENT and not self.chosen:
            raise RecordsError("Choose the patient.")
        return self.typed.parse() if self.typed else self.chosen


def show_patient_choice(key: str, known: Patient | None, default: str, *others: str) -> PatientChoice:
    modes = (NEW_PATIENT, KNOWN_PATIENT, *others)
    mode = st.segmented_control(
        "Whose?", modes, default=default, required=True, key=f"{key} mode", label_visibility="collapsed"
    )
    if mode == KNOWN_PATIENT:
        return PatientChoice(mode, chosen=show_patient_picker(key, known))
    return PatientChoice(mode, typed=show_details_inputs(key) if mode == NEW_PATIENT else None)


def show_patient_picker(key: str, known: Patient | None = None) -> Patient | None:
    """Show a patient search. A patient is preselected only if the query is their complete id."""
    with st.container(horizontal=True):
        query = st.text_input(
            "Find the patient",
            known.full_code if known else "",
            key=f"{key} search",
            placeholder="Id, name or birth date",
            autocomplete="off",
            live=True,
        )
        found = {each.id: each for each in patients.search_patients(get_request_context().actor, query)}
        exact = [
            id
            for id, each in found.items()
            if fold_text(query) in (fold_text(each.code), fold_text(each.full_code))
        ]
        chosen = st.selectbox(
            "Patient",
            found,
            index=list(found).index(exact[0]) if len(exact) == 1 else None,
            format_func=lambda id: f"{found[id].name} · {format_identity(found[id])}".removeprefix(" · "),
            key=f"{key} patient {query}",
            placeholder="Choose" if found else "Nobody matches",
        )
    return found.get(chosen or 0)


def show_merge_form(patient: Patient, key: str) -> None:
    st.write("If this person has a second record, choose it. It gets these visits, and this one goes.")
    target = show_patient_picker(f"{key} merge")
    if st.button("Merge into that record", disabled=target is None) and target:
        with show_errors_inline():
            merging.merge_patients(get_request_context().actor, patient, target)
            queue_announcement("The two records are one.")
            go_to_page("patients", patient=target.id)


def show_erase_form(patient: Patient) -> None:
    st.write("Their details, photographs, results and readings go for good. Backups made earlier keep them.")
    typed = st.text_input(
        "Type the patient's id to confirm", key=f"erase {patient.id}", autocomplete="off", live=True
    )
    if st.button("Erase for good", disabled=typed.strip() != patient.code):
        with show_errors_inline():
            patients.erase_patient(get_request_context().actor, patient.id)
            queue_announcement("The patient is erased.")
            go_to_page("patients")


@st.fragment(run_every=0.5)
def show_task_progress(job: BackgroundTask[Any]) -> None:
    """Show a task's progress, and rerun the whole page when it finishes."""
    if not job.running:
        st.rerun()
    st.progress(job.fraction, escape_markdown(job.text))
