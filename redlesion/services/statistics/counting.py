"""Compute one visit's contribution to the programme statistics.

A visit that has been read contributes no findings until its last required reading is signed. So no
statistic, over any period, reveals a first reading to the second reader.
"""

from collections import Counter
from collections.abc import Sequence
from enum import StrEnum

from redlesion.domain import photos
from redlesion.domain.care import is_screening_visit
from redlesion.domain.follow_up import Referral
from redlesion.domain.grades import Eye, Grade
from redlesion.domain.photos import PhotographState
from redlesion.domain.reader_audit import audit_readings
from redlesion.domain.readings import Reading
from redlesion.domain.rules import is_referable
from redlesion.domain.verdicts import Verdict
from redlesion.domain.visits import Visit
from redlesion.domain.workflow import ReadingRound
from redlesion.services.statistics.tallies import Contribution

VISITS, NEW_PATIENTS = "visits", "new patients"
UNGRADABLE = len(Grade)
"""The category, after the five grades, of an ungradable eye and of a visit with one."""

ONE_EYE = UNGRADABLE + 1
"""The category of a visit at which one eye was not photographed."""


class ReferralResult(StrEnum):
    IN_TIME = "Seen in time"
    LATE = "Seen late"
    OPEN = "Still open"
    UNSEEN = "Closed unseen"


def make_key(*parts: object) -> str:
    """Join `parts` into the key of a count. Reader names cannot contain the separator, a tab."""
    return "\t".join(map(str, parts))


def compute_contribution(visit: Visit, referrals: Sequence[Referral]) -> Contribution | None:
    """Return the counts that `visit` and its `referrals` add, or None if it is not a screening visit."""
    retina_count = sum(photo.state is not PhotographState.REJECTED for photo in visit.photographs)
    if not is_screening_visit(visit.review, has_retina=bool(retina_count), has_patient=bool(visit.patient)):
        return None
    keys = [VISITS, *["photographs"] * retina_count]
    if visit.signed:
        keys += _list_signed_keys(visit)
    elif not (visit.readings or visit.waiting or visit.policy.hide_machine_from_first):
        keys.append(make_key("unsigned", _categorise_visit(visit)))
    if not visit.second_requested:
        keys += _list_reader_pair_keys(visit)
    keys += _list_audit_keys(visit)
    keys += [make_key("referral", _get_referral_result(referral).name) for referral in referrals]
    return visit.day, dict(Counter(keys))


def list_overruled_readings(visit: Visit) -> list[Reading]:
    """Return each reader's checked reading that differs from the final decision."""
    return [audit.reading for audit in audit_readings(visit) if audit.checked and not audit.agreed]


def _list_signed_keys(visit: Visit) -> list[str]:
    is_referred = bool(visit.signed_plan and visit.signed_plan.outcome.is_referral)
    keys = [
        make_key("signed", _categorise_visit(visit)),
        *["referred"] * is_referred,
        *["ungradable"] * visit.ungradable,
    ]
    return keys + [
        make_key("machine", _categorise_eye(verdict), _categorise_eye(visit.eyes[eye]))
        for eye, verdict in _get_machine_verdicts(visit).items()
        if eye in visit.eyes
    ]


def _list_audit_keys(visit: Visit) -> list[str]:
    return [
        make_key("reader", name, audit.reading.reader, audit.reading.signer)
        for audit in audit_readings(visit)
        for name, applies in (
            ("read", True),
            ("checked", audit.checked),
            ("agreed", audit.agreed),
            ("to refer", audit.finally_referred),
            ("missed", audit.finally_referred and not audit.referred),
            ("needless", audit.referred and not audit.finally_referred),
        )
        if applies
    ]


def _list_reader_pair_keys(visit: Visit) -> list[str]:
    """Count only blinded second readings: one that could see the first outcome inflates agreement."""
    seconds = [reading for reading in visit.readings if reading.round is ReadingRound.SECOND][-1:]
    return [
        make_key(
            "readers", _categorise_eye(first.eyes[eye].verdict), _categorise_eye(second.eyes[eye].verdict)
        )
        for second in seconds
        for first in visit.readings
        if second.blinded and first.id in second.answers
        for eye in first.eyes.keys() & second.eyes.keys()
    ]


def _get_machine_verdicts(visit: Visit) -> dict[Eye | None, Verdict]:
    """Use the results that the reader saw, not those of a later reanalysis."""
    return photos.compute_eye_verdicts(
        (photo, result.verdict)
        for photo in visit.photographs
        for result in photo.results
        if photo.read and result.id == photo.read.result_id and result.verdict
    )


def _categorise_visit(visit: Visit) -> int:
    """Return the worse eye's grade. Below the referral threshold, that needs both eyes to be graded."""
    grade = visit.verdict.grade if visit.verdict else None
    if grade is None or (visit.ungradable and not is_referable(grade)):
        return UNGRADABLE
    return ONE_EYE if visit.patient and visit.incomplete and not is_referable(grade) else int(grade)


def _categorise_eye(verdict: Verdict) -> int:
    return UNGRADABLE if verdict.grade is None else int(verdict.grade)


def _get_referral_result(referral: Referral) -> ReferralResult:
    if referral.seen_on:
        return ReferralResult.IN_TIME if referral.seen_on <= referral.plan.due else ReferralResult.LATE
    return ReferralResult.OPEN if referral.is_open else ReferralResult.UNSEEN
