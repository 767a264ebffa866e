"""Patient matching rules, shared by every import path. Records are never merged when in doubt."""

import re
from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from datetime import date
from itertools import permutations
from typing import TypeVar

from redlesion.domain.patient import PatientDetails
from redlesion.storage import text
from redlesion.storage.errors import RecordsError

DetailsT = TypeVar("DetailsT", bound=PatientDetails)

_ANONYMOUS_WORDS = "anon|anonym|anonymous|anonymi[sz]ed|deidentified|unknown|unnamed|noname|patient"
_PLACEHOLDER_NAME = re.compile(f"({_ANONYMOUS_WORDS})+|x{{3,}}")
_PLACEHOLDER_ID = re.compile(
    f"({_ANONYMOUS_WORDS}|no|not|none|null|known|id|mrn|default|emergency|missing|pending|temp|tbc|tbd|img|dsc|image"
    "|test|demo)*(0*|9{5,}|x{3,})"
)
_PLACEHOLDER_BIRTH_DATES = {
    date(1, 1, 1),
    date(1800, 1, 1),
    date(1899, 12, 30),
    date(1899, 12, 31),
    date(1900, 1, 1),
}
_PLACEHOLDER_BIRTH_DATES |= {date(1901, 1, 1), date(9999, 12, 31)}
_GENERATIONS = {"jr", "jnr", "junior", "sr", "snr", "senior", "ii", "iii"}
_TRANSLITERATIONS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})
_EAST_ASIAN = re.compile("[\u2e80-\ud7af]")


class IdentityError(RecordsError):
    """The id is registered, but possibly to another person. The message holds no personal details."""


class DetailMismatchError(IdentityError):
    """The id has one holder, whose details conflict with the incoming ones."""


def is_placeholder_id(code: str) -> bool:
    """Return whether `code` is a placeholder that cameras and clerks reuse, such as ANONYMIZED or 0."""
    compact = "".join(text.split_words(code[:100]))
    return text.is_placeholder(code) or code.strip() == "-1" or bool(_PLACEHOLDER_ID.fullmatch(compact))


def reject_placeholder_id(code: str) -> None:
    """Raise RecordsError if `code` is a placeholder id."""
    if is_placeholder_id(code):
        raise RecordsError(f"{code} is an id that anybody may be given. Use the patient's own.")


def strip_placeholders(details: PatientDetails) -> PatientDetails:
    """Return `details` with placeholder values (Anonymous, 1900-01-01) blanked."""
    is_anonymous = text.is_placeholder(details.name) or _PLACEHOLDER_NAME.fullmatch(
        "".join(text.split_words(details.name[:60]))
    )
    return replace(
        details,
        name="" if is_anonymous else details.name,
        birth_date=None if details.birth_date in _PLACEHOLDER_BIRTH_DATES else details.birth_date,
        issuer="" if text.is_placeholder(details.issuer) else details.issuer,
    )


def find_difference(first: PatientDetails, second: PatientDetails) -> str | None:
    """Compare two records that share an id. A blank field conflicts with nothing.

    Returns:
        The first conflicting field (`issuer`, `birth date`, `sex` or `name`), or None.
    """
    first, second = strip_placeholders(first), strip_placeholders(second)
    for detail, pair in (
        ("issuer", (text.fold_text(first.issuer), text.fold_text(second.issuer))),
        ("birth date", (first.birth_date, second.birth_date)),
        ("sex", (first.sex, second.sex)),
    ):
        if all(pair) and pair[0] != pair[1]:
            return detail
    same_birth_date = bool(first.birth_date and second.birth_date)
    if first.name and second.name and not _names_agree(first.name, second.name, same_birth_date):
        return "name"
    return None


def is_same_person(first: PatientDetails, second: PatientDetails) -> bool:
    """Return whether the records have the same non-placeholder id and no conflicting field."""
    same_id = text.fold_text(first.code) == text.fold_text(second.code) and not is_placeholder_id(first.code)
    return same_id and not find_difference(first, second)


