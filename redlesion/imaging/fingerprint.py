"""Identify a camera from a photograph's header and geometry, and read its EXIF date."""

import io
import re
from dataclasses import dataclass, replace
from datetime import date

from PIL import ExifTags, Image

from redlesion.imaging import dicom

_APERTURE_TOLERANCE = 0.05  # fraction of the diameter; covers variation from glare and shadow
_MAX_TAG_LENGTH = 64  # characters, as in DICOM


@dataclass(frozen=True)
class Fingerprint:
    """`make`, `model` and `serial` are empty if absent. `aperture` is the field diameter in pixels."""

    make: str
    model: str
    serial: str
    width: int
    height: int
    aperture: float

    @classmethod
    def from_header(cls, data: bytes, width: int, height: int, aperture: float) -> "Fingerprint":
        """Build from the EXIF or DICOM header in `data`, and the image geometry in pixels."""
        make, model, serial = (_clean_tag(value) for value in _read_equipment_tags(data))
        return cls(make, model, serial, width, height, aperture)

    def matches(self, other: "Fingerprint") -> bool:
        similar_aperture = abs(self.aperture - other.aperture) <= _APERTURE_TOLERANCE * self.aperture
        return similar_aperture and replace(other, aperture=self.aperture) == self

    def __str__(self) -> str:
        model = self.model if self.model.startswith(self.make) else f"{self.make} {self.model}".strip()
        frame = f"{self.width}×{self.height}, field {self.aperture:.0f} px"
        return ", ".join(filter(None, (model, self.serial and f"no. {self.serial}", frame)))


def read_capture_date(data: bytes) -> date | None:
    """Return the day on which the photograph was taken according to EXIF, if the clock was set."""
    try:
        exif = _read_exif(data).get_ifd(ExifTags.IFD.Exif)
        value = exif.get(ExifTags.Base.DateTimeOriginal) or exif.get(ExifTags.Base.DateTimeDigitized)
        day = date.fromisoformat(re.sub(r"\D", "", str(value))[:8])
    except Exception:  # other formats and corrupt tags raise many exception types
        return None
    return None if day.year < 1990 or (day.month, day.day) == (1, 1) else day  # an unset clock's defaults


def _read_exif(data: bytes) -> Image.Exif:
    image = Image.open(io.BytesIO(data), formats=["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
    return Image.Image.getexif(image)  # PNG's own method would decode the pixels


def _read_equipment_tags(data: bytes) -> tuple[object, object, object]:
    try:
        if dicom.is_dicom(data):
            tags = dicom.read_dataset(data, pixels=False)
            return tags.get("Manufacturer"), tags.get("ManufacturerModelName"), tags.get("DeviceSerialNumber")
        exif = _read_exif(data)
        serial = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.BodySerialNumber)
        return exif.get(ExifTags.Base.Make), exif.get(ExifTags.Base.Model), serial
    except Exception:  # other formats and corrupt tags raise many exception types
        return None, None, None


def _clean_tag(value: object) -> str:
    return " ".join("".join(filter(str.isprintable, str(value or "")[:_MAX_TAG_LENGTH])).split())
