"""The clinic's letterhead and the wording of its letters. All of it is plain text."""

import datetime
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from redlesion.domain.outcomes import Outcome
from redlesion.domain.rules import ReferralReason

FIELDS = {
    "name": "the patient's name",
    "clinic": "the clinic's name",
    "photographed": "the visit's date",
    "due": "the date to screen again or to be seen by",
    "findings": "the phrases that apply",
}
"""The placeholders that a letter template may contain, with their descriptions."""

DATE_FORMATS = {
    "31 January 2030": "{0.day} {0:%B %Y}",
    "January 31, 2030": "{0:%B} {0.day}, {0:%Y}",
    "2030-01-31": "{0:%Y-%m-%d}",
    "31.01.2030": "{0:%d.%m.%Y}",
    "31/01/2030": "{0:%d/%m/%Y}",
    "01/31/2030": "{0:%m/%d/%Y}",
}

_FIELD = re.compile(r"\{([^{}]*)\}")
_OPENING = "Dear {name},\n\nWe photographed the back of your eyes on {photographed}. {findings}\n\n"
_CLOSING = (
    "\n\nIf your sight suddenly gets worse, or you see a curtain, flashes or many new floating specks, "
    "go to an emergency eye service at once. Do not wait for an appointment.\n\nYours sincerely,\n{clinic}"
)
_NEXT_STEPS = {
    Outcome.ROUTINE_RECALL: "You need no eye treatment now. Please come for screening again by {due}, "
    "even if your sight seems fine. Keeping your blood sugar and blood pressure in check protects your eyes.",
    Outcome.EARLY_RECALL: "You need no eye treatment now, but we want to look again sooner than usual. "
    "Please come for screening by {due}. Keeping your blood sugar and blood pressure in check "
    "protects your eyes.",
    Outcome.RETAKE: "We need to take the photographs again, so this is not yet an all-clear. "
    "Please contact us to come back by {due}.",
    Outcome.REFER: "We are referring you to an eye clinic, which should see you by {due}. Please go even if "
    "your sight seems fine: treatment works best before you notice anything. "
    "Contact us if you get no appointment.",
    Outcome.REFER_URGENTLY: "We are referring you urgently to an eye clinic, which should see you by {due}. "
    "Your sight may be at risk even if it seems fine. Contact us today if you have no appointment yet.",
    Outcome.SAME_DAY: "You need to see an eye doctor today. If you have not seen one yet, "
    "go to an emergency eye service now, and take this letter with you.",
}

LETTERS: dict[str, str] = {
    outcome.value: _OPENING + text + _CLOSING for outcome, text in _NEXT_STEPS.items()
} | {
    "referral": "Dear colleague,\n\nPlease see this patient by {due}. The findings of their diabetic eye "
    "screening on {photographed} are below. Please tell us what you find, or if they do not attend."
    "\n\nYours sincerely,\n{clinic}",
    "referral_update": "Dear colleague,\n\nThank you for seeing this patient. We have since corrected the "
    "findings of their diabetic eye screening on {photographed}. The correct findings are below."
    "\n\nYours sincerely,\n{clinic}",
    "seen": _OPENING + "You have since been seen at the eye clinic. Please follow its advice." + _CLOSING,
    "closed": _OPENING + "We advised a visit to an eye clinic, and that referral has since been closed. "
    "Please contact us if you did not expect this, or would like to be referred again." + _CLOSING,
    "retraction": "Dear {name},\n\nWe are sorry: the result that we gave you for {photographed} was "
    "not based on photographs of your eyes. Please disregard it, and contact us to arrange your screening."
    + _CLOSING,
}
"""The default templates of the letters, by key."""

PHRASES: dict[str, str] = {
    "none": "We saw no damage from diabetes.",
    "mild": "We saw small, early changes from diabetes.",
    ReferralReason.RETINOPATHY.value: "Diabetes has damaged small blood vessels at the back of the eye.",
    ReferralReason.MACULOPATHY.value: "There are changes near the part of the eye that you read with.",
    ReferralReason.OTHER_DISEASE.value: "We saw something that may not come from diabetes.",
    ReferralReason.UNGRADABLE.value: "We could not see all that we needed to.",
    "reduced_acuity": "Your sight test showed reduced vision.",
    "replaces": "This letter replaces our earlier one about this screening.",
}


@dataclass(frozen=True)
class Stationery:
    """The letterhead and templates. `texts` overrides entries of `LETTERS` and `PHRASES` by key.

    Raises ValueError, with a message for the user, if a template has an unknown placeholder.
    """

    clinic: str = ""
    contact: str = ""
    eye_clinic: str = ""
    date_format: str = next(iter(DATE_FORMATS))
    texts: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.date_format not in DATE_FORMATS:
            raise ValueError(f"Dates are written as one of: {'; '.join(DATE_FORMATS)}.")
        for key, text in self.texts.items():
            if key not in LETTERS | PHRASES:
                raise ValueError(f"No letter or phrase is called {key}.")
            if not text.strip():
                raise ValueError("A letter or a phrase cannot be empty.")
            remainder = _FIELD.sub(lambda match: "" if match[1] in FIELDS else match[0], text)
            if invalid_field := re.search(r"\{[^{}\n]{0,30}\}?|\}", remainder if key in LETTERS else text):
                known = ", ".join(f"{{{name}}}" for name in FIELDS)
                raise ValueError(
                    f"{invalid_field[0]} cannot be filled in. A letter may hold {known}; a phrase, none."
                )

    def render_text(self, key: str, **fields: str) -> str:
        """Fill the template `key` in one pass, so that braces inside a value are not expanded."""
        return _FIELD.sub(lambda match: fields.get(match[1], match[0]), self.get_template(key))

    def get_template(self, key: str) -> str:
        return self.texts.get(key) or (LETTERS | PHRASES)[key]

    def format_date(self, day: datetime.date) -> str:
        return DATE_FORMATS[self.date_format].format(day)
