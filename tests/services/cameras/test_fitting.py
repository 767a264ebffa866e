from dataclasses import replace
from datetime import timedelta

import pytest

from redlesion.domain.grades import Grade
from redlesion.domain.marks import MarkStatus
from redlesion.services import patients
from redlesion.services.cameras import blemish_map, registry, splitting, thresholds
from redlesion.services.cameras.registry import CameraSelector
from redlesion.services.jobs import jobs
from redlesion.services.jobs.runner import run_due_jobs
from redlesion.storage import schema
from redlesion.storage.accounts import Role
from redlesion.storage.errors import ForbiddenError, RecordsError
from tests.cameras import DUST_POINTS, create_camera_analysis, create_separable_sample
from tests.stores import (
    DAY,
    add_analysed_photograph,
    assert_store_consistent,
    count_rows,
    create_account_actor,
    get_photograph_visit,
    sign_visit,
    upload_photograph,
)


def add_photograph(actor, patient, analysis, **options):
    """Return the photograph's id."""
    return add_analysed_photograph(actor, patient=patient, analysis=analysis, **options).photographs[-1].id


def get_analysis(actor, photograph_id):
    return get_photograph_visit(actor, photograph_id).photographs[-1].analysis


def get_only_camera(actor):
    ((camera, _),) = registry.list_cameras(actor)
    return camera


def test_blemishes_apply_to_new_and_unsigned_visits_but_not_to_signed_ones(admin):
    signed, *earlier = (add_photograph(admin, f"P{n}", create_camera_analysis(DUST_POINTS)) for n in range(3))
    sign_visit(admin, get_photograph_visit(admin, signed).id)
    assert get_analysis(admin, earlier[0]).grade > Grade.NONE

    for photograph_id in [
        *earlier,
        add_photograph(admin, "P3", create_camera_analysis(DUST_POINTS)),
        add_photograph(admin, "P4", create_camera_analysis(DUST_POINTS)),
    ]:
        assert get_photograph_visit(admin, photograph_id).verdict.grade is Grade.NONE
        assert get_analysis(admin, photograph_id).mark_statuses == [MarkStatus.BLEMISH] * 4
    assert [len(get_photograph_visit(admin, n).photographs[0].results) for n in (signed, earlier[0])] == [
        1,
        2,
    ]
    assert (
        len(
            get_analysis(
                admin, add_photograph(admin, "P5", create_camera_analysis(DUST_POINTS, haemorrhages=20))
            ).counted
        )
        == 20
    )
    assert_store_consistent(admin.store)


def test_unassigned_batch_is_mapped_when_the_queue_empties(admin):
    queued = [upload_photograph(admin, None).photograph_id for _ in range(8)]
    for photograph_id in queued:
        jobs.finish_job(admin.store, jobs.AnalysisJob(photograph_id, ""), create_camera_analysis(DUST_POINTS))
    assert {get_analysis(admin, photograph_id).grade for photograph_id in queued} == {Grade.NONE}


def test_visits_of_one_patient_create_no_blemish(admin):
    for days in range(6):
        add_photograph(admin, "P1", create_camera_analysis(DUST_POINTS), day=DAY - timedelta(days))
    assert not get_only_camera(admin).blemishes


def test_blemishes_apply_only_to_their_own_camera(admin):
    for n in range(4):
        add_photograph(admin, f"P{n}", create_camera_analysis(DUST_POINTS))
    assert (
        len(
            get_analysis(
                admin, add_photograph(admin, "P9", create_camera_analysis(DUST_POINTS, width=1600))
            ).counted
        )
        == 4
    )
    assert [(len(camera.blemishes), count) for camera, count in registry.list_cameras(admin)] == [
        (4, 4),
        (0, 1),
    ]


def test_result_of_another_model_is_evidence_and_keeps_its_grade(admin):
    old = add_photograph(admin, "P0", replace(create_camera_analysis(DUST_POINTS), model="earlier"))
    new = [add_photograph(admin, f"P{n}", create_camera_analysis(DUST_POINTS)) for n in range(1, 4)]
    assert [get_analysis(admin, each).grade for each in (old, new[0])] == [Grade.MILD, Grade.NONE]
    assert get_analysis(admin, old).mark_statuses == [MarkStatus.BLEMISH] * 4


def test_cleaning_advice_is_given_and_cleaned_blemishes_expire(store, admin):
    photographer = create_account_actor(store, "pat", Role.PHOTOGRAPHER)
    for n in range(4):
        assert not registry.list_cleaning_advice(photographer)
        add_photograph(admin, f"P{n}", create_camera_analysis(DUST_POINTS))
    assert "4 specks" in registry.list_cleaning_advice(photographer)[0]

    registry.record_cleaning(photographer, get_only_camera(admin).id)
    for n in range(4, 20):
        add_photograph(admin, f"P{n}", create_camera_analysis(DUST_POINTS[:1]))  # a hot pixel stays
    assert len(get_only_camera(admin).blemishes) == 1 and not registry.list_cleaning_advice(photographer)
    statuses = get_analysis(
        admin, add_photograph(admin, "P20", create_camera_analysis(DUST_POINTS))
    ).mark_statuses
    assert statuses.count(MarkStatus.BLEMISH) == 1


