"""Map the free-text diagnoses of public data sets to the categories that matter for screening."""

from enum import StrEnum
from functools import cache


class Finding(StrEnum):
    POOR = "poor"
    """The retina cannot be judged."""
    EMERGENCY = "emergency"
    """A detached retina, a blocked artery or a large preretinal haemorrhage."""
    THREAT = "threat"
    """Another disease that threatens sight."""
    LASER = "laser"
    """Scars of laser treatment."""
    DRUSEN = "drusen"
    """Drusen or flecks, which resemble exudates. Neither a positive nor a negative for referral."""
    DRY_DEGENERATION = "dry degeneration"
    """Threatens sight, and resembles exudates."""
    ARTEFACT = "artefact"
    """Dust on the lens."""
    MINOR = "minor"
    """Abnormal, but no clear case for referral. Neither a positive nor a negative."""


OTHER_DISEASE = frozenset({Finding.EMERGENCY, Finding.THREAT, Finding.DRY_DEGENERATION})
LIKE_EXUDATES = frozenset({Finding.DRUSEN, Finding.DRY_DEGENERATION})

_VEIN_OCCLUSION_KEYWORDS = "vein occlusion, brvo, crvo"
# The first row with a keyword that occurs in the diagnosis decides.
_KEYWORDS = (
    (Finding.POOR, "blur, cataract, media opacity, low image quality"),
    (Finding.EMERGENCY, "rhegmatogenous, rao, artery occlusion, preretinal"),
    (Finding.LASER, "laser"),
    (Finding.DRUSEN, "drusen, flecks"),
    (Finding.DRY_DEGENERATION, "dry age-related, bietti"),
    (Finding.ARTEFACT, "lens dust"),
    (Finding.MINOR, "suspected glaucoma, suspected macular, optic disk epiretinal"),
    (
        Finding.THREAT,
        "glaucoma, myopi, macular degeneration, maculopathy, macular epiretinal, over the macula, "
        f"{_VEIN_OCCLUSION_KEYWORDS}, cscr, retinitis, nerve atrophy, disc edema, disc swelling, "
        "chorioretinal atrophy, retinal atrophy, silicon oil, degeneration and break, "
        "severe hypertensive, massive hard",
    ),
)
_THREAT_ABBREVIATIONS = {"erm", "mh"}
_RETINOPATHY_OR_HEALTHY = ("normal", "tessellated", "proliferative", "dr1", "dr2", "dr3")


@cache
def classify_diagnosis(diagnosis: str) -> Finding | None:
    """Return the category, or None if `diagnosis` names only a retinopathy grade or a healthy eye."""
    text = diagnosis.lower()
    if text in _THREAT_ABBREVIATIONS:
        return Finding.THREAT
    for finding, keywords in _KEYWORDS:
        if any(keyword in text for keyword in keywords.split(", ")):
            return finding
    is_plain = any(keyword in text for keyword in _RETINOPATHY_OR_HEALTHY)
    return None if is_plain and not text.startswith(("abnormal", "suspected")) else Finding.MINOR


def is_vein_occlusion(diagnosis: str) -> bool:
    return any(keyword in diagnosis.lower() for keyword in _VEIN_OCCLUSION_KEYWORDS.split(", "))
