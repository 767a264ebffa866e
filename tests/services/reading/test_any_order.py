"""Readers sign, correct, retake, refile and reanalyse in any order, and the rules hold after each step.

Every step is taken in two stores. They differ only in what a reader chose where that is to be hidden,
so a blind reader must obtain the same from both.
"""

import os
import re
import shutil
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from sqlalchemy import event, select

from redlesion.domain.blinding import apply_blinding
from redlesion.domain.grades import Eye, Grade
from redlesion.domain.outcomes import Outcome
from redlesion.domain.workflow import ReadingPolicy, ReadingRound, Urgency
from redlesion.exports import wording
from redlesion.services import access, export_visits, exporting, patients, preferences
from redlesion.services.intake import filing
from redlesion.services.reading import results, review, visits, worklist
from redlesion.services.reading.worklist import WorklistQuery, WorklistView
from redlesion.storage import schema
from redlesion.storage.accounts import Role
from redlesion.storage.errors import RecordsError
from redlesion.storage.store import DATABASE_FILENAME, Store
from tests.filler import create_analysis
from tests.services.follow_up.test_tracking import snapshot_follow_up
from tests.stores import DAY, add_analysed_photograph, create_account_actor, sign_visit

READERS = ("ann", "bob", "cy")
READINGS = (schema.readings, schema.findings, schema.read_photographs)
DAYS = (DAY, DAY + timedelta(30))

readers, indices = st.sampled_from(READERS), st.integers(0, 11)
grades = st.sampled_from([*Grade, None])
opinions = st.fixed_dictionaries(
    {
        "grade": grades | st.just(...),
        "outcome": st.none() | st.sampled_from(Outcome),
        "due": st.none() | st.sampled_from([DAY + timedelta(days) for days in (40, 900)]),
        "note": st.sampled_from(["", "One note.", "Another note."]),
    }
)


def strip_timestamps(found):
    clock = r"datetime\.datetime\(.*?\)|\d{4}-\d\d-\d\d[T ]\d\d:[\d:.+]+"
    return {name: re.sub(clock, "", repr(value)) for name, value in found.items()}


class Replica:
    """One store and its people. `zed`, an administrator, never signs, and so is blind wherever anyone is."""

    def __init__(self, store, people):
        self.store, self.owner = store, access.create_operator_actor(store)
        self.people = {name: replace(person, store=store) for name, person in people.items()}

    def load(self, database):
        self.store.close()
        shutil.copy(database, self.store.home / DATABASE_FILENAME)

    def load_visits(self):
        with self.store.read() as db:
            return visits.load_visits(
                db, db.scalars(select(schema.visits.c.id).order_by(schema.visits.c.id)).all()
            )

    def dump_tables(self):
        """All that a query can reach without the readings, and each visit as it is handed to `zed`."""
        tables = [table for table in schema.metadata.sorted_tables if table not in READINGS]
        with self.store.read() as db:
            found = {table.name: db.exec_driver_sql(f"SELECT * FROM {table.name}").all() for table in tables}
        seen = [apply_blinding(self.people["zed"].name, visit) for visit in self.load_visits()]
        return strip_timestamps(found | {"seen": seen})

    def snapshot_views(self):
        """Every list, count, case, history and export that `zed` can ask for."""
        zed, ids = self.people["zed"], [visit.id for visit in self.load_visits()]
        queries = [
            *map(WorklistQuery, WorklistView),
            *(WorklistQuery(WorklistView.ALL, urgencies=(urgency,)) for urgency in Urgency),
        ]
        secret = export_visits.get_pseudonym_secret(zed)
        reports = [
            export_visits.build_report(zed, visit, secret)
            for visit in export_visits.load_visits_for_export(zed, "pdf")
        ]
        seen = {
            "lists": [worklist.get_page(zed, query) for query in queries],
            "counts": (
                worklist.count_visits(zed),
                worklist.find_next_visit(zed, WorklistQuery(WorklistView.ALL)),
                snapshot_follow_up(zed),
            ),
            "cases": [review.open_case(zed, visit_id) for visit_id in ids],
            "histories": [patients.get_history(zed, patient.id) for patient in patients.search_patients(zed)],
            "tables": [exporting.create_download(zed, format).data for format in ("csv", "lesions")],
            "reports": [
                (wording.describe_recommendation(each), each.plan, each.notes, each.eyes) for each in reports
            ],
        }
        return strip_timestamps(seen)


