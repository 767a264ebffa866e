import zipfile

import numpy as np

from redlesion.grading.measured import MeasuredDirectory, MeasuredFile
from redlesion.grading.tradeoffs import Tradeoffs
from redlesion.paths import ROOT
from redlesion.services import access
from redlesion.services.cameras import measurements
from redlesion.storage import backup
from redlesion.storage.store import Store
from tests.cameras import DUST_POINTS, create_camera_analysis, create_separable_sample


def test_latest_measurement_is_restored_from_a_backup(store, admin, tmp_path):
    summary = MeasuredDirectory(
        tmp_path, "a model", ("b",), {"c": "the file is empty"}, (create_separable_sample(),)
    )
    masked = MeasuredFile(
        "b", create_camera_analysis(DUST_POINTS), [0, 1, 0, 0], [[[0, 0, 2, 2]], [], [], []]
    )
    measurements.save_measurement(
        admin, summary, Tradeoffs.load_shipped(), [MeasuredFile("a", create_camera_analysis())]
    )
    measurements.save_measurement(
        admin, summary, Tradeoffs.load_shipped(), [masked, MeasuredFile("d", create_camera_analysis())]
    )
    backup.create_backup(store, tmp_path / "backup.zip", "a test")
    backup.restore_backup(tmp_path / "backup.zip", tmp_path / "new", None, "a test")

    with Store(tmp_path / "new") as restored:
        actor = access.create_operator_actor(restored)
        curves, kept = measurements.get_latest_measurement(actor)
        assert kept == summary and curves.title == Tradeoffs.load_shipped().title
        assert list(measurements.get_files(actor, ["a", "d"])) == ["d"]
        (file,) = measurements.get_masked_files(actor).values()
        assert (file.hits, file.truths) == (masked.hits, masked.truths)
        assert list(file.analysis.candidates) == list(masked.analysis.candidates)


def test_curves_file_of_format_0001_is_migrated(tmp_path):
    with zipfile.ZipFile(ROOT / "tests/storage/store-0001.zip") as archive:
        archive.extract("records.sqlite", tmp_path)
    old = Tradeoffs.load_shipped()
    np.savez(
        tmp_path / "tradeoffs.npz", title="Ours", lesions=old.lesions, curves=old.curves, points=old.points
    )
    with Store(tmp_path) as store:
        curves, summary = measurements.get_latest_measurement(access.create_operator_actor(store))
    assert (curves.title, curves.kinds, summary) == ("Ours", old.kinds, None)
