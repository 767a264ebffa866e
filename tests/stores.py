"""Fixtures and helpers for stores on SQLite and on a temporary PostgreSQL server."""

import atexit
import itertools
import os
import shutil
import subprocess
import tempfile
import uuid
from dataclasses import replace
from datetime import date
from functools import cache
from pathlib import Path

import pytest
from sqlalchemy import func, select

from redlesion.domain.grades import Eye, Grade
from redlesion.domain.patient import PatientDetails
from redlesion.services import access, administration
from redlesion.services.intake import batches, receiving
from redlesion.services.jobs import jobs
from redlesion.services.reading import decisions, review, summaries, visits
from redlesion.storage import originals, schema
from redlesion.storage.store import Store
from tests.filler import create_analysis

DAY = date(2025, 1, 31)
PASSWORD = "correct horse battery"
_serial = itertools.count()


@cache
def _start_postgres():
    """Start the server once, and return the directory of its Unix socket. It opens no TCP port."""
    initdb = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=shutil.which("initdb"))
    if initdb is None or os.name != "posix":
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs PostgreSQL's initdb")
    directory = tempfile.mkdtemp()
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    if user:
        shutil.chown(directory, user)

    def run_program(program, *arguments):
        command = [Path(initdb).with_name(program), "-D", "data", *arguments]
        subprocess.run(command, cwd=directory, user=user, check=True, stdout=subprocess.DEVNULL)

    atexit.register(shutil.rmtree, directory)
    run_program("initdb", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
    run_program("pg_ctl", "start", "-w", "-l", "log", "-o", f"-h '' -p 5432 -k {directory} -c fsync=off")
    atexit.register(run_program, "pg_ctl", "stop", "-m", "immediate")
    return directory


def create_database():
    """Return the URL of an empty schema, which is much faster to create than a database."""
    import psycopg

    address, name = (
        f"postgresql://test@/postgres?host={_start_postgres()}&port=5432",
        f"test_{uuid.uuid4().hex}",
    )
    with psycopg.connect(address, autocommit=True) as server:
        server.execute(f"CREATE SCHEMA {name}")
    return f"{address}&options=-csearch_path%3D{name}"


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request):
    return create_database() if request.param == "postgresql" else None


@pytest.fixture
def store(tmp_path, url):
    with Store(tmp_path / "home", url) as opened_store:
        yield opened_store


@pytest.fixture
def admin(store):
    return access.create_operator_actor(store, "Admin")


def create_account_actor(store, name, role):
    """Return a signed-in actor, without the cost of hashing a password."""
    operator, email = access.create_operator_actor(store), f"{name}@example.org"
    if not access.has_accounts(store):
        administration.add_user(operator, "boss@example.org", type(role).ADMINISTRATOR, None)
    administration.add_user(operator, email, role, None, full_name=name.title())
    return access.sign_in_oidc(store, {"iss": "test", "sub": name, "email": email, "email_verified": True})


def upload_photograph(actor, patient="P1", eye=Eye.LEFT, day=DAY, data=None, name="photo.jpg"):
    """Upload one file, with unique bytes unless `data` is given, and return its batch entry."""
    data = data or f"simulated {os.getpid()} {next(_serial)}".encode()
    label = receiving.Label(PatientDetails(patient) if isinstance(patient, str) else patient, day, eye)
    (entry,) = batches.iterate_entries(actor, receiving.import_files(actor, [((name, data), label)]))
    return entry


def add_analysed_photograph(actor, grade=Grade.NONE, patient="P1", eye=Eye.LEFT, *, analysis=None, **options):
    """Upload one file and give it a known result. Returns its visit."""
    entry = upload_photograph(actor, patient, eye, **options)
    jobs.finish_job(
        actor.store, jobs.AnalysisJob(entry.photograph_id, ""), analysis or create_analysis(grade, eye)
    )
    return get_photograph_visit(actor, entry.photograph_id)


def add_analysed_visit(actor, right, left, patient="P1", **options):
    add_analysed_photograph(actor, right, patient, Eye.RIGHT, **options)
    return add_analysed_photograph(actor, left, patient, Eye.LEFT, **options)


def sign_visit(
    actor, visit_id, grade=..., *, outcome=None, due=None, note=None, disease=None, ask_second=False
):
    """Open a case and sign it, with any given `grade` and `disease` for every eye. Returns the visit."""
    case = review.open_case(actor, visit_id)
    visit, draft = case.visit, case.initial_draft
    for eye in dict.fromkeys(visit.photograph_eyes.values()) if grade is not ... else ():
        draft = decisions.choose_grade(visit, draft, eye, grade).with_eye(eye, reason="As I see it")
    for eye in dict.fromkeys(visit.photograph_eyes.values()) if disease else ():
        draft = draft.with_eye(eye, disease_note=disease, reason="As I see it")
    if outcome or due:
        draft = decisions.choose_plan(visit, draft, outcome, due, "My judgement")
    draft = replace(draft, note=draft.note if note is None else note, ask_second=ask_second)
    draft = decisions.reject_contradicted_marks(visit, draft)
    decision = decisions.evaluate_draft(visit, draft)
    for eye in decision.unconfirmed_eyes:
        draft = draft.with_eye(eye, proliferative_confirmed=True)
    if decision.plan_needs_reason:
        draft = decisions.choose_plan_reason(visit, draft, "My judgement")
    return review.sign_visit(actor, visit, draft)


def get_photograph_visit(actor, photograph_id):
    with actor.store.read() as db:
        return visits.get_visit_and_photograph(db, photograph_id)[0]


def count_rows(store, table):
    with store.read() as db:
        return db.scalar(select(func.count()).select_from(table))


def assert_store_consistent(store):
    """Assert that the stored files match the rows, and that every visit's summary is up to date."""
    with store.read() as db:
        digests = set(db.scalars(select(schema.photographs.c.sha256)))
        rows = db.execute(select(schema.visits)).mappings().all()
        loaded_visits = visits.load_visits(db, [row["id"] for row in rows])
        queued = set(db.scalars(select(schema.jobs.c.photograph_id)))
        assert not store.is_sqlite or db.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"
    files = [path for path in (store.home / "photographs").rglob("*") if path.is_file()]
    assert (
        {path.name for path in files}
        == {originals.compute_sha256(path.read_bytes()) for path in files}
        == digests
    )
    assert store.originals.list_pending() == []
    for row, visit in zip(rows, loaded_visits, strict=True):
        assert summaries.build_summary(visit).items() <= dict(row).items()
        assert all(photo.result or photo.failure or photo.id in queued for photo in visit.photographs)
