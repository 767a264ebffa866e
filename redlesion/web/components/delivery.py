"""The import form: it asks only what the dropped files leave open, and previews the resulting plan."""

import re
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, TypeVar

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from redlesion.domain.grades import Eye
from redlesion.domain.patient import Patient
from redlesion.domain.wording import format_eye
from redlesion.services.intake import batches, filing, lists, planning, uploads
from redlesion.services.intake.labelling import FilingRules, PathLabels
from redlesion.services.intake.labels import Label
from redlesion.services.intake.lists import ListOptions, ParsedList
from redlesion.services.intake.patterns import PathPattern
from redlesion.services.intake.plan import ImportPlan
from redlesion.services.intake.proposals import MAX_PHOTOGRAPHS_PER_VISIT
from redlesion.services.intake.request import DatePolicy, ImportRequest
from redlesion.services.intake.scanning import FileSet
from redlesion.services.intake.uploads import Upload
from redlesion.storage.accounts import Role
from redlesion.storage.errors import RecordsError
from redlesion.web.components import forms, plan_preview
from redlesion.web.components.context import (
    get_page_cache,
    get_request_context,
    go_to_page,
    queue_announcement,
)
from redlesion.web.formatting import escape_markdown, format_count, format_identity

T = TypeVar("T")

_CACHE_KEY = "import form"
_MAX_PATIENT_INPUTS = 6
_MAX_NOTES = 10
_TODAY, _ANOTHER_DAY = "Today", "Another day"
_DATE_ORDERS = {"dmy": "Day first", "mdy": "Month first", "ymd": "Year first"}
_PATTERN_HELP = (
    "It may have `{patient}`, `{date}`, `{eye}`, `{name}` and `{born}`. "
    "`*` is any other text, and `**/` any folders. Empty it to file by lists and DICOM tags alone."
)


@dataclass(frozen=True)
class ShownPlan:
    request: ImportRequest
    plan: ImportPlan


@dataclass(frozen=True)
class FormDefaults:
    """The patient and date to offer, for a retake or an upload from a patient's page."""

    patient: Patient | None = None
    day: date | None = None


def show_import_form(
    key: str, files: Sequence[Upload], defaults: FormDefaults, *, label: str = "", disabled: bool = False
) -> ShownPlan | None:
    """Show the questions, the preview and the confirm button. Return the plan when it is confirmed.

    Args:
        key: The prefix of the widget keys. A new key gives an empty form.
        files: The dropped files.
        defaults: Initial answers.
        label: The button's label. By default it counts the files.
        disabled: Disable the button.
    """
    shown = None
    with st.container():
        try:
            shown = _ImportForm(key, files, defaults).show() if files else None
        except RecordsError as error:
            st.error("  \n".join(map(escape_markdown, str(error).splitlines())))
    is_ready = bool(shown and (shown.plan.files or shown.plan.rows) and not shown.plan.undated_files)
    with st.container(horizontal=True, vertical_alignment="center"):
        # The decisions are in the key, so a click on an outdated preview confirms nothing.
        button_key = f"{key} confirm {shown and plan_preview.hash_decisions(shown.plan)}"
        label = label or _format_action(shown.plan if shown else None)
        clicked = st.button(label, type="primary", disabled=disabled or not is_ready, key=button_key)
        if shown and shown.plan.undated_files:
            st.caption(":orange[Say when they were taken first.]")
    return shown if clicked and is_ready else None


def discard_plan() -> None:
    """Make the form plan again, after the records have changed."""
    get_page_cache().get(_CACHE_KEY, {}).pop("plan", None)


def discard_form() -> None:
    """Free the files and the plan that the form holds."""
    get_page_cache().pop(_CACHE_KEY, None)


def show_save_dialog(name: str, data: bytes) -> None:
    """Open a dialog that files one photograph, and then goes to its case."""
    _show_save_dialog((name, data), uuid.uuid4().hex)


@st.dialog("Save to a patient", width="large")
def _show_save_dialog(file: Upload, key: str) -> None:
    context = get_request_context()
    if not (shown := show_import_form(key, [file], FormDefaults(), label="Save")):
        return
    try:
        batch_id = uploads.execute_upload(context.actor, shown.request, shown.plan)
    except RecordsError as error:
        discard_plan()
        st.error(escape_markdown(error))
        return
    entries = batches.iterate_entries(context.actor, batch_id) if batch_id else ()
    visit_id = next((entry.visit_id for entry in entries if entry.visit_id), None)
    if visit_id and context.has_role(Role.GRADER):
        queue_announcement("Saved.")
        go_to_page("case", visit=visit_id)
    go_to_page("upload", batch=batch_id or 0)


def _format_action(plan: ImportPlan | None) -> str:
    if plan and plan.files:
        return f"Analyse {format_count(len(plan.files), 'file')}"
    return f"Load {format_count(len(plan.rows), 'patient')}" if plan and plan.rows else "Analyse"


