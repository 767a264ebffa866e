from dataclasses import replace
from datetime import date

import pytest

from redlesion.domain.clinical_context import ClinicalContext, parse_visual_acuity
from redlesion.services import audit_trail, patients
from redlesion.services.clinical_context import get_context, update_context
from redlesion.storage import schema
from redlesion.storage.accounts import Role
from redlesion.storage.clinical_context import move_patient_attributes, save_patient_attributes
from redlesion.storage.errors import ForbiddenError, RecordsError
from tests.stores import add_analysed_photograph, count_rows, create_account_actor

EMPTY = ClinicalContext()
REDUCED = ClinicalContext(right_acuity=parse_visual_acuity("6/18"), note="Floaters")


def test_concurrent_edits_of_different_fields_are_both_kept(admin):
    visit = add_analysed_photograph(admin)
    update_context(admin, visit.id, EMPTY, REDUCED)
    update_context(admin, visit.id, EMPTY, ClinicalContext(dilated=False))
    assert get_context(admin, visit.id) == (visit.patient, replace(REDUCED, dilated=False))
    update_context(admin, visit.id, REDUCED, EMPTY)
    assert get_context(admin, visit.id)[1] == ClinicalContext(dilated=False)


def test_the_audit_trail_names_the_fields_but_not_their_values(admin):
    update_context(admin, add_analysed_photograph(admin).id, EMPTY, REDUCED)
    assert audit_trail.list_events(admin)[0].detail == "clinical context: right acuity, note"


def test_a_photographer_is_limited_to_visits_of_today(admin, store):
    earlier, current = add_analysed_photograph(admin), add_analysed_photograph(admin, day=date.today())
    photographer = create_account_actor(store, "bo", Role.PHOTOGRAPHER)
    update_context(photographer, current.id, EMPTY, REDUCED)
    assert get_context(photographer, current.id)[1] == REDUCED
    with pytest.raises(ForbiddenError):
        get_context(photographer, earlier.id)
    with pytest.raises(ForbiddenError):
        update_context(photographer, earlier.id, EMPTY, REDUCED)


def test_an_overlong_note_stores_nothing(admin, store):
    with pytest.raises(RecordsError, match="500 characters"):
        update_context(admin, add_analysed_photograph(admin).id, EMPTY, replace(REDUCED, note="x" * 501))
    assert count_rows(store, schema.context_entries) == 0


def test_patient_attributes_are_updated_merged_and_erased(admin, store):
    kept, duplicate = (add_analysed_photograph(admin, patient=code) for code in ("P1", "P2"))
    update_context(admin, kept.id, EMPTY, REDUCED)
    with store.write() as db:
        save_patient_attributes(db, kept.patient.id, {"Diabetes type": "2", "HbA1c": "70"})
        assert save_patient_attributes(db, kept.patient.id, {"Diabetes type": "", "HbA1c": "58"}) == ["HbA1c"]
        save_patient_attributes(db, duplicate.patient.id, {"HbA1c": "99", "Insulin": "yes"})
        move_patient_attributes(db, duplicate.patient.id, kept.patient.id)
    expected = (("Diabetes type", "2"), ("HbA1c", "58"), ("Insulin", "yes"))
    assert get_context(admin, kept.id)[1].patient_attributes == expected
    for visit in (kept, duplicate):
        patients.erase_patient(admin, visit.patient.id)
    assert count_rows(store, schema.context_entries) == count_rows(store, schema.patient_attributes) == 0
