"""Everything that grading needs besides the lesions. Coordinates are pixels of the upright original."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from redlesion.domain.grades import Eye
from redlesion.domain.lesions import KINDS


@dataclass(frozen=True)
class Point:
    x: float
    y: float


@dataclass(frozen=True)
class Disc:
    """The optic disc."""

    x: float
    y: float
    radius: float


@dataclass(frozen=True)
class Region:
    """A circular region of the photograph."""

    x: float
    y: float
    radius: float


def parse_regions(records: Iterable[Mapping[str, float]]) -> tuple[Region, ...]:
    return tuple(Region(**record) for record in records)


@dataclass(frozen=True)
class Anatomy:
    """The field's size and the landmarks. `eye` is None if uncertain, and a landmark if it is out of view."""

    field_diameter: float
    disc: Disc | None
    fovea: Point | None
    eye: Eye | None


@dataclass(frozen=True, kw_only=True)
class Quality:
    """Gradability, as messages for the photographer.

    Attributes:
        resolution: The field's diameter in real pixels, up to that of the working frame.
        problems: Faults that make the photograph ungradable.
        doubts: Lesser faults. Disease that shows through them is graded, but the eye cannot be cleared.
        is_degraded: Whether light or focus is at fault, and not only the framing. It can mimic disease.
    """

    resolution: float = 1280.0
    problems: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    is_degraded: bool = False

    @property
    def faults(self) -> tuple[str, ...]:
        """The messages to show. Empty for a good photograph."""
        return self.problems or self.doubts


@dataclass(frozen=True, kw_only=True)
class NetworkEvidence:
    """The networks' outputs that no mark represents.

    Attributes:
        lesion_grade_logits: The lesion network's logits for grade >= 1, 2, 3 and 4. Empty if not recorded.
        image_grade_logits: The same from the image network.
        faint_scores: The summed scores of candidates below θ, in the order of `KINDS`.
        mark_count: The number of marks at the operating point, before any edit.
        other_disease: Where to look if the eye does not look healthy; otherwise empty.
        emergency: The eye may need same-day care. This always refers.
        laser_scars: The eye has been treated. This alone is no reason for referral.
        grade_regions: Where the evidence for the grade logits lies, strongest first.
    """

    lesion_grade_logits: tuple[float, ...] = ()
    image_grade_logits: tuple[float, ...] = ()
    faint_scores: tuple[float, ...] = (0.0,) * len(KINDS)
    mark_count: int = 3
    other_disease: tuple[Region, ...] = ()
    emergency: bool = False
    laser_scars: bool = False
    grade_regions: tuple[Region, ...] = ()


@dataclass(frozen=True)
class CameraSettings:
    """A clinic's settings for the camera that took the photograph.

    Attributes:
        blemishes: Regions in which the machine's marks do not count.
        threshold: The adopted referral threshold, or None for the model's own.
    """

    blemishes: tuple[Region, ...] = ()
    threshold: float | None = None


@dataclass(frozen=True)
class Scene(Anatomy):
    """The anatomy with the other inputs to grading, so that regrading never needs the photograph."""

    quality: Quality = Quality()
    evidence: NetworkEvidence = NetworkEvidence()
    camera: CameraSettings = CameraSettings()

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Scene":
        """The inverse of `asdict`, also after a round trip through JSON."""
        return cls(
            record["field_diameter"],
            record["disc"] and Disc(**record["disc"]),
            record["fovea"] and Point(**record["fovea"]),
            record["eye"] and Eye(record["eye"]),
            Quality(**_parse_fields(record["quality"])),
            NetworkEvidence(**_parse_fields(record["evidence"], "other_disease", "grade_regions")),
            CameraSettings(**_parse_fields(record["camera"], "blemishes")),
        )


def _parse_fields(record: Mapping[str, Any], *region_keys: str) -> dict[str, Any]:
    fields = {key: tuple(value) if isinstance(value, list) else value for key, value in record.items()}
    return fields | {key: parse_regions(record[key]) for key in region_keys}
