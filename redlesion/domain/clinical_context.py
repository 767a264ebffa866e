"""What is known about a visit besides its photographs: visual acuity, dilation, pregnancy and history."""

import math
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from redlesion.domain.grades import Eye

_MAX_NORMAL_LOGMAR = 0.30  # 6/12, 20/40 and decimal 0.5
_LOGMAR_RANGE = (-0.5, 2.0)  # from 6/1.9 to 6/600
_LOGMAR_PER_LETTER = 0.02
_NUMBER = r"(?:\d{1,3}(?:\.\d{1,3})?|\.\d{1,3})"
_SNELLEN = re.compile(rf"({_NUMBER})/({_NUMBER})([+-][1-4])?")
_QUALITATIVE = {
    "Counting fingers": ("cf", "fc"),
    "Hand movements": ("hm", "handmotion"),
    "Perception of light": ("pl", "lp", "lightperception"),
    "No perception of light": ("npl", "nlp", "nolightperception"),
}
"""The acuities below any chart, with their abbreviations."""


class AcuityNotation(StrEnum):
    """How a bare number is read. The values are the labels on screen."""

    SNELLEN = "Snellen"
    DECIMAL = "decimal"
    LOGMAR = "logMAR"


class AcuityError(ValueError):
    """The text is not a visual acuity. The message is shown to the user."""


@dataclass(frozen=True)
class VisualAcuity:
    """`text` is unambiguous, such as "6/18" or "0.50 logMAR". `logmar` is None below any chart."""

    text: str
    logmar: float | None

    @property
    def is_reduced(self) -> bool:
        """Whether it is worse than 6/12."""
        return self.logmar is None or round(self.logmar, 2) > _MAX_NORMAL_LOGMAR


def parse_visual_acuity(text: str, notation: AcuityNotation = AcuityNotation.SNELLEN) -> VisualAcuity:
    """Parse a Snellen fraction, a decimal or logMAR value, or CF, HM, PL or NPL.

    Args:
        text: As typed, with a decimal point or comma. The result's `text` parses to the same result.
        notation: Applies to a bare number only, because 0.1 is poor as a decimal and good as logMAR.

    Raises:
        AcuityError: `text` is ambiguous, malformed or out of range.
    """
    compact = "".join(unicodedata.normalize("NFKC", text).casefold().split())
    compact = compact.translate(str.maketrans(",−–⁄", ".--/"))
    for label, abbreviations in _QUALITATIVE.items():
        if compact in (label.lower().replace(" ", ""), *abbreviations):
            return VisualAcuity(label, None)
    for named in (AcuityNotation.DECIMAL, AcuityNotation.LOGMAR):
        if (number := compact.removeprefix(named.lower()).removesuffix(named.lower())) != compact:
            compact, notation = number, named
            break

    if fraction := _SNELLEN.fullmatch(compact):
        distance, size, letter_count = float(fraction[1]), float(fraction[2]), int(fraction[3] or 0)
        logmar = _convert_to_logmar(distance / size if size else 0) - letter_count * _LOGMAR_PER_LETTER
        canonical_text = f"{distance:g}/{size:g}{fraction[3] or ''}"
    elif not re.fullmatch(rf"[+-]?{_NUMBER}", compact):
        raise AcuityError(f'"{text}" is not a visual acuity. Write it as 6/9, 20/30, 0.5, CF, HM, PL or NPL.')
    elif notation is AcuityNotation.LOGMAR:
        logmar = round(float(compact), 2) + 0.0  # adding zero turns -0.0 into 0.0
        canonical_text = f"{logmar:.2f} {notation}"
    elif notation is AcuityNotation.DECIMAL:
        value = round(float(compact), 3)
        logmar, canonical_text = _convert_to_logmar(value), f"{value:g} {notation}"
    else:
        raise AcuityError(f'"{text}" could be decimal or logMAR. Choose the notation, or write a fraction.')
    if not _LOGMAR_RANGE[0] <= round(logmar, 2) <= _LOGMAR_RANGE[1]:
        raise AcuityError(f'"{text}" is outside the range of an acuity chart. Check it and its notation.')
    return VisualAcuity(canonical_text, round(logmar, 2))


def _convert_to_logmar(decimal_acuity: float) -> float:
    return -math.log10(decimal_acuity) if decimal_acuity > 0 else math.inf


@dataclass(frozen=True)
class ClinicalContext:
    """None and the empty string mean "not recorded".

    `patient_attributes` are the patient list's other columns as (heading, text), such as HbA1c.
    `accession_numbers` come from the DICOM tags of the visit's photographs.
    """

    right_acuity: VisualAcuity | None = None
    left_acuity: VisualAcuity | None = None
    dilated: bool | None = None
    pregnant: bool | None = None
    note: str = ""
    patient_attributes: tuple[tuple[str, str], ...] = ()
    accession_numbers: tuple[str, ...] = ()

    def get_acuity(self, eye: Eye | None) -> VisualAcuity | None:
        return {Eye.RIGHT: self.right_acuity, Eye.LEFT: self.left_acuity, None: None}[eye]

    @property
    def reduced_acuity_eyes(self) -> frozenset[Eye]:
        """The eyes whose acuity is worse than 6/12."""
        return frozenset(eye for eye in Eye if (acuity := self.get_acuity(eye)) and acuity.is_reduced)

    def format_lines(self) -> list[tuple[str, str]]:
        """Return (label, text) for everything that is recorded, in the order of a report."""
        acuities = [(eye, self.get_acuity(eye)) for eye in (Eye.RIGHT, Eye.LEFT)]
        lines = [
            ("Visual acuity", ", ".join(f"{eye} {acuity.text}" for eye, acuity in acuities if acuity)),
            ("Pupils", {True: "dilated", False: "not dilated", None: ""}[self.dilated]),
            ("Pregnant", {True: "yes", False: "no", None: ""}[self.pregnant]),
            *self.patient_attributes,
            ("Clinical note", self.note),
            ("Accession number", ", ".join(self.accession_numbers)),
        ]
        return [(label, text) for label, text in lines if text]

    def to_record(self) -> dict[str, Any]:
        """Return the stored JSON form. Its keys are part of the store's format."""
        return {
            "right_acuity": self.right_acuity and self.right_acuity.text,
            "left_acuity": self.left_acuity and self.left_acuity.text,
            "dilated": self.dilated,
            "pregnant": self.pregnant,
            "note": self.note,
            "patient_attributes": [list(pair) for pair in self.patient_attributes],
            "accession_numbers": list(self.accession_numbers),
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any] | None) -> "ClinicalContext":
        """Invert `to_record`. A missing key, or a `record` of None, means "not recorded"."""
        record = record or {}
        right, left = record.get("right_acuity"), record.get("left_acuity")
        return cls(
            parse_visual_acuity(right) if right else None,
            parse_visual_acuity(left) if left else None,
            record.get("dilated"),
            record.get("pregnant"),
            record.get("note") or "",
            tuple((name, value) for name, value in record.get("patient_attributes", ())),
            tuple(record.get("accession_numbers", ())),
        )
