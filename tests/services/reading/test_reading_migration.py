"""Readings, drafts and the outcome table of format 0007."""

import json
import sqlite3
from contextlib import closing

from redlesion.domain.grades import Eye
from redlesion.domain.outcomes import Outcome, OutcomeRule, Situation
from redlesion.services import access, preferences
from redlesion.services.reading import decisions, review, visits
from redlesion.storage.database import DATABASE_FILENAME
from redlesion.storage.store import Store
from tests.storage.formats import unpack_store

UNSAFE_RULES = {
    "none": {"outcome": "routine_recall", "months": 60, "days": 0},
    "macula_at_risk": {"outcome": "routine_recall", "months": 60, "days": 0},
    "moderate": {"outcome": "early_recall", "months": 4, "days": 0},
}


def test_migration_completes_readings_and_limits_the_outcome_table(tmp_path):
    unpack_store("0007", tmp_path)
    with closing(sqlite3.connect(tmp_path / DATABASE_FILENAME)) as db, db:
        db.execute("DELETE FROM preferences WHERE name = 'outcomes'")
        db.execute("INSERT INTO preferences (name, value) VALUES ('outcomes', ?)", [json.dumps(UNSAFE_RULES)])
        db.execute(
            "INSERT INTO absent_eyes (patient_id, eye, since) "
            "SELECT patient_id, 'left', date FROM visits WHERE id = 2"
        )
        db.execute("UPDATE visits SET second_wanted = 1 WHERE id = 4")  # hid a booked referral

    with Store(tmp_path) as store:
        actor = access.create_operator_actor(store)
        rules = preferences.get_outcome_table(actor).rules
        assert rules[Situation.NONE] == OutcomeRule(Outcome.ROUTINE_RECALL, 36)
        assert rules[Situation.MACULA_AT_RISK] == OutcomeRule(Outcome.REFER, 3)
        assert rules[Situation.MODERATE] == OutcomeRule(Outcome.EARLY_RECALL, 4)

        with store.read() as db:
            loaded = {visit.id: visit for visit in visits.load_visits(db, range(1, 17))}
        assert [loaded[visit_id].readings[-1].absent for visit_id in (1, 2)] == [set(), {Eye.LEFT}]
        assert [reading.blinded for reading in loaded[4].readings] == [False, True]
        assert (loaded[4].is_blinded, loaded[10].is_blinded) == (False, True)
        for visit_id in (1, 2, 3, 5, 6, 7, 8, 9, 12, 13, 14):
            case = review.open_case(actor, visit_id)
            decision = decisions.evaluate_draft(case.visit, case.draft)
            assert (decision.plan, decision.unchanged) == (loaded[visit_id].signed_plan, True), visit_id
