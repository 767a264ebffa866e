"""An in-memory model of the patient register, on which a plan applies the identity rules."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace

from sqlalchemy import Connection

from redlesion.domain.patient import Patient, PatientDetails
from redlesion.services import patients
from redlesion.services.intake.path_names import is_full_name
from redlesion.services.intake.plan import Claim, IdVersion, PatientKey, PlannedId, PlannedPatient
from redlesion.storage import clinical_context, id_conflicts, identity, text
from redlesion.storage.id_conflicts import IdConflict, Resolution
from redlesion.storage.identity import DetailMismatchError, IdentityError


class IdConflictError(IdentityError):
    """The details may belong to either side of an open conflict over the id."""


class PathNameError(IdentityError):
    """The name in the file's path is not the patient's."""

    def __init__(self) -> None:
        super().__init__("its path seems to hold another person's name")


@dataclass(frozen=True)
class StoredId:
    """What the database holds for one patient id. `path_names` and `attributes` are per record."""

    records: Sequence[Patient]
    path_names: Sequence[str]
    attributes: Sequence[Mapping[str, str]]
    conflicts: Sequence[IdConflict]
    similar_code_warning: str | None


@dataclass
class Holder:
    """One person with a given id. `attributes` are the changes to `stored_attributes`.

    `path_name` stands in for the name while `details` has none.
    """

    key: PatientKey
    record: Patient | None
    details: PatientDetails
    path_name: str = ""
    stored_attributes: Mapping[str, str] = field(default_factory=dict)
    attributes: dict[str, str] = field(default_factory=dict)

    def update_attributes(self, values: Iterable[tuple[str, str]]) -> None:
        self.attributes |= {
            name: value for name, value in values if self.stored_attributes.get(name) != value
        }


def load_id(db: Connection, code: str) -> StoredId:
    records = patients.find_by_code(db, code)
    return StoredId(
        records,
        ["" if record.name else id_conflicts.find_path_name(db, record.id) for record in records],
        [clinical_context.load_patient_attributes(db, record.id) for record in records],
        id_conflicts.find_by_code(db, code),
        None if records else patients.describe_similar_code(db, code),
    )


def compute_id_version(records: Sequence[Patient], conflicts: Sequence[IdConflict]) -> IdVersion:
    return (
        *((record.id, record.version) for record in records),
        *((conflict.id, conflict.resolution) for conflict in conflicts),
    )


def copy_details(details: PatientDetails) -> PatientDetails:
    """Return `details` as plain `PatientDetails`, without a `Patient`'s id and version."""
    return PatientDetails(**{each.name: getattr(details, each.name) for each in fields(PatientDetails)})