def match_patient(holders: Sequence[DetailsT], incoming: PatientDetails) -> DetailsT | None:
    """Find the record that `incoming` refers to.

    Args:
        holders: Every record with the same id as `incoming`.
        incoming: The details to match.

    Returns:
        The matching record, or None if `incoming` is a new patient.

    Raises:
        IdentityError: If the match is ambiguous or a field conflicts.
    """
    issuer, incoming = text.fold_text(incoming.issuer), strip_placeholders(incoming)
    candidates = [each for each in holders if issuer and text.fold_text(each.issuer) == issuer]
    candidates = candidates or [each for each in holders if find_difference(each, incoming) != "issuer"]
    if len(candidates) > 1:  # disambiguate by a field that both records have
        candidates = [each for each in candidates if is_corroborated(each, incoming)]
        if len(candidates) != 1:
            raise IdentityError("several patients have that id, from different issuers")
    if candidates and (conflicting_field := find_difference(candidates[0], incoming)):
        if issuer and not candidates[0].issuer:
            return None  # another person, whom the issuer distinguishes
        raise DetailMismatchError(f"that patient id is on record with another {conflicting_field}")
    return candidates[0] if candidates else None


def merge_details(known: PatientDetails, more: PatientDetails) -> PatientDetails:
    """Return `known` with its blank fields filled from `more`. A full name replaces a partial one."""
    old, new = asdict(strip_placeholders(known)), asdict(strip_placeholders(more))
    if _count_full_words(old["name"]) < min(2, _count_full_words(new["name"])):
        old["name"] = ""
    return PatientDetails(
        **{field.name: old[field.name] or new[field.name] for field in fields(PatientDetails)}
    )


def is_compatible_name(name: str, path_name: str) -> bool:
    """Return whether `path_name`, found in a file's path, may denote `name`. A blank one matches any.

    Paths abbreviate, so a surname alone matches, also with initials attached, as in `tbaker`.
    """
    if not (name and path_name) or _names_agree(name, path_name, same_birth_date=True):
        return True
    words, path_words = text.split_words(name), text.split_words(path_name)
    initials = f"[{re.escape(''.join(word[0] for word in words))}]*"
    spellings = [
        *map("".join, permutations(words[:4], 2)),
        *(initials + re.escape(word) + initials for word in words),
    ]
    return len(path_words) == 1 and any(re.fullmatch(each, path_words[0]) for each in spellings)


def is_corroborated(first: PatientDetails, second: PatientDetails) -> bool:
    """Return whether the records share a name or a birth date, and conflict in nothing."""
    first, second = strip_placeholders(first), strip_placeholders(second)
    shared = (first.name and second.name) or (first.birth_date and second.birth_date)
    return bool(shared) and not find_difference(first, second)


def _names_agree(first: str, second: str, same_birth_date: bool) -> bool:
    """Compare names ignoring order, case and accents, and allowing initials and omitted words.

    A surname alone, or a differing suffix such as Jr, matches only with `same_birth_date`.
    """
    for spell in (str, lambda name: text.fold_text(name).translate(_TRANSLITERATIONS)):
        for split in (_split_name, lambda name: _split_name(re.sub("['’-]", "", name))):
            shorter, longer = sorted((split(spell(first)), split(spell(second))), key=len)
            if "".join(shorter) == "".join(longer):
                return True
            enough = len(shorter) > 1 or any(map(_EAST_ASIAN.match, shorter))
            same_suffix = enough and _GENERATIONS & set(shorter) == _GENERATIONS & set(longer)
            if (same_suffix or same_birth_date) and _is_subset_with_initials(shorter, longer):
                return True
    return False


def _is_subset_with_initials(shorter: list[str], longer: list[str]) -> bool:
    remaining, unmatched = list(longer), []
    for word in shorter:
        remaining.remove(word) if word in remaining else unmatched.append(word)
    if all(len(word) == 1 for word in set(shorter) - set(unmatched)):
        return False  # initials alone are insufficient
    for word in unmatched:
        matches = [each for each in remaining if word.isalpha() and (each == word[0] or word == each[0])]
        if not matches:
            return False
        remaining.remove(matches[0])
    return True


def _split_name(name: str) -> list[str]:
    """Split into words. An East Asian name stays one token: omitting a character changes the name."""
    words = text.split_words(name)
    whole = "".join(filter(_EAST_ASIAN.match, words))
    return [word for word in words if not _EAST_ASIAN.match(word)] + ([whole] if whole else [])


def _count_full_words(name: str) -> int:
    return sum(len(word) > 1 for word in _split_name(name))
