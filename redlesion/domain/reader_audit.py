"""Compares each reader of a visit with the reading that settled the same photographs."""

from collections.abc import Sequence
from dataclasses import dataclass

from redlesion.domain.findings import merge_findings
from redlesion.domain.grades import Eye
from redlesion.domain.outcomes import merge_plans
from redlesion.domain.readings import Reading, filter_unreplaced, is_disputed
from redlesion.domain.visits import Visit
from redlesion.domain.workflow import ReviewStatus


@dataclass(frozen=True)
class AuditedReading:
    """One reader's result on one visit.

    Attributes:
        checked: Another reader checked or replaced the reading. If False, the other flags are False.
        agreed: The final decision has the same grades and the same decision whether to refer.
        referred: The reading refers.
        finally_referred: The final decision refers.
    """

    reading: Reading
    checked: bool = False
    agreed: bool = False
    referred: bool = False
    finally_referred: bool = False


def audit_readings(visit: Visit) -> list[AuditedReading]:
    """Return one entry for each reader of the unblinded `visit`, or none while a later round is awaited.

    A reader's correction replaces their reading of the same photographs. Of a reader's readings before
    and after a retake, an overruled one takes precedence, then a checked one.
    """
    if visit.second_requested or visit.review in (ReviewStatus.DISPUTED, ReviewStatus.WITHDRAWN):
        return []
    latest = {(each.reader, frozenset(each.photograph_eyes.items())): each for each in visit.readings}
    entries = [_audit_reading(reading, visit.readings) for reading in latest.values()]
    entries.sort(key=lambda entry: (entry.checked, entry.checked and not entry.agreed, entry.reading.id))
    return list({entry.reading.reader: entry for entry in entries}.values())


def _audit_reading(reading: Reading, history: Sequence[Reading]) -> AuditedReading:
    same_photographs = [each for each in history if each.photograph_eyes == reading.photograph_eyes]
    final = filter_unreplaced(same_photographs)
    if final != (reading,) and not is_disputed(final):
        final_grades = {
            eye: merge_findings([each.eyes[eye] for each in final if eye in each.eyes]).grade
            for eye in {eye for each in final for eye in each.eyes}
        }
        referred = reading.plan.outcome.is_referral
        finally_referred = merge_plans([each.plan for each in final]).outcome.is_referral
        same_grades = final_grades == {eye: findings.grade for eye, findings in reading.eyes.items()}
        return AuditedReading(
            reading, True, same_grades and referred == finally_referred, referred, finally_referred
        )

    # The photographs changed before the reading was settled. Compare only the eyes that were not retaken,
    # or in a dispute every eye that this reader graded.
    successor = next((each for each in reversed(history) if reading.id in each.answers), None)
    if successor is None or successor.reader == reading.reader:
        return AuditedReading(reading)
    pairs = [
        (findings.verdict, successor.eyes[eye].verdict)
        for eye, findings in reading.eyes.items()
        if eye in successor.eyes
        and (
            _get_photograph_ids(reading, eye) == _get_photograph_ids(successor, eye)
            or (is_disputed(final) and findings.grade is not None)
        )
    ]
    if not pairs:
        return AuditedReading(reading)
    referred = any(signed.disease_seen for signed, _ in pairs)
    finally_referred = any(settled.disease_seen for _, settled in pairs)
    same_grades = all(signed.grade == settled.grade for signed, settled in pairs)
    return AuditedReading(
        reading, True, same_grades and referred == finally_referred, referred, finally_referred
    )


def _get_photograph_ids(reading: Reading, eye: Eye | None) -> set[int]:
    return {id_ for id_, signed_eye in reading.photograph_eyes.items() if signed_eye is eye}