def test_only_the_latest_photographs_are_evidence(admin, monkeypatch):
    monkeypatch.setattr(blemish_map, "WINDOW_SIZE", 5)
    for n in range(10):
        add_photograph(admin, f"P{n}", create_camera_analysis(DUST_POINTS[: 4 * (n < 4)]))
    assert not get_only_camera(admin).blemishes


def test_an_administrator_names_a_camera(store, admin):
    add_photograph(admin, "P1", create_camera_analysis())
    add_photograph(admin, "P2", create_camera_analysis(width=1600))
    first, second = (camera.id for camera, _ in registry.list_cameras(admin))
    registry.rename_camera(admin, first, "  Room  2 ")
    assert registry.list_cameras(admin)[0][0].title == "Room 2"
    with pytest.raises(RecordsError, match="Another camera"):
        registry.rename_camera(admin, second, "room 2")
    with pytest.raises(ForbiddenError):
        registry.rename_camera(create_account_actor(store, "gil", Role.GRADER), first, "Mine")


def test_erasing_a_patient_deletes_their_observations(admin):
    patients.erase_patient(
        admin,
        get_photograph_visit(
            admin, add_photograph(admin, "P1", create_camera_analysis(DUST_POINTS))
        ).patient.id,
    )
    assert count_rows(admin.store, schema.sightings) == 0 and not registry.list_cameras(admin)


def test_unsigned_results_follow_a_dismissed_and_a_restored_blemish(store, admin):
    signed, *unsigned = (
        add_photograph(admin, f"P{n}", create_camera_analysis(DUST_POINTS[:1])) for n in range(5)
    )
    sign_visit(admin, get_photograph_visit(admin, signed).id)
    camera = get_only_camera(admin)
    region = camera.blemishes[0].region
    files, total = blemish_map.open_blemish(admin, camera.id, region, 3)
    assert (len(set(files)), total) == (3, 5)

    blemish_map.set_dismissed(admin, camera.id, region, dismissed=True)
    run_due_jobs(store)
    unsigned.append(add_photograph(admin, "P5", create_camera_analysis(DUST_POINTS[:1])))
    assert {get_photograph_visit(admin, each).verdict.grade for each in unsigned} == {Grade.MILD}
    assert get_analysis(admin, signed).grade is Grade.NONE and not registry.list_cleaning_advice(admin)

    blemish_map.set_dismissed(admin, camera.id, region, dismissed=False)
    run_due_jobs(store)
    assert {get_photograph_visit(admin, each).verdict.grade for each in unsigned} == {Grade.NONE}
    assert_store_consistent(store)


def test_marks_count_again_when_a_blemish_loses_its_evidence(admin):
    erased, *others = (add_photograph(admin, f"P{n}", create_camera_analysis(DUST_POINTS)) for n in range(4))
    assert {get_analysis(admin, each).grade for each in others} == {Grade.NONE}
    patients.erase_patient(admin, get_photograph_visit(admin, erased).patient.id)
    add_photograph(admin, "P4", create_camera_analysis())
    assert {get_analysis(admin, each).grade for each in others} == {Grade.MILD}


def test_split_cameras_have_their_own_blemishes_and_thresholds_until_merged(store, admin):
    dusty = [
        add_photograph(admin, f"A{n}", create_camera_analysis(DUST_POINTS), name="room1/a.jpg")
        for n in range(4)
    ]
    clean = add_photograph(admin, "B0", create_camera_analysis(DUST_POINTS[:1]), name="Room2/b.jpg")
    first_id = get_only_camera(admin).id
    assert get_analysis(admin, clean).grade is Grade.NONE
    for selector, message in ((CameraSelector("room"), "every one"), (CameraSelector("room3"), "none")):
        with pytest.raises(RecordsError, match=f"fits {message} of"):
            splitting.split_camera(admin, first_id, "Room 2", selector)

    assert splitting.split_camera(admin, first_id, "Room 2", CameraSelector("room2\\")) == 1
    later = add_photograph(admin, "B1", create_camera_analysis(DUST_POINTS[1:2]), name="room2/c.jpg")
    (first, first_count), (second, second_count) = registry.list_cameras(admin)
    assert (len(first.blemishes), first_count, len(second.blemishes), second_count) == (4, 4, 0, 2)
    thresholds.adopt_threshold(admin, replace(create_separable_sample(), camera_id=second.id), 0.9)
    run_due_jobs(store)
    analyses = [get_analysis(admin, each) for each in (dusty[0], clean, later)]
    expected = [(Grade.NONE, None), (Grade.MILD, 0.9), (Grade.MILD, 0.9)]
    assert [(each.grade, each.scene.camera.threshold) for each in analyses] == expected

    splitting.merge_camera(admin, second.id)
    run_due_jobs(store)
    merged = get_analysis(admin, later)
    assert (get_only_camera(admin).id, merged.grade, merged.scene.camera.threshold) == (
        first_id,
        Grade.NONE,
        None,
    )


def test_camera_selector_requires_both_the_path_and_the_uploader():
    selector = CameraSelector("van/", "pat")
    cases = [("in/VAN/a.jpg", "pat"), ("van/a.jpg", "gil"), ("a.jpg", "pat")]
    assert [selector.matches(*case) for case in cases] == [True, False, False]
