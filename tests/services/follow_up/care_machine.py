"""A state machine that checks the five invariants of care after every action.

1. No later setting, model, merge or visit changes a signed report.
2. Only an explicit step on a referral closes, hides or postpones it.
3. Every patient is on the list of exactly one state.
4. A letter is owed whenever what it would say differs from what was last sent.
5. Every list, page and export gives the same state and next date.

It acts and observes only through a driver (see `clinic_driver`), in plain values, and so shares no
logic with the code under test.
"""

from collections import Counter
from datetime import date, timedelta

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

TODAY = date.today()
OUTCOMES = ("routine_recall", "early_recall", "retake", "refer", "refer_urgently", "same_day")
CLOSED_STATES = ("seen", "declined", "cancelled")
SENT_STATES = ("sent", "booked", "did_not_attend", "seen")

indices = st.integers(0, 11)
readers = st.sampled_from(["ann", "ann", "bob", "cy"])
eyes = st.sampled_from(["right", "left"])
grades = st.sampled_from([2, 4, 0, 3, 1, None])
ages_in_days = st.sampled_from([40, 40, 120])
opinions = st.fixed_dictionaries(
    {},
    optional={
        "grade": grades,
        "outcome": st.sampled_from(OUTCOMES),
        "note": st.sampled_from(["One note.", "Another note."]),
        "disease": st.sampled_from(["Glaucoma", "Melanoma"]),
    },
)


def pick(items, index):
    items = list(items)
    return items[index % len(items)] if items else None


