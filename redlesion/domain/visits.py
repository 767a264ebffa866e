"""A visit: an immutable snapshot of its photographs and readings, and everything derived from them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property

from redlesion.domain import outcomes, photos, readings, verdicts
from redlesion.domain.clinical_context import ClinicalContext
from redlesion.domain.findings import Findings, merge_findings
from redlesion.domain.grades import Eye, Grade
from redlesion.domain.outcomes import Outcome, OutcomeTable, Plan, Situation
from redlesion.domain.patient import Patient
from redlesion.domain.photos import EYES, PhotographState, VisitPhotograph
from redlesion.domain.readings import Reading
from redlesion.domain.verdicts import Verdict
from redlesion.domain.workflow import ReadingPolicy, ReadingRound, ReviewStatus, Urgency


def parse_grade(number: int | None) -> Grade | None:
    return None if number is None else Grade(number)


@dataclass(frozen=True)
class Visit:
    """A patient's photographs of one day, or one photograph that has no patient yet.

    Attributes:
        version: Increases with every change, for optimistic locking.
        readings: Every reading, oldest first.
        absent: The eyes that the patient does not have at this visit.
        second_requested: A second reading is requested and not yet signed.
        referral_disclosed: A signed referral of this visit has been visible to all users.
        current_context: The clinical context as it is stored now; see `context`.
        previously_ungradable: The eyes that were ungradable at the last earlier visit that showed them.

    `domain.blinding` sets the remaining attributes on one user's view of the visit:

        for_second_reader: This user would sign the second reading.
        readings_hidden: The current readings have been removed.
        machine_hidden: The machine's opinion has been removed.
        urgent_plan: The urgent or same-day plan, if any, of a view with something hidden.
    """

    id: int
    version: int
    day: date
    patient: Patient | None
    photographs: tuple[VisitPhotograph, ...]
    readings: tuple[Reading, ...] = ()
    absent: frozenset[Eye] = frozenset()
    second_requested: bool = False
    table: OutcomeTable = field(default_factory=OutcomeTable)
    policy: ReadingPolicy = field(default_factory=ReadingPolicy)
    referral_disclosed: bool = False
    current_context: ClinicalContext = field(default_factory=ClinicalContext)
    previously_ungradable: frozenset[Eye] = frozenset()
    for_second_reader: bool = False
    readings_hidden: bool = False
    machine_hidden: bool = False
    urgent_plan: Plan | None = None

    @cached_property
    def photograph_eyes(self) -> dict[int, Eye | None]:
        """The eye of each photograph, by photograph id."""
        return {photo.id: photo.eye for photo in self.photographs}

    @cached_property
    def current_readings(self) -> tuple[Reading, ...]:
        """The readings in force: one, or a first and a second until a third replaces them."""
        return readings.filter_current(self.readings, self.photograph_eyes)

    @cached_property
    def unread_photographs(self) -> tuple[VisitPhotograph, ...]:
        return tuple(photo for photo in self.photographs if photo.read is None)

    @cached_property
    def review(self) -> ReviewStatus:
        if not self.photographs:
            return ReviewStatus.WITHDRAWN
        if self.readings_hidden or (self.second_requested and self.current_readings):
            return ReviewStatus.SECOND
        if readings.is_disputed(self.current_readings):
            return ReviewStatus.DISPUTED
        return ReviewStatus.SIGNED if self.has_up_to_date_reading else ReviewStatus.UNSIGNED

    @property
    def has_up_to_date_reading(self) -> bool:
        """Whether a current reading covers the photographs, date, absent eyes and acuity as they are now."""
        return any(
            self._covers_evidence(reading) and (reading.visit_day, reading.absent) == (self.day, self.absent)
            for reading in self.current_readings
        )

    @property
    def signed(self) -> bool:
        """Whether the last required reading is signed and up to date."""
        return self.review is ReviewStatus.SIGNED

    @property
    def amended(self) -> bool:
        return any(reading.correction for reading in self.readings)

    @property
    def is_disclosed(self) -> bool:
        """Whether the readings are exempt from blinding, which must not delay or hide a referral."""
        return self.referral_disclosed or bool(self.signed_plan and self.signed_plan.outcome.is_urgent)

    @property
    def is_blinded(self) -> bool:
        """Whether the readings are hidden from everyone but their author until the second reading."""
        return self.review is ReviewStatus.SECOND and not self.is_disclosed

    @property
    def is_correctable(self) -> bool:
        """Whether this user's signature would correct the current readings, not be a later round."""
        return (
            bool(self.current_readings)
            and not self.for_second_reader
            and self.review is not ReviewStatus.DISPUTED
        )

    @property
    def context(self) -> ClinicalContext:
        """The clinical context that reports print: the signed one, unless the visit needs a new reading."""
        return self.current_readings[-1].context if self.has_up_to_date_reading else self.current_context

    @property
    def notes(self) -> list[tuple[str, str]]:
        """The signer and note of each current reading that has a note."""
        return [(reading.signer, reading.note) for reading in self.current_readings if reading.note]

    @property
    def barred_readers(self) -> tuple[str, ...]:
        """The readers of a dispute, who cannot sign again before or after the third reading."""
        if self.review is ReviewStatus.DISPUTED:
            return tuple(dict.fromkeys(reading.reader for reading in self.current_readings))
        thirds = [reading for reading in self.current_readings if reading.round is ReadingRound.THIRD]
        overruled = [r for r in self.readings for t in thirds if r.id in t.answers and r.round is not t.round]
        return tuple(dict.fromkeys(reading.reader for reading in overruled))

    def get_signed_findings(self, eye: Eye | None) -> list[Findings]:
        """Return each current reading's findings for `eye`. They follow a corrected photograph."""
        findings = []
        for reading in self.current_readings:
            sources = [
                signed_eye
                for id_, signed_eye in reading.photograph_eyes.items()
                if (id_, eye) in self.photograph_eyes.items()
            ]
            if eye not in reading.photograph_eyes.values():
                sources.append(eye)
            findings += [reading.eyes[source] for source in dict.fromkeys(sources) if source in reading.eyes]
        return findings

    @cached_property
    def findings(self) -> dict[Eye | None, Findings]:
        """The merged findings of the current readings, by eye."""
        return {eye: merge_findings(signed) for eye in EYES if (signed := self.get_signed_findings(eye))}

    @cached_property
    def eyes(self) -> dict[Eye | None, Verdict]:
        """Each eye's verdict: the readers', combined with the machine's on unread photographs."""
        if self.readings_hidden or self.machine_hidden:
            return {}
        eyes = self._unread_verdicts.copy()
        for eye in self.findings:
            signed = verdicts.combine_worst([each.verdict for each in self.get_signed_findings(eye)])
            eyes[eye] = verdicts.combine_photographs([signed, eyes[eye]]) if eye in eyes else signed
        return photos.filter_relevant_eyes(eyes, self.absent)

    @property
    def verdict(self) -> Verdict | None:
        """The worse eye's verdict, with the reasons of both. None until a photograph is analysed."""
        return verdicts.combine_worst(self.eyes.values()) if self.eyes else None

    def get_photograph(self, photograph_id: int) -> VisitPhotograph:
        return next(photo for photo in self.photographs if photo.id == photograph_id)

    def get_grade(self, eye: Eye) -> Grade | None:
        return self.eyes[eye].grade if eye in self.eyes else None

    @property
    def waiting(self) -> bool:
        return any(photo.state is PhotographState.WAITING for photo in self.photographs)

    @property
    def ungradable(self) -> bool:
        """Whether a photographed eye cannot be judged."""
        return any(verdict.ungradable for verdict in self.eyes.values())

    @property
    def incomplete(self) -> bool:
        """Whether an eye that is not absent is ungradable or has no photograph."""
        return any(eye not in self.eyes or self.eyes[eye].ungradable for eye in Eye if eye not in self.absent)

    @cached_property
    def signed_plan(self) -> Plan | None:
        """The most urgent outcome and the earliest date of the current readings."""
        plans = [reading.plan for reading in self.current_readings]
        return outcomes.merge_plans(plans) if plans else None

    @cached_property
    def plan(self) -> Plan | None:
        """The signed plan, else the table's proposal for the machine's result.

        If there is evidence that no reader has signed, the signed plan and the proposal are merged.
        """
        if (
            self.readings_hidden
            or self.machine_hidden
            or not (self.current_readings or self._unread_verdicts)
        ):
            return self.urgent_plan
        if any(self._covers_evidence(reading) for reading in self.current_readings):
            return self.signed_plan
        return self.compute_pending_plan(self.eyes)

    def compute_pending_plan(self, photographed: Collection[Eye | None]) -> Plan:
        """Merge the signed plan with the proposal for the unread photographs of the `photographed` eyes."""
        unread = {
            eye: Findings.from_verdict(self.eyes.get(eye, verdict))
            for eye, verdict in self._unread_verdicts.items()
            if eye in photographed
        }
        proposed = self.table.propose_plan(self.day, self.get_situations(unread, photographed))
        refiled = [photo.refiled_outcome for photo in self.unread_photographs if photo.refiled_outcome]
        refiled_plans = [self.table.get_default_plan(self.day, outcome) for outcome in refiled]
        return outcomes.merge_plans([self.signed_plan or proposed, proposed, *refiled_plans])

    def get_situations(
        self, findings: Mapping[Eye | None, Findings], photographed: Collection[Eye | None]
    ) -> set[Situation]:
        """Return the rows of the outcome table that apply to this visit.

        Args:
            findings: The findings to look up, by eye.
            photographed: The eyes that need no photograph, because they have a verdict.
        """
        rows = set()
        for eye, each in findings.items():
            rows |= outcomes.get_situations(each, previously_ungradable=eye in self.previously_ungradable)
        if any(eye not in photographed and eye not in self.absent for eye in Eye):
            rows.add(Situation.NOT_PHOTOGRAPHED)
        if self.current_context.reduced_acuity_eyes - self.absent:
            rows.add(Situation.REDUCED_ACUITY)
        return rows

    @property
    def urgency(self) -> Urgency:
        outcome, verdict = self.plan and self.plan.outcome, self.verdict
        conditions = {
            Urgency.WITHDRAWN: not self.photographs,
            Urgency.SAME_DAY: outcome is Outcome.SAME_DAY,
            Urgency.URGENT: outcome is Outcome.REFER_URGENTLY,
            Urgency.BLINDED: self.readings_hidden or (self.machine_hidden and not self.waiting),
            Urgency.SEVERE: outcome is Outcome.REFER and verdict and (verdict.grade or 0) >= Grade.SEVERE,
            Urgency.OTHER_DISEASE: outcome is Outcome.REFER and verdict and verdict.other_disease,
            Urgency.REFER: outcome is Outcome.REFER,
            Urgency.RETAKE: outcome is Outcome.RETAKE and (self.ungradable or not self.incomplete),
            Urgency.WAITING: self.waiting,
            Urgency.INCOMPLETE: outcome is Outcome.RETAKE,
            Urgency.EARLY: outcome is Outcome.EARLY_RECALL,
        }
        return next((urgency for urgency, applies in conditions.items() if applies), Urgency.ROUTINE)

    @property
    def borderline(self) -> bool:
        """Whether the machine's referral decision on an unread photograph is close to its threshold."""
        return not self.readings_hidden and any(
            photo.assessment and photo.assessment.borderline for photo in self.unread_photographs
        )

    @property
    def machine_normal(self) -> bool:
        """Whether this is a patient's complete, unread visit with no finding and no warning."""
        return (
            self.patient is not None
            and self.review is ReviewStatus.UNSIGNED
            and not (self.current_readings or self.waiting or self.borderline or self.incomplete)
            and bool(self.eyes)
            and all(verdict.grade is Grade.NONE and not verdict.refer for verdict in self.eyes.values())
            and not self.current_context.reduced_acuity_eyes - self.absent
            and not any(photo.warnings for photo in self.photographs)
        )

    def restrict_to_signed(self) -> "Visit":
        """Return a copy for reports, in which each read photograph is as it was at signing."""
        return replace(self, photographs=tuple(photo.restrict_to_signed() for photo in self.photographs))

    def _covers_evidence(self, reading: Reading) -> bool:
        """Return False if a photograph changed, an absent eye is present, or reduced acuity is new."""
        return (
            reading.photograph_eyes == self.photograph_eyes
            and reading.absent <= self.absent
            and self.current_context.reduced_acuity_eyes - self.absent <= reading.context.reduced_acuity_eyes
        )

    @cached_property
    def _unread_verdicts(self) -> dict[Eye | None, Verdict]:
        return photos.compute_eye_verdicts(
            (photo, photo.verdict) for photo in self.unread_photographs if photo.verdict
        )
