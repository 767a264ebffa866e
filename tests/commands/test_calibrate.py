import math
import sys

import cv2
import numpy as np
import pytest
from PIL import Image

from redlesion.cli import main
from redlesion.domain.grades import Grade
from redlesion.imaging import simulate
from redlesion.services import access
from redlesion.services.cameras import registry, regrading, thresholds
from redlesion.services.jobs import jobs
from redlesion.storage.store import Store
from tests.cameras import create_camera_analysis, create_separable_sample
from tests.stores import add_analysed_photograph, get_photograph_visit, sign_visit, upload_photograph


@pytest.fixture
def admin(tmp_path, monkeypatch):
    monkeypatch.setenv("REDLESION_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("REDLESION_DATABASE_URL", raising=False)
    with Store.open() as store:
        yield access.create_operator_actor(store)


def add_signed_visits(actor, indices, grade):
    for index in indices:
        analysis = create_camera_analysis(haemorrhages=250 if grade else 2)
        visit = add_analysed_photograph(actor, patient=f"P{index}", analysis=analysis)
        sign_visit(actor, visit.id, grade)


def test_signed_readings_give_a_threshold_and_an_interrupted_adoption_is_resumed(admin, capsys, monkeypatch):
    assert main(["calibrate"]) == 0
    assert "no signed readings" in capsys.readouterr().out

    thresholds.set_targets(admin, thresholds.CalibrationTargets(0.8))
    thresholds.adopt_threshold(admin, create_separable_sample(), 0.01)  # it refers the healthy eyes below
    add_signed_visits(admin, range(15), Grade.MODERATE)
    add_signed_visits(admin, range(15, 18), Grade.NONE)
    assert main(["calibrate", "--adopt"]) == 1
    printed = capsys.readouterr().out
    assert "15 of 15, 100% (78–100%)" in printed and "at least 2 more graded eyes" in printed

    add_signed_visits(admin, range(18, 20), Grade.MODERATE)
    unsigned = add_analysed_photograph(admin, patient="new", analysis=create_camera_analysis(haemorrhages=1))
    ((camera, _),) = registry.list_cameras(admin)
    assert main(["calibrate"]) == 0 and thresholds.get_active_adoption(admin, camera.id).value == 0.01
    printed = capsys.readouterr().out
    assert "In force: threshold 0.01" in printed and "0 more referred, 1 no longer referred" in printed

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(regrading, "regrade_stale", lambda store: sys.exit(137))
        main(["calibrate", "--adopt"])
    assert f"Adopted {thresholds.get_active_adoption(admin, camera.id).value:.2f}" in capsys.readouterr().out
    assert main(["check"]) == 1 and "await regrading" in capsys.readouterr().out
    assert main(["calibrate"]) == 0 and "No threshold is proposed" in capsys.readouterr().out
    assert main(["check"]) == 0
    assert not get_photograph_visit(admin, unsigned.photographs[0].id).verdict.refer


def test_directory_is_measured_without_its_unreadable_files(admin, tmp_path, capsys):
    (directory := tmp_path / "graded").mkdir()
    (directory / "good.jpg").write_bytes(simulate.simulate_grade(3, 50).jpeg())
    (directory / "bad.jpg").touch()
    (directory / "labels.csv").write_text("file,grade\ngood,3\nbad,3\n")
    assert main(["calibrate", "--data", str(directory), "--adopt"]) == 1
    printed = capsys.readouterr().out
    assert "bad.jpg: left out: the file is empty" in printed and "1 of 1, 100% (2–100%)" in printed
    assert main(["calibrate", "--data", str(tmp_path / "nowhere")]) == 2


def test_dust_on_eight_healthy_eyes_leaves_no_counted_mark(admin, data, engine):
    specks, shade = ((520, 330), (700, 900), (1010, 250), (430, 720)), np.zeros((1196, 1801), np.float32)
    for speck in specks:
        cv2.circle(shade, speck, 4, 1, -1)
    shade = 1 - cv2.GaussianBlur(shade, (0, 0), 1.5)[..., None] * [0.1, 0.22, 0.18]
    photograph_ids = []
    for name in range(139, 147):
        pixels = np.array(Image.open(data / f"idrid-grades/train/IDRiD_{name}.jpg")) * shade
        jpeg = cv2.imencode(".jpg", pixels[..., ::-1].astype(np.uint8), (cv2.IMWRITE_JPEG_QUALITY, 92))[
            1
        ].tobytes()
        photograph_ids.append(upload_photograph(admin, None, None, data=jpeg).photograph_id)
        jobs.finish_job(admin.store, jobs.AnalysisJob(photograph_ids[-1], ""), engine.analyse(jpeg))
    for photograph_id in photograph_ids:
        (photo,) = get_photograph_visit(admin, photograph_id).photographs
        assert not any(math.dist((mark.x, mark.y), speck) < 8 for mark in photo.lesions for speck in specks)
