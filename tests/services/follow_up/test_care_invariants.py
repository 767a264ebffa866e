"""The invariants of care hold after every action, in seeded random sequences and in known faulty ones."""

import os
import shutil

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis.stateful import run_state_machine_as_test
from sqlalchemy import event

from redlesion.storage.database import DATABASE_FILENAME
from redlesion.storage.store import Store
from tests.services.follow_up.care_machine import FAULT_SEQUENCES, CareMachine, replay_sequence
from tests.services.follow_up.clinic_driver import ClinicDriver


@pytest.fixture(scope="module")
def create_machine(tmp_path_factory):
    """Return a factory of machines that each start from a copy of one initial database."""
    directory = tmp_path_factory.mktemp("care")
    with Store(directory / "home") as store:
        event.listen(store.engine, "connect", lambda db, _: db.execute("PRAGMA synchronous = OFF"))
        clinic = ClinicDriver(store)
        initial_database = shutil.copy(store.home / DATABASE_FILENAME, directory)

        def create():
            store.close()
            shutil.copy(initial_database, store.home / DATABASE_FILENAME)
            clinic.cache.clear()
            return CareMachine(clinic)

        yield create


@pytest.mark.parametrize("name", FAULT_SEQUENCES)
def test_invariants_hold_in_known_fault_sequences(create_machine, name):
    replay_sequence(create_machine(), *FAULT_SEQUENCES[name])


def test_invariants_hold_in_random_sequences(create_machine):
    options = settings(
        max_examples=int(os.environ.get("REDLESION_TEST_EXAMPLES", "8")),
        stateful_step_count=20,
        derandomize=True,
        phases=[Phase.generate],  # shrinking a failure takes minutes
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(create_machine, settings=options)
