from collections import Counter
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from redlesion.domain.analysis import Analysis
from redlesion.domain.grades import Grade, Status
from redlesion.domain.lesions import Settings
from redlesion.domain.patient import PatientDetails
from redlesion.metrics.proportions import Proportion
from redlesion.services import patients
from redlesion.services.intake import filing
from redlesion.services.statistics import readers, tallies
from redlesion.services.statistics.overview import compute_overview, get_recent_period
from redlesion.storage.accounts import Role
from redlesion.storage.store import Store
from tests import stores
from tests.programme import create_signed_visit, days_ago, get_due_dates, record_step

NON_FUNDUS = Analysis(Status.REJECTED, "not a retina", 640, 480, "default", "made-up", Settings())


def test_rejected_images_are_not_visits_and_ungradable_eyes_are_not_healthy(admin):
    healthy = create_signed_visit(admin, Grade.NONE, "healthy", 100)
    stores.add_analysed_photograph(admin, patient=None, eye=None, analysis=NON_FUNDUS)
    stores.add_analysed_photograph(admin, patient="healthy", eye=None, analysis=NON_FUNDUS, day=days_ago(1))
    stores.sign_visit(admin, stores.add_analysed_visit(admin, Grade.NONE, None, "hazy").id)
    stores.sign_visit(admin, stores.add_analysed_visit(admin, Grade.SEVERE, None, "sick").id)
    stores.sign_visit(admin, stores.add_analysed_photograph(admin, Grade.NONE, "one eye").id)
    stores.add_analysed_visit(admin, Grade.MODERATE, Grade.NONE, "unsigned")
    statistics = compute_overview(admin)
    assert (statistics.visits, statistics.photographs, statistics.new_patients) == (5, 9, 5)
    assert (statistics.signed_grades, statistics.machine_grades) == (
        (1, 0, 0, 1, 0, 1, 1),
        (0, 0, 1, 0, 0, 0, 0),
    )
    assert (statistics.referred, statistics.ungradable) == (Proportion(1, 4), Proportion(2, 4))
    assert (
        statistics.machine.exact == Proportion(7, 7) and get_due_dates(admin)["healthy"] == healthy.plan.due
    )


@pytest.mark.parametrize("url", [None])
def test_period_is_inclusive_and_statistics_follow_moves_and_erasure(admin):
    assert compute_overview(admin).visits == 0
    visits = [create_signed_visit(admin, Grade.MODERATE, f"P{days}", days) for days in (0, 29, 30, 200)]
    assert compute_overview(admin, *get_recent_period(30)).volume == {days_ago(29): 1, days_ago(0): 1}
    assert (
        compute_overview(admin, days_ago(200), days_ago(30)).visits == 2
        and compute_overview(admin, days_ago(999), days_ago(201)).visits == 0
    )
    record_step(admin, visits[1], "seen")
    record_step(admin, visits[2], "declined")
    record_step(admin, visits[3], "seen")
    assert list(compute_overview(admin).referrals.values()) == [1, 1, 1, 1]

    for photo in visits[3].photographs:
        filing.move_photograph(admin, photo.id, visits[0].patient.id, days_ago(5))
    patients.erase_patient(admin, visits[1].patient.id)
    statistics = compute_overview(admin)
    assert (statistics.volume, statistics.new_patients) == (
        {days_ago(30): 1, days_ago(5): 1, days_ago(0): 1},
        2,
    )


def test_readers_are_compared_with_the_final_reading(store, admin):
    ann, bob, cy = (stores.create_account_actor(store, name, Role.GRADER) for name in ("ann", "bob", "cy"))
    create_signed_visit(ann, Grade.NONE, "unchecked")
    stores.sign_visit(bob, create_signed_visit(ann, Grade.NONE, "agreed", ask_second=True).id)
    missed = create_signed_visit(ann, Grade.NONE, "missed", ask_second=True)
    stores.sign_visit(bob, missed.id, Grade.MODERATE)
    assert readers.list_disagreements(ann, ann.name).total == 0
    stores.sign_visit(cy, missed.id, Grade.MODERATE)

    by_name = {each.name: each for each in readers.compute_reader_statistics(admin)}
    assert [each.read for each in by_name.values()] == [3, 2, 1]
    assert [each.agreed for each in by_name.values()] == [
        Proportion(1, 2),
        Proportion(2, 2),
        Proportion(0, 0),
    ]
    assert (by_name["Ann"].missed, by_name["Ann"].needless) == (Proportion(1, 1), Proportion(0, 1))
    assert readers.compute_reader_statistics(ann) == [by_name["Ann"]]
    assert [each.visit.id for each in readers.list_disagreements(admin, ann.name).rows] == [missed.id]
    assert (
        readers.list_disagreements(admin, ann.name, days_ago(9)).total
        == readers.list_disagreements(bob, bob.name).total
        == 0
    )
    statistics = compute_overview(admin)
    assert (statistics.readers.exact, statistics.machine.sensitivity) == (Proportion(2, 4), Proportion(0, 2))


@pytest.fixture(scope="module")
def three_patients(tmp_path_factory):
    with Store(tmp_path_factory.mktemp("tallies")) as store:
        for code in "abc":
            patients.register_patient(stores.access.create_operator_actor(store), PatientDetails(code))
        yield store


BOUNDARY_DATES = st.sampled_from(
    [date(y, m, d) for y in (2023, 2024) for m, d in ((1, 1), (2, 28), (3, 1), (12, 31))]
)
DAYS = BOUNDARY_DATES | st.dates(date(2022, 1, 1), date(2025, 12, 31))


@given(st.lists(DAYS, min_size=3, max_size=3), DAYS, DAYS)
def test_period_sum_equals_the_sum_of_its_days(three_patients, days, since, until):
    with three_patients.write() as db:
        tallies.replace_contributions(
            db, "patient_id", {number: (day, {"n": number}) for number, day in enumerate(days, 1)}
        )
        months = Counter()
        for number, day in enumerate(days, 1):
            months[day.replace(day=1)] += number * (since <= day <= until)
        assert tallies.sum_counts(db, since, until)["n"] == months.total()
        assert tallies.get_time_series(db, "n", since, until, monthly=True) == +months


@pytest.mark.parametrize("url", [None])
def test_overruled_reading_stays_in_the_audit_after_a_retake(store, admin):
    ann, bob, cy = (stores.create_account_actor(store, name, Role.GRADER) for name in ("ann", "bob", "cy"))
    visit = create_signed_visit(ann, Grade.NONE, ask_second=True)
    for reader in (bob, cy):
        stores.sign_visit(reader, visit.id, Grade.MODERATE)
    stores.add_analysed_photograph(admin, Grade.MODERATE, day=visit.day)
    for is_signed_again in (False, True):
        if is_signed_again:
            stores.sign_visit(cy, visit.id, Grade.MODERATE)
        [statistics] = readers.compute_reader_statistics(ann)
        assert (statistics.agreed, statistics.missed) == (Proportion(0, 1), Proportion(1, 1))
        [disagreement] = readers.list_disagreements(ann, ann.name).rows
        assert not disagreement.reading.plan.outcome.is_referral


@pytest.mark.parametrize("url", [None])
def test_unblinded_second_reading_is_excluded_from_reader_agreement(store, admin):
    ann, bob = (stores.create_account_actor(store, name, Role.GRADER) for name in ("ann", "bob"))
    for code, grade in (("urgent", Grade.PROLIFERATIVE), ("blinded", Grade.MILD)):
        stores.sign_visit(bob, create_signed_visit(ann, grade, code, ask_second=True).id, grade)
    assert compute_overview(admin).readers.exact == Proportion(2, 2)
