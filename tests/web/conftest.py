import shutil
from datetime import date, timedelta

import pytest

from redlesion.domain.grades import Eye
from redlesion.domain.patient import PatientDetails
from redlesion.imaging import simulate
from redlesion.services import access
from redlesion.services.intake import batches, receiving
from redlesion.services.intake.labels import Label
from redlesion.services.jobs.worker import Worker
from redlesion.storage.store import Store
from tests.web import driver

MARKUP = "*Zoë* ![x](/leak) <img src=/leak> :red[x] :smile: www.example.test $x$ `y` -> -- a@example.test"

VISITS = {  # name: patient, days ago, and the disease painted on each eye
    "both eyes": (PatientDetails("001", "Simulated Anna"), 3, {Eye.RIGHT: 3, Eye.LEFT: 2}),
    "markup": (PatientDetails("002", MARKUP, date(1960, 2, 1)), 2, {Eye.RIGHT: 2}),
    "earlier": (PatientDetails("003", "Simulated Carl"), 400, {Eye.LEFT: 2}),
    "later": (
        PatientDetails("003", "Simulated Carl"),
        1,
        {Eye.LEFT: 2},
    ),  # a different simulated eye, so alignment fails
    "unassigned": (None, 0, {Eye.RIGHT: 2}),
}


@pytest.fixture(scope="session")
def analysed(tmp_path_factory):
    """A store of simulated visits that the real engine has analysed, and their ids by name."""
    home, visit_ids = tmp_path_factory.mktemp("analysed"), {}
    with Store(home) as store, Worker(store) as worker:
        actor = access.create_operator_actor(store)
        for seed, (name, (patient, ago, eyes)) in enumerate(VISITS.items()):
            day = date.today() - timedelta(ago)
            files = [
                (
                    (f"{name} {eye}.jpg", simulate.simulate_grade(grade, seed, eye=eye).jpeg()),
                    Label(patient, day, eye),
                )
                for eye, grade in eyes.items()
            ]
            visit_ids[name] = next(
                batches.iterate_entries(actor, receiving.import_files(actor, files))
            ).visit_id
        worker.drain_queue()
    return home, visit_ids


@pytest.fixture(scope="module")
def visits(analysed):
    return analysed[1]


@pytest.fixture(scope="module")
def home(analysed, tmp_path_factory):
    """A module's own copy."""
    return shutil.copytree(analysed[0], tmp_path_factory.mktemp("home") / "records")


@pytest.fixture(scope="module")
def server(home):
    with driver.Server(home) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    with driver.launch_chromium() as chromium:
        yield chromium


@pytest.fixture
def new_page(browser):
    """Opens pages, and fails the test if one had a script error or asked another machine for anything."""
    pages, errors = [], []

    def check_request(request):
        if request.url.endswith("/leak") or (
            not request.url.startswith(("blob:", "data:")) and "//127.0.0.1:" not in request.url
        ):
            errors.append(request.url)

    def open_page(**options):
        pages.append(page := driver.create_page(browser, **options))
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
        page.on("request", check_request)
        return page

    yield open_page
    for page in pages:
        page.context.close()
    assert not errors


@pytest.fixture
def page(new_page):
    return new_page()