class ClinicMachine(RuleBasedStateMachine):
    def __init__(self, world, twin, empty):
        super().__init__()
        self.world, self.twin = world, twin
        for each in (world, twin):
            each.load(empty)
        self.files, self.blinded_snapshot = 0, []
        self.signed = {}  # each reading by id, with its patient
        self.unsettled = set()  # the readings that no correction or third reading has followed
        self.blinded_reading_ids = set()  # the readings that differ between the stores

    @initialize(
        all_disease=st.booleans(),
        hide_machine=st.booleans(),
        right=grades,
        left=grades,
        opinion=opinions,
        other=st.none() | opinions,
    )
    def initialise_clinic(self, all_disease, hide_machine, right, left, opinion, other):
        preferences.set_reading_policy(self.world.owner, ReadingPolicy(all_disease, 0, hide_machine))
        self.synchronise_twin()
        self.add_photograph("P1", DAY, Eye.RIGHT, right)
        self.add_photograph("P1", DAY, Eye.LEFT, left)
        self.sign("ann", 0, opinion, other)

    def synchronise_twin(self):
        self.twin.load(self.world.store.home / DATABASE_FILENAME)
        self.blinded_reading_ids.clear()

    def apply_to_both(self, step):
        """A refusal is an answer too, and must not depend on a secret."""
        answers = []
        for world in (self.world, self.twin):
            try:
                step(world)
                answers.append(None)
            except RecordsError as refusal:
                answers.append(str(refusal))
        assert answers[0] == answers[1]

    def pick_visit(self, index):
        found = self.world.load_visits()
        return found[index % len(found)]

    def pick_photograph_id(self, index):
        return 1 + index % self.files

    def list_blinded_visits(self, world):
        return [
            v
            for v in world.load_visits()
            if any(reading.id in self.blinded_reading_ids for reading in v.readings)
        ]

    @rule(
        patient=st.sampled_from(["P1", "P1", "P2", None]),
        day=st.sampled_from(DAYS),
        eye=st.sampled_from(Eye),
        grade=grades,
    )
    def add_photograph(self, patient, day, eye, grade):
        self.files += 1
        data = f"simulated {self.files}".encode()
        self.apply_to_both(
            lambda world: add_analysed_photograph(world.owner, grade, patient, eye, day=day, data=data)
        )

    @rule(reader=readers, index=indices, opinion=opinions, other=opinions)
    def sign_for_a_second_reader(self, reader, index, opinion, other):
        self.sign(reader, index, opinion, other)

    @rule(index=indices, first=opinions, second=opinions, third=opinions, rounds=st.integers(1, 3))
    def sign_rounds(self, index, first, second, third, rounds):
        for reader, opinion in list(zip(READERS, (first, second, third), strict=True))[:rounds]:
            self.sign(reader, index, opinion, third if opinion is first else None)

    @rule(reader=readers, index=indices, opinion=opinions)
    def sign_or_correct(self, reader, index, opinion):
        self.sign(reader, index, opinion, None)

    def sign(self, reader, index, opinion, other):
        """With an `other` opinion, a second reading is asked for, and the twin's reader signs that one."""
        before = self.pick_visit(index)
        try:
            sign_visit(self.world.people[reader], before.id, **opinion, ask_second=bool(other))
        except RecordsError:
            assert self.pick_visit(index) == before
            review.open_case(self.twin.people[reader], before.id)
            return
        after = self.pick_visit(index)
        if after.readings == before.readings:  # an unchanged draft adds no reading
            self.synchronise_twin()
            return
        reading = after.readings[-1]
        assert after.readings[:-1] == before.readings and reading.reader not in before.barred_readers
        self.signed[reading.id] = reading, after.patient
        if reading.round is not ReadingRound.SECOND:
            self.unsettled -= {earlier.id for earlier in before.readings}
        self.unsettled.add(reading.id)

        hidden = after.is_blinded
        try:
            twin = sign_visit(
                self.twin.people[reader], before.id, **(other or opinion), ask_second=after.second_requested
            )
            hidden &= twin.is_blinded and len(twin.readings) == len(after.readings)
        except RecordsError:
            # An author's correction starts from their own blinded reading, which differs between the stores.
            assert other or any(
                each.id in self.blinded_reading_ids and each.reader == reading.reader
                for each in before.readings
            )
            hidden = False
        if hidden:
            self.blinded_reading_ids.add(reading.id)
        elif (
            other or after.second_requested or self.blinded_reading_ids & {each.id for each in after.readings}
        ):
            self.synchronise_twin()

    @rule(index=indices, patient=st.sampled_from([1, 2, None]), day=st.sampled_from(DAYS))
    def refile_photograph(self, index, patient, day):
        self.apply_to_both(
            lambda world: filing.move_photograph(world.owner, self.pick_photograph_id(index), patient, day)
        )
        self.synchronise_if_disclosed()

    @rule(index=indices, eye=st.sampled_from(Eye))
    def set_eye(self, index, eye):
        self.apply_to_both(lambda world: filing.set_eye(world.owner, self.pick_photograph_id(index), eye))

    @rule(index=indices, grade=grades, eye=st.sampled_from([*Eye, None]), other_disease=st.booleans())
    def reanalyse_photograph(self, index, grade, eye, other_disease):
        def step(world):
            with world.store.write() as db:
                results.add_result(
                    db,
                    self.pick_photograph_id(index),
                    create_analysis(grade, eye, "newer", other_disease=other_disease),
                )

        self.apply_to_both(step)

    @precondition(lambda self: self.blinded_reading_ids)
    @rule(reader=readers, index=indices)
    def cancel_second_reading(self, reader, index):
        with suppress(RecordsError):
            review.request_second_reading(
                self.world.people[reader], self.pick_visit(index).id, requested=False
            )
            self.synchronise_twin()

    def synchronise_if_disclosed(self):
        """A blinded visit that is merged with an urgent or already referred one is no longer blinded."""
        if any(visit.is_disclosed for visit in self.list_blinded_visits(self.world)):
            self.synchronise_twin()

    @invariant()
    def check_readings_stay_with_their_patient(self):
        found = {r.id: (r, visit.patient) for visit in self.world.load_visits() for r in visit.readings}
        assert found.keys() == self.signed.keys()
        for number, (reading, patient) in self.signed.items():
            assert found[number] == (reading, patient or found[number][1])
        self.signed = found

    @invariant()
    def check_worst_outcome_applies(self):
        rows = {
            row.visit_id: row
            for row in worklist.get_page(self.world.owner, WorklistQuery(WorklistView.ALL), limit=99).rows
        }
        for visit in self.world.load_visits():
            row = rows[visit.id]
            assert (row.review, row.blinded) == (visit.review, visit.is_blinded)
            for reading in visit.readings:
                if (
                    reading.id in self.unsettled
                    and reading.photograph_eyes.keys() & visit.photograph_eyes.keys()
                ):
                    assert visit.plan.outcome.rank >= reading.plan.outcome.rank
                    assert visit.plan.due <= reading.plan.due
                    assert not reading.note or (reading.signer, reading.note) in visit.notes
                    assert not (row.blinded and reading.plan.outcome.is_urgent)
            if not row.blinded and visit.plan:
                assert (row.outcome, row.due) == (visit.plan.outcome, visit.plan.due)
            if visit.signed:
                assert all(photo.read for photo in visit.photographs)
            elif not row.blinded and any(photo.verdict.disease_seen for photo in visit.unread_photographs):
                assert row.has_referral_outcome

    @precondition(lambda self: self.blinded_reading_ids)
    @invariant()
    def check_blinded_views_are_identical(self):
        assert self.world.dump_tables() == self.twin.dump_tables()
        blinded_snapshot = [
            (visit.id, visit.review, len(visit.readings)) for visit in self.list_blinded_visits(self.world)
        ]
        if (
            blinded_snapshot != self.blinded_snapshot
        ):  # this is slow, and can only tell more when the readings have changed or moved
            assert self.world.snapshot_views() == self.twin.snapshot_views()
        self.blinded_snapshot = blinded_snapshot


def test_reading_invariants_hold_in_random_sequences(tmp_path):
    with Store(tmp_path / "world") as store, Store(tmp_path / "twin") as twin:
        for each in (store, twin):
            event.listen(each.engine, "connect", lambda db, _: db.execute("PRAGMA synchronous = OFF"))
        roles = dict.fromkeys(READERS, Role.GRADER) | {"zed": Role.ADMINISTRATOR}
        people = {name: create_account_actor(store, name, role) for name, role in roles.items()}
        empty = shutil.copy(store.home / DATABASE_FILENAME, tmp_path)
        options = settings(
            max_examples=int(os.environ.get("REDLESION_TEST_EXAMPLES", "8")),
            stateful_step_count=20,
            phases=[Phase.generate],  # shrinking a failure takes many minutes
            suppress_health_check=list(HealthCheck),
        )
        run_state_machine_as_test(
            lambda: ClinicMachine(Replica(store, people), Replica(twin, people), empty), settings=options
        )
