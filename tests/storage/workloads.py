"""Workloads for the child processes of test_durability.py."""

import itertools

from redlesion.domain.grades import Grade
from redlesion.services import access, patients
from redlesion.services.reading import review, worklist
from redlesion.storage.store import Store
from tests.stores import add_analysed_photograph


def work_until_killed(home, url, name, pipe):
    """Send each step to `pipe` after its transaction has committed."""
    actor = access.create_operator_actor(Store(home, url))
    for number in itertools.count():
        data = f"{name} {number}".encode() * 20_000
        visit = add_analysed_photograph(actor, Grade.MILD, f"P{name}-{number + 1}", data=data)
        pipe.send(("stored", visit.id))
        review.sign_visit(actor, visit)
        pipe.send(("signed", visit.id))
        if number % 2 == name % 2:
            pipe.send(("erasing", visit.id))
            patients.erase_patient(actor, visit.patient.id)
            pipe.send(("erased", visit.id))


def sign_cases(store, name, cases=4):
    actor = access.create_operator_actor(store, name)
    for number in range(cases):
        visit = add_analysed_photograph(actor, Grade.MILD, f"P{name}-{number + 1}")
        worklist.get_page(actor, worklist.WorklistQuery())
        review.sign_visit(actor, review.open_case(actor, visit.id).visit)


def open_store_and_sign_cases(home, url, name):
    with Store(home, url) as store:
        sign_cases(store, name)
