"""A reader's unsigned work on a visit: edits to each photograph's marks, findings and an outcome."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

import numpy as np

from redlesion.domain.analysis import Analysis, Assessment
from redlesion.domain.diseases import Disease
from redlesion.domain.errors import RecordsError
from redlesion.domain.findings import Laser, Sign
from redlesion.domain.grades import Eye, Grade
from redlesion.domain.lesions import Candidates, Lesion, LesionKind, Settings
from redlesion.domain.marks import MarkStatus
from redlesion.domain.outcomes import Outcome, Plan
from redlesion.domain.scene import Point, Scene
from redlesion.domain.verdicts import Verdict


@dataclass(frozen=True)
class MarkEdits:
    """Edits to one photograph's marks. If `settings` is None, they apply to the stored result's marks."""

    settings: Settings | None = None
    rejected: frozenset[Lesion] = frozenset()
    added: tuple[Lesion, ...] = ()
    fovea: Point | None = None

    def apply_fovea(self, scene: Scene) -> Scene:
        """Return `scene` with the fovea that the reader placed, if any."""
        return replace(scene, fovea=self.fovea) if self.fovea else scene

    def reject_marks(self, *lesions: Lesion) -> "MarkEdits":
        removed = frozenset(lesions)
        added = tuple(mark for mark in self.added if mark not in removed)
        return replace(self, rejected=self.rejected | (removed - set(self.added)), added=added)

    def retype_mark(self, lesion: Lesion, kind: LesionKind) -> "MarkEdits":
        return self.reject_marks(lesion)._append_mark(replace(lesion, kind=kind, score=1.0, confirmed=True))

    def confirm_mark(self, lesion: Lesion) -> "MarkEdits":
        """Replace `lesion` with a confirmed mark, which counts whatever its score was."""
        return self.retype_mark(lesion, lesion.kind)

    def add_mark(
        self, analysis: Analysis, kind: LesionKind, x: float, y: float, radius: float | None = None
    ) -> "MarkEdits":
        """Add a confirmed mark to the photograph of `analysis`.

        `x`, `y` and `radius` are in pixels of the upright original. The default radius is typical of `kind`.
        """
        width, height = analysis.width or 0, analysis.height or 0
        if analysis.scene is None or not (0 <= x < width and 0 <= y < height):
            raise RecordsError("A lesion must lie on a photograph of the retina.")
        radius = round(min(max(radius or kind.typical_radius * analysis.scene.field_diameter, 1), width / 2))
        left, top, right, bottom = int(x) - radius, int(y) - radius, int(x) + radius + 1, int(y) + radius + 1
        box = max(left, 0), max(top, 0), min(right, width), min(bottom, height)
        area = round(3.14 * radius**2)
        return self._append_mark(Lesion(kind, 1.0, round(x, 1), round(y, 1), box, area, confirmed=True))

    def _append_mark(self, lesion: Lesion) -> "MarkEdits":
        return self if lesion in self.added else replace(self, added=(*self.added, lesion))


@dataclass(frozen=True)
class GradeOverride:
    """The reader's grade and macular risk, which replace those of the marks. None means ungradable."""

    grade: Grade | None
    macular_risk: int | None
    shows_through: bool = False


@dataclass(frozen=True)
class EyeDraft:
    """A reader's input for one eye. The default agrees with the marks.

    Attributes:
        diseases: Other diseases from the coded list.
        disease_note: Free text about other disease. Only the reader writes it.
        flag_dismissed: The reader rejects the machine's warning of other disease.
        proliferative_confirmed: The reader has chosen the proliferative grade, not merely accepted it.
        reason: Why the reader overrules the marks. A signed reason is never copied here.
    """

    override: GradeOverride | None = None
    signs: frozenset[Sign] = frozenset()
    laser: Laser | None = None
    diseases: frozenset[Disease] = frozenset()
    disease_note: str = ""
    flag_dismissed: bool = False
    cannot_photograph: bool = False
    proliferative_confirmed: bool = False
    reason: str = ""


@dataclass(frozen=True)
class PlanChoice:
    """The reader's outcome, date or reason.

    `against` is the proposal when the choice was made. Under any other proposal, the choice can only
    make the plan more urgent.
    """

    outcome: Outcome | None
    due: date | None
    reason: str
    against: Plan


@dataclass(frozen=True)
class Draft:
    """An empty draft agrees with the machine and the outcome table. `edits` is keyed by photograph id."""

    edits: Mapping[int, MarkEdits] = field(default_factory=dict)
    eyes: Mapping[Eye | None, EyeDraft] = field(default_factory=dict)
    choice: PlanChoice | None = None
    note: str = ""
    ask_second: bool = False

    def get_edits(self, photo_id: int) -> MarkEdits:
        return self.edits.get(photo_id, MarkEdits())

    def get_eye(self, eye: Eye | None) -> EyeDraft:
        return self.eyes.get(eye, EyeDraft())

    # Default values are omitted, so that an undone change compares equal to no change.
    def with_edits(self, photo_id: int, edits: MarkEdits) -> "Draft":
        merged = {**self.edits, photo_id: edits}
        return replace(self, edits={key: each for key, each in merged.items() if each != MarkEdits()})

    def with_eye(self, eye: Eye | None, **fields: Any) -> "Draft":
        merged = {**self.eyes, eye: replace(self.get_eye(eye), **fields)}
        return replace(self, eyes={key: each for key, each in merged.items() if each != EyeDraft()})


@dataclass(frozen=True)
class MarkPreview:
    """A photograph's marks after a reader's edits. `verdict` is None if the machine's opinion is hidden."""

    lesions: Candidates
    standings: list[MarkStatus]
    scene: Scene | None
    assessment: Assessment | None
    verdict: Verdict | None

    @property
    def counted(self) -> Candidates:
        return self.lesions[self._counted_mask]

    @property
    def doubtful(self) -> Candidates:
        return self.lesions[~self._counted_mask]

    @property
    def _counted_mask(self) -> np.ndarray:
        return np.array([status is MarkStatus.COUNTED for status in self.standings], bool)
