"""`redlesion check`, and the migration's list of patients whom format 0007 dropped.

dropped-patients-0007.sqlite.zip is a database of simulated patients that release 0.2.0 wrote. Each
patient's id names the fault that was reproduced on them; "sound" and "unscreened" have none.
"""

import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from redlesion.cli import main
from redlesion.domain.care import CareState
from redlesion.domain.grades import Grade
from redlesion.domain.patient import PatientDetails
from redlesion.services import access, patients
from redlesion.services.follow_up import checks, letters, recall
from redlesion.storage import schema
from redlesion.storage.changes import UNTRACKED
from redlesion.storage.database import DATABASE_FILENAME
from redlesion.storage.store import Store
from tests.programme import create_signed_visit, list_open_referrals, list_unsent
from tests.storage.formats import unpack_store


@pytest.mark.parametrize("url", [None])
def test_check_reports_a_patient_in_no_state_and_a_lost_referral(store, admin, monkeypatch, capsys):
    monkeypatch.setenv("REDLESION_HOME", str(store.home))
    create_signed_visit(admin, Grade.SEVERE, "referred")
    listed = patients.register_patient(admin, PatientDetails("listed"))
    assert main(["check"]) == 0
    with store.write() as db:
        db.execute(schema.care_states.delete().filter_by(patient_id=listed.id))
        db.execute(schema.referrals.delete(), execution_options=UNTRACKED)
    assert main(["check"]) == 1
    output = capsys.readouterr().out
    assert "Patient listed is in no state" in output
    assert "Patient referred has a signed referral that is on no list" in output


def test_migration_lists_and_restores_dropped_patients(tmp_path, caplog):
    with zipfile.ZipFile(Path(__file__).with_name("dropped-patients-0007.sqlite.zip")) as archive:
        archive.extractall(tmp_path)
    with Store(tmp_path) as store:
        actor = access.create_operator_actor(store)
        alerts = checks.list_alerts(actor).rows
        dropped_codes = ["merged", "withdrawn", "blinded", "hospital", "dead", "unaddressed", "laser"]
        assert [alert.patient.code for alert in alerts] == dropped_codes
        assert all(f"Review patient {code}." in caplog.text for code in dropped_codes)
        assert dict(list_open_referrals(actor)) == {
            "merged": "to_send",
            "blinded": "sent",
            "dead": "to_send",
            "unaddressed": "sent",
            "diagnosis": "sent",
            "sound": "sent",
        }
        assert [letter for letter in list_unsent(actor) if letter[0] in ("diagnosis", "sound", "merged")] == [
            ("merged", "referral"),
            ("diagnosis", "referral"),
        ]
        states = {
            row.patient.code: state for state in CareState for row in recall.list_patients(actor, state).rows
        }
        assert (states["hospital"], states["unscreened"]) == (
            CareState.DUE_FOR_RECALL,
            CareState.NEVER_SCREENED,
        )
        assert list(checks.find_care_faults(store)) == []
        for query in ("mueller", "sound (north)"):
            assert [patient.code for patient in patients.search_patients(actor, query)] == ["sound"]

        checks.dismiss_alert(actor, alerts[0])
        assert checks.list_alerts(actor).total == len(alerts) - 1


def test_migration_keeps_the_letter_queue_and_raises_no_false_alert(tmp_path):
    home = unpack_store("0007", tmp_path)
    with closing(sqlite3.connect(home / DATABASE_FILENAME)) as db:
        expected = sorted(db.execute("SELECT visit_id, kind FROM letters WHERE unsent"))
    with Store(home) as store:
        actor = access.create_operator_actor(store)
        assert sorted((row.visit_id, row.kind) for row in letters.list_unsent_letters(actor).rows) == expected
        [alert] = checks.list_alerts(actor).rows
        assert (alert.patient.address, "no address" in alert.message) == ("", True)
        assert list(checks.find_care_faults(store)) == []
