from dataclasses import replace
from datetime import timedelta

import pytest
from sqlalchemy import select

from redlesion.domain.grades import Grade
from redlesion.domain.workflow import ReadingPolicy
from redlesion.metrics.proportions import Proportion
from redlesion.services import access, preferences
from redlesion.services.cameras import registry, regrading, samples, thresholds
from redlesion.services.cameras.thresholds import CalibrationTargets, ThresholdChange
from redlesion.services.jobs.runner import run_due_jobs
from redlesion.services.jobs.worker import Worker
from redlesion.storage import backup, integrity, schema
from redlesion.storage.accounts import Role
from redlesion.storage.errors import ForbiddenError, RecordsError
from redlesion.storage.store import Store
from tests.cameras import create_camera_analysis, create_separable_sample
from tests.stores import (
    DAY,
    add_analysed_photograph,
    assert_store_consistent,
    create_account_actor,
    get_photograph_visit,
    sign_visit,
)


def add_photograph(actor, patient, haemorrhages=2, **options):
    """Add a photograph that is referred at 0.01 and, by default, cleared at 0.99. Return its id."""
    analysis = create_camera_analysis(haemorrhages=haemorrhages, **options)
    return add_analysed_photograph(actor, patient=patient, analysis=analysis).photographs[0].id


def get_referral(actor, photograph_id):
    """Run the queued jobs, then return the visit's `refer` and the threshold stored with its result."""
    run_due_jobs(actor.store)
    visit = get_photograph_visit(actor, photograph_id)
    return visit.verdict.refer, visit.photographs[0].analysis.scene.camera.threshold


def get_camera(actor):
    return registry.list_cameras(actor)[0][0]


def test_threshold_applies_to_new_and_unsigned_results_until_undone(admin):
    unsigned, finished, elsewhere = (
        add_photograph(admin, "A"),
        add_photograph(admin, "B"),
        add_photograph(admin, "C", width=9),
    )
    sign_visit(admin, get_photograph_visit(admin, finished).id)
    before = [get_referral(admin, photograph_id) for photograph_id in (unsigned, finished, elsewhere)]

    thresholds.adopt_threshold(admin, create_separable_sample(), 0.01)
    assert get_referral(admin, unsigned) == (True, 0.01)
    thresholds.adopt_threshold(admin, create_separable_sample(), 0.99)
    thresholds.adopt_threshold(admin, create_separable_sample(), 0.99)  # a double click
    new = add_photograph(admin, "D")
    assert get_referral(admin, unsigned) == get_referral(admin, new) == (False, 0.99)
    assert [get_referral(admin, photograph_id) for photograph_id in (finished, elsewhere)] == before[1:]
    assert_store_consistent(admin.store)

    high, low = thresholds.list_adoptions(admin, get_camera(admin).id)
    thresholds.undo_adoption(admin, high.id)
    assert get_referral(admin, new) == (True, 0.01)
    with pytest.raises(RecordsError, match="undone already"):
        thresholds.undo_adoption(admin, high.id)
    thresholds.undo_adoption(admin, low.id)
    assert get_referral(admin, unsigned) == before[0]
    with admin.store.read() as db:
        details = [detail for detail in db.scalars(select(schema.audit.c.detail)) if "threshold" in detail]
    assert len(details) == 4 and "0.01 adopted, on 60 eyes from a test: sensitivity 30 of 30" in details[0]


def test_queued_regrading_is_reported_by_check_and_finished_by_a_worker(store, admin, monkeypatch):
    monkeypatch.setattr(regrading, "_BATCH_SIZE", 2)
    photograph_ids = [add_photograph(admin, f"P{n}") for n in range(3)]
    thresholds.adopt_threshold(admin, create_separable_sample(), 0.01)
    (fault,) = integrity.check_store(store)
    assert fault.startswith("Unsigned photographs that await regrading with their camera's settings: 3.")
    with Worker(store) as worker:
        worker.drain_queue()
    assert not integrity.check_store(store)
    assert {
        get_photograph_visit(admin, each).photographs[0].analysis.scene.camera.threshold
        for each in photograph_ids
    } == {0.01}


def test_preview_lists_exactly_the_unsigned_visits_that_change(admin):
    changing, signed = add_photograph(admin, "A"), add_photograph(admin, "B")
    add_photograph(admin, "C", haemorrhages=0)
    for haemorrhages in (2, 250):  # referred at any threshold, by its second photograph
        add_photograph(admin, "D", haemorrhages)
    sign_visit(admin, get_photograph_visit(admin, signed).id)
    sample, visit_ids = create_separable_sample(), (get_photograph_visit(admin, changing).id,)

    thresholds.adopt_threshold(admin, sample, 0.99)
    assert get_referral(admin, changing) == (False, 0.99)
    assert thresholds.preview_threshold(admin, sample, 0.01) == ThresholdChange(newly_referred=visit_ids)
    thresholds.adopt_threshold(admin, sample, 0.01)
    assert get_referral(admin, changing) == (True, 0.01)
    assert thresholds.preview_threshold(admin, sample, 0.99) == ThresholdChange(newly_cleared=visit_ids)


