"""Simulated patients, and their visits through a year."""

import heapq
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timedelta
from random import Random

from sqlalchemy import Connection

from redlesion.domain.analysis import Analysis
from redlesion.domain.care import PatientStatus
from redlesion.domain.patient import PatientDetails, Sex
from redlesion.domain.visits import Visit
from redlesion.domain.workflow import ReadingPolicy
from redlesion.services import patients, preferences
from redlesion.services.access import Actor
from redlesion.services.cameras import fitting
from redlesion.services.demo import eyes, staff
from redlesion.services.demo.samples import DemoPhotograph
from redlesion.services.follow_up import letters, printing, recall
from redlesion.services.reading import results, visits
from redlesion.storage import originals, schema
from redlesion.storage.accounts import Role
from redlesion.storage.store import Store

_PATIENT_COUNT = 270
_PERIOD_DAYS = 400  # a little over a year, so that the first patients have come back, or are overdue
_PRINTING_DELAY = timedelta(
    days=5
)  # from the end of a week until its letters are printed; all are read by then

_SCRIPTED_PATIENTS = (
    {365: "orange, mild", 180: "orange, moderate", 1: "orange, severe"},
    {4: "dark, proliferative"},
    {0: "dark, proliferative"},
    {1: "olive, cataract"},
    {3: "dark, moderate"},
    {0: "pale, healthy"},
    {0: "red, dim"},
    {40: "dark, proliferative"},
    {0: eyes.BORDERLINE},
    # Unread normal visits, for the fast lane.
    *({0: f"{pigment}, healthy"} for pigment in ("orange", "dark", "red", "olive")),
)
"""The first patients' visits: the scenario by the visit's age in days."""

_INITIAL_WEIGHTS = {
    "orange, healthy": 15,
    "pale, healthy": 14,
    "dark, healthy": 14,
    "red, healthy": 12,
    "olive, healthy": 10,
    "olive, dusty": 3,
    "orange, mild": 6,
    "pale, mild": 6,
    "red, dim": 2,
    "orange, moderate": 5,
    "dark, moderate": 5,
    "orange, severe": 3,
    "dark, proliferative": 1,
    "olive, cataract": 3,
}
"""The percentage of the other patients whose first visit has each scenario."""

_PROGRESSION = {
    "orange, healthy": "orange, mild",
    "orange, mild": "orange, moderate",
    "orange, moderate": "orange, severe",
    "pale, healthy": "pale, mild",
    "dark, moderate": "dark, proliferative",
    "red, healthy": "red, dim",
    "olive, cataract": "olive, healthy",
    "olive, dusty": "olive, healthy",
}


@dataclass(frozen=True, order=True)
class _Appointment:
    day: date
    patient_id: int
    scenario: str = field(compare=False)


