"""The actions and observations of `CareMachine`, through the same services that the pages call.

An action that the services refuse returns False.
"""

import csv
import functools
import io
import itertools
from collections import defaultdict, namedtuple
from dataclasses import replace
from datetime import date

from sqlalchemy import select

from redlesion.domain.care import CareState, PatientStatus
from redlesion.domain.follow_up import ReferralState
from redlesion.domain.grades import Eye, Grade
from redlesion.domain.outcomes import Outcome, OutcomeRule, OutcomeTable, Situation
from redlesion.domain.patient import PatientDetails
from redlesion.domain.workflow import ReadingPolicy
from redlesion.exports import wording
from redlesion.exports.letters import compose_letter
from redlesion.services import access, export_visits, patients, preferences
from redlesion.services.follow_up import checks, letters, owed_letters, printing, recall, referrals
from redlesion.services.follow_up import exporting as follow_up_exporting
from redlesion.services.intake import filing, merging
from redlesion.services.reading import absence, results, review, visits, worklist
from redlesion.storage import schema
from redlesion.storage.accounts import Role
from redlesion.storage.errors import RecordsError
from tests import programme, stores
from tests.filler import create_analysis

ReferralView = namedtuple("ReferralView", "id patient_id visit_id outcome seen_by state is_open")
_file_numbers = itertools.count()


def action(method):
    """Clear the cached observations, and convert a refusal into False."""

    @functools.wraps(method)
    def wrapper(self, *arguments, **options):
        self.cache.clear()
        try:
            return method(self, *arguments, **options) or True
        except RecordsError:
            return False
        finally:
            self.cache.clear()

    return wrapper


def observation(method):
    """Cache the result until the next action."""

    @functools.wraps(method)
    def wrapper(self):
        if method not in self.cache:
            self.cache[method] = method(self)
        return self.cache[method]

    return wrapper


def flatten_letter(letter):
    """Return a letter's clinical content as text, without its date, readers and the reasons they gave."""
    lines = [letter["text"], letter.get("heading", ""), *(value for _, value in letter.get("details", ()))]
    for eye in letter.get("eyes", ()):
        lines += [eye["grade"], *eye["findings"]]
    lines += sorted(
        {
            line.split(": ")[-1]
            for note in letter.get("notes", ())
            for line in note.splitlines()
            if not line.startswith("Read by")
        }
    )
    return " | ".join(
        line for line in lines if not line.startswith(("Graded by the reader", "Marked", "Cannot be judged"))
    )


