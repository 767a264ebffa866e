"""Tests of the demo data. No assertion depends on the model's output for a simulated eye."""

import numpy as np
import pytest

from redlesion.domain.care import CareState
from redlesion.domain.grades import Eye
from redlesion.imaging import simulate
from redlesion.services import access, demo, export_visits
from redlesion.services.follow_up import checks, letters, printing, recall, referrals
from redlesion.services.reading import worklist
from redlesion.services.statistics import readers
from redlesion.services.statistics.overview import compute_overview
from redlesion.storage.store import Store
from tests import stores
from tests.imaging import encoders
from tests.programme import TODAY


def test_simulated_year_populates_every_list(tmp_path):
    steps = []
    with Store(tmp_path) as store:
        demo.populate_store(store, progress=lambda done, total: steps.append(done / total))
        stores.assert_store_consistent(store)
        actor = access.create_local_actor(store)
        statistics, visits = (
            compute_overview(actor),
            list(export_visits.load_visits_for_export(access.create_operator_actor(store), "test")),
        )
        assert all(vars(referrals.count_referrals(actor)).values()) and all(statistics.referrals.values())
        assert {"urgent", "missed"} <= {
            "urgent"
            if each.referral.plan.outcome.is_urgent
            else "missed" * (each.referral.state == "did_not_attend")
            for each in referrals.list_referrals(actor).rows
        }
        assert (
            recall.list_patients(actor, CareState.DUE_FOR_RECALL, None, TODAY).total
            and letters.list_unsent_letters(actor).total
        )
        assert all(
            each.agreed.count < each.agreed.n
            for each in readers.compute_reader_statistics(actor)
            if each.agreed.n
        )
        assert len({each.printed_at.date() for each in printing.list_recent_printings(actor)}) == 10
        assert not any(checks.find_care_faults(store))
        assert worklist.count_visits(actor)[worklist.WorklistView.UNSIGNED]
    assert steps == sorted(steps) and steps[-1] == 1
    assert (
        250 < statistics.visits < 500 and len(statistics.volume) > 12 and all(statistics.signed_grades[:-1])
    )
    assert 0.7 < statistics.readers.exact.value < 0.95 and statistics.machine.exact.value < 1
    assert all(visit.patient.name.startswith("Simulated") and not visit.waiting for visit in visits)
    assert not any(photo.filed_elsewhere for visit in visits for photo in visit.photographs)
    first, second, last = (visit for visit in visits if visit.patient.code == "SIM-001")
    assert first.verdict.grade < second.verdict.grade and not last.readings


def test_source_directory_skips_masks_and_signs_labelled_grades(tmp_path):
    (directory := tmp_path / "photographs").mkdir()
    (directory / "labels.csv").write_text("file,grade\n")
    (directory / "a_MA.png").write_bytes(encoders.encode_png(255 * np.eye(600, dtype=np.uint8)))

    def populate_and_get_grades(name, grades):
        with Store(tmp_path / name) as store:
            demo.populate_store(store, source=demo.Folder(directory, grades))
            visits = export_visits.load_visits_for_export(access.create_operator_actor(store), "test")
            return {p.file: p.read and p.read.verdict.grade for visit in visits for p in visit.photographs}

    with pytest.raises(ValueError, match="no readable photograph"):
        populate_and_get_grades("empty", {})
    for name, eye in (("a.jpg", Eye.LEFT), ("b.jpg", Eye.LEFT)):
        (directory / name).write_bytes(simulate.simulate_grade(2, ord(name[0]), eye=eye).jpeg())
    assert populate_and_get_grades("unlabelled", {}) == {"a.jpg": None, "b.jpg": None}
    assert populate_and_get_grades("labelled", {directory / "a.jpg": 0, directory / "b.jpg": 4}) == {
        "a.jpg": 0,
        "b.jpg": 4,
    }
