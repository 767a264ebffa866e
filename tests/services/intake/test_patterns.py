from datetime import date

import pytest

from redlesion.services.intake import labelling, lists
from redlesion.services.intake.labelling import FilingRules
from redlesion.services.intake.patterns import PathPattern
from redlesion.services.intake.proposals import propose_pattern
from redlesion.storage.errors import RecordsError

DAY = date(2025, 3, 24)


def apply_pattern(pattern, *paths, strict=True, **guide):
    guide = FilingRules(pattern=PathPattern(pattern), **guide)
    found = labelling.label_paths({path: path for path in paths}, guide, on_disk=False, strict=strict)
    return [(each.patient and each.patient.code, each.day, each.eye) for each in map(found.get_label, paths)]


@pytest.mark.parametrize(
    ("pattern", "path", "code"),
    [
        ("{patient}/{date}_{eye}_*", "007/2025-03-24_OS_1.jpg", "007"),
        ("{patient}/{date}_{eye}_*", "007/20250324_left.JPEG", "007"),
        ("{Patient}\\{date}_{eye}_*.jpg", "007/24.03.2025_L_2.jpg", "007"),
        ("{patient}_{date}_{eye}", "AB_12_2025_03_24_os.png", "AB_12"),
        ("*_{patient}_{eye}_{date}", "Example_Mary_Ann_007_LE_20250324101530.tif", "007"),
        ("**/{patient} */{date}/{eye}*", "a/b/007 Ann Example/24 Mar 2025/Left eye (2).jpg", "007"),
        ("{date}/{patient}{eye}", "24032025/A12L.pdf#2", "A12"),
        ("{patient}/{date}-{eye}", "007.zip/2025-03-24-L.jpg", "007"),
        ("{patient}/{date}_{eye}", "ANONYMIZED/20250324_L.jpg", None),
    ],
)
def test_pattern_extracts_patient_date_and_eye(pattern, path, code):
    assert apply_pattern(pattern, path) == [(code, DAY, "left")]


@pytest.mark.parametrize(
    ("pattern", "path"),
    [
        ("{patient}/*", "007/OD/a.jpg"),
        ("{patient}/*", "a.jpg"),
        ("{patient}/{patient}_{eye}", "007/008_L.jpg"),
        ("{patient}_*{eye}*", "007_colour.jpg"),
    ],
)
def test_unmatched_path_gives_an_empty_label(pattern, path):
    assert apply_pattern(pattern, path) == [(None, None, None)]


@pytest.mark.parametrize("pattern", ["", "*", "{id}_{eye}", "{patient", "{patient}*", "{patient}" + "_*" * 7])
def test_invalid_pattern_is_rejected(pattern):
    with pytest.raises(RecordsError, match="The pattern"):
        PathPattern(pattern)


def test_ambiguous_date_in_a_path_is_not_guessed():
    pattern, path = "{patient}_{date}", "7_01-02-2025.jpg"
    with pytest.raises(lists.DateOrderError, match="could be 2 January 2025 or 1 February 2025"):
        apply_pattern(pattern, path)
    assert apply_pattern(pattern, path, strict=False) == [(None, None, None)]
    assert apply_pattern(pattern, path, "8_25-02-2025.jpg")[0][1] == date(2025, 2, 1)
    assert apply_pattern(pattern, path, options=lists.ListOptions("mdy"))[0][1] == date(2025, 1, 2)


def test_manifest_and_path_id_mismatch_leaves_the_file_unassigned():
    files = lists.read_manifest(("list.csv", b"file,patient\n7_L.jpg,7\n8_L.jpg,9\n"), lists.ListOptions())
    assert apply_pattern("{patient}_{eye}", "7_L.jpg", "8_L.jpg", manifest=files) == [
        ("7", None, "left"),
        (None, None, "left"),
    ]


