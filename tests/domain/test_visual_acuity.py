import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from redlesion.domain.clinical_context import (
    AcuityError,
    AcuityNotation,
    ClinicalContext,
    parse_visual_acuity,
)
from redlesion.domain.grades import Eye

SNELLEN, DECIMAL, LOGMAR = AcuityNotation


@pytest.mark.parametrize(
    ("typed", "notation", "text", "logmar", "is_reduced"),
    [
        ("6/6", SNELLEN, "6/6", 0, False),
        (" 6 / 7,5 ", LOGMAR, "6/7.5", 0.1, False),
        ("6/12", SNELLEN, "6/12", 0.3, False),
        ("２０／４０", SNELLEN, "20/40", 0.3, False),
        ("6/12 -2", SNELLEN, "6/12-2", 0.34, True),
        ("6/12+1", SNELLEN, "6/12+1", 0.28, False),
        ("6/18", DECIMAL, "6/18", 0.48, True),
        ("0,5", DECIMAL, "0.5 decimal", 0.3, False),
        (".4", DECIMAL, "0.4 decimal", 0.4, True),
        ("0.1", DECIMAL, "0.1 decimal", 1, True),
        ("0.1", LOGMAR, "0.10 logMAR", 0.1, False),
        ("0.3", LOGMAR, "0.30 logMAR", 0.3, False),
        ("logmar 0.32", DECIMAL, "0.32 logMAR", 0.32, True),
        ("−0.1", LOGMAR, "-0.10 logMAR", -0.1, False),
        ("cf", SNELLEN, "Counting fingers", None, True),
        ("NLP", LOGMAR, "No perception of light", None, True),
    ],
)
def test_each_notation_is_parsed(typed, notation, text, logmar, is_reduced):
    acuity = parse_visual_acuity(typed, notation)
    assert (acuity.text, acuity.logmar, acuity.is_reduced) == (text, logmar, is_reduced)


@pytest.mark.parametrize(
    ("typed", "notation", "cause"),
    [
        ("0.3", SNELLEN, "decimal or logMAR"),
        ("6/0", SNELLEN, "outside the range"),
        ("60/6", SNELLEN, "outside the range"),
        ("0", DECIMAL, "outside the range"),
        ("85", LOGMAR, "outside the range"),
        ("good", SNELLEN, "not a visual acuity"),
        ("nan", LOGMAR, "not a visual acuity"),
    ],
)
def test_invalid_text_is_refused_with_the_cause(typed, notation, cause):
    with pytest.raises(AcuityError, match=cause):
        parse_visual_acuity(typed, notation)


@given(
    st.from_regex(r"-?\d{0,2}(\.\d{1,9})?(/\d{1,3}(\.\d)?([+-]\d)?)?", fullmatch=True),
    st.sampled_from(AcuityNotation),
)
def test_the_canonical_text_parses_to_the_same_acuity(typed, notation):
    acuities = []
    with suppress(AcuityError):
        acuities.append(parse_visual_acuity(typed, notation))
    assert [parse_visual_acuity(acuity.text) for acuity in acuities] == acuities


def test_a_context_is_formatted_and_survives_json():
    acuities = parse_visual_acuity("6/18"), parse_visual_acuity("0.1", LOGMAR)
    context = ClinicalContext(*acuities, False, True, "Floaters", (("HbA1c", "58"),), ("A1",))
    assert ClinicalContext.from_record(json.loads(json.dumps(context.to_record()))) == context
    assert context.reduced_acuity_eyes == {Eye.RIGHT}
    assert context.format_lines() == [
        ("Visual acuity", "right 6/18, left 0.10 logMAR"),
        ("Pupils", "not dilated"),
        ("Pregnant", "yes"),
        ("HbA1c", "58"),
        ("Clinical note", "Floaters"),
        ("Accession number", "A1"),
    ]
    assert ClinicalContext.from_record(None).format_lines() == []
