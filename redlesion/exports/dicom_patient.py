"""The DICOM Patient module, from a patient's record and the original's header."""

import copy
import re
import unicodedata

from pydicom import Dataset

from redlesion.exports.report import Report
from redlesion.storage.errors import RecordsError

_MAX_LENGTH = 64  # of an LO value, and of each component group of a PN value
_ISSUER_KEYWORDS = ("IssuerOfPatientID", "IssuerOfPatientIDQualifiersSequence")
_UNIVERSAL_ID_PATTERNS = {
    "ISO": r"[0-2](\.(0|[1-9]\d*))+",
    "URI": r"(https?://|urn:)\S+",
    "UUID": r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
}
_ALPHABETIC, _IDEOGRAPHIC, _PHONETIC = range(3)


class UnsupportedIdentifierError(RecordsError):
    """DICOM cannot hold the patient's id or issuer, and a changed one could be another patient's."""


def add_patient_module(dataset: Dataset, report: Report, source: Dataset | None) -> None:
    """Add the patient's attributes to `dataset`.

    `source` is the header of an original of the same patient, or None. Its identifiers take precedence,
    because the archive knows the patient by them.
    """
    patient, source = report.patient, source or Dataset()
    if patient is None:
        dataset.PatientID = f"unassigned-{report.key.hex[:12]}"
        dataset.PatientName = dataset.PatientBirthDate = dataset.PatientSex = None
        return
    dataset.PatientID = _validate_identifier(report, "id", str(source.get("PatientID") or patient.code))
    dataset.PatientName = str(source.get("PatientName") or "") or format_person_name(patient.name)
    dataset.PatientBirthDate = patient.birth_date
    dataset.PatientSex = patient.sex[0].upper() if patient.sex else source.get("PatientSex")
    if keywords := [keyword for keyword in _ISSUER_KEYWORDS if source.get(keyword)]:
        for keyword in keywords:
            dataset[keyword] = copy.deepcopy(source[keyword])
    elif id_type := detect_universal_id_type(patient.issuer):
        qualifiers = Dataset()
        qualifiers.UniversalEntityID, qualifiers.UniversalEntityIDType = patient.issuer, id_type
        dataset.IssuerOfPatientIDQualifiersSequence = [qualifiers]
    elif patient.issuer:
        dataset.IssuerOfPatientID = _validate_identifier(report, "issuer", patient.issuer)


def detect_universal_id_type(issuer: str) -> str | None:
    """Return "ISO" for an OID, "URI" or "UUID", or None if `issuer` is a local name."""
    return next(
        (name for name, pattern in _UNIVERSAL_ID_PATTERNS.items() if re.fullmatch(pattern, issuer)), None
    )


def format_person_name(name: str) -> str:
    """Convert `Yamada, Tarou (山田 太郎)` to `Yamada^Tarou=山田^太郎`, one script per component group.

    An alphabetic name without a comma stays whole, because its family name cannot be identified.
    """
    name = re.sub(r"[\\^=]", " ", name)
    spellings = [name]
    if (match := re.fullmatch(r"(.+) \((.+)\)", name)) and _get_group(match[1]) != _get_group(match[2]):
        spellings = [match[1], match[2]]
    groups = [""] * 3
    for spelling in filter(None, spellings):
        group = _get_group(spelling)
        components = re.sub(", " if group == _ALPHABETIC else r",?\s+", "^", spelling, count=1)
        components = components.encode()[: _MAX_LENGTH - 1].decode(errors="ignore")
        groups[group] = components if "^" in components else f"{components}^"
    return "=".join(groups).rstrip("=")


def _get_group(spelling: str) -> int:
    scripts = {unicodedata.name(letter, "").partition(" ")[0] for letter in spelling if letter.isalpha()}
    if "LATIN" in scripts:
        return _ALPHABETIC
    if "CJK" in scripts:
        return _IDEOGRAPHIC
    return _PHONETIC if scripts & {"HIRAGANA", "KATAKANA", "HANGUL"} else _ALPHABETIC


def _validate_identifier(report: Report, field_name: str, value: str) -> str:
    if "\\" in value or len(value) > _MAX_LENGTH:
        raise UnsupportedIdentifierError(
            f"Visit {report.number} cannot be exported as DICOM, which allows no backslash and at most "
            f"{_MAX_LENGTH} characters in a patient's {field_name}. Correct it, or export a PDF."
        )
    return value