def generate_paths(layout):
    people = {"00123": "Example_Ann", "00456": "Sample_Bo", "04471": "Van_Other_Cy"}
    shots = [(code, eye, n) for code in people for eye in ("OD", "OS") for n in (1, 2)]
    return {
        layout.format(
            id=code, name=people[code], eye=eye, n=n, count=f"{count:04}", time=f"1015{count:02}"
        ): code
        for count, (code, eye, n) in enumerate(shots, 11)
    }


@pytest.mark.parametrize(
    ("layout", "prefix"),
    [
        ("{id}/2025-03-24_{eye}_{n}.jpg", ""),
        ("20250324/{id}_{eye}_{count}.jpg", ""),
        ("{id}_20250324_{time}_Color_{eye}_00{n}.tif", ""),
        ("20250324_{time}_{id}_{eye}.jpg", ""),
        ("{name}_{id}_{eye}_24.03.2025 ({n}).jpg", ""),
        ("{id} {name}/2025-03-24/{eye}/IMG_{count}.JPG", ""),
        ("C01_{id}_{eye}_20250324_{n}.png", ""),
        ("AB-{id}-{eye}-20250324-{n}.jpg", "AB-"),
        ("AB_{id}_{eye}_20250324_{n}.jpg", "AB_"),
        ("{id}_19600312_20250324_{eye}_{n}.jpg", ""),
    ],
)
def test_proposal_matches_camera_layouts(layout, prefix):
    paths = generate_paths(layout)
    pattern = propose_pattern([*paths, "notes.txt"], lambda _: 0)
    eyes = ["right" if "OD" in path else "left" for path in paths]
    assert apply_pattern(pattern.text, *paths) == [
        (prefix + code, DAY, eye) for code, eye in zip(paths.values(), eyes, strict=True)
    ]


@pytest.mark.parametrize(
    "layout",
    [
        "IMG_{count}.jpg",
        "{count}.jpg",
        "100CANON/DSC{count}.jpg",
        "IMG_{count}_{eye}.jpg",
        "20250324_{time}.jpg",
        "20250324_{count}.jpg",
        "{eye}_{count}.jpg",
        "room2/IMG_{count}.jpg",
    ],
)
def test_counter_or_time_is_not_proposed_as_the_id(layout):
    pattern = propose_pattern(list(generate_paths(layout)), lambda _: 0, ["{patient}_*"])
    assert pattern is None or "{patient}" not in pattern.text


def test_known_ids_and_recent_patterns_break_ties():
    paths = ["5501_00123_OD.jpg", "5502_00456_OD.jpg"]
    assert propose_pattern(paths, lambda ids: len({"00123", "00456"} & set(ids))).text == "*_{patient}_{eye}"
    assert propose_pattern(paths, lambda _: 0, ["{date}/*", "*_{patient}_{eye}"]).text == "*_{patient}_{eye}"


@pytest.mark.parametrize("prefix", ["DCIM/", ""])
def test_directories_that_a_camera_numbers_are_not_proposed_as_ids(prefix):
    paths = [f"{prefix}P000{number}/IM000{number}EY.JPG" for number in (1, 2)]
    assert propose_pattern(paths, lambda _: 0, ["{patient}/*"]) is None


def test_proposal_reads_names_but_not_constant_text():
    paths = ["Baker_Tom_6120_R.jpg", "Chen_Li_7733_L.jpg"]
    assert propose_pattern(paths, lambda _: 0).text == "{name}_{patient}_{eye}"
    assert (
        "{name}"
        not in propose_pattern(["Acme_Vision_6120_R.jpg", "Acme_Vision_7733_L.jpg"], lambda _: 0).text
    )


def test_pattern_without_its_patient_still_reads_the_date_and_eye():
    pattern = PathPattern("**/{name}_{patient}_*_{date}_{eye}").without_patient()
    assert apply_pattern(pattern.text, "a/Bo_Li_7_x_20250324_L.jpg") == [(None, DAY, "left")]
