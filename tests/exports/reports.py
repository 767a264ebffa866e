"""Synthetic reports, for testing the writers without the engine or a database."""

import hashlib
import uuid
from dataclasses import replace
from datetime import UTC, date, datetime
from functools import cache

from redlesion.domain.analysis import Analysis, Assessment
from redlesion.domain.clinical_context import ClinicalContext, parse_visual_acuity
from redlesion.domain.findings import Findings
from redlesion.domain.grades import Eye, Grade, Status
from redlesion.domain.lesions import Candidates, Settings
from redlesion.domain.outcomes import OutcomeTable, Situation, get_situations
from redlesion.domain.scene import Disc, Point, Scene
from redlesion.domain.verdicts import Verdict, combine_worst
from redlesion.exports.report import Report, ReportPatient, ReportPhotograph, Signature
from redlesion.imaging import simulate

PATIENT = ReportPatient("007", "Simulated, Zoë", date(1961, 3, 9), key=uuid.UUID(int=123456789))
CONTEXT = ClinicalContext(
    left_acuity=parse_visual_acuity("6/18"),
    dilated=True,
    pregnant=False,
    note="Floaters *since* May",
    patient_attributes=(("HbA1c", "64"),),
    accession_numbers=("00417",),
)
SIGNED = Signature(("Simulated Reader",), datetime(2025, 3, 11, 12, tzinfo=UTC))


def create_verdict(grade, macular_risk=0):
    return Verdict.from_findings(None if grade is None else Grade(grade), macular_risk)


@cache
def create_photograph(grade, eye):
    """Return a simulated photograph marked with its ground truth. A `grade` of None is ungradable."""
    simulated = simulate.simulate_grade(grade or 0, eye=eye)
    data, found = simulated.jpeg(), create_verdict(grade, None if grade is None else (0, 0, 1, 2, 2)[grade])
    scene = Scene(1380, Disc(200 if eye is Eye.LEFT else 1210, 640, 100), Point(705, 700), eye)
    status, reason = (
        (Status.UNGRADABLE, "the photograph is blurred") if grade is None else (Status.GRADED, None)
    )
    assessment = Assessment(**vars(found))
    machine = Analysis(status, reason, 1411, 1411, "default", "test-model", Settings(), scene, assessment)
    return ReportPhotograph(
        number=1 + (eye is Eye.LEFT),
        file=f"Zoë {eye}.JPG",
        sha256=hashlib.sha256(data).hexdigest(),
        status=status,
        reason=reason,
        eye=eye,
        machine=machine,
        verdict=found,
        lesions=Candidates.from_lesions(simulated.lesions),
        read_by_clinician=False,
        warnings=(),
        read_original=lambda: data,
    )


def create_report(*photographs, signed=False, **changes):
    """Each eye takes its first picture's verdict, and the visit the default table's outcome."""
    photographs = photographs or (create_photograph(3, Eye.RIGHT), create_photograph(1, Eye.LEFT))
    eyes = {found.eye: found.verdict for found in reversed(photographs) if found.verdict}
    findings = {eye: Findings.from_verdict(found) for eye, found in eyes.items()}
    rows = [row for found in findings.values() for row in get_situations(found)]
    rows += [Situation.NOT_PHOTOGRAPHED] * (not eyes.keys() >= set(Eye))
    photographs = tuple(replace(found, read_by_clinician=signed) for found in photographs)
    day = date(2025, 3, 8)
    plan = OutcomeTable().propose_plan(day, rows)
    visit_report = Report(
        12, uuid.UUID(int=1), day, PATIENT, photographs, eyes, combine_worst(eyes.values()), plan, None
    )
    if signed:
        notes = (("Simulated Reader", "A simulated note."),)
        visit_report = replace(visit_report, signature=SIGNED, findings=findings, notes=notes)
    return replace(visit_report, **changes)
