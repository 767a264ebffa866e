"""A patient's identity and contact details."""

from dataclasses import dataclass
from datetime import date
from enum import StrEnum


class Sex(StrEnum):
    """The values are FHIR's gender codes; their upper-case initials are DICOM's."""

    FEMALE = "female"
    MALE = "male"
    OTHER = "other"


@dataclass(frozen=True)
class PatientDetails:
    """The editable fields of a patient record.

    Attributes:
        code: The patient id that the clinic uses.
        issuer: The system that assigned `code`, or empty if unknown.
        address: The postal address for letters; may span several lines.
        doctor: The patient's own doctor; may span several lines.
    """

    code: str
    name: str = ""
    birth_date: date | None = None
    issuer: str = ""
    sex: Sex | None = None
    address: str = ""
    doctor: str = ""

    @property
    def full_code(self) -> str:
        """The id with its issuer, as in `1001 (NORTH)`. Ids are unique only within an issuer."""
        return f"{self.code} ({self.issuer})" if self.issuer else self.code


@dataclass(frozen=True, kw_only=True)
class Patient(PatientDetails):
    id: int
    version: int
