"""Turn a list's other columns, such as diabetes type and HbA1c, into patient attributes."""

import re
from collections.abc import Mapping
from functools import lru_cache

from redlesion.services.intake.headings import CLINICAL_ATTRIBUTES
from redlesion.storage import text

_UNIT = re.compile(r"mmol[ /_]?mol|%", re.IGNORECASE)


@lru_cache(maxsize=1024)
def get_standard_name(heading: str) -> str | None:
    """Return `Diabetes type` or `HbA1c` if `heading` is a spelling of either."""
    letters = "".join(text.split_words(_UNIT.sub("", heading)))
    return next((name for name, each in CLINICAL_ATTRIBUTES.items() if re.fullmatch(each, letters)), None)


def parse_attributes(cells: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    """Return (name, value) for each non-empty cell. A unit in a standard heading moves to the value."""
    attributes: dict[str, str] = {}
    for heading, cell in cells.items():
        if not (value := " ".join(text.sanitise_text(cell).split())).strip("-–—"):
            continue
        name = get_standard_name(heading)
        if name is None or name in attributes:
            name = text.sanitise_text(heading)
        elif (unit := _UNIT.search(heading)) and re.fullmatch(r"[\d.,]+", value):
            value += "%" if unit[0] == "%" else " mmol/mol"
        attributes[name] = value
    return tuple(attributes.items())