def test_preview_counts_but_does_not_name_visits_whose_result_is_hidden(admin):
    preferences.set_reading_policy(admin, ReadingPolicy(hide_machine_from_first=True))
    thresholds.adopt_threshold(admin, create_separable_sample(), 0.99)
    add_photograph(admin, "A")
    change = thresholds.preview_threshold(admin, create_separable_sample(), 0.01)
    assert (str(change), change.visible_ids) == ("1 more referred, 0 no longer referred", [])


def test_threshold_applies_only_to_the_model_it_was_measured_with(admin):
    thresholds.adopt_threshold(admin, create_separable_sample(), 0.99)
    visit = add_analysed_photograph(admin, analysis=replace(create_camera_analysis(), model="a later one"))
    assert visit.photographs[0].analysis.scene.camera.threshold is None
    with pytest.raises(RecordsError, match="another model"):
        thresholds.adopt_threshold(admin, replace(create_separable_sample(), model="an earlier one"), 0.5)


def test_refused_adoption_changes_nothing(store, admin):
    with pytest.raises(RecordsError, match="10 more graded eyes"):
        thresholds.adopt_threshold(admin, create_separable_sample(19), 0.5)
    with pytest.raises(RecordsError, match="hundredths"):
        thresholds.adopt_threshold(admin, create_separable_sample(), 0)
    thresholds.set_targets(admin, CalibrationTargets(0.95, 2))
    with pytest.raises(RecordsError, match="the target is 95%"):
        thresholds.adopt_threshold(admin, create_separable_sample(), 0.5)
    with pytest.raises(RecordsError, match="from 80%"):
        thresholds.set_targets(admin, CalibrationTargets(0.5, 2))
    with pytest.raises(ForbiddenError):
        thresholds.adopt_threshold(
            create_account_actor(store, "gil", Role.GRADER), create_separable_sample(200), 0.5
        )
    assert not registry.list_cameras(admin)


def test_threshold_is_restored_from_a_backup(store, admin, tmp_path):
    thresholds.adopt_threshold(admin, create_separable_sample(), 0.01)
    backup.create_backup(store, tmp_path / "backup.zip", "a test")
    backup.restore_backup(tmp_path / "backup.zip", tmp_path / "new", None, "a test")
    with Store(tmp_path / "new") as restored:
        actor = access.create_operator_actor(restored)
        assert get_referral(actor, add_photograph(actor, "A")) == (True, 0.01)


def test_sample_uses_the_latest_finished_reading_per_patient(admin):
    def add_visit(patient, analysis, grade=None, days_ago=0, **options):
        found = add_analysed_photograph(
            admin, patient=patient, analysis=analysis, day=DAY - timedelta(days_ago)
        )
        if grade is not None:
            sign_visit(admin, found.id, grade, **options)

    add_visit("missed", create_camera_analysis(), Grade.SEVERE)
    add_visit("missed", create_camera_analysis(), Grade.NONE, days_ago=300)
    add_visit("retaken", create_camera_analysis(haemorrhages=30))
    add_visit("retaken", create_camera_analysis(), Grade.MODERATE)
    add_visit("unsigned", create_camera_analysis())
    add_visit("blind", create_camera_analysis(), Grade.MODERATE, ask_second=True)
    add_visit("old", replace(create_camera_analysis(), model="earlier"), Grade.NONE)

    sample, excluded = samples.build_sample(admin, get_camera(admin))
    found = thresholds.build_calibration(admin, sample).get_performance(0.5)
    assert (found.sensitivity, found.severe_cleared) == (Proportion(1, 2), Proportion(1, 1))
    assert sorted(excluded.values()) == [1, 1, 2]
    assert not any(eye.unaided for eye in sample.eyes)


def test_sample_of_only_referred_visits_is_refused(admin):
    for n in range(3):
        sign_visit(
            admin,
            add_analysed_photograph(
                admin, patient=f"S{n}", analysis=create_camera_analysis(haemorrhages=30)
            ).id,
        )
    for n in range(8):
        add_analysed_photograph(admin, patient=f"W{n}", analysis=create_camera_analysis())
    with pytest.raises(RecordsError, match="its misses would not show"):
        thresholds.adopt_threshold(admin, samples.build_sample(admin, get_camera(admin))[0], 0.5)