class ClinicDriver:
    def __init__(self, store):
        self.store, self.admin, self.cache = store, access.create_operator_actor(store), {}
        self.readers = {
            name: stores.create_account_actor(store, name, Role.GRADER) for name in ("ann", "bob", "cy")
        }
        programme.set_letterhead(self.admin)
        self.secret = export_visits.get_pseudonym_secret(self.admin)
        for code, name in (("1", "Ann Example"), ("01x", "Ann Example"), ("3", "Bob Other")):
            patients.register_patient(self.admin, PatientDetails(code, name, address="1 High Street"))

    def get_patient(self, patient_id):
        with self.store.read() as db:
            return patients.get_patient(db, patient_id)

    def list_ids(self, table):
        with self.store.read() as db:
            return db.scalars(select(table.c.id).order_by(table.c.id)).all()

    @action
    def add_photograph(self, patient_id, day, eye, grade):
        grade, data = grade if grade is None else Grade(grade), f"simulated {next(_file_numbers)}".encode()
        patient = self.get_patient(patient_id)
        return stores.add_analysed_photograph(self.admin, grade, patient, Eye(eye), day=day, data=data).id

    @action
    def sign(self, reader, visit_id, grade=..., outcome=None, note=None, disease=None, ask_second=False):
        grade = grade if grade in (..., None) else Grade(grade)
        options = {"outcome": outcome and Outcome(outcome), "note": note, "ask_second": ask_second}
        stores.sign_visit(self.readers[reader], visit_id, grade, disease=disease, **options)

    @action
    def request_second_reading(self, visit_id):
        review.request_second_reading(self.admin, visit_id)

    @action
    def set_second_readings(self, all_disease):
        preferences.set_reading_policy(self.admin, ReadingPolicy(all_disease=all_disease))

    @action
    def record_step(self, referral_id, state, day, hospital_care):
        referral = referrals.open_referral(self.admin, referral_id).referral
        referrals.record_step(
            self.admin, referral, ReferralState(state), day, note="A note.", hospital_care=hospital_care
        )

    @action
    def postpone(self, referral_id):
        referrals.postpone_referral(
            self.admin, referrals.open_referral(self.admin, referral_id).referral, "A note."
        )

    @action
    def print_letters(self):
        printing.print_letters(self.admin)

    @action
    def merge(self, duplicate_id, kept_id):
        merging.merge_patients(self.admin, self.get_patient(duplicate_id), self.get_patient(kept_id))

    @action
    def set_status(self, patient_id, status, day):
        recall.set_status(self.admin, patient_id, PatientStatus(status), day)

    @action
    def set_address(self, patient_id, address):
        patient = self.get_patient(patient_id)
        patients.correct_details(self.admin, patient, replace(patient, address=address))

    @action
    def set_eye_absent(self, patient_id, eye, since, is_absent):
        absence.set_eye_absent(self.admin, patient_id, Eye(eye), since, absent=is_absent)

    @action
    def set_moderate_rule(self, outcome, months):
        table = OutcomeTable({Situation.MODERATE: OutcomeRule(Outcome(outcome), months)})
        preferences.set_outcome_table(self.admin, table)

    @action
    def move_photograph(self, photograph_id, patient_id, day):
        filing.move_photograph(self.admin, photograph_id, patient_id, day)

    @action
    def reanalyse(self, photograph_id, grade):
        with self.store.write() as db:
            analysis = create_analysis(grade if grade is None else Grade(grade), None, "newer")
            results.add_result(db, photograph_id, analysis)

    @observation
    def list_patient_ids(self):
        return self.list_ids(schema.patients)

    def list_photograph_ids(self):
        return self.list_ids(schema.photographs)

    @observation
    def load_visits(self):
        visit_ids = self.list_ids(schema.visits)
        with self.admin.read(Role.GRADER) as db:
            return visits.load_visits(db, visit_ids)

    def list_visit_ids(self):
        return [visit.id for visit in self.load_visits()]

    def list_unsigned_visit_ids(self):
        return {visit.id for visit in self.load_visits() if not visit.signed}

    def list_referring_visit_ids(self):
        plans = {visit.id: visit.signed_plan for visit in self.load_visits() if not visit.is_blinded}
        return {visit_id for visit_id, plan in plans.items() if plan and plan.outcome.is_referral}

    @observation
    def list_referrals(self):
        views = []
        for state in (None, ReferralState.SEEN, ReferralState.DECLINED, ReferralState.CANCELLED):
            for each in (row.referral for row in referrals.list_referrals(self.admin, state).rows):
                ids = each.id, each.patient_id, each.visit_id
                views.append(ReferralView(*ids, each.plan.outcome, each.plan.due, each.state, state is None))
        return sorted(views)

    @observation
    def list_state_entries(self):
        """Return (patient id, state, next date) for each row of each list. Referred patients have theirs."""
        deadlines = defaultdict(list)
        for referral in self.list_referrals():
            if referral.is_open:
                deadlines[referral.patient_id].append(referral.seen_by)
        return [(patient_id, "referred", min(dates)) for patient_id, dates in deadlines.items()] + [
            (row.patient.id, state.value, row.care.next_date)
            for state in CareState
            if state is not CareState.REFERRED
            for row in recall.list_patients(self.admin, state).rows
        ]

    def get_header(self, patient_id):
        care = recall.get_care_summary(self.admin, patient_id)
        return care.state.value, care.next_date

    def export_due_dates(self):
        chunks = follow_up_exporting.stream_table(self.admin, "due", follow_up_exporting.ExportSelection())
        ids = {self.get_patient(patient_id).code: patient_id for patient_id in self.list_patient_ids()}
        rows = csv.DictReader(io.StringIO(b"".join(chunks).decode("utf-8-sig")))
        return {ids[row["patient"]]: date.fromisoformat(row["due"]) for row in rows}

    def list_worklist_dates(self):
        dates = defaultdict(set)
        for row in worklist.get_page(
            self.admin, worklist.WorklistQuery(worklist.WorklistView.ALL), limit=99
        ).rows:
            dates[row.patient.id].add(row.due)
        return dates

    def render_signed_reports(self):
        reports = {}
        for visit in (visit for visit in self.load_visits() if visit.signed):
            report = export_visits.build_report(self.admin, visit, self.secret)
            eyes = [
                (wording.describe_grade(report, eye), wording.describe_findings(report, eye)) for eye in Eye
            ]
            key = (
                tuple(reading.id for reading in visit.current_readings),
                tuple(visit.photograph_eyes),
                visit.day,
            )
            reports[key] = wording.describe_recommendation(report), report.plan, report.notes, eyes
        return reports

    @observation
    def render_letters(self):
        """Return the text that each letter would have now, by (visit id, kind, referral id)."""
        stationery, visit_ids = letters.get_stationery(self.admin), self.list_visit_ids()
        with self.store.read() as db:
            drafts = [letter.draft for letter in owed_letters.load_current_letters(db, visit_ids)]
        texts = {}
        for draft in drafts:
            report = export_visits.build_report(self.admin, draft.visit, self.secret)
            texts[draft.key] = flatten_letter(
                compose_letter(stationery, draft, report, date.today(), replaces=False)
            )
        return texts

    @observation
    def list_owed_letters(self):
        columns = schema.letters.c
        with self.store.read() as db:
            query = select(columns.visit_id, columns.kind, columns.referral_id).where(columns.unsent)
            return set(map(tuple, db.execute(query)))

    def list_undeliverable_letters(self):
        return {(visit.id, "result", None) for visit in self.load_visits() if not visit.patient.address}

    def find_faults(self):
        return list(checks.find_care_faults(self.store))