class _ImportForm:
    """One run of the form. Its methods raise RecordsError while an input is invalid or ambiguous."""

    def __init__(self, key: str, files: Sequence[Upload], defaults: FormDefaults) -> None:
        self._key, self._files, self._defaults = key, files, defaults
        self._actor = get_request_context().actor
        if get_page_cache().get(_CACHE_KEY, {}).get("key") != key:
            get_page_cache()[_CACHE_KEY] = {"key": key}
        self._cache: dict[Any, Any] = get_page_cache()[_CACHE_KEY]

    def show(self) -> ShownPlan:
        file_set, list_files = self._memoise("scan", self._files, lambda: uploads.scan_uploads(self._files))
        questions, preview, details = st.container(), st.container(), st.container(horizontal=True)
        with questions:
            rules, path_labels = self._ask_rules(file_set, list_files, details)
            labels = self._memoise(
                "labels", (file_set, rules), lambda: uploads.combine_labels(file_set, path_labels)
            )
            choices = self._ask_patients(uploads.group_unidentified(file_set, labels))
            with details:
                eyes = self._ask_eyes(file_set, labels)
            dates = self._ask_dates(file_set, labels)
            stated = {index: Label(eye=eye) for index, eye in eyes.items()}
            for indices, choice in choices:
                label = self._parse_patient(choice, len(indices))
                if len(choices) == 1:  # so that erasing the patient also erases the rejected files' names
                    stated |= {index: label for index in range(len(file_set.files)) if index not in labels}
                stated |= {index: replace(label, eye=eyes.get(index)) for index in indices}
        ignored_names = frozenset(st.session_state.get(f"{self._key} ignored", ()))
        request = ImportRequest(file_set, rules, path_labels, stated, dates, ignored_names)
        inputs = file_set, rules, stated, dates, ignored_names
        plan = self._memoise("plan", inputs, lambda: planning.build_plan(self._actor, request))
        with preview:
            plan_preview.show_plan(self._key, plan, set(path_labels.unmatched), self._defaults.patient)
            self._ask_ignored_names(plan)
        return ShownPlan(request, plan)

    def _memoise(self, name: object, inputs: object, compute: Callable[[], T]) -> T:
        if name not in self._cache or self._cache[name][0] != inputs:
            self._cache[name] = inputs, compute()
        return self._cache[name][1]

    def _ask_rules(
        self, file_set: FileSet, list_files: Sequence[Upload], details: DeltaGenerator
    ) -> tuple[FilingRules, PathLabels]:
        options = ListOptions(st.session_state.get(f"{self._key} order"))
        try:
            rules = self._read_lists(list_files, options)
            if file_set.files:
                proposal = self._memoise(
                    "proposal",
                    (file_set, rules),
                    lambda: uploads.propose_pattern(self._actor, file_set, rules),
                )
                rules = replace(rules, pattern=self._ask_pattern(proposal, details))
            return rules, self._memoise(
                "paths", (file_set, rules), lambda: uploads.label_files(file_set, rules)
            )
        except lists.DateOrderError:
            self._cache["ask order"] = True
            raise
        finally:
            if self._cache.get("ask order"):
                st.segmented_control(
                    "The dates are written",
                    _DATE_ORDERS,
                    format_func=_DATE_ORDERS.__getitem__,
                    key=f"{self._key} order",
                )

    def _read_lists(self, list_files: Sequence[Upload], options: ListOptions) -> FilingRules:
        manifest, patient_list = ParsedList(), ParsedList()
        for name, data in list_files:
            key = f"{self._key} list {name} {hash(data)}"
            if st.checkbox(f"Use the list {escape_markdown(name)}", True, key=f"{key} use"):
                is_manifest, parsed = self._read_list(key, (name.rpartition("/")[2], data), options)
                if is_manifest:
                    manifest += parsed
                else:
                    patient_list += parsed
                st.caption("  \n".join(map(escape_markdown, parsed.notes[:_MAX_NOTES])))
        return FilingRules(manifest, patient_list, None, options)

    def _read_list(self, key: str, file: Upload, options: ListOptions) -> tuple[bool, ParsedList]:
        state = st.session_state
        options = replace(
            options, id_column=state.get(f"{key} column"), encoding=state.get(f"{key} encoding")
        )
        try:
            return self._memoise(key, options, lambda: lists.read_any_list(file, options))
        except lists.AmbiguousIdColumnError as error:
            self._cache.setdefault((key, "headings"), error.headings)
            raise
        except lists.EncodingChoiceError as error:
            self._cache[key, "samples"] = error.samples
            raise RecordsError(
                f"{file[0]} does not record its character set. Choose the right spelling."
            ) from None
        finally:
            if samples := self._cache.get((key, "samples")):
                st.radio(
                    "Which spelling is right? If none is, save the list as CSV UTF-8.",
                    list(samples),
                    index=None,
                    format_func=lambda encoding: escape_markdown(samples[encoding]),
                    key=f"{key} encoding",
                )
            if headings := self._cache.get((key, "headings")):
                st.selectbox(
                    "The patient's id is in the column", headings, None, key=f"{key} column", width=300
                )

    def _ask_pattern(self, proposal: PathPattern | None, details: DeltaGenerator) -> PathPattern | None:
        """The input follows the proposal until the user edits it."""
        state, key, proposed = st.session_state, f"{self._key} pattern", proposal.text if proposal else ""
        if key not in state or state[key] == self._cache.get("proposed") != proposed:
            state[key] = proposed
        self._cache["proposed"] = proposed
        with details, st.popover("How file names are read", type="tertiary", icon=":material/tune:"):
            entered = st.text_input(
                "Each name is read as",
                key=key,
                placeholder="Such as {patient}/{date}_{eye}_*",
                help=_PATTERN_HELP,
                autocomplete="off",
                width=500,
                persist_state="session",  # also while a list's error hides this input
            )
        pattern = PathPattern(entered) if entered.strip() else None
        if (
            pattern
            and pattern.has_patient
            and not st.checkbox("Take the patient ids from the file names", True, key=f"{self._key} use ids")
        ):
            return pattern.without_patient()
        return pattern

    def _ask_patients(self, groups: Mapping[str, list[int]]) -> list[tuple[list[int], forms.PatientChoice]]:
        """Ask once per directory, so that no answer covers several patients' directories."""
        if len(groups) > _MAX_PATIENT_INPUTS:
            st.info(
                f"Nothing says whose the photographs in {len(groups):,} folders are. Add a list of the "
                "files, or say how file names are read, or file them afterwards."
            )
            return []
        known = self._defaults.patient if len(groups) == 1 else None
        choices = []
        for directory, indices in groups.items():
            subject = "is this photograph" if len(indices) == 1 else f"are these {len(indices):,} photographs"
            location = f" in {escape_markdown(directory)}" if directory else ""
            st.markdown(f"**Whose {subject}{location}?**")
            mode = forms.KNOWN_PATIENT if known else forms.NEW_PATIENT
            # A single group keeps its answer when further files change its directory.
            key = f"{self._key} patient {directory if len(groups) > 1 else ''}"
            choices.append((indices, forms.show_patient_choice(key, known, mode)))
        return choices

    def _parse_patient(self, choice: forms.PatientChoice, file_count: int) -> Label:
        if choice.mode == forms.NEW_PATIENT and choice.is_blank:
            return Label()
        details = choice.parse()
        if details and not choice.chosen and (record := uploads.find_registered(self._actor, details)):
            described = escape_markdown(f"{record.name} · {format_identity(record)}".removeprefix(" · "))
            st.warning(f"That id is on record already: {described}.")
        if file_count > MAX_PHOTOGRAPHS_PER_VISIT:
            st.warning(f"All {file_count:,} photographs would be filed under this one patient.")
        return Label(details)

    def _ask_eyes(self, file_set: FileSet, labels: Mapping[int, Label]) -> dict[int, Eye]:
        files = {index: file_set.files[index] for index, label in labels.items() if not label.eye}
        if not 0 < len(files) <= MAX_PHOTOGRAPHS_PER_VISIT:
            return {}
        with st.popover("Say which eye", type="tertiary", icon=":material/visibility:"):
            st.caption("Otherwise the side is taken from the photograph.")
            eyes = {}
            for index, file in files.items():
                st.text(file.name)
                # The raw label is the accessible name, so Markdown syntax is removed, not escaped.
                eyes[index] = st.segmented_control(
                    re.sub(r"[^\w./-]+", " ", file.name),
                    (Eye.RIGHT, Eye.LEFT),
                    format_func=format_eye,
                    key=f"{self._key} eye {file.name} {file.sha256} {file_set.files[:index].count(file)}",
                    label_visibility="collapsed",
                )
        return {index: eye for index, eye in eyes.items() if eye}

    def _ask_dates(self, file_set: FileSet, labels: Mapping[int, Label]) -> DatePolicy:
        undated = [file_set.files[index] for index, label in labels.items() if not label.day]
        policy = DatePolicy()
        if any(file.exif_date for file in undated):
            policy = DatePolicy(
                st.checkbox("Take the date from the camera's clock", True, key=f"{self._key} exif")
            )
        if all(policy.infer_date(file)[0] for file in undated):
            return policy
        default = self._defaults.day
        with st.container(horizontal=True, vertical_alignment="bottom"):
            answer = st.segmented_control(
                "Taken on",
                (_TODAY, _ANOTHER_DAY),
                default=default and (_TODAY if default == date.today() else _ANOTHER_DAY),
                required=True,
                key=f"{self._key} when",
            )
            if answer != _ANOTHER_DAY:
                return replace(policy, default=date.today() if answer else None)
            entered = forms.show_date_input("Visit date", default, key=f"{self._key} day", width=200)
        day = entered.parse()
        return replace(policy, default=day and filing.validate_visit_date(day, None))

    def _ask_ignored_names(self, plan: ImportPlan) -> None:
        names: set[str] = self._cache.setdefault("doubted names", set())
        names.update(
            file.path_name for file in plan.files if file.path_name and file.is_filed and not file.patient
        )
        if names:
            st.multiselect(
                "Words in the file names that are not a person's name",
                sorted(names),
                placeholder="None",
                key=f"{self._key} ignored",
                width=500,
            )
