"""The image network's input size and the meaning of its outputs."""

from enum import StrEnum

SIDE = 280
"""The side of the thumbnail that the network takes, in pixels."""


class View(StrEnum):
    ORDINARY = "ordinary"
    WIDE = "wide"
    NARROW = "narrow"
    STITCHED = "stitched"
    PROCESSED = "processed"
    NO_RETINA = "no retina"
    SWAPPED = "swapped channels"
    MONOCHROME = "monochrome"


class Fault(StrEnum):
    DARK = "dark"
    BLURRED = "blurred"
    HAZY = "hazy"
    SHADOWED = "shadowed"


FINDING_OUTPUTS = ("other disease", "emergency", "laser scars")
CELL_OUTPUTS = (*FINDING_OUTPUTS, "mild or worse", "moderate or worse", "severe or worse", "proliferative")
"""Logits for each cell of a grid. Their log-sum-exp is the photograph's."""

GLOBAL_OUTPUTS = (*View, *Fault, "poor")
"""Logits for the whole photograph."""

VIEW_COLUMNS = slice(0, len(View))
FAULT_COLUMNS = slice(len(View), len(View) + len(Fault))

CONTRACT = {
    "cell outputs": list(CELL_OUTPUTS),
    "global outputs": list(map(str, GLOBAL_OUTPUTS)),
    "preprocessing": f"RGB field centred in a {SIDE} px square, black outside",
}
