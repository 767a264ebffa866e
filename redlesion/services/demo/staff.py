"""Simulated readers, who are sometimes wrong by one grade, and a simulated eye clinic."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from random import Random

from sqlalchemy import Connection

from redlesion.domain.blinding import apply_blinding
from redlesion.domain.drafts import Draft, GradeOverride
from redlesion.domain.findings import Sign
from redlesion.domain.follow_up import ReferralState
from redlesion.domain.grades import Grade
from redlesion.domain.rules import is_referable
from redlesion.domain.verdicts import Verdict
from redlesion.domain.visits import Visit
from redlesion.domain.workflow import ReviewStatus
from redlesion.services.access import Actor
from redlesion.services.demo.samples import DemoPhotograph
from redlesion.services.follow_up import referrals
from redlesion.services.follow_up.referral_records import load_referrals
from redlesion.services.reading import decisions, signing, visits
from redlesion.storage import audit, changes, schema


@dataclass(frozen=True)
class SimulatedReader:
    """The error rate is the probability of misgrading a diseased eye, and five times a healthy eye's."""

    name: str
    error_rate: float


READERS = (
    SimulatedReader("Simulated grader A", 0.08),
    SimulatedReader("Simulated grader B", 0.12),
    SimulatedReader("Simulated trainee", 0.3),
)
ARBITER = SimulatedReader("Simulated ophthalmologist", 0.0)
NORMAL_SAMPLE_FRACTION = 0.1
LABELLER = SimulatedReader("The folder's labels", 0.0)


def simulate_readings(
    db: Connection,
    visit: Visit,
    samples: Sequence[DemoPhotograph],
    readers: Sequence[SimulatedReader],
    random: Random,
) -> Visit:
    """Sign each required reading that is due by today, using `readers` in order."""
    for reader, delay_days in zip(readers, (2, 4, 5), strict=False):
        day = visit.day + timedelta(delay_days)
        if visit.review is ReviewStatus.SIGNED or day > date.today():
            break
        draft = Draft(ask_second=reader is not LABELLER and random.random() < NORMAL_SAMPLE_FRACTION)
        for sample in samples:
            assert sample.truth
            grade = _sample_grade(sample.truth, reader, random)
            risk = None if grade is None else (sample.truth.macular_risk or 0) * is_referable(grade)
            new_vessels = grade is Grade.PROLIFERATIVE and reader is not LABELLER
            draft = draft.with_eye(
                sample.eye,
                override=GradeOverride(grade, risk),
                signs=frozenset([Sign.NEW_VESSELS] * new_vessels),
                flag_dismissed=True,
                proliferative_confirmed=grade is Grade.PROLIFERATIVE,
                reason="The folder's label" if reader is LABELLER else "Simulated judgement",
            )
        draft = decisions.reject_contradicted_marks(apply_blinding(reader.name, visit), draft)
        at = min(datetime.combine(day, time(11, random.randrange(60))), datetime.now()).astimezone()
        reading_title = signing.add_reading(db, visit, draft, reader.name, reader.name, at)
        audit.record_event(
            db, reader.name, audit.Action.SIGNED, reading_title, at=at, **visits.get_audit_ids(visit)
        )
        changes.flush(db)
        visit = visits.get_visit(db, visit.id)
    return visit


def simulate_referral(clerk: Actor, db: Connection, visit: Visit, random: Random) -> date | None:
    """Record the steps that the visit's referral has taken by today.

    Returns:
        The date to screen again, or None if the referral is still open or the hospital keeps the patient.
    """
    referral, today = load_referrals(db, schema.referrals.c.visit_id, [visit.id])[visit.id][-1], date.today()
    sent_on = referral.steps[-1].day if referral.steps else visit.readings[-1].signed_at.date()

    def add_step(state: ReferralState, day: date, note: str = "", *, hospital_care: bool = False) -> None:
        nonlocal referral
        referral = referrals.add_step(clerk, db, referral, state, day, note, hospital_care=hospital_care)

    if referral.state is ReferralState.TO_SEND:
        if sent_on > today - timedelta(7):  # its letter awaits the next printing
            return None
        add_step(ReferralState.SENT, sent_on, "Simulated: by telephone.")
    if random.random() < 0.06:  # the eye clinic never replies
        return None
    appointment = max(sent_on, visit.day + (referral.plan.due - visit.day) * random.uniform(0.35, 1.2))
    add_step(ReferralState.BOOKED, appointment)
    if appointment < today and random.random() < 0.22:
        add_step(ReferralState.DID_NOT_ATTEND, appointment)
        if random.random() < 0.55:
            return None
        add_step(ReferralState.BOOKED, appointment := appointment + timedelta(28))
    if appointment >= today:
        return None
    if random.random() < 0.06:
        add_step(ReferralState.DECLINED, appointment, "Simulated: cannot travel.")
        return referral.steps[-1].recall_on
    is_treated = bool(visit.verdict and (visit.verdict.grade or 0) >= Grade.SEVERE)
    finding = "Simulated finding: " + ("treatment started." if is_treated else "no treatment needed yet.")
    add_step(ReferralState.SEEN, appointment, finding, hospital_care=is_treated)
    return None if is_treated else referral.steps[-1].recall_on


def cancel_withdrawn_referrals(clerk: Actor, db: Connection, visit: Visit) -> None:
    """Cancel each referral that a disputed reading opened and the third reader overruled."""
    for referral in load_referrals(db, schema.referrals.c.visit_id, [visit.id])[visit.id]:
        if referral.state is ReferralState.TO_CANCEL:
            day = visit.readings[-1].signed_at.date()
            referrals.add_step(clerk, db, referral, ReferralState.CANCELLED, day, "Simulated: overruled.")


def _sample_grade(truth: Verdict, reader: SimulatedReader, random: Random) -> Grade | None:
    """Return the grade as `reader` reads it. Proliferative disease is never missed or invented."""
    grade = truth.grade
    if (
        grade is None
        or grade is Grade.PROLIFERATIVE
        or random.random() >= reader.error_rate / (1 if grade else 5)
    ):
        return grade
    steps = {Grade.NONE: (1,), Grade.SEVERE: (-1,)}.get(grade, (-1, -1, 1))
    return Grade(grade + random.choice(steps))
