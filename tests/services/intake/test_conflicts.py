from datetime import date

import pytest

from redlesion.domain.patient import PatientDetails
from redlesion.services import patients
from redlesion.services.intake import conflicts, unassigned
from redlesion.storage import schema
from redlesion.storage.errors import ConflictError, RecordsError
from tests.services.intake.channels import get_filed, import_upload, make_files
from tests.stores import count_rows, upload_photograph

LIST = {"patients.csv": b"id,name,address\n6120,Li Chen,2 Low Rd\n"}


@pytest.fixture
def conflict(admin):
    patients.register_patient(admin, PatientDetails("6120", "Tom Baker"))
    for _ in range(2):
        import_upload(admin, None, LIST)
    (only,) = conflicts.list_open_conflicts(admin)
    assert (only.holder.name, only.conflict.claim.name) == ("Tom Baker", "Li Chen")
    return only


def import_variants(admin):
    """Import a file with the id alone, one with each name, and the list again. Return each file's patient."""
    names = ("6120_R.jpg", "6120_R_Tom_Baker.jpg", "6120_R_Li_Chen.jpg")
    import_upload(admin, None, make_files(*names) | LIST, "{patient}_{eye}_*")
    filed = get_filed(admin, schema.patients.c.name)
    return [filed[name] for name in names]


def test_open_conflict_admits_only_files_that_name_the_holder(admin, conflict):
    assert import_variants(admin) == [None, "Tom Baker", None]
    assert conflicts.list_open_conflicts(admin) == [conflict]


@pytest.mark.parametrize(("use_new_details", "name"), [(False, "Tom Baker"), (True, "Li Chen")])
def test_same_person_matches_under_both_names(admin, conflict, use_new_details, name):
    conflicts.accept_same_person(admin, conflict, use_new_details=use_new_details)
    assert import_variants(admin) == [name] * 3
    assert conflicts.count_open_conflicts(admin) == 0


def test_second_holder_is_registered_under_an_issuer(admin, conflict):
    with pytest.raises(RecordsError, match="Another patient has that id"):
        conflicts.register_other_person(admin, conflict, "6120", "")
    assert conflicts.register_other_person(admin, conflict, "6120", "SOUTH").full_code == "6120 (SOUTH)"
    assert import_variants(admin) == [None, "Tom Baker", "Li Chen"]
    assert conflicts.count_open_conflicts(admin) == 0


def test_dismissed_claim_releases_the_id_and_is_not_reopened(admin, conflict):
    conflicts.dismiss_claim(admin, conflict)
    assert import_variants(admin) == ["Tom Baker", "Tom Baker", None]
    assert conflicts.count_open_conflicts(admin) == 0
    with pytest.raises(ConflictError):
        conflicts.accept_same_person(admin, conflict, use_new_details=True)


def test_held_photograph_is_found_by_its_id(admin, conflict):
    import_upload(admin, None, make_files("a.jpg", "b.jpg") | {"manifest.csv": b"file,patient\na.jpg,6120\n"})
    assert [each.path for each in unassigned.find_unassigned(admin, "6120")[0]] == ["a.jpg"]


def test_erasing_the_second_person_deletes_their_claim(store, admin, conflict):
    patients.erase_patient(admin, conflicts.register_other_person(admin, conflict, "6121", "").id)
    assert count_rows(store, schema.id_conflicts) == 0


def test_accepted_name_does_not_excuse_another_birth_date(admin, conflict):
    conflicts.accept_same_person(admin, conflict, use_new_details=False)
    owners = [
        upload_photograph(admin, PatientDetails("6120", "Li Chen", date(year, 1, 2))).patient
        for year in (1960, 1970)
    ]
    assert (owners[0].name, owners[1]) == ("Tom Baker", None)
