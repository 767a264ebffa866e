"""The JSON form of a stored draft. Its keys are part of the store's format."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from datetime import date
from typing import Any

from redlesion.domain.diseases import Disease
from redlesion.domain.drafts import Draft, EyeDraft, GradeOverride, MarkEdits, PlanChoice
from redlesion.domain.findings import Laser, Sign
from redlesion.domain.grades import Eye
from redlesion.domain.lesions import Lesion, LesionKind, Settings
from redlesion.domain.outcomes import Outcome, Plan
from redlesion.domain.scene import Point
from redlesion.domain.visits import parse_grade


def serialize_draft(draft: Draft) -> dict[str, Any]:
    choice = draft.choice
    return {
        "edits": [
            {
                "photograph": photo_id,
                "settings": edits.settings and edits.settings.to_dict(),
                "rejected": list(map(vars, edits.rejected)),
                "added": list(map(vars, edits.added)),
                "fovea": edits.fovea and vars(edits.fovea),
            }
            for photo_id, edits in draft.edits.items()
        ],
        "eyes": [
            asdict(eye_draft)
            | {"eye": eye, "signs": sorted(eye_draft.signs), "diseases": sorted(eye_draft.diseases)}
            for eye, eye_draft in draft.eyes.items()
        ],
        "choice": choice
        and {
            "outcome": choice.outcome,
            "due": choice.due and choice.due.isoformat(),
            "reason": choice.reason,
            "proposed": choice.against.outcome,
            "proposed_due": choice.against.due.isoformat(),
        },
        "note": draft.note,
        "ask_second": draft.ask_second,
    }


def deserialize_draft(record: Mapping[str, Any]) -> Draft:
    def parse_lesions(rows: Iterable[dict[str, Any]]) -> list[Lesion]:
        return [replace(Lesion(**row), kind=LesionKind(row["kind"]), box=tuple(row["box"])) for row in rows]

    edits = {
        each["photograph"]: MarkEdits(
            each["settings"] and Settings.from_dict(each["settings"]),
            frozenset(parse_lesions(each["rejected"])),
            tuple(parse_lesions(each["added"])),
            each["fovea"] and Point(**each["fovea"]),
        )
        for each in record["edits"]
    }
    eyes = {each["eye"] and Eye(each["eye"]): _deserialize_eye(each) for each in record["eyes"]}
    choice = (chosen := record["choice"]) and PlanChoice(
        chosen["outcome"] and Outcome(chosen["outcome"]),
        chosen["due"] and date.fromisoformat(chosen["due"]),
        chosen["reason"],
        Plan(Outcome(chosen["proposed"]), date.fromisoformat(chosen["proposed_due"])),
    )
    return Draft(edits, eyes, choice, record["note"], record["ask_second"])


def _deserialize_eye(record: Mapping[str, Any]) -> EyeDraft:
    override = record["override"]
    return EyeDraft(
        override=override and GradeOverride(**override | {"grade": parse_grade(override["grade"])}),
        signs=frozenset(map(Sign, record["signs"])),
        laser=record["laser"] and Laser(record["laser"]),
        diseases=frozenset(map(Disease, record["diseases"])),
        disease_note=record["disease_note"],
        flag_dismissed=record["flag_dismissed"],
        cannot_photograph=record["cannot_photograph"],
        proliferative_confirmed=record["proliferative_confirmed"],
        reason=record["reason"],
    )
