"""Stored machine results. They are append-only, and a photograph's latest result is its current one."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any

from redlesion.domain.analysis import Analysis
from redlesion.domain.grades import Status
from redlesion.domain.lesions import Candidates
from redlesion.domain.scene import Scene
from redlesion.domain.verdicts import UNGRADABLE_VERDICT, Verdict

_NO_MARKS = Candidates.from_lesions().to_bytes()


@dataclass(frozen=True)
class Result:
    """One model's analysis of one photograph. The arrays are deserialized on first access."""

    id: int
    created_at: datetime
    model: str
    record: Mapping[str, Any] = field(repr=False)
    packed_lesions: bytes = field(repr=False)
    packed_candidates: bytes = field(repr=False)

    @cached_property
    def outline(self) -> Analysis:
        """The analysis without its candidates and lesions, which avoids decompressing them."""
        return Analysis.from_record(self.record, Candidates.from_lesions(), Candidates.from_lesions())

    @cached_property
    def lesions(self) -> Candidates:
        """All of the machine's marks, whether counted or doubtful."""
        return Candidates.from_bytes(self.packed_lesions)

    @cached_property
    def counted(self) -> Candidates:
        return replace(self.outline, lesions=self.lesions).counted

    @cached_property
    def analysis(self) -> Analysis:
        return Analysis.from_record(self.record, Candidates.from_bytes(self.packed_candidates), self.lesions)

    @cached_property
    def verdict(self) -> Verdict | None:
        """None for a copy made by `without_opinion`."""
        if found := self.outline.assessment:
            return found.verdict
        return None if self.outline.scene else UNGRADABLE_VERDICT

    def without_opinion(self, *, keep_quality: bool) -> "Result":
        """Return a copy with only the size and landmarks and, if `keep_quality`, the gradability."""
        if (scene := self.outline.scene) is None:
            return self
        anatomy = Scene(scene.field_diameter, scene.disc, scene.fovea, scene.eye)
        analysis = replace(self.outline, scene=anatomy, assessment=None)
        if keep_quality:
            analysis = replace(analysis, scene=replace(anatomy, quality=scene.quality))
        else:
            analysis = replace(analysis, status=Status.GRADED, reason=None)
        return Result(self.id, self.created_at, self.model, analysis.to_record(), _NO_MARKS, _NO_MARKS)
