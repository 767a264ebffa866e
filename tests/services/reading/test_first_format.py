"""readings-0001.zip holds a database that the first release wrote, and what that release showed of it.

Its 150 simulated visits were signed, corrected, retaken and read again at random by three readers, in
a clinic with recall intervals of its own.
"""

import json
import zipfile
from pathlib import Path

import pytest
from alembic import command
from sqlalchemy import MetaData, create_engine, func, select

from redlesion.domain.grades import Eye
from redlesion.domain.outcomes import Outcome, OutcomeRule, Situation
from redlesion.domain.workflow import ReadingRound, ReviewStatus
from redlesion.services import access, preferences
from redlesion.services.reading import summaries, visits
from redlesion.storage import migrate, schema
from redlesion.storage.store import DATABASE_FILENAME, Store
from tests.stores import create_database, sign_visit


def copy_to_postgresql(file):
    """Still in the first format, so that the conversion runs there."""
    url = create_database()
    engines = create_engine(f"sqlite:///{file}"), create_engine(url.replace("://", "+psycopg://", 1))
    with engines[0].connect() as source, engines[1].begin() as target:
        command.upgrade(migrate.create_config(target), "0001")
        old, new = MetaData(), MetaData()
        old.reflect(source)
        new.reflect(target)
        target.execute(new.tables["preferences"].delete())
        for table in new.sorted_tables:
            rows = source.execute(select(old.tables[table.name])).mappings().all()
            if rows and table.name != "alembic_version":
                target.execute(table.insert(), list(map(dict, rows)))
                if "id" in table.c:
                    target.execute(select(func.setval(func.pg_get_serial_sequence(table.name, "id"), 10_000)))
    for engine in engines:
        engine.dispose()
    file.unlink()
    return url


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def upgraded(request, tmp_path_factory):
    home = tmp_path_factory.mktemp("first")
    with zipfile.ZipFile(Path(__file__).with_name("readings-0001.zip")) as archive:
        archive.extract(DATABASE_FILENAME, home)
        shown = json.loads(archive.read("shown.json"))
    (home / "photographs").mkdir()
    with Store(
        home, copy_to_postgresql(home / DATABASE_FILENAME) if request.param == "postgresql" else None
    ) as store:
        with store.read() as db:
            found = visits.load_visits(db, [each["visit"] for each in shown])
            rows = db.execute(select(schema.visits).order_by(schema.visits.c.id)).mappings().all()
        yield store, list(zip(found, shown, rows, strict=True))


def test_migration_preserves_grades_notes_and_review_status(upgraded):
    _, cases = upgraded
    assert {visit.review for visit, *_ in cases} == set(ReviewStatus) - {ReviewStatus.WITHDRAWN}
    for visit, shown, row in cases:
        assert summaries.build_summary(visit).items() <= dict(row).items()
        assert all(text in repr(visit.readings) for text in shown["texts"])
        assert [visit.get_grade(eye) for eye in (Eye.RIGHT, Eye.LEFT)] == shown["grades"]
        assert [photo.verdict and photo.verdict.grade for photo in visit.photographs] == shown["photographs"]
        assert visit.verdict.disease_seen == shown["disease_seen"]
        # A retake used to put off a second or third reading until it had been signed by itself.
        assert visit.review == shown["review"] or (
            visit.unread_photographs and shown["review"] == ReviewStatus.UNSIGNED
        )


def test_migration_preserves_signed_outcome_and_date(upgraded):
    for visit, shown, _ in upgraded[1]:
        if visit.signed:
            assert visit.plan.outcome.is_referral == shown["refer"]
            two_agree = (
                visit.current_readings[-1].round is ReadingRound.SECOND
            )  # the earlier of their dates now stands
            assert str(visit.plan.due) == shown["recall"] or (
                two_agree and str(visit.plan.due) < shown["recall"]
            )


def test_migration_converts_recall_intervals_to_outcome_table(upgraded):
    store, cases = upgraded
    actor = access.create_operator_actor(store, "Newcomer")
    assert preferences.get_outcome_table(actor).rules[Situation.NONE] == OutcomeRule(
        Outcome.ROUTINE_RECALL, 24
    )
    for visit, *_ in cases[:20]:
        if visit.signed:
            assert sign_visit(actor, visit.id).verdict.grade == visit.verdict.grade
