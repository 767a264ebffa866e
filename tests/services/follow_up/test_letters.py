from dataclasses import replace

import pypdfium2 as pdfium
import pytest

from redlesion.domain.clinical_context import ClinicalContext, parse_visual_acuity
from redlesion.domain.grades import Grade
from redlesion.domain.outcomes import Outcome
from redlesion.domain.patient import PatientDetails
from redlesion.domain.wording import NOTICE
from redlesion.exports import wording
from redlesion.services import clinical_context, patients
from redlesion.services.follow_up import letters, printing
from redlesion.services.intake import filing
from redlesion.storage.errors import RecordsError
from tests import stores
from tests.programme import (
    add_photographed_visit,
    create_signed_visit,
    extract_page_texts,
    list_open_referrals,
    list_unsent,
    print_page_texts,
    record_step,
    set_letterhead,
)

ZOE = PatientDetails("007", "Zoë {due} #panic() *Łukasz*", address="1 High St\nTown", doctor="Dr Who")
BEA = PatientDetails("P2", "Bea", address="2 High St")


def test_all_unsent_letters_are_one_recorded_pdf(admin):
    healthy = create_signed_visit(admin, Grade.NONE, ZOE)
    referred = add_photographed_visit(admin, Grade.SEVERE, BEA)
    stores.add_analysed_visit(admin, Grade.SEVERE, Grade.SEVERE, "unsigned")
    stores.sign_visit(admin, referred.id, note="Lives alone.")
    assert list_unsent(admin) == [("007", "result"), ("P2", "result"), ("P2", "referral")]
    with pytest.raises(RecordsError, match="clinic's name"):
        printing.print_letters(admin)

    set_letterhead(admin)
    printing_id = printing.print_letters(admin).printing_id
    data = b"".join(printing.stream_printing(admin, printing_id))
    routine, result, referral = extract_page_texts(data)
    for expected in (
        f"Dear {ZOE.name},",
        "1 High St",
        "no damage",
        wording.format_date(healthy.plan.due),
        "Tel 0123",
    ):
        assert expected in routine
    assert "referring you" in result and "retinopathy" not in result
    for expected in ("North Screening", "Eye Unit", "Severe non-proliferative", "Lives alone.", NOTICE):
        assert expected in referral
    images = pdfium.PdfDocument(data)[2].get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE])
    assert len(list(images)) == 2
    assert (list_unsent(admin), list_open_referrals(admin)) == ([], [("P2", "sent")])
    with pytest.raises(RecordsError, match="No letter is unsent"):
        printing.print_letters(admin)

    letters.set_stationery(admin, clinic="Renamed")
    assert extract_page_texts(b"".join(printing.stream_printing(admin, printing_id))) == [
        routine,
        result,
        referral,
    ]


@pytest.mark.parametrize("url", [None])
def test_correction_owes_a_letter_only_if_the_statement_changes(admin):
    set_letterhead(admin)
    visit = create_signed_visit(admin, Grade.MILD)
    stores.sign_visit(admin, visit.id, Grade.NONE)
    [first] = print_page_texts(admin)
    stores.sign_visit(admin, visit.id, note="A typing error.")
    assert list_unsent(admin) == []
    stores.sign_visit(admin, visit.id, Grade.MILD)
    [second] = print_page_texts(admin)
    assert "replaces" not in first and "replaces" in second and "early changes" in second

    stores.sign_visit(admin, visit.id, Grade.MODERATE)
    record_step(admin, visit, "booked")  # by telephone
    assert list_unsent(admin) == [("P1", "result")]
    letters.skip_letters(admin, visit.id)
    stores.sign_visit(admin, visit.id, note="Also has cataract.")
    assert list_unsent(admin) == [("P1", "referral")]


@pytest.mark.parametrize("url", [None])
def test_ungraded_eye_is_never_reported_as_healthy(admin):
    set_letterhead(admin)
    stores.sign_visit(admin, stores.add_analysed_visit(admin, Grade.NONE, None, BEA).id)
    stores.sign_visit(
        admin, stores.add_analysed_photograph(admin, Grade.NONE, ZOE).id, outcome=Outcome.EARLY_RECALL
    )
    page_texts = print_page_texts(admin)
    assert len(page_texts) == 2 and all(
        "could not see all" in each and "no damage" not in each for each in page_texts
    )


@pytest.mark.parametrize("url", [None])
def test_templates_accept_any_language_and_are_not_interpreted(admin):
    set_letterhead(admin)
    text = 'Уважаемый {name}! {findings} #read("/x") $a$ = <b> // {due}'
    letters.set_stationery(admin, {"routine_recall": text, "none": "Всё хорошо."}, date_format="31.01.2030")
    for invalid_texts in (
        {"refer": "By {date}"},
        {"refer": "{name.__class__}"},
        {"refer": "a { b"},
        {"none": "{name}"},
    ):
        with pytest.raises(RecordsError, match="cannot be filled in"):
            letters.set_stationery(admin, invalid_texts)
    visit = create_signed_visit(admin, Grade.NONE, PatientDetails("1", "Иван", address="Москва"))
    [page] = print_page_texts(admin)
    assert text.format(name="Иван", findings="Всё хорошо.", due=f"{visit.plan.due:%d.%m.%Y}") in page
    assert "Dear" not in page

    letters.set_stationery(admin, {"routine_recall": ""})
    assert "Dear Иван" in print_page_texts(admin, visit.id)[0]