class CareMachine(RuleBasedStateMachine):
    def __init__(self, clinic):
        super().__init__()
        self.clinic = clinic
        self.reports = {}  # by the readings and photographs that they were signed with
        self.open_referrals = {}  # as of the previous action, by id
        self.stepped_referral_id = None  # the referral on which the last action recorded a step
        self.admissions = set()  # the referrals whose last step is "seen, stays under hospital care"
        self.statuses = {}  # the last status recorded, by patient id, in order of recording
        self.sent_letters = {}  # the text last sent, by (visit id, kind, referral id)

    @initialize(all_disease=st.booleans(), grades=st.tuples(grades, grades))
    def open_clinic(self, all_disease, grades):
        """Patients 1 and 2 are one person, and each has a signed visit. Patient 3 has no visit."""
        for patient_index, grade in enumerate(grades):
            self.screen_patient(patient_index, 40, grade)
        self.clinic.set_second_readings(all_disease)

    @rule(index=indices, age_days=ages_in_days, grade=grades)
    def screen_patient(self, index, age_days, grade):
        for eye in ("right", "left"):
            visit_id = self.add_photograph(index, age_days, eye, grade, returns_id=True)
        self.clinic.sign("ann", visit_id)

    @rule(index=indices, age_days=ages_in_days | st.just(0), eye=eyes, grade=grades)
    def add_photograph(self, index, age_days, eye, grade, returns_id=False):
        patient_id = pick(self.clinic.list_patient_ids(), index)
        visit_id = self.clinic.add_photograph(patient_id, TODAY - timedelta(age_days), eye, grade)
        return visit_id if returns_id else None

    @rule(reader=readers, index=indices, opinion=opinions, ask_second=st.sampled_from([False, False, True]))
    def sign_reading(self, reader, index, opinion, ask_second=False):
        self.clinic.sign(reader, pick(self.clinic.list_visit_ids(), index), ask_second=ask_second, **opinion)

    @rule(index=indices)
    def request_second_reading(self, index):
        self.clinic.request_second_reading(pick(self.clinic.list_visit_ids(), index))

    @rule(
        index=indices,
        state=st.sampled_from([*SENT_STATES, *CLOSED_STATES, "to_send"]),
        hospital_care=st.booleans(),
    )
    def record_referral_step(self, index, state, hospital_care=False):
        if not (referral := pick(self.clinic.list_referrals(), index)):
            return
        letters = self.clinic.render_letters()
        if self.clinic.record_step(referral.id, state, TODAY - timedelta(5), hospital_care):
            self.stepped_referral_id = referral.id
            self.admissions.discard(referral.id)
            if hospital_care and state == "seen":
                self.admissions.add(referral.id)
            if referral.state == "to_send" and state in SENT_STATES:  # told by telephone
                self.sent_letters |= {key: text for key, text in letters.items() if key[2] == referral.id}

    @rule(index=indices)
    def postpone_referral(self, index):
        referral = pick(self.clinic.list_referrals(), index)
        if referral and self.clinic.postpone(referral.id):
            self.stepped_referral_id = referral.id

    @rule()
    def print_letters(self):
        letters, owed_before = self.clinic.render_letters(), self.clinic.list_owed_letters()
        self.clinic.print_letters()
        printed = owed_before - self.clinic.list_owed_letters()
        assert not printed & self.clinic.list_undeliverable_letters(), "invariant 4: sent to no address"
        self.sent_letters |= {key: letters[key] for key in printed}

    @rule(index=indices)
    def merge_patients(self, index):
        duplicate_id, kept_id = (1, 2) if index % 2 else (2, 1)
        if self.clinic.merge(duplicate_id, kept_id):
            self.statuses = {
                kept_id if key == duplicate_id else key: value for key, value in self.statuses.items()
            }

    @rule(index=indices, status=st.sampled_from(["screening", "hospital_care", "moved", "opted_out", "dead"]))
    def set_status(self, index, status):
        patient_id = pick(self.clinic.list_patient_ids(), index)
        if self.clinic.set_status(patient_id, status, TODAY - timedelta(10)):
            self.statuses.pop(patient_id, None)
            self.statuses[patient_id] = status

    @rule(index=indices, address=st.sampled_from(["", "2 New Road"]))
    def change_address(self, index, address):
        self.clinic.set_address(pick(self.clinic.list_patient_ids(), index), address)

    @rule(index=indices, eye=eyes, is_absent=st.booleans())
    def set_eye_absent(self, index, eye, is_absent):
        since = TODAY - timedelta(120 if is_absent else 40)
        self.clinic.set_eye_absent(pick(self.clinic.list_patient_ids(), index), eye, since, is_absent)

    @rule(outcome=st.sampled_from(["early_recall", "refer"]), months=st.sampled_from([2, 3]))
    def edit_outcome_table(self, outcome, months):
        self.clinic.set_moderate_rule(outcome, months)

    @rule(index=indices, patient_index=indices, age_days=ages_in_days)
    def refile_photograph(self, index, patient_index, age_days):
        patient_id = pick(self.clinic.list_patient_ids(), patient_index)
        photograph_id = pick(self.clinic.list_photograph_ids(), index)
        self.clinic.move_photograph(photograph_id, patient_id, TODAY - timedelta(age_days))

    @rule(index=indices, grade=grades)
    def reanalyse_photograph(self, index, grade):
        self.clinic.reanalyse(pick(self.clinic.list_photograph_ids(), index), grade)

    @invariant()
    def check_care(self):
        self.check_signed_reports()
        self.check_referrals()
        self.check_states()
        self.check_letters()
        self.check_dates()

    def check_signed_reports(self):
        for key, report in self.clinic.render_signed_reports().items():
            assert self.reports.setdefault(key, report) == report, "invariant 1: a signed report changed"

    def check_referrals(self):
        current = {referral.id: referral for referral in self.clinic.list_referrals() if referral.is_open}
        for referral_id, before in self.open_referrals.items():
            if referral_id != self.stepped_referral_id:
                assert referral_id in current, "invariant 2: a referral left the list without a step"
                after = current[referral_id]
                assert after.seen_by <= before.seen_by, "invariant 2: postponed without a step"
                assert OUTCOMES.index(after.outcome) >= OUTCOMES.index(before.outcome), (
                    "invariant 2: downgraded"
                )
        referred_visit_ids = {referral.visit_id for referral in self.clinic.list_referrals()}
        assert self.clinic.list_referring_visit_ids() <= referred_visit_ids, "invariant 2: no referral"
        self.open_referrals, self.stepped_referral_id = current, None

    def check_states(self):
        entries, referrals = self.clinic.list_state_entries(), self.clinic.list_referrals()
        list_counts = Counter(patient_id for patient_id, _, _ in entries)
        assert list_counts == Counter(self.clinic.list_patient_ids()), "invariant 3: not on exactly one list"
        for patient_id, state, next_date in entries:
            own = [referral for referral in referrals if referral.patient_id == patient_id]
            status = self.statuses.get(patient_id)
            assert (state == "referred") == any(referral.is_open for referral in own), "invariant 3"
            if state == "hospital_care":
                is_admitted = any(referral.id in self.admissions for referral in own)
                assert is_admitted or status == "hospital_care", "invariant 3: nobody recorded hospital care"
            elif state == "out_of_screening":
                assert status in ("moved", "opted_out", "dead"), "invariant 3: nobody recorded leaving"
            else:
                assert (next_date is None) == (state == "never_screened"), "invariant 3: no next date"

    def check_letters(self):
        """A letter whose referral is closed, or whose visit is unsigned again, may wait."""
        owed, letters = self.clinic.list_owed_letters(), self.clinic.render_letters()
        assert owed <= letters.keys(), "invariant 4: an owed letter cannot be written"
        referrals = self.clinic.list_referrals()
        open_visit_ids = {referral.visit_id for referral in referrals if referral.is_open}
        waiting_visit_ids = self.clinic.list_unsigned_visit_ids() | (
            {referral.visit_id for referral in referrals} - open_visit_ids
        )
        closed_ids = {referral.id for referral in referrals if not referral.is_open}
        for key, text in letters.items():
            visit_id, _, referral_id = key
            if key in owed and visit_id not in open_visit_ids:
                assert "see you by" not in text and "need to see" not in text, "invariant 4: told to attend"
            if visit_id in waiting_visit_ids or referral_id in closed_ids:
                continue
            if self.sent_letters.get(key) != text:
                assert key in owed, f"invariant 4: not owed: {text!r}, after {self.sent_letters.get(key)!r}"
        for referral in referrals:
            key = (referral.visit_id, "referral", referral.id)
            if referral.state == "to_send" and key in letters:
                assert key in owed, "invariant 4: a referral that is to be sent has no letter"

    def check_dates(self):
        entries = self.clinic.list_state_entries()
        exported, on_worklist = self.clinic.export_due_dates(), self.clinic.list_worklist_dates()
        for patient_id, state, next_date in entries:
            assert self.clinic.get_header(patient_id) == (state, next_date), "invariant 5: the header differs"
            if state in ("due_for_recall", "awaiting_reading"):
                assert exported.pop(patient_id) == next_date, "invariant 5: the export differs"
                assert next_date in on_worklist[patient_id], "invariant 5: the worklist differs"
        assert not exported, "invariant 5: the export has a patient who is not due"
        assert self.clinic.find_faults() == []


