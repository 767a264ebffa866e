"""Read the reusable attributes of a source DICOM header."""

import re

from pydicom import Dataset, config
from pydicom.valuerep import validate_value

from redlesion.imaging import dicom

_YES_OR_NO = ("PupilDilated", "PatientEyeMovementCommanded", "BurnedInAnnotation")
_CHOICES = {"PatientSex": ("F", "M", "O"), **dict.fromkeys(_YES_OR_NO, ("YES", "NO"))}
_SEPARATORS = {"DA": "[-./]", "TM": ":", "DT": ":", "CS": "^$"}


def read_normalised_header(data: bytes) -> Dataset:
    """Return the header with dates, times and codes normalised, and invalid elements removed.

    Cameras write malformed values, which archives and highdicom reject. Identifiers are left unchanged,
    because the archive matches the study by them.
    """
    header = dicom.read_dataset(data, pixels=False)
    for tag in list(header.keys()):
        try:
            element = header[tag]
            if element.VR in _SEPARATORS and element.VM == 1:
                element.value = re.sub(_SEPARATORS[element.VR], "", str(element.value)).upper()
                validate_value(element.VR, element.value, config.RAISE)
            if element.keyword in _CHOICES and element.value not in _CHOICES[element.keyword]:
                raise ValueError
            if element.keyword == "PixelSpacing" and (element.VM != 2 or min(element.value) <= 0):
                raise ValueError
            if element.VR == "SQ":  # decode now, or the export's character set would be applied
                for item in element.value:
                    item.decode()
        except Exception:  # pydicom raises many exception types for a malformed element
            del header[tag]
    return header
