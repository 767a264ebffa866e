"""A file's stated patient, date and eye, and how statements from several sources are combined."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

from redlesion.domain.grades import Eye
from redlesion.domain.patient import Patient, PatientDetails
from redlesion.imaging.dicom import DicomTags
from redlesion.services import patients
from redlesion.services.intake import filing
from redlesion.storage import identity, text

EYES = {
    **dict.fromkeys(("l", "le", "os", "left", "lefteye"), Eye.LEFT),
    **dict.fromkeys(("r", "re", "od", "right", "righteye"), Eye.RIGHT),
    **dict.fromkeys(("", "ou", "both")),
}
"""By the lower-case letters of each accepted spelling."""


@dataclass(frozen=True)
class Label:
    """What a form, a manifest, a path or DICOM tags state about a file.

    Attributes:
        patient: A `Patient` is that exact record. Other details are matched by id, or registered.
        from_path: The id was read from the file's path.
        in_doubt: The sources contradict each other, so no further source may supply a patient.
        warnings: Stored with the photograph.
        attributes: Further (name, value) facts about the patient, such as HbA1c.
    """

    patient: PatientDetails | None = None
    day: date | None = None
    eye: Eye | None = None
    from_path: bool = False
    in_doubt: bool = False
    warnings: tuple[str, ...] = ()
    attributes: Sequence[tuple[str, str]] = ()

    def with_warning(self, warning: str) -> "Label":
        return replace(self, warnings=(*self.warnings, warning))

    def without_patient(self, reason: object) -> "Label":
        return replace(self, patient=None, in_doubt=True).with_warning(f"Left unassigned: {reason}.")


def merge_labels(primary: Label, secondary: Label, source: str) -> Label:
    """Fill the gaps in `primary` from `secondary`, which `source` names in warnings.

    A different date or eye gives a warning. A different patient leaves the file unassigned.
    """
    merged = Label(
        None,
        primary.day or secondary.day,
        primary.eye or secondary.eye,
        primary.from_path or secondary.from_path,
        primary.in_doubt or secondary.in_doubt,
        tuple(dict.fromkeys(primary.warnings + secondary.warnings)),
        primary.attributes or secondary.attributes,
    )
    if primary.eye and secondary.eye and primary.eye != secondary.eye:
        merged = merged.with_warning(f"According to {source}, it is the {secondary.eye} eye.")
    if primary.day and secondary.day and primary.day != secondary.day:
        merged = merged.with_warning(f"According to {source}, it was taken on {secondary.day}.")
    first, second = primary.patient, secondary.patient
    if merged.in_doubt or not (first and second):
        return merged if merged.in_doubt else replace(merged, patient=first or second)
    if text.fold_text(first.code) != text.fold_text(second.code):
        return merged.without_patient(f"there is another patient id in {source}")
    if conflicting_field := identity.find_difference(first, second):
        return merged.without_patient(f"that patient id has another {conflicting_field} in {source}")
    return replace(merged, patient=replace(first, **vars(identity.merge_details(first, second))))


def apply_tags(label: Label, tags: DicomTags | None) -> Label:
    """Merge a file's DICOM tags into `label`, ignoring placeholder ids and impossible dates."""
    stated = label.patient
    if stated and not isinstance(stated, Patient) and identity.is_placeholder_id(stated.code):
        label = replace(label, patient=None)
    if tags is None:
        return label
    tagged = Label(None, tags.date, tags.eye)
    if tags.date and not filing.is_valid_visit_date(tags.date):
        tagged = Label(eye=tags.eye).with_warning(
            f"The file's own tags give an impossible date, {tags.date}."
        )
    if tags.patient and not identity.is_placeholder_id(tags.patient.code):
        details = identity.strip_placeholders(tags.patient)
        if details.birth_date and not patients.is_valid_birth_date(details.birth_date):
            tagged = tagged.with_warning("The file's own tags give an impossible birth date.")
            details = replace(details, birth_date=None)
        tagged = replace(tagged, patient=details)
    return merge_labels(label, tagged, "the file's own tags")