class Registry:
    """Tracks the patients and conflicts that a plan adds. It never touches the database.

    Args:
        stored: The state of every folded id that will be looked up.
        claims: New conflicts by folded id, found by an earlier pass over the same import.
    """

    def __init__(self, stored: Mapping[str, StoredId], claims: Mapping[str, Sequence[Claim]]) -> None:
        self._stored = stored
        self.claims = defaultdict(list, {code: list(each) for code, each in claims.items()})
        self.found_new_claim = False
        self._new_number_counts: Counter[str] = Counter()
        self._holders = {
            code: [
                Holder(
                    (code, index),
                    record,
                    copy_details(record),
                    state.path_names[index],
                    state.attributes[index],
                )
                for index, record in enumerate(state.records)
            ]
            for code, state in stored.items()
        }

    def get_holder(self, key: PatientKey) -> Holder:
        return self._holders[key[0]][key[1]]

    def get_stored_holder(self, code: str, patient_id: int) -> Holder | None:
        holders = self._holders[text.fold_text(code)]
        return next((each for each in holders if each.record and each.record.id == patient_id), None)

    def list_open_claims(self, code: str) -> list[PatientDetails]:
        code = text.fold_text(code)
        return [
            *self._list_stored_claims(code, None),
            *(claim.details for claim in self.claims.get(code, ())),
        ]

    def find_holder(self, details: PatientDetails, path_name: str = "") -> Holder | None:
        """Return the holder that `details` refers to, or None for a new patient.

        A `Patient` is the user's explicit choice, which an open conflict does not override.

        Raises:
            IdentityError: If the match is in doubt.
        """
        code = text.fold_text(details.code)
        if not identity.is_compatible_name(details.name, path_name):
            raise PathNameError
        if isinstance(details, Patient):
            if (holder := self.get_stored_holder(code, details.id)) is None:
                raise IdentityError("that patient is no longer on record")
        else:
            if any(not _contradicts(claim, details, path_name) for claim in self.list_open_claims(code)):
                raise IdConflictError("two people may have that patient id, and nobody has settled it yet")
            if alias := self._find_alias(code, details, path_name):
                return alias
            holder = self._match_holder(code, details, path_name)
        if holder and not identity.is_compatible_name(holder.details.name or holder.path_name, path_name):
            raise PathNameError
        if (
            holder
            and not holder.details.name
            and not identity.is_compatible_name(details.name, holder.path_name)
        ):
            raise DetailMismatchError("that patient id has photographs on record under another name")
        return holder

    def record_conflict(
        self, error: IdentityError, details: PatientDetails, path_name: str, source: str
    ) -> bool:
        """Open a conflict if `error` shows that the id has two claimants. Return whether one is open.

        `path_name` must be empty unless the id was read from the same path.
        """
        if isinstance(error, PathNameError) and not details.name and is_full_name(path_name):
            details = replace(details, name=path_name)
        elif not isinstance(error, DetailMismatchError):
            return isinstance(error, IdConflictError)
        code = text.fold_text(details.code)
        settled = self._list_stored_claims(code, Resolution.OTHER_PERSON)
        if isinstance(details, Patient) or any(identity.is_corroborated(each, details) for each in settled):
            return False
        if all(details != claim.details for claim in self.claims[code]):
            self.claims[code].append(Claim(details, source))
            self.found_new_claim = True
        return True

    def save_holder(self, holder: Holder | None, details: PatientDetails, path_name: str = "") -> Holder:
        """Fill the blank fields of `holder` from `details`, or register a new holder if it is None."""
        if holder is None:
            code = text.fold_text(details.code)
            holder = Holder((code, len(self._holders[code])), None, copy_details(details))
            self._new_number_counts[code.lstrip("0")] += code.isdigit() and not self._holders[code]
            self._holders[code].append(holder)
        elif (merged := identity.merge_details(holder.details, details)) != identity.strip_placeholders(
            holder.details
        ):
            holder.details = merged
        holder.path_name = holder.path_name or path_name
        return holder

    def describe_similar_id(self, holder: Holder) -> str | None:
        """Return why a new holder may be another record's patient, as a relative clause."""
        code = holder.key[0]
        if holder.record:
            return None
        if holder.key[1] > 0:
            return "whose id another patient has from another issuer"
        if code.isdigit() and self._new_number_counts[code.lstrip("0")] > 1:
            return "whose id differs from another's only in leading zeros"
        return self._stored[code].similar_code_warning

    def build_planned_ids(self) -> dict[str, PlannedId]:
        return {
            code: PlannedId(
                compute_id_version(state.records, state.conflicts),
                tuple(
                    PlannedPatient(each.record, each.details, each.attributes) for each in self._holders[code]
                ),
                tuple(self.claims.get(code, ())),
            )
            for code, state in self._stored.items()
        }

    def _match_holder(self, code: str, details: PatientDetails, path_name: str) -> Holder | None:
        holders = self._holders[code]
        if len(holders) > 1 and not details.name and is_full_name(path_name):
            details = replace(details, name=path_name)
        matched = identity.match_patient([holder.details for holder in holders], details)
        return next((holder for holder in holders if holder.details is matched), None)

    def _find_alias(self, code: str, details: PatientDetails, path_name: str) -> Holder | None:
        """Return the holder for whom a grader has accepted these details as the same person's."""
        named = replace(details, name=details.name or path_name)
        for conflict in self._stored[code].conflicts:
            is_accepted = conflict.resolution is Resolution.SAME_PERSON
            if is_accepted and conflict.patient_id and identity.is_corroborated(conflict.claim, named):
                holder = self.get_stored_holder(code, conflict.patient_id)
                # The record supplies the details that the accepted claim lacks.
                accepted = identity.merge_details(conflict.claim, holder.details) if holder else named
                if holder and not identity.find_difference(replace(accepted, name=""), details):
                    return holder
        return None

    def _list_stored_claims(self, code: str, resolution: Resolution | None) -> list[PatientDetails]:
        return [each.claim for each in self._stored[code].conflicts if each.resolution is resolution]


def _contradicts(claim: PatientDetails, details: PatientDetails, path_name: str) -> bool:
    return bool(identity.find_difference(claim, details)) or not identity.is_compatible_name(
        claim.name, path_name
    )
