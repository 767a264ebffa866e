"""Server-side state of an open case. `CaseController` applies the actions that the browser sends."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date
from typing import Any

from redlesion.domain.diseases import Disease
from redlesion.domain.drafts import Draft, GradeOverride
from redlesion.domain.findings import Laser, Sign
from redlesion.domain.grades import Eye
from redlesion.domain.outcomes import Outcome
from redlesion.domain.photos import EYES, VisitPhotograph
from redlesion.domain.verdicts import UNGRADABLE_VERDICT
from redlesion.domain.visits import Visit, parse_grade
from redlesion.services.access import Actor
from redlesion.services.intake import filing
from redlesion.services.reading import absence, decisions, review, visits
from redlesion.storage.accounts import Role
from redlesion.storage.errors import ConflictError, RecordsError
from redlesion.web.serialization import deserialize_edits
from redlesion.web.viewer.actions import ActionReceiver

_FINDING_PARSERS: dict[str, Callable[[Any], Any]] = {
    "signs": lambda names: frozenset(map(Sign, names)),
    "laser": lambda name: name and Laser(name),
    "diseases": lambda names: frozenset(map(Disease, names)),
    "disease_note": str,
    "flag_dismissed": bool,
    "cannot_photograph": bool,
    "reason": str,
}


class CaseController(ActionReceiver):
    """Holds one reader's draft of one visit. Constructing it writes an audit entry.

    `refusal` is the error message of the last action, if it failed.
    No action is applied after the visit is `signed` or `skipped`.
    """

    def __init__(self, actor: Actor, visit_id: int) -> None:
        super().__init__()
        self._actor = actor
        self.seen: set[int] = set()
        self.open_id: int | None = None
        self.signed: Visit | None = None
        self.skipped = False
        self.refusal = ""
        self.reload_visit(visit_id)

    def reload_visit(self, visit_id: int) -> None:
        """Reload the visit from the store. It also remounts the viewer."""
        self.case = review.open_case(self._actor, visit_id)
        self.visit, self.draft = self.case.visit, self.case.draft
        self.decision = decisions.evaluate_draft(self.visit, self.draft)
        self.photos = sorted(self.visit.photographs, key=lambda photo: EYES.index(photo.eye))
        self.remount()

    @property
    def open_photo(self) -> VisitPhotograph | None:
        """The displayed photograph, or None if all photographs were refiled.

        A case opens on a suspected emergency, or else on a borderline photograph, or else on the first.
        """

        def rank_photo(photo: VisitPhotograph) -> tuple[bool, ...]:
            assessment = photo.assessment
            flags = (assessment.emergency, assessment.borderline) if assessment else (False, False)
            return photo.id == self.open_id, *flags

        return max(self.photos, key=rank_photo, default=None)

    @property
    def has_changes(self) -> bool:
        return self.draft != self.case.initial_draft

    @property
    def digest(self) -> str:
        """A digest of the grades and plan. The browser returns it on signing, to detect a stale screen."""
        return repr(([findings.verdict for findings in self.decision.eyes.values()], self.decision.plan))

    def is_stale(self) -> bool:
        with self._actor.read(Role.GRADER) as db:
            return visits.get_visit(db, self.visit.id).version != self.visit.version

    def discard_changes(self) -> None:
        review.discard_draft(self._actor, self.visit.id)
        self.reload_visit(self.visit.id)

    def apply_action(self, name: str, details: dict[str, Any]) -> None:
        if self.signed or self.skipped:
            return
        try:
            if name not in ("open", "seen"):
                self.refusal = ""
            self._dispatch_action(name, details, Eye(details["eye"]) if details.get("eye") else None)
        except ConflictError as error:
            self.refusal, self.seen = str(error), set()
            self.reload_visit(self.visit.id)
        except RecordsError as error:
            self.refusal = str(error)

    def _dispatch_action(self, name: str, details: dict[str, Any], eye: Eye | None) -> None:
        actor, visit = self._actor, self.visit
        match name:
            case "open":
                self.open_id = details["photograph"]
            case "seen":
                self.seen.add(details["photograph"])
            case "skip":
                self.skipped = True
            case "sign":
                self._sign_visit(details["digest"])
            case "side":
                filing.set_eye(actor, details["photograph"], eye)
                self.reload_visit(visit.id)
            case "absent" if visit.patient and eye:
                absence.set_eye_absent(actor, visit.patient.id, eye, visit.day, absent=details["absent"])
                self.reload_visit(visit.id)
            case "cancel_second":
                review.request_second_reading(actor, visit.id, requested=False)
                self.reload_visit(visit.id)
            case _ if self.case.round:
                self._store_draft(self._edit_draft(name, details, eye))

    def _edit_draft(self, name: str, details: dict[str, Any], eye: Eye | None) -> Draft:
        visit, draft = self.visit, self.draft
        match name:
            case "marks":
                photo = next(photo for photo in self.photos if photo.id == details["photograph"])
                assert photo.analysis
                known = (*draft.get_edits(photo.id).added, *self.case.initial_draft.get_edits(photo.id).added)
                return draft.with_edits(photo.id, deserialize_edits(details["state"], photo.analysis, known))
            case "grade":
                return decisions.choose_grade(visit, draft, eye, parse_grade(details["grade"]))
            case "macula":
                return decisions.choose_macular_risk(visit, draft, eye, details["risk"])
            case "shows_through":
                return self._with_disease_visible(eye, details["shows"])
            case "finding":
                field = details["field"]
                return draft.with_eye(eye, **{field: _FINDING_PARSERS[field](details["value"])})
            case "keep_grades":
                return decisions.reject_contradicted_marks(visit, draft)
            case "follow_marks":
                return decisions.drop_conflicting_grades(visit, draft)
            case "plan":
                outcome = details["outcome"] and Outcome(details["outcome"])
                due = details["due"] and date.fromisoformat(details["due"])
                return decisions.choose_plan(visit, draft, outcome, due)
            case "outcome_reason":
                return decisions.choose_plan_reason(visit, draft, details["text"])
            case "note":
                return replace(draft, note=details["text"])
            case "second":
                return replace(draft, ask_second=details["requested"])
        return draft

    def _with_disease_visible(self, eye: Eye | None, shows: bool) -> Draft:
        findings, marks = (
            self.decision.eyes.get(eye, UNGRADABLE_VERDICT),
            self.decision.mark_verdicts.get(eye),
        )
        override = GradeOverride(findings.grade, findings.macular_risk, shows)
        agrees = marks and override == GradeOverride(marks.grade, marks.macular_risk, marks.shows_through)
        return self.draft.with_eye(eye, override=None if agrees else override)

    def _store_draft(self, draft: Draft) -> None:
        """Store `draft`, clearing the reason of each eye that no longer departs from its marks."""
        if draft == self.draft:
            return
        decision = decisions.evaluate_draft(self.visit, draft)
        for eye in set(self.decision.overridden_eyes) - set(decision.overridden_eyes):
            draft = draft.with_eye(eye, reason="")
        if draft == self.case.initial_draft:
            review.discard_draft(self._actor, self.visit.id)
        else:
            review.save_draft(self._actor, self.visit, draft)
        self.draft, self.decision = draft, decision

    def _sign_visit(self, digest: str) -> None:
        has_unseen = any(photo.id not in self.seen for photo in self.photos)
        if has_unseen or self.case.blocked_reason or self.decision.validation_error:
            return  # the viewer already shows the blocker
        if digest != self.digest:
            raise RecordsError("Your last edit changed a grade or the outcome. Check it, then sign again.")
        self.signed = review.sign_visit(self._actor, self.visit, self.draft)
