from dataclasses import replace
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from redlesion.domain import verdicts
from redlesion.domain.diseases import Disease
from redlesion.domain.findings import Findings, Laser, MachineFlag, Sign, apply_signs
from redlesion.domain.grades import Grade
from redlesion.domain.outcomes import (
    Outcome,
    OutcomeRule,
    OutcomeTable,
    Situation,
    get_situations,
    merge_plans,
)
from redlesion.domain.verdicts import Verdict

photographs = st.builds(
    Verdict.from_findings,
    st.sampled_from([*Grade, None]),
    st.sampled_from([None, 0, 1, 2]),
    other_disease=st.booleans(),
    shows_through=st.booleans(),
)


@given(st.lists(st.lists(photographs, min_size=1, max_size=3), min_size=1, max_size=2))
def test_combining_verdicts_preserves_disease_and_ungradable_eyes(eyes):
    visit = verdicts.combine_worst([verdicts.combine_photographs(eye) for eye in eyes])
    each = [verdict for eye in eyes for verdict in eye]
    assert all(v.grade is None or visit.grade >= v.grade for v in each)
    assert {reason for v in each for reason in v.reasons} - {"ungradable"} <= set(visit.reasons)
    unjudged = any(all(v.ungradable for v in eye) for eye in eyes)
    assert visit.refer == (unjudged or any(v.disease_seen for v in each))


@pytest.mark.parametrize(
    ("eye", "outcome", "due"),
    [
        (Findings(Grade.NONE, 0), Outcome.ROUTINE_RECALL, "2025-11-30"),
        (Findings(Grade.MILD, 0), Outcome.EARLY_RECALL, "2025-05-30"),
        (Findings(Grade.MODERATE, 1), Outcome.REFER, "2025-02-28"),
        (Findings(Grade.MODERATE, 2), Outcome.REFER, "2024-12-30"),
        (Findings(Grade.SEVERE, 0), Outcome.REFER, "2025-01-30"),
        (Findings(Grade.PROLIFERATIVE, 0), Outcome.REFER_URGENTLY, "2024-12-14"),
        (Findings(Grade.NONE, 0, other_disease="Glaucoma"), Outcome.REFER, "2024-12-30"),
        (Findings(Grade.NONE, None), Outcome.RETAKE, "2024-12-30"),
        (Findings(None, None, shows_through=True), Outcome.REFER, "2024-12-30"),
        (Findings(Grade.PROLIFERATIVE, 0, laser=Laser.STABLE), Outcome.REFER, "2025-01-30"),
        (
            Findings(Grade.PROLIFERATIVE, 0, frozenset([Sign.IRMA, Sign.VENOUS_BEADING]), Laser.STABLE),
            Outcome.REFER,
            "2025-01-30",
        ),
        (
            Findings(Grade.PROLIFERATIVE, 0, frozenset([Sign.NEW_VESSELS]), Laser.STABLE),
            Outcome.REFER_URGENTLY,
            "2024-12-14",
        ),
    ],
)
def test_default_table_proposals(eye, outcome, due):
    plan = OutcomeTable().propose_plan(date(2024, 11, 30), get_situations(eye))
    assert (plan.outcome, str(plan.due)) == (outcome, due)


@pytest.mark.parametrize(
    "rules",
    [
        {Situation.NONE: OutcomeRule(Outcome.ROUTINE_RECALL)},
        {Situation.NONE: OutcomeRule(Outcome.ROUTINE_RECALL, 37)},
        {Situation.MACULA_AT_RISK: OutcomeRule(Outcome.ROUTINE_RECALL, 60)},
        {Situation.MACULA_AT_RISK: OutcomeRule(Outcome.EARLY_RECALL, 1)},
        {Situation.MACULA_AT_RISK: OutcomeRule(Outcome.REFER, 4)},
        {Situation.NONE: OutcomeRule(Outcome.ROUTINE_RECALL, 13, -1)},
        {Situation.SEVERE: OutcomeRule(Outcome.REFER, 9)},
        {Situation.SEVERE: OutcomeRule(Outcome.EARLY_RECALL, 2)},
        {Situation.UNGRADABLE: OutcomeRule(Outcome.ROUTINE_RECALL, 12)},
        {Situation.PROLIFERATIVE: OutcomeRule(Outcome.SAME_DAY, days=3)},
    ],
)
def test_unsafe_table_is_rejected(rules):
    with pytest.raises(ValueError, match=r"\.$"):
        OutcomeTable(rules)


@given(
    st.builds(
        Findings,
        grade=st.sampled_from(Grade),
        macular_risk=st.sampled_from([None, 0, 1, 2]),
        signs=st.frozensets(st.sampled_from(Sign)),
        laser=st.sampled_from([None, *Laser]),
        diseases=st.frozensets(st.sampled_from(Disease), max_size=2),
        flag=st.sampled_from(MachineFlag),
    )
)
def test_additional_disease_never_gives_a_milder_proposal(eye):
    def propose_plan(findings):
        findings = replace(findings, grade=apply_signs(findings.grade, findings.signs))
        return OutcomeTable().propose_plan(date(2025, 1, 31), get_situations(findings))

    worse_eyes = [
        replace(eye, laser=Laser.ACTIVE),
        replace(eye, macular_risk=2),
        replace(eye, other_disease="Drusen"),
        replace(eye, flag=MachineFlag.EMERGENCY),
        *(replace(eye, grade=grade) for grade in Grade if grade > eye.grade),
        *(replace(eye, signs=eye.signs | {sign}) for sign in Sign),
        *(replace(eye, diseases=eye.diseases | {disease}) for disease in Disease),
    ]
    for plan in map(propose_plan, worse_eyes):
        assert merge_plans([plan, propose_plan(eye)]) == plan
