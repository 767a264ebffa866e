"""The letters that a visit calls for, what each one states, and when one is owed."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, TypedDict

from redlesion.domain.findings import Findings
from redlesion.domain.follow_up import Referral, ReferralState
from redlesion.domain.grades import Eye, Grade
from redlesion.domain.outcomes import Plan, merge_plans
from redlesion.domain.patient import Patient
from redlesion.domain.rules import ReferralReason
from redlesion.domain.visits import Visit


class LetterKind(StrEnum):
    """RESULT goes to the patient, and REFERRAL to the eye clinic."""

    RESULT = "result"
    REFERRAL = "referral"


class Statement(TypedDict):
    """The facts in a letter, independent of its wording and date. It is stored as JSON.

    Attributes:
        result: What was found and decided; None in a retraction.
        request: What the recipient needs in order to act on an open referral; None if none is open.
    """

    result: dict[str, Any] | None
    request: dict[str, Any] | None


@dataclass(frozen=True)
class LetterDraft:
    """A letter as it would be written now.

    Attributes:
        template: A key of the stationery's letter templates.
        plan: The outcome and date that it gives; None in a retraction.
        referral: The referral that a REFERRAL letter is about.
        phrases: The keys of the lay phrases that describe the findings.
    """

    visit: Visit
    patient: Patient
    kind: LetterKind
    template: str
    statement: Statement
    plan: Plan | None = None
    referral: Referral | None = None
    phrases: Sequence[str] = ()

    @property
    def key(self) -> tuple[int, str, int | None]:
        """(visit id, kind, referral id), which successive versions of one letter share."""
        return self.visit.id, self.kind.value, self.referral.id if self.referral else None

    @property
    def is_correction_only(self) -> bool:
        """Whether the letter makes sense only to a recipient who has had an earlier version."""
        return self.plan is None or (self.referral is not None and not self.referral.is_open)

    def is_owed(self, last_sent: Statement | None) -> bool:
        """Whether it differs from `last_sent`. Closing a referral does not by itself owe a letter."""
        if last_sent is None:
            return not self.is_correction_only
        if self.statement["result"] != last_sent["result"]:
            return True
        return self.statement["request"] not in (None, last_sent["request"])


def draft_letters(visit: Visit, referrals: Sequence[Referral]) -> list[LetterDraft]:
    """Return the letters that `visit` and its `referrals` call for now, whether sent or not.

    The patient is told only of a final decision, unless it is urgent. A visit whose readings have all
    lapsed, because its photographs were someone else's, calls for a retraction.
    """
    patient, plan = visit.patient, visit.signed_plan
    if patient is None or visit.is_blinded:
        return []
    if plan is None:
        retraction = Statement(result=None, request=None)
        return [LetterDraft(visit, patient, LetterKind.RESULT, "retraction", retraction)] * bool(
            visit.readings
        )
    drafts = []
    if visit.signed or plan.outcome.is_urgent:
        drafts.append(_draft_result_letter(visit, patient, plan, referrals))
    if plan.outcome.is_referral:
        drafts += [
            _draft_referral_letter(visit, patient, referral)
            for referral in referrals
            if referral.is_open or referral.seen_on
        ]
    return drafts


def select_phrases(visit: Visit) -> list[str]:
    """Return the keys of the lay phrases for the findings. "none" requires every eye to be graded healthy."""
    verdict = visit.verdict
    reasons = set(verdict.reasons if verdict else [ReferralReason.UNGRADABLE])
    if visit.incomplete:
        reasons.add(ReferralReason.UNGRADABLE)
    if any(eye.laser for eye in visit.findings.values()):
        reasons.add(ReferralReason.RETINOPATHY)
    mild = verdict and verdict.grade is Grade.MILD and ReferralReason.RETINOPATHY not in reasons
    phrases = [*["mild"] * bool(mild), *(reason.value for reason in ReferralReason if reason in reasons)]
    return phrases + ["reduced_acuity"] * bool(visit.context.reduced_acuity_eyes - visit.absent) or ["none"]


def _draft_result_letter(
    visit: Visit, patient: Patient, plan: Plan, referrals: Sequence[Referral]
) -> LetterDraft:
    template, request = plan.outcome.value, None
    if plan.outcome.is_referral and referrals:
        if open_referrals := [referral for referral in referrals if referral.is_open]:
            plan = merge_plans([referral.plan for referral in open_referrals])
            template, request = plan.outcome.value, {"name": patient.name, "address": patient.address}
        else:
            last = max(referrals, key=lambda each: (each.plan.outcome.rank, bool(each.seen_on), each.id))
            plan, template = last.plan, "seen" if last.seen_on else "closed"
    phrases = select_phrases(visit)
    result = {"outcome": plan.outcome.value, "due": str(plan.due), "phrases": sorted(phrases)}
    statement = Statement(result=result, request=request)
    return LetterDraft(visit, patient, LetterKind.RESULT, template, statement, plan, phrases=phrases)


def _draft_referral_letter(visit: Visit, patient: Patient, referral: Referral) -> LetterDraft:
    findings = {
        _serialize_findings(eye, each) for eye in (*Eye, None) for each in visit.get_signed_findings(eye)
    }
    result = {
        "findings": sorted(findings),
        "absent": sorted(eye.value for eye in visit.absent),
        "notes": sorted({note for _, note in visit.notes}),
        "context": [f"{label}: {value}" for label, value in visit.context.format_lines()],
    }
    request = {
        "outcome": referral.plan.outcome.value,
        "due": str(referral.plan.due),
        # Each return to TO_SEND is a new request, even if nothing else has changed.
        "revision": sum(step.state is ReferralState.TO_SEND for step in referral.steps),
        "patient": [patient.code, patient.issuer, patient.name, str(patient.birth_date or "")],
        "contact": [patient.address, patient.doctor],
    }
    template = "referral" if referral.is_open else "referral_update"
    statement = Statement(result=result, request=request if referral.is_open else None)
    return LetterDraft(
        visit,
        patient,
        LetterKind.REFERRAL,
        template,
        statement,
        referral.plan,
        referral,
        select_phrases(visit),
    )


def _serialize_findings(eye: Eye | None, findings: Findings) -> str:
    """Stored statements are compared with this text, so a change of format needs a migration."""
    grading = eye, findings.grade, findings.macular_risk, sorted(findings.signs), findings.laser
    return json.dumps([*grading, findings.other_disease, findings.cannot_photograph, findings.shows_through])
