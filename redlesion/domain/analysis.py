"""The machine's result for one photograph, and its stored and printed forms."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from redlesion.domain.grades import Grade, Priority, Status
from redlesion.domain.lesions import KINDS, Candidates, LesionKind, Settings
from redlesion.domain.marks import ConfidenceThresholds, MarkStatus, compute_counted_mask, get_mark_statuses
from redlesion.domain.rules import ReferralReason
from redlesion.domain.scene import Region, Scene, parse_regions
from redlesion.domain.verdicts import Verdict


@dataclass(frozen=True, kw_only=True)
class Assessment(Verdict):
    """The machine's verdict on one set of lesions, with its evidence.

    Attributes:
        probabilities: The forest's probability of each of the five grades. None if there is no grade.
        referral_probability: The number that decides referral for retinopathy: the forest's probability
            of moderate disease or worse, or 1 or 0 where a clinical rule decides. None if there is no
            grade, or if the release that made the result did not record it.
        referral_threshold: The threshold in force. It is the camera's if the scene has one.
        borderline: Whether the probability is so near the threshold that the decision is often wrong.
        confident: The score from which a mark counts. Empty if none of the machine's marks count.
        marks_grade: The grade that the counted marks alone support. None if there is no grade, or if it
            was not recorded.
        look_at: The regions of other disease, then those on which a grade above `marks_grade` rests.
        explanation: Sentences for a clinician.
    """

    probabilities: tuple[float, ...] | None = None
    referral_probability: float | None = None
    referral_threshold: float | None = None
    borderline: bool = False
    confident: ConfidenceThresholds = field(default_factory=lambda: dict.fromkeys(KINDS, 0.0), hash=False)
    marks_grade: Grade | None = None
    look_at: tuple[Region, ...] = ()
    explanation: tuple[str, ...] = ()

    @property
    def verdict(self) -> Verdict:
        """The verdict without its evidence, for comparison with a reader's."""
        return Verdict(self.grade, self.macular_risk, self.reasons, self.emergency)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Assessment":
        """The inverse of `asdict`, also after a round trip through JSON."""
        grade, marks_grade = (
            None if record[k] is None else Grade(record[k]) for k in ("grade", "marks_grade")
        )
        return cls(
            grade,
            record["macular_risk"],
            tuple(map(ReferralReason, record["reasons"])),
            record["emergency"],
            probabilities=record["probabilities"] and tuple(record["probabilities"]),
            referral_probability=record["referral_probability"],
            referral_threshold=record["referral_threshold"],
            borderline=record["borderline"],
            confident={LesionKind(kind): score for kind, score in record["confident"].items()},
            marks_grade=marks_grade,
            look_at=parse_regions(record["look_at"]),
            explanation=tuple(record["explanation"]),
        )


@dataclass(frozen=True, eq=False)
class Analysis:
    """The machine's result for one file. `scene` and `assessment` are None if it was rejected.

    `candidates` is everything that the detector proposed, and `lesions` the subset that `settings`
    select. If those settings differ from the operating point, `what_if` assesses that subset.
    """

    status: Status
    reason: str | None
    width: int | None
    height: int | None
    detector: str
    model: str
    settings: Settings
    scene: Scene | None = None
    assessment: Assessment | None = None
    candidates: Candidates = field(default_factory=Candidates.from_lesions)
    lesions: Candidates = field(default_factory=Candidates.from_lesions)
    what_if: Assessment | None = None

    @property
    def grade(self) -> Grade | None:
        return self.assessment.grade if self.assessment else None

    @property
    def refer(self) -> bool | None:
        return self.assessment.refer if self.assessment else None

    @property
    def priority(self) -> Priority | None:
        return self.assessment.priority if self.assessment else None

    @property
    def mark_statuses(self) -> list[MarkStatus]:
        """One status for each of `lesions`."""
        assessment = self.what_if or self.assessment
        if self.scene is None or assessment is None:
            return []
        return get_mark_statuses(self.lesions, self.scene, assessment.confident)

    @property
    def counted(self) -> Candidates:
        """`lesions` without those that are doubtful or on a blemish."""
        assessment = self.what_if or self.assessment
        if self.scene is None or assessment is None:
            return self.lesions
        return self.lesions[compute_counted_mask(self.lesions, self.scene, assessment.confident)]

    @property
    def image_score(self) -> float | None:
        """The two-stream paper's image-level score: the highest score of a red candidate."""
        return float(self.candidates.scores[self.candidates.red].max(initial=0)) if self.scene else None

    def to_json(self, file: str) -> dict[str, Any]:
        """Return one line of `redlesion screen --json`."""
        scene, assessment = self.scene, self.assessment
        listed = self.what_if or assessment
        return {
            "file": file,
            "status": self.status,
            "reason": self.reason,
            "width": self.width,
            "height": self.height,
            "eye": scene and scene.eye,
            "grade": self.grade,
            "grade_probabilities": assessment and assessment.probabilities,
            "what_if_grade": listed and listed.grade,
            "macular_risk": assessment and assessment.macular_risk,
            "refer": self.refer,
            "referral_reasons": assessment.reasons if assessment else (),
            "referral_probability": assessment and assessment.referral_probability,
            "referral_threshold": assessment and assessment.referral_threshold,
            "borderline": assessment.borderline if assessment else False,
            "priority": self.priority,
            "disc": asdict(scene.disc) if scene and scene.disc else None,
            "fovea": asdict(scene.fovea) if scene and scene.fovea else None,
            "look_at": [asdict(region) for region in assessment.look_at] if assessment else [],
            "lesions": [
                {key: getattr(lesion, key) for key in ("kind", "score", "x", "y", "box", "area")}
                | {"doubtful": status is not MarkStatus.COUNTED}
                for lesion, status in zip(self.lesions, self.mark_statuses, strict=True)
            ],
            "explanation": listed.explanation if listed else (),
            "image_score": self.image_score,
            "detector": self.detector,
            "model": self.model,
        }

    def to_record(self) -> dict[str, Any]:
        """Return the stored form, without `candidates` and `lesions`. A change to it needs a migration."""
        return {
            "status": self.status,
            "reason": self.reason,
            "width": self.width,
            "height": self.height,
            "detector": self.detector,
            "model": self.model,
            "settings": self.settings.to_dict(),
            "scene": self.scene and asdict(self.scene),
            "assessment": self.assessment and asdict(self.assessment),
        }

    @classmethod
    def from_record(
        cls, record: Mapping[str, Any], candidates: Candidates, lesions: Candidates
    ) -> "Analysis":
        return cls(
            Status(record["status"]),
            record["reason"],
            record["width"],
            record["height"],
            record["detector"],
            record["model"],
            Settings.from_dict(record["settings"]),
            record["scene"] and Scene.from_record(record["scene"]),
            record["assessment"] and Assessment.from_record(record["assessment"]),
            candidates,
            lesions,
        )
