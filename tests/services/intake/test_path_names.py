import pytest

from redlesion.services.intake.path_names import NameFinder, PathSample, contains_name
from redlesion.storage.identity import is_compatible_name


def find_name(path, samples=(), ignored=()):
    return NameFinder(samples, [], ignored, lambda name: name == "Baker").find_name(path, "6120")


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("Baker_Tom_6120_R.jpg", "Baker Tom"),
        ("day.zip/BakerTom6120/OD/IMG_0012.JPG", "Baker Tom"),
        ("6120 O'Neil, May/24 May 2025/left eye.jpg", "O'Neil May"),
        ("Chen_6120_L.jpg", "Chen"),
        ("Baker/6120_L.jpg", "Baker"),
        ("山田太郎_6120_R.jpg", "山田太郎"),
        ("May/6120_Retina_Color_OD_20250324_101502.jpg", ""),
        ("Riverside/6120_CF_macula.jpg", ""),
        ("New folder (2)/IDRiD_55.jpg", ""),
        ("6120_右眼.jpg", ""),
        ("1.2.840.113.dcm", ""),
    ],
)
def test_name_is_extracted_from_a_path(path, expected):
    assert find_name(path) == expected


def test_words_that_are_common_to_many_patients_or_ignored_are_not_names():
    samples = [PathSample(f"Acme_Vision_{code}_R.jpg", code) for code in ("6120", "6121", "6122")]
    assert find_name(samples[0].path, samples[:1]) == "Acme Vision"
    assert find_name(samples[0].path, samples) == find_name(samples[0].path, ignored=["Acme Vision"]) == ""
    shared = [PathSample(f"Fen Lodge/{code}_R.jpg", code) for code in ("6120", "6121")]
    assert find_name(shared[0].path, shared) == ""


def test_a_patients_own_name_stays_a_name_under_other_ids():
    samples = [
        PathSample(f"Baker_Tom_{code}.jpg", code, "Tom Baker" * (code == "1")) for code in ("1", "2", "6120")
    ]
    assert find_name(samples[2].path, samples) == "Baker Tom"


@pytest.mark.parametrize(
    ("path_name", "expected"),
    [
        ("Muller", True),
        ("MUELLER JUERGEN", True),
        ("jmuller", True),
        ("mullerjurgen", True),
        ("Muller Anna", False),
        ("Mull", False),
        ("amuller", False),
    ],
)
def test_abbreviated_names_match_the_record(path_name, expected):
    assert is_compatible_name("Jürgen Müller", path_name) is expected


def test_id_prefixes_are_not_taken_for_names():
    assert all(map(contains_name, ("00501 Jurgen Muller", "MULLER_JURGEN_501", "501 Muller")))
    assert not any(map(contains_name, ("AB 12", "LEEDS_12", "Leeds-A-12", "123 456 7890", "Leeds_12")))