@pytest.mark.parametrize("url", [None])
def test_corrected_diagnosis_is_owed_to_the_eye_clinic_even_after_the_patient_was_seen(admin):
    set_letterhead(admin)
    visit = stores.sign_visit(
        admin, add_photographed_visit(admin, Grade.MODERATE, BEA).id, disease="Glaucoma"
    )
    assert "Glaucoma" in print_page_texts(admin)[1]
    stores.sign_visit(admin, visit.id, disease="Melanoma")
    [letter] = print_page_texts(admin)
    assert "Melanoma" in letter and "replaces" in letter and "Please see this patient" in letter
    record_step(admin, visit, "seen")
    assert list_unsent(admin) == []
    stores.sign_visit(admin, visit.id, disease="Naevus")
    [letter] = print_page_texts(admin)
    assert "Naevus" in letter and "Corrected findings" in letter and "Please see this patient" not in letter


@pytest.mark.parametrize("url", [None])
def test_reinstated_referral_owes_a_referral_letter(admin):
    set_letterhead(admin)
    visit = create_signed_visit(admin, Grade.MODERATE)
    printing.print_letters(admin)
    record_step(admin, visit, "cancelled")
    record_step(admin, visit, "to_send")
    assert list_unsent(admin) == [("P1", "referral")]


@pytest.mark.parametrize("url", [None])
def test_patient_who_was_seen_is_not_told_to_attend(admin):
    set_letterhead(admin)
    record_step(admin, create_signed_visit(admin, Grade.MODERATE), "seen")
    [letter] = print_page_texts(admin)
    assert "have since been seen" in letter and "referring you" not in letter


@pytest.mark.parametrize("url", [None])
def test_undeliverable_letters_stay_owed(admin):
    letters.set_stationery(admin, clinic="North Screening", contact="Tel 0123")
    referred = add_photographed_visit(admin, Grade.MODERATE, PatientDetails("1", "No Address"))
    stores.sign_visit(admin, referred.id)
    create_signed_visit(admin, Grade.NONE, PatientDetails("2", address="No Name Road"))
    create_signed_visit(admin, Grade.NONE, PatientDetails("3", "\U0010fffd", address="No Font Road"))
    with pytest.raises(RecordsError, match=r"Nothing was printed.*Install the font"):
        printing.print_letters(admin)
    assert printing.list_recent_printings(admin) == []
    problems = [row.delivery_problem for row in letters.list_unsent_letters(admin).rows]
    assert problems[:3] == ["No address", "No eye clinic in the letterhead", "No name"]

    create_signed_visit(admin, Grade.NONE, BEA)
    assert printing.print_letters(admin).withheld.total() == len(list_unsent(admin)) == 4
    assert list_open_referrals(admin) == [("1", "to_send")]
    assert len(print_page_texts(admin, referred.id, by_hand=True)) == 2
    assert list_unsent(admin) == [("2", "result"), ("3", "result")]


@pytest.mark.parametrize("url", [None])
def test_new_address_owes_letters_only_while_a_referral_is_open(admin):
    set_letterhead(admin)
    visits = create_signed_visit(admin, Grade.NONE, ZOE), create_signed_visit(admin, Grade.MODERATE, BEA)
    printing.print_letters(admin)
    for visit in visits:
        patients.correct_details(admin, visit.patient, replace(visit.patient, address="9 New Road"))
    assert list_unsent(admin) == [("P2", "result"), ("P2", "referral")]


@pytest.mark.parametrize("url", [None])
def test_result_from_misfiled_photographs_is_retracted(admin):
    set_letterhead(admin)
    visit = create_signed_visit(admin, Grade.NONE)
    printing.print_letters(admin)
    owner = patients.register_patient(admin, BEA)
    for photograph in visit.photographs:
        filing.move_photograph(admin, photograph.id, owner.id)
    [letter] = print_page_texts(admin)
    assert "not based on photographs of your eyes" in letter


@pytest.mark.parametrize("url", [None])
def test_other_users_can_write_during_printing(admin, monkeypatch):
    """A signature made while letters are composed is not blocked, and its letter is not recorded stale."""
    set_letterhead(admin)
    corrected, _ = (create_signed_visit(admin, Grade.NONE, code) for code in ("P1", "P2"))
    pending_corrections = [corrected.id]

    def correct_while_composing(content):
        if pending_corrections:
            stores.sign_visit(admin, pending_corrections.pop(), Grade.MILD)
        return []

    monkeypatch.setattr(printing, "find_missing_fonts", correct_while_composing)
    assert printing.print_letters(admin).withheld == {"Changed while printing": 1}
    assert list_unsent(admin) == [("P1", "result")]


@pytest.mark.parametrize("url", [None])
def test_referral_letter_has_the_clinical_context(admin):
    set_letterhead(admin)
    visit = add_photographed_visit(admin, Grade.MODERATE, BEA)
    context = ClinicalContext(right_acuity=parse_visual_acuity("6/18"), note="Uses insulin")
    clinical_context.update_context(admin, visit.id, ClinicalContext(), context)
    stores.sign_visit(admin, visit.id)
    result, referral = print_page_texts(admin)
    assert "6/18" in referral and "Uses insulin" in referral and "6/18" not in result
