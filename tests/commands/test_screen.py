import json
import re
import subprocess
import sys

import cv2
import pytest

from redlesion.cli import COMMANDS, main
from redlesion.domain.lesions import KINDS
from redlesion.imaging import simulate


@pytest.fixture(scope="module")
def jpeg():
    return simulate.simulate_grade(2).jpeg()


def run_screen(capsys, *arguments):
    status = main(["screen", "--json", *map(str, arguments)])
    return status, [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def test_each_file_gets_one_line_in_order_despite_invalid_files(tmp_path, capsys, jpeg):
    files = {"empty.jpg": b"", "cut.jpg": jpeg[: len(jpeg) // 2], "été.JPG": jpeg, "notes.jpg": b"hello"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    paths = [str(tmp_path / name) for name in (*files, "missing.jpg")]
    status, lines = run_screen(capsys, *paths)
    assert status == 1
    assert [line["file"] for line in lines] == paths
    assert [line["status"] for line in lines] == ["rejected", "rejected", "graded", "rejected", "rejected"]
    assert len({line["reason"] for line in lines}) == 5
    good = lines[2]
    assert all(line.keys() == good.keys() for line in lines)
    assert (good["width"], good["eye"], good["refer"], len(good["grade_probabilities"])) == (
        1411,
        "left",
        True,
        5,
    )
    assert good["disc"].keys() == {"x", "y", "radius"} and good["fovea"].keys() == {"x", "y"}
    assert good["image_score"] == next(m["score"] for m in good["lesions"] if m["kind"] in KINDS[:2])
    assert good["lesions"][0].keys() == {"kind", "score", "x", "y", "box", "area", "doubtful"}
    assert good["referral_probability"] >= good["referral_threshold"] and good["borderline"] is False
    assert good["priority"] in ("soon", "urgent") and lines[0]["priority"] is None
    assert good["referral_reasons"][0] == "retinopathy" and good["what_if_grade"] == good["grade"]


def test_plain_line_gives_the_priority_and_referral_probability(tmp_path, capsys, jpeg):
    (path := tmp_path / "a.jpg").write_bytes(jpeg)
    assert main(["screen", str(path)]) == 0
    pattern = (
        r"REFER \(retinopathy.*; priority (soon|urgent); referral probability [01]\.\d\d, threshold 0\.\d\d$"
    )
    assert re.search(pattern, capsys.readouterr().out)


def test_theta_and_nms_change_only_the_listed_lesions(tmp_path, capsys, jpeg):
    (path := tmp_path / "a.jpg").write_bytes(jpeg)
    lines = [
        run_screen(capsys, path, *options)[1][0]
        for options in ((), ("--theta", 0), ("--theta", 0, "--nms", 1))
    ]
    counts = [len(line.pop("lesions")) for line in lines]
    assert counts[0] < counts[1] < counts[2]
    for line in lines:
        del line["what_if_grade"], line["explanation"]
    assert lines[0] == lines[1] == lines[2]


def test_maps_are_16_bit_and_duplicate_stems_get_separate_files(tmp_path, capsys, jpeg):
    for directory in ("one", "two"):
        (tmp_path / "in" / directory).mkdir(parents=True)
        (tmp_path / "in" / directory / "a.jpg").write_bytes(jpeg)
    status, lines = run_screen(
        capsys, tmp_path / "in", "--maps", tmp_path / "maps", "--overlays", tmp_path / "marked"
    )
    assert status == 0
    assert {p.name for p in (tmp_path / "maps").iterdir()} == {
        f"{s}_{k}.png" for s in ("a", "a-2") for k in KINDS
    }
    assert len(list((tmp_path / "marked").iterdir())) == 2
    best = lines[0]["lesions"][0]
    plane = cv2.imread(tmp_path / "maps" / f"a_{best['kind']}.png", cv2.IMREAD_UNCHANGED)
    assert (plane.dtype, plane.shape) == ("uint16", (1411, 1411))
    assert plane[int(best["y"]), int(best["x"])] > 40_000


@pytest.mark.parametrize("value", ["2", "nan", "half"])
def test_invalid_theta_is_rejected(capsys, value):
    with pytest.raises(SystemExit):
        main(["screen", "a.jpg", "--theta", value])
    assert "not a number from 0 to 1" in capsys.readouterr().err


@pytest.mark.parametrize("command", COMMANDS)
def test_help_imports_nothing_heavy(command):
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "redlesion", command, "--help"],
        capture_output=True,
        text=True,
    )
    imported = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    assert run.returncode == 0 and "argparse" in imported
    assert not imported & {"torch", "streamlit", "sqlalchemy", "cv2", "scipy"}