class ProgrammeSimulator:
    """A seeded simulation: patients and reading errors do not depend on the model's outputs."""

    def __init__(self, store: Store) -> None:
        self._clerk = Actor(store, "Simulated clerk", "Simulated clerk", owns_files=True)
        self._random = Random(1)
        self._photograph_count = 0
        self._fitted_analyses: set[Analysis] = set()
        letters.set_stationery(
            self._clerk,
            clinic="Simulated Eye Screening Service",
            contact="1 Example Street, Simulated Town\nThis letter is simulated.",
            eye_clinic="Eye Clinic\nSimulated General Hospital",
        )

    def import_pairs(self, pairs: Sequence[Sequence[DemoPhotograph]]) -> None:
        """Register one patient for each pair, and sign the visits whose photographs are labelled."""
        with self._clerk.write(Role.ADMINISTRATOR) as db:
            for number, samples in enumerate(pairs, 1):
                labelled = all(sample.truth for sample in samples)
                day = date.today() - timedelta(self._random.randrange(3, 365) if labelled else 0)
                visit = self._insert_visit(db, self._register_patient(db, number), day, samples)
                self._simulate_follow_up(
                    db, staff.simulate_readings(db, visit, samples, [staff.LABELLER] * labelled, self._random)
                )

    def simulate_year(
        self, pool: Mapping[str, Sequence[DemoPhotograph]], report_progress: Callable[[float], None]
    ) -> None:
        today, random = date.today(), self._random
        preferences.set_reading_policy(self._clerk, ReadingPolicy(all_disease=True, hide_machine=True))
        with self._clerk.write(Role.ADMINISTRATOR) as db:
            ids = [self._register_patient(db, number) for number in range(1, _PATIENT_COUNT + 1)]
        queue = [
            _Appointment(today - timedelta(ago), patient_id, scenario)
            for patient_id, script in zip(ids, _SCRIPTED_PATIENTS, strict=False)
            for ago, scenario in script.items()
        ]
        random_patient_ids = ids[len(_SCRIPTED_PATIENTS) :]
        scenarios = random.choices(
            list(_INITIAL_WEIGHTS), list(_INITIAL_WEIGHTS.values()), k=len(random_patient_ids)
        )
        queue += map(
            _Appointment,
            (today - timedelta(random.randrange(_PERIOD_DAYS)) for _ in random_patient_ids),
            random_patient_ids,
            scenarios,
        )
        heapq.heapify(queue)

        for week in range(-(-_PERIOD_DAYS // 7), -1, -1):
            last_day = today - timedelta(weeks=week)
            appointments = []
            while queue and queue[0].day <= last_day:
                appointments.append(heapq.heappop(queue))
            next_dates = self._simulate_week(appointments, pool, last_day)
            with self._clerk.write(Role.ADMINISTRATOR) as db:
                for last, due in next_dates.items():
                    if last.patient_id in random_patient_ids and (
                        following := self._schedule_next_visit(db, last, due)
                    ):
                        heapq.heappush(queue, following)
            report_progress(max(1 - 7 * week / _PERIOD_DAYS, 0))
        # Set last, because the store's sample is not seeded. Until now the readers requested second readings.
        preferences.set_reading_policy(self._clerk, ReadingPolicy(True, staff.NORMAL_SAMPLE_FRACTION, True))

    def _simulate_week(
        self,
        appointments: Sequence[_Appointment],
        pool: Mapping[str, Sequence[DemoPhotograph]],
        last_day: date,
    ) -> dict[_Appointment, date]:
        """Photograph, read, print the letters and follow the referrals. Returns the dates to screen again."""
        with self._clerk.write(Role.ADMINISTRATOR) as db:
            week_visits = {each: self._simulate_visit(db, each, pool[each.scenario]) for each in appointments}
        printed_on = last_day + _PRINTING_DELAY
        if week_visits and printed_on < date.today():
            printing.print_letters(
                self._clerk, printed_at=datetime.combine(printed_on, time(15)).astimezone()
            )
        with self._clerk.write(Role.ADMINISTRATOR) as db:
            next_dates = {each: self._simulate_follow_up(db, visit) for each, visit in week_visits.items()}
        return {appointment: day for appointment, day in next_dates.items() if day}

    def _simulate_visit(
        self, db: Connection, appointment: _Appointment, samples: Sequence[DemoPhotograph]
    ) -> Visit:
        copies = [
            replace(sample, data=eyes.make_unique_copy(sample.data, self._photograph_count + index))
            for index, sample in enumerate(samples)
        ]
        visit = self._insert_visit(db, appointment.patient_id, appointment.day, copies)
        readers = [*self._random.sample(staff.READERS, 2), staff.ARBITER]
        return staff.simulate_readings(db, visit, samples, readers, self._random)

    def _simulate_follow_up(self, db: Connection, visit: Visit) -> date | None:
        """Return the patient's next screening date, if they have one."""
        if not (plan := visit.signed_plan) or not (visit.signed or plan.outcome.is_urgent):
            return None
        if plan.outcome.is_referral:
            return staff.simulate_referral(self._clerk, db, visit, self._random)
        staff.cancel_withdrawn_referrals(self._clerk, db, visit)
        return plan.due

    def _schedule_next_visit(self, db: Connection, last: _Appointment, due: date) -> _Appointment | None:
        """Most patients return near `due`; some never do, and some leave the programme."""
        draw, day = self._random.random(), due + timedelta(self._random.randrange(-14, 21))
        if draw < 0.06 and day < date.today():
            status = self._random.choice((PatientStatus.MOVED, PatientStatus.OPTED_OUT, PatientStatus.DEAD))
            recall.add_status(self._clerk, db, last.patient_id, status, day)
        if draw < 0.2:
            return None
        changed = self._random.random() < (0.8 if "cataract" in last.scenario else 0.25)
        return _Appointment(
            day, last.patient_id, _PROGRESSION.get(last.scenario, last.scenario) if changed else last.scenario
        )

    def _register_patient(self, db: Connection, number: int) -> int:
        details = PatientDetails(
            f"SIM-{number:03}",
            f"Simulated Patient {number}",
            date(1948, 1, 1) + timedelta(number * 4099 % 13000),
            sex=(Sex.MALE, Sex.FEMALE)[number % 2],
            address=f"{number} Example Road\nSimulated Town",
            doctor="Simulated Family Practice",
        )
        return patients.insert_patient(self._clerk, db, details).id

    def _insert_visit(
        self, db: Connection, patient_id: int, day: date, samples: Sequence[DemoPhotograph]
    ) -> Visit:
        """Insert a visit and its results directly, skipping the per-file fsync of a real import."""
        visit_id = visits.get_or_create_visit_id(db, patient_id, day)
        for sample in samples:
            path = self._clerk.store.originals.get_path(originals.compute_sha256(sample.data))
            path.parent.mkdir(mode=0o700, exist_ok=True)
            path.write_bytes(sample.data)
            row = {"visit_id": visit_id, "sha256": path.name, "file": sample.name, "stated_eye": sample.eye}
            statement = schema.photographs.insert().returning(schema.photographs.c.id)
            photograph_id = db.execute(statement, row | {"received_by": self._clerk.name}).scalar_one()
            analysis = sample.analysis
            if analysis not in self._fitted_analyses:  # repeated lesions would be learned as camera blemishes
                self._fitted_analyses.add(analysis)
                analysis = fitting.apply_camera(self._clerk.store, db, photograph_id, analysis)
            results.add_result(db, photograph_id, analysis)
            self._photograph_count += 1
        return visits.get_visit(db, visit_id)
