from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from redlesion.domain.patient import PatientDetails, Sex
from redlesion.storage import identity

BORN = date(1960, 3, 12)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Example, Zoë", "ZOE EXAMPLE"),
        ("Ann Example", "Mrs Ann Marie Example"),
        ("A. Example", "Example, Ann"),
        ("Jörg Müller", "MUELLER JOERG"),
        ("Sean O'Neil", "ONeil, Sean"),
        ("Ann Example", "Ann Example-Smith"),
        ("Yamada, Tarou (山田 太郎)", "山田太郎"),
        ("Ann Example", "Anonymous^Patient"),
    ],
)
def test_equivalent_name_spellings_match(first, second):
    assert identity.is_same_person(PatientDetails("7", first), PatientDetails("7", second))


@pytest.mark.parametrize("born", [None, date(1900, 1, 1), BORN], ids=["undated", "placeholder", "twins"])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Ann Example", "Bob Example"),
        ("Ann Example", "Ann Other"),
        ("Ann Example", "Anna Example"),
        ("Ann B Example", "Ann C Example"),
        ("A E", "Ann Example"),
        ("王小东", "王东"),
        ("Test Patient", "Ann Example"),
        ("Patient 1", "Patient 12"),
    ],
)
def test_names_that_share_one_word_conflict(first, second, born):
    assert (
        identity.find_difference(PatientDetails("7", first, born), PatientDetails("7", second, born))
        == "name"
    )


@pytest.mark.parametrize(("first", "second"), [("Example", "Ann Example"), ("Al Example", "Al Example Jr")])
def test_partial_name_requires_matching_birth_date(first, second):
    assert not identity.is_same_person(PatientDetails("7", first), PatientDetails("7", second, BORN))
    assert identity.is_same_person(PatientDetails("7", first, BORN), PatientDetails("7", second, BORN))


def test_placeholder_ids_are_detected():
    for code in (
        "ANONYMIZED",
        "anonymised",
        "0",
        "0000-0",
        "No ID",
        "unknown",
        "N/A",
        "XXXX",
        "999999",
        "-1",
        "?",
    ):
        assert identity.is_placeholder_id(code), code
    for code in ("ANON0042", "10", "007", "999", "X", "A0", "NO12", "x" * 60 + "1"):
        assert not identity.is_placeholder_id(code), code


def test_merge_replaces_initial_with_full_name():
    record = identity.merge_details(PatientDetails("7", "A Example"), PatientDetails("7", "Ann Example"))
    assert identity.find_difference(record, PatientDetails("7", "Alice Example")) == "name"


PEOPLE = st.builds(
    PatientDetails,
    st.just("7"),
    st.sampled_from(["", "Ann Example", "A Example", "Example", "Bob Example", "Unknown"]),
    st.sampled_from([None, BORN, date(1960, 12, 3), date(1900, 1, 1)]),
    st.sampled_from(["", "NORTH", "SOUTH"]),
    st.sampled_from([None, *Sex]),
)


@given(PEOPLE, PEOPLE)
def test_comparison_is_symmetric_and_merge_matches_both_inputs(first, second):
    assert identity.find_difference(first, second) == identity.find_difference(second, first)
    if identity.is_same_person(first, second):
        assert all(
            identity.is_same_person(identity.merge_details(first, second), each) for each in (first, second)
        )
