"""Helpers for tests of signed visits and their follow-up."""

import itertools
from datetime import date, timedelta
from functools import cache

import pypdfium2 as pdfium

from redlesion.domain.care import CareState
from redlesion.domain.follow_up import ReferralState
from redlesion.domain.grades import Eye
from redlesion.domain.patient import PatientDetails
from redlesion.imaging import simulate
from redlesion.services.demo.eyes import make_unique_copy
from redlesion.services.follow_up import letters, printing, recall, referrals
from tests import stores

TODAY = date.today()
_copy_numbers = itertools.count()


def days_ago(days):
    return TODAY - timedelta(days)


def create_signed_visit(actor, grade, patient="P1", age_days=10, **options):
    """A `patient` given as an id gets a name and an address, so that letters can be posted."""
    if isinstance(patient, str):
        patient = PatientDetails(patient, "Simulated Patient", address="1 Example Road")
    return stores.sign_visit(
        actor, stores.add_analysed_visit(actor, grade, grade, patient, day=days_ago(age_days)).id, **options
    )


@cache
def _simulate_jpeg(eye):
    return simulate.photograph(eye=eye).jpeg()


def add_photographed_visit(actor, grade, patient, age_days=10):
    """Add an unsigned visit with decodable photographs, which a referral letter's PDF needs."""
    for eye in Eye:
        data = make_unique_copy(_simulate_jpeg(eye), next(_copy_numbers))
        visit = stores.add_analysed_photograph(actor, grade, patient, eye, day=days_ago(age_days), data=data)
    return visit


def get_referral(actor, visit):
    """Return the newest referral of `visit`."""
    listed = referrals.list_patient_referrals(actor, visit.patient.id)
    return next(row.referral for row in listed if row.referral.visit_id == visit.id)


def record_step(actor, visit, state, day=TODAY, **options):
    defaults = (
        {"note": "A note.", "recall_on": TODAY + timedelta(200)} if ReferralState(state).is_closed else {}
    )
    referrals.record_step(actor, get_referral(actor, visit), ReferralState(state), day, **defaults | options)


def list_open_referrals(actor):
    return [(row.patient.code, row.referral.state) for row in referrals.list_referrals(actor).rows]


def get_due_dates(actor, since=None, until=None):
    return {
        row.patient.code: row.care.next_date
        for row in recall.list_patients(actor, CareState.DUE_FOR_RECALL, since, until).rows
    }


def list_unsent(actor):
    return [(row.patient.code, row.kind) for row in letters.list_unsent_letters(actor).rows]


def set_letterhead(actor):
    letters.set_stationery(actor, clinic="North Screening", contact="Tel 0123", eye_clinic="Eye Unit\nTown")


def extract_page_texts(data):
    return [" ".join(page.get_textpage().get_text_bounded().split()) for page in pdfium.PdfDocument(data)]


def print_page_texts(actor, visit_id=None, **options):
    printing_id = printing.print_letters(actor, visit_id, **options).printing_id
    return extract_page_texts(b"".join(printing.stream_printing(actor, printing_id)))