FAULT_SEQUENCES = {
    "duplicate cancelled and merged": (
        (4, 4),
        [("print_letters",), ("record_referral_step", 1, "cancelled"), ("merge_patients", 0)],
    ),
    "note corrected after a table edit": (
        (2, 0),
        [("edit_outcome_table", "early_recall", 3), ("sign_reading", "ann", 0, {"note": "One note."})],
    ),
    "second reading of a sent referral": ((2, 0), [("print_letters",), ("request_second_reading", 0)]),
    "correction to a milder referral": (
        (4, 0),
        [("print_letters",), ("sign_reading", "ann", 0, {"grade": 2})],
    ),
    "hospital care corrected": (
        (2, 0),
        [("record_referral_step", 0, "seen", True), ("record_referral_step", 0, "seen", False)],
    ),
    "wrongly recorded as dead": ((4, 0), [("set_status", 0, "dead"), ("set_status", 0, "screening")]),
    "absent eye unticked": (
        (0, 0),
        [
            ("set_eye_absent", 0, "left", True),
            ("add_photograph", 0, 120, "right", 0),
            ("sign_reading", "ann", 2, {}),
            ("set_eye_absent", 0, "left", False),
        ],
    ),
    "diagnosis corrected": (
        (2, 0),
        [
            ("sign_reading", "ann", 0, {"disease": "Glaucoma"}),
            ("print_letters",),
            ("sign_reading", "ann", 0, {"disease": "Melanoma"}),
        ],
    ),
    "referral reinstated": (
        (2, 0),
        [
            ("print_letters",),
            ("record_referral_step", 0, "cancelled"),
            ("record_referral_step", 0, "to_send"),
        ],
    ),
    "no address": ((2, 0), [("change_address", 0, ""), ("print_letters",)]),
    "referral closed": ((2, 0), [("print_letters",), ("record_referral_step", 0, "declined")]),
    "seen before the letter": ((2, 0), [("record_referral_step", 0, "seen")]),
}
"""Reproductions of known faults: the two initial grades, and (method, *arguments) for each action."""


def replay_sequence(machine, grades, actions):
    machine.open_clinic(False, grades)
    machine.check_care()
    for name, *arguments in actions:
        getattr(machine, name)(*arguments)
        machine.check_care()
