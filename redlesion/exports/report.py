"""The data model that all export writers consume."""

import datetime
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from redlesion.domain.analysis import Analysis
from redlesion.domain.clinical_context import ClinicalContext
from redlesion.domain.findings import Findings
from redlesion.domain.grades import Eye, Grade
from redlesion.domain.lesions import Candidates
from redlesion.domain.outcomes import Outcome, Plan
from redlesion.domain.patient import PatientDetails
from redlesion.domain.scene import Point, Region, Scene
from redlesion.domain.verdicts import UNGRADABLE_VERDICT, Verdict
from redlesion.grading.contradictions import compute_contradiction_mask


class ExportFile(NamedTuple):
    """`name` is a relative POSIX path that contains no patient data."""

    name: str
    data: bytes


@dataclass(frozen=True, kw_only=True)
class ReportPatient(PatientDetails):
    """The patient's details. `key` is a stable pseudonym derived from the store's secret."""

    key: uuid.UUID


@dataclass(frozen=True)
class Signature:
    """`readers` are the authors of the current readings, the deciding one last."""

    readers: tuple[str, ...]
    at: datetime.datetime
    amended: bool = False


@dataclass(frozen=True)
class ReportPhotograph:
    """`verdict` and `lesions` are the reader's if `read_by_clinician`, otherwise the machine's.

    `lesions` holds only the counted marks. `machine` may lack its candidates and lesions. `fovea` is the
    reader's correction, if any. `read_original` returns the stored file's bytes.
    """

    number: int
    file: str
    sha256: str
    status: str
    reason: str | None
    eye: Eye | None
    machine: Analysis | None
    verdict: Verdict | None
    lesions: Candidates
    read_by_clinician: bool
    warnings: tuple[str, ...]
    read_original: Callable[[], bytes]
    fovea: Point | None = None
    camera: str = ""

    @property
    def scene(self) -> Scene | None:
        """The scene with the reader's corrections. None unless the file was analysed and shows a retina."""
        if self.machine is None or (scene := self.machine.scene) is None:
            return None
        flagged = scene.evidence.other_disease if self.verdict and self.verdict.other_disease else ()
        return replace(
            scene, fovea=self.fovea or scene.fovea, evidence=replace(scene.evidence, other_disease=flagged)
        )

    @property
    def attention_regions(self) -> tuple[Region, ...]:
        """The regions to circle: other disease and, until a clinician has read it, the machine's evidence."""
        if self.machine and self.machine.assessment and self.verdict and not self.read_by_clinician:
            return tuple(dict.fromkeys((*self._other_disease_regions, *self.machine.assessment.look_at)))
        return self._other_disease_regions

    @property
    def _other_disease_regions(self) -> tuple[Region, ...]:
        return self.scene.evidence.other_disease if self.scene else ()


@dataclass(frozen=True)
class Report:
    """One visit. `key` is a stable unique id. `signature` is None until the last required reading.

    `eyes` maps each eye to its verdict, with None for photographs of unknown laterality. `findings`,
    `notes` (by signer) and `reason` (for overriding the proposed outcome) come from the current readings,
    final or not. `pending_message` says which reading is outstanding.
    """

    number: int
    key: uuid.UUID
    date: datetime.date
    patient: ReportPatient | None
    photographs: tuple[ReportPhotograph, ...]
    eyes: Mapping[Eye | None, Verdict]
    verdict: Verdict | None
    plan: Plan | None
    signature: Signature | None
    findings: Mapping[Eye | None, Findings] = field(default_factory=dict)
    absent: frozenset[Eye] = frozenset()
    notes: tuple[tuple[str, str], ...] = ()
    reason: str = ""
    pending_message: str = ""
    context: ClinicalContext = field(default_factory=ClinicalContext)

    @property
    def name(self) -> str:
        return f"visit-{self.number:06}"

    @property
    def models(self) -> str:
        return ", ".join(
            sorted({photograph.machine.model for photograph in self.photographs if photograph.machine})
        )

    @property
    def is_referral_or_ungradable(self) -> bool | None:
        """Whether the outcome is a referral, or a retake of an ungradable eye. None without an outcome."""
        if self.plan is None:
            return None
        is_ungradable = self.plan.outcome is Outcome.RETAKE and bool(self.verdict and self.verdict.ungradable)
        return self.plan.outcome.is_referral or is_ungradable

    @property
    def is_awaiting_analysis(self) -> bool:
        return any(photograph.status == "waiting" for photograph in self.photographs)

    @property
    def outcome(self) -> Outcome | None:
        """The plan's outcome. While a photograph awaits analysis, it is None unless it is a referral."""
        if self.plan and (self.plan.outcome.is_referral or not self.is_awaiting_analysis):
            return self.plan.outcome
        return None

    def is_proliferative_suspected(self, eye: Eye | None) -> bool:
        """Return whether the eye is graded proliferative and no reader has confirmed that."""
        verdict, findings = self.eyes.get(eye), self.findings.get(eye)
        is_confirmed = findings is not None and findings.grade is Grade.PROLIFERATIVE
        return verdict is not None and verdict.grade is Grade.PROLIFERATIVE and not is_confirmed

    def list_eye_photographs(self, eye: Eye | None) -> list[ReportPhotograph]:
        """Return the eye's photographs in descending order of severity."""

        def get_severity(photograph: ReportPhotograph) -> tuple[int, ...]:
            return (
                *(photograph.verdict or UNGRADABLE_VERDICT).severity,
                len(photograph.lesions),
                bool(photograph.scene),
            )

        return sorted(
            (photograph for photograph in self.photographs if photograph.eye is eye),
            key=get_severity,
            reverse=True,
        )

    def filter_consistent_lesions(self, photograph: ReportPhotograph) -> Candidates:
        """Return the photograph's lesions, except those that contradict the eye's signed verdict."""
        if photograph.scene is None or photograph.eye not in self.eyes:
            return photograph.lesions
        return photograph.lesions[
            ~compute_contradiction_mask(photograph.lesions, photograph.scene, self.eyes[photograph.eye])
        ]
