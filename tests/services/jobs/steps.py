"""Helpers for the job queue's tests."""

import time

import pytest

from redlesion.domain.patient import PatientDetails
from redlesion.services.intake import batches, receiving


def upload_files(actor, *contents):
    return receiving.import_files(
        actor,
        [((f"{n}.jpg", data), receiving.Label(PatientDetails("P1"))) for n, data in enumerate(contents)],
    )


def get_entry_states(actor, batch_id):
    return [entry.state for entry in batches.iterate_entries(actor, batch_id)]


def wait_until(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("The condition was still false after 60 seconds")
