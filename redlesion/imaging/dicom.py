"""Read the patient, date and laterality from a DICOM header."""

import datetime
import io
import logging
import unicodedata
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING

from redlesion.domain.grades import Eye
from redlesion.domain.patient import PatientDetails, Sex
from redlesion.imaging.photograph import UnreadableError

if TYPE_CHECKING:
    from pydicom import Dataset

# pydicom's warnings quote invalid values, which would leak patient details into the log.
warnings.filterwarnings("ignore", module=r"pydicom\.")
logging.getLogger("pydicom").propagate = False

HEADER_LENGTH = 132
"""The number of leading bytes that `is_dicom` needs."""

_DATES = ("AcquisitionDateTime", "AcquisitionDate", "SeriesDate", "StudyDate", "ContentDate")
_EYES = {"L": Eye.LEFT, "OS": Eye.LEFT, "R": Eye.RIGHT, "OD": Eye.RIGHT}
_SEXES = {"F": Sex.FEMALE, "M": Sex.MALE}  # cameras write O for unspecified


@dataclass(frozen=True)
class DicomTags:
    """A field is None if its tag is absent or invalid. `date` is the acquisition date."""

    patient_id: str | None
    name: str | None
    birth_date: datetime.date | None
    date: datetime.date | None
    eye: Eye | None
    study_uid: str | None
    issuer: str | None = None
    sex: Sex | None = None
    accession_number: str | None = None

    @property
    def patient(self) -> PatientDetails | None:
        if self.patient_id is None:
            return None
        return PatientDetails(self.patient_id, self.name or "", self.birth_date, self.issuer or "", self.sex)


def is_dicom(data: bytes) -> bool:
    """Detect DICOM by its magic number or, without a preamble, by a first tag in group 2 or 8."""
    return data[128:132] == b"DICM" or (data[:2] in (b"\x02\x00", b"\x08\x00") and data[3:4] == b"\x00")


def read_tags(data: bytes) -> DicomTags | None:
    """Return the header's tags, or None unless `data` is DICOM with a readable header."""
    if not is_dicom(data):
        return None
    try:
        dataset = read_dataset(data, pixels=False)
        return DicomTags(
            _get_text(dataset, "PatientID"),
            _format_name(_get_text(dataset, "PatientName")),
            _parse_date(_get_text(dataset, "PatientBirthDate")),
            next(filter(None, (_parse_date(_get_text(dataset, keyword)) for keyword in _DATES)), None),
            _EYES.get(
                (_get_text(dataset, "ImageLaterality") or _get_text(dataset, "Laterality") or "").upper()
            ),
            _get_text(dataset, "StudyInstanceUID"),
            _get_issuer(dataset),
            _SEXES.get((_get_text(dataset, "PatientSex") or "").upper()),
            _get_text(dataset, "AccessionNumber"),
        )
    except Exception:  # pydicom raises many types on corrupt data; the loader reports the cause
        return None


def read_dataset(data: bytes, *, pixels: bool = True) -> "Dataset":
    """Parse `data`, inferring a missing transfer syntax. With `pixels` false, stop before PixelData.

    Raises:
        UnreadableError: If the transfer syntax is deflated.
    """
    from pydicom import dcmread, filereader, uid

    stream = io.BytesIO(data)
    filereader.read_preamble(stream, force=True)
    meta = filereader.read_dataset(stream, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
        # pydicom would inflate the whole file with no size limit.
        raise UnreadableError("the DICOM file is deflated: export it uncompressed, or as JPEG or JPEG 2000")
    dataset = dcmread(io.BytesIO(data), stop_before_pixels=not pixels, force=True)
    if not dataset.file_meta.get("TransferSyntaxUID"):
        implicit, little_endian = dataset.original_encoding
        explicit = uid.ExplicitVRLittleEndian if little_endian else uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else explicit
    return dataset


def _get_text(dataset: "Dataset", keyword: str) -> str | None:
    return str(dataset.get(keyword) or "").strip(" \0") or None


def _get_issuer(dataset: "Dataset") -> str | None:
    qualifiers = dataset.get("IssuerOfPatientIDQualifiersSequence") or ()
    universal = (_get_text(each, "UniversalEntityID") for each in qualifiers)
    return _get_text(dataset, "IssuerOfPatientID") or next(universal, None)


def _format_name(text: str | None) -> str | None:
    """`Yamada^Tarou=山田^太郎` becomes `Yamada, Tarou (山田 太郎)`."""
    spellings = []
    for group in (text or "").split("="):
        if words := [word.strip() for word in group.split("^") if word.strip()]:
            east_asian = unicodedata.east_asian_width(words[0][0]) in "WH"
            spellings.append(f"{words[0]}{' ' if east_asian else ', '}{' '.join(words[1:])}".strip(", "))
    if len(spellings) > 1:
        return f"{spellings[0]} ({spellings[1]})"
    return spellings[0] if spellings else None


def _parse_date(text: str | None) -> datetime.date | None:
    digits = (text or "").replace(".", "").replace("-", "")[:8]  # older equipment writes separators
    try:
        return datetime.date.fromisoformat(digits)
    except ValueError:
        return None
