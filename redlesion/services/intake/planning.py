"""Build the import plan. This is the only code that decides whose a photograph is, and it stores nothing."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date

from redlesion.domain.grades import Eye
from redlesion.domain.patient import Patient, PatientDetails
from redlesion.imaging import sources
from redlesion.services import patients
from redlesion.services.access import Actor
from redlesion.services.intake import filing, path_names
from redlesion.services.intake.evidence import Evidence, FileEvidence
from redlesion.services.intake.labels import Label
from redlesion.services.intake.lists import ListRow
from redlesion.services.intake.plan import (
    Claim,
    FileAction,
    ImportPlan,
    PatientKey,
    PhotographRef,
    PlannedFile,
    PlannedRow,
    RowOutcome,
)
from redlesion.services.intake.registry import Holder, Registry
from redlesion.services.intake.request import ImportRequest
from redlesion.storage import identity, text
from redlesion.storage.accounts import Role
from redlesion.storage.errors import RecordsError
from redlesion.storage.identity import IdentityError
from redlesion.storage.originals import compute_sha256


def build_plan(actor: Actor, request: ImportRequest) -> ImportPlan:
    """Decide the outcome of every list row and file in `request`, against the current records.

    A conflict over an id affects all of that id's files, wherever it appears in the import. So planning
    is repeated, with the conflicts found so far, until it finds no new one.
    """
    with actor.read(Role.PHOTOGRAPHER) as db:
        may_renew = actor.query_role(db).includes(Role.GRADER)
    evidence = Evidence(actor.store, request)
    claims: Mapping[str, Sequence[Claim]] = {}
    while True:
        registry = Registry(evidence.ids, claims)
        plan = _Planner(request, evidence, registry, may_renew).run()
        if not registry.found_new_claim:
            return plan
        claims = registry.claims


@dataclass(frozen=True)
class _Filing:
    """Where a photograph with a given content is filed, on record or earlier in this plan."""

    ref: PhotographRef
    patient: PatientKey | None
    day: date | None
    eye: Eye | None
    origin: str | None


class _Planner:
    """One pass over an import."""

    def __init__(
        self, request: ImportRequest, evidence: Evidence, registry: Registry, may_renew: bool
    ) -> None:
        self._request, self._evidence, self._registry = request, evidence, registry
        self._may_renew = may_renew
        self._filings: dict[str, list[_Filing]] = defaultdict(list)
        for sha256, copies in evidence.copies.items():
            for copy in copies:
                holder = (
                    registry.get_stored_holder(copy.code, copy.patient_id)
                    if copy.code and copy.patient_id
                    else None
                )
                ref = PhotographRef(copy.photograph_id)
                self._filings[sha256].append(
                    _Filing(ref, holder.key if holder else None, copy.day, copy.eye, copy.origin)
                )

    def run(self) -> ImportPlan:
        request = self._request
        listed = [(row, row.label.patient) for row in request.rules.patient_list.rows if row.label.patient]
        rows = [(row, *self._plan_row(row, details)) for row, details in listed]
        files = [(self._plan_file(each), each.label) for each in self._evidence.files]
        for index, row in enumerate(request.labels.missing, len(request.file_set.files)):
            if index not in request.completed:
                reason = f"{row.location} lists it, but it is not there"
                files.append(
                    (PlannedFile(index, row.file or "(no file)", FileAction.REJECT, reason=reason), row.label)
                )
        return ImportPlan(
            tuple(self._finish_file(file, label) for file, label in files),
            tuple(self._finish_row(*each) for each in rows),
            self._registry.build_planned_ids(),
        )

    def _plan_row(self, row: ListRow, details: PatientDetails) -> tuple[PlannedRow, Holder | None]:
        """Register a new patient, or fill a record's gaps. A grader's list also renews address and doctor."""
        code = text.fold_text(details.code)
        try:
            holder = self._registry.find_holder(details)
        except IdentityError as error:
            self._registry.record_conflict(error, details, "", row.location)
            return PlannedRow(code, RowOutcome.LEFT_OUT, f"{row.location}: left out, since {error}."), None
        before = holder and holder.details
        holder = self._registry.save_holder(holder, details)
        if self._may_renew:
            current = holder.details
            holder.details = replace(
                current, address=details.address or current.address, doctor=details.doctor or current.doctor
            )
        holder.update_attributes(row.label.attributes)
        if before is None:
            return PlannedRow(code, RowOutcome.NEW), holder
        is_unchanged = before == holder.details and not holder.attributes
        return PlannedRow(code, RowOutcome.UNCHANGED if is_unchanged else RowOutcome.UPDATED), holder

    def _finish_row(self, row: ListRow, planned: PlannedRow, holder: Holder | None) -> PlannedRow:
        if (
            holder
            and planned.outcome is RowOutcome.NEW
            and (clause := self._registry.describe_similar_id(holder))
        ):
            return replace(planned, warning=f"{row.location}: added as a new patient, {clause}.")
        return planned

    def _plan_file(self, evidence: FileEvidence) -> PlannedFile:
        file, content = evidence.file, evidence.content_sha256
        planned = PlannedFile(evidence.index, file.name, FileAction.REJECT, reason=file.reason)
        if file.reason:
            return planned
        version = tuple(
            (copy.photograph_id, copy.patient_id, copy.day) for copy in self._evidence.copies[content]
        )
        try:
            return self._file_photograph(
                replace(planned, sha256=file.sha256, content_sha256=content, version=version), evidence
            )
        except RecordsError as error:
            return replace(planned, reason=str(error))

    def _file_photograph(self, planned: PlannedFile, evidence: FileEvidence) -> PlannedFile:
        label, filings = evidence.label, self._filings[evidence.content_sha256]
        details = label.patient and _validate_details(label.patient)
        origin = _compute_origin(evidence.content_sha256, details.code) if details else None
        # Importing a file again must not undo a move, or a correction of the patient's id.
        if repeated := next((each for each in filings if origin and each.origin == origin), None):
            return _plan_duplicate(planned, evidence, repeated, self._find_key(label))

        holder = None
        if details:
            try:
                holder = self._find_holder(details, evidence)
            except IdentityError as error:
                id_path_name = evidence.path_name if label.from_path else ""
                source = f"the file {sources.get_base_name(evidence.file.name)}"
                is_held = self._registry.record_conflict(error, details, id_path_name, source)
                planned = replace(planned, held_by=text.fold_text(details.code) if is_held else None)
                label, details, origin = label.without_patient(error), None, None
        planned = replace(planned, path_name=evidence.path_name, origin=origin)

        if same := next(
            (each for each in filings if not details or (holder and each.patient == holder.key)), None
        ):
            if details:
                self._save_holder(holder, details, evidence)
            return _plan_duplicate(planned, evidence, same, holder.key if holder else None)

        unassigned = next((each for each in filings if each.patient is None), None)
        day, date_warning = label.day or (unassigned.day if unassigned else None), None
        if day is None:
            day, date_warning = self._request.dates.infer_date(evidence.file)
        if day:
            filing.validate_visit_date(
                day, details and identity.merge_details(holder.details if holder else details, details)
            )
        warnings = list(label.warnings)
        if details:
            holder = self._save_holder(holder, details, evidence)
            warnings += filter(None, [date_warning])
            if self._registry.list_open_claims(details.code):
                warnings.append("Another person may have this patient id too.")
            if any(each.patient for each in filings) and evidence.content_sha256 != evidence.file.sha256:
                warnings.append("The same photograph, in another format, is filed under another patient.")

        key, eye = holder.key if holder else None, label.eye or (unassigned.eye if unassigned else None)
        ref = unassigned.ref if unassigned else PhotographRef(file_index=evidence.index)
        filings[:] = [
            *(each for each in filings if each is not unassigned),
            _Filing(ref, key, day, eye, origin),
        ]
        return replace(
            planned,
            action=FileAction.ASSIGN if unassigned else FileAction.STORE,
            patient=key,
            day=day,
            eye=eye,
            warnings=tuple(warnings),
            existing=unassigned.ref if unassigned else None,
            accession_number=evidence.file.tags.accession_number if evidence.file.tags else None,
        )

    def _find_holder(self, details: PatientDetails, evidence: FileEvidence) -> Holder | None:
        holder = self._registry.find_holder(details, evidence.path_name)
        if holder is None and evidence.label.from_path and path_names.contains_name(details.code):
            raise IdentityError("the pattern reads a name as part of the patient id. Add {name} to it")
        return holder

    def _save_holder(self, holder: Holder | None, details: PatientDetails, evidence: FileEvidence) -> Holder:
        holder = self._registry.save_holder(holder, details, evidence.path_name)
        holder.update_attributes(evidence.label.attributes)
        return holder

    def _find_key(self, label: Label) -> PatientKey | None:
        with suppress(IdentityError):
            if label.patient and (holder := self._registry.find_holder(label.patient)):
                return holder.key
        return None

    def _finish_file(self, file: PlannedFile, label: Label) -> PlannedFile:
        """Add what depends on the whole import: the owner of a rejected file, and similar new ids."""
        if file.action is FileAction.REJECT:
            return replace(file, patient=self._find_key(label))
        holder = self._registry.get_holder(file.patient) if file.patient and file.is_filed else None
        if holder and (clause := self._registry.describe_similar_id(holder)):
            return replace(file, warnings=(*file.warnings, f"Filed under a new patient, {clause}."))
        return file


def _compute_origin(sha256: str, code: str) -> str:
    return compute_sha256(f"{sha256} {text.fold_text(code)}".encode())


def _validate_details(details: PatientDetails) -> PatientDetails:
    if isinstance(details, Patient):
        return details
    return identity.strip_placeholders(patients.validate_details(details))


def _plan_duplicate(
    planned: PlannedFile, evidence: FileEvidence, kept: _Filing, patient: PatientKey | None
) -> PlannedFile:
    """Keep the photograph where it is, with a warning about whatever its label states in vain."""
    label, differences = evidence.label, []
    is_other_format = evidence.content_sha256 != evidence.file.sha256
    if kept.patient and kept.patient != patient and (label.patient or (label.in_doubt and is_other_format)):
        differences.append("under another patient")
    if label.day and kept.day and label.day != kept.day:
        differences.append(f"on {kept.day}")
    if label.eye and label.eye != kept.eye:
        differences.append(f"as the {kept.eye} eye" if kept.eye else "with no eye stated")
    warning = f"It stays filed {' and '.join(differences)}. A grader can change that with Refile."
    return replace(
        planned,
        action=FileAction.KEEP,
        patient=kept.patient,
        day=kept.day,
        eye=kept.eye,
        warnings=(warning,) if differences else (),
        note=f"A copy of {sources.get_base_name(evidence.copy_of)}."
        if evidence.copy_of
        else "Already on record.",
        existing=kept.ref,
    )
