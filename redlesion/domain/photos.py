"""A stored photograph with its results and readings, and how photographs combine into eyes."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum

from redlesion.domain import verdicts
from redlesion.domain.analysis import Analysis, Assessment
from redlesion.domain.findings import UNNAMED_DISEASE
from redlesion.domain.grades import Eye
from redlesion.domain.lesions import KINDS, Candidates, LesionKind
from redlesion.domain.outcomes import Outcome
from redlesion.domain.readings import SignedPhotograph
from redlesion.domain.results import Result
from redlesion.domain.scene import Scene
from redlesion.domain.verdicts import UNGRADABLE_VERDICT, Verdict

EYES = (Eye.RIGHT, Eye.LEFT, None)
"""In clinical order. None groups the photographs whose eye is unknown."""


class PhotographState(StrEnum):
    """The state of a photograph's analysis. The first three are the engine's `Status`."""

    GRADED = "graded"
    UNGRADABLE = "ungradable"
    REJECTED = "rejected"
    WAITING = "waiting"
    FAILED = "failed"


@dataclass(frozen=True)
class VisitPhotograph:
    """One photograph of a visit.

    Attributes:
        caution: An inconsistency found when it was filed.
        failure: Why the analysis failed.
        filed_elsewhere: Another patient has the same file.
        results: Every machine result, oldest first.
        read: The photograph as the current readings have it; None until it is read.
        signed_eye: The eye that it was signed as, if it is read.
        refiled_outcome: Until it is read, the urgent outcome of the visit that it was refiled from.
    """

    id: int
    visit_id: int
    file: str
    sha256: str
    stated_eye: Eye | None
    received_at: datetime
    received_by: str
    caution: str | None
    failure: str | None
    filed_elsewhere: bool
    results: tuple[Result, ...]
    read: SignedPhotograph | None = None
    signed_eye: Eye | None = None
    refiled_outcome: Outcome | None = None

    @property
    def result(self) -> Result | None:
        return self.results[-1] if self.results else None

    @property
    def analysis(self) -> Analysis | None:
        return self.result.analysis if self.result else None

    @property
    def assessment(self) -> Assessment | None:
        """The machine's latest assessment; None if there is none, or it is hidden."""
        return self.result.outline.assessment if self.result else None

    @property
    def scene(self) -> Scene | None:
        """The latest result's scene, with the reader's position for the fovea."""
        scene = self.result.outline.scene if self.result else None
        return replace(scene, fovea=self.read.fovea) if scene and self.read and self.read.fovea else scene

    @property
    def state(self) -> PhotographState:
        if self.result:
            return PhotographState(self.result.outline.status)
        return PhotographState.FAILED if self.failure else PhotographState.WAITING

    @property
    def reason(self) -> str | None:
        """Why the machine gave no grade."""
        return self.result.outline.reason if self.result else self.failure

    @property
    def detected_eye(self) -> Eye | None:
        return self.scene.eye if self.scene else None

    @property
    def eye(self) -> Eye | None:
        """The stated eye, else the signed one, else the detected one. A newer model changes no signed eye."""
        return self.stated_eye or (self.signed_eye if self.read else self.detected_eye)

    @property
    def warnings(self) -> tuple[str, ...]:
        messages = [self.caution] if self.caution else []
        if self.eye and self.detected_eye and self.eye != self.detected_eye:
            messages.append(f"Filed as the {self.eye} eye, but it looks like a {self.detected_eye} eye.")
        if self.refiled_outcome:
            messages.append(f"It was refiled from a visit signed as: {self.refiled_outcome.label.lower()}.")
        if self.filed_elsewhere:
            messages.append("The same photograph is also filed under another patient.")
        return (*messages, *self.model_warnings)

    @property
    def model_warnings(self) -> tuple[str, ...]:
        """Disease that only another model found, in a result that no reader has signed."""
        if self.verdict is None or self.verdict.disease_seen:
            return ()
        signed_id = (self.read.result_id or 0) if self.read else 0
        latest = {result.model: result.verdict for result in self.results if result.id > signed_id}
        return tuple(dict.fromkeys(_format_model_warning(v) for v in latest.values() if v and v.disease_seen))

    @property
    def verdict(self) -> Verdict | None:
        """The reader's verdict, else the machine's. None while the analysis is pending or hidden."""
        if source := self.read or self.result:
            return source.verdict
        return UNGRADABLE_VERDICT if self.failure else None

    @property
    def lesions(self) -> Candidates:
        """The marks that count: the reader's, else the machine's."""
        if self.read:
            return self.read.lesions
        return self.result.counted if self.result else Candidates.from_lesions()

    @property
    def rejected(self) -> Candidates:
        """The machine's marks that the signed reading does not keep."""
        signed_result = self.restrict_to_signed().result
        if self.read is None or signed_result is None:
            return Candidates.from_lesions()
        positions = {(mark.x, mark.y) for mark in (*self.read.lesions, *self.read.doubtful)}
        return Candidates.from_lesions(
            mark for mark in signed_result.lesions if (mark.x, mark.y) not in positions
        )

    @property
    def lesion_counts(self) -> dict[LesionKind, int]:
        return {kind: len(self.lesions.filter_by_kind(kind)) for kind in KINDS}

    def restrict_to_signed(self) -> "VisitPhotograph":
        """Return a copy with the results and warnings that it had at signing, or `self` if it is unread."""
        if (read := self.read) is None:
            return self
        results = tuple(result for result in self.results if result.id <= (read.result_id or 0))
        return replace(
            self,
            results=results,
            failure=None if results else self.failure or "it could not be analysed",
            caution=read.caution,
            filed_elsewhere=read.filed_elsewhere,
        )

    def without_opinion(self, *, keep_quality: bool) -> "VisitPhotograph":
        """Return a copy whose only result is `Result.without_opinion` of the latest."""
        if self.result is None:
            return self
        return replace(self, results=(self.result.without_opinion(keep_quality=keep_quality),))


def _format_model_warning(verdict: Verdict) -> str:
    if verdict.other_disease:
        return f"Another model said that it {UNNAMED_DISEASE}."
    if verdict.grade is None:
        return "Another model saw referable disease in it."
    return f"Another model graded it {verdict.grade.label}."


def compute_eye_verdicts(judged: Iterable[tuple[VisitPhotograph, Verdict]]) -> dict[Eye | None, Verdict]:
    """Combine (photograph, verdict) pairs into a verdict for each eye that has a photograph.

    A rejected photograph of an unknown eye is ignored, unless there is no other photograph.
    """
    pairs = list(judged)
    retinas = [(photo, v) for photo, v in pairs if photo.eye or photo.state is not PhotographState.REJECTED]
    groups = {eye: [verdict for photo, verdict in retinas or pairs if photo.eye is eye] for eye in EYES}
    return {eye: verdicts.combine_photographs(group) for eye, group in groups.items() if group}


def filter_relevant_eyes(
    eyes: Mapping[Eye | None, Verdict], absent: Collection[Eye]
) -> dict[Eye | None, Verdict]:
    """Drop the ungradable verdict of an `absent` eye, and of the unknown eye once both eyes are judged."""
    optional_eyes: set[Eye | None] = set(absent)
    if all(eye in absent or (eye in eyes and not eyes[eye].ungradable) for eye in Eye):
        optional_eyes.add(None)
    return {
        eye: eyes[eye]
        for eye in EYES
        if eye in eyes and not (eye in optional_eyes and eyes[eye] == UNGRADABLE_VERDICT)
    }
