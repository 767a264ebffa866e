"""Results of earlier formats keep their grades, reasons and mark statuses in the current record form."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from sqlalchemy import select

from redlesion.domain.analysis import Analysis
from redlesion.domain.lesions import Candidates
from redlesion.storage import schema
from redlesion.storage.database import DATABASE_FILENAME
from redlesion.storage.store import Store
from tests.storage.formats import REVISIONS, unpack_store


def compute_released_counted_mask(record, lesions):
    """The released rule: all marks count in a referable eye, and microaneurysms in a mild one."""
    assessment = record["assessment"]
    if (assessment["grade"] or 0) >= 2 or assessment["macular_risk"] == 2:
        return np.ones(len(lesions), bool)
    return ~lesions.beyond_mild & (assessment["grade"] == 1)


@pytest.mark.parametrize("revision", REVISIONS)
def test_results_keep_their_verdicts_and_mark_statuses(tmp_path, revision):
    home = unpack_store(revision, tmp_path / "home")
    with closing(sqlite3.connect(home / DATABASE_FILENAME)) as db:
        old_records = {
            key: json.loads(record) for key, record in db.execute("SELECT id, record FROM results")
        }
    with Store(home) as store, store.read() as db:
        rows = [row for row in db.execute(select(schema.results)) if row.record["scene"]]

    counted_total = 0
    for row in rows:
        old, lesions = old_records[row.id], Candidates.from_bytes(row.lesions)
        analysis = Analysis.from_record(row.record, lesions, lesions)
        new = json.loads(json.dumps(analysis.to_record()))
        assert new["assessment"] == row.record["assessment"]
        assert old["assessment"].pop("refer", analysis.refer) == analysis.refer  # stored by format 0001
        assert old["assessment"].items() <= new["assessment"].items()
        assert all(
            old["scene"][key] == new["scene"][key] for key in ("field_diameter", "disc", "fovea", "eye")
        )
        assert analysis.scene.camera.threshold == old["scene"].get("threshold")
        assert list(analysis.counted) == list(lesions[compute_released_counted_mask(old, lesions)])
        counted_total += len(analysis.counted)
    assert counted_total > 0


def test_marks_that_a_reader_made_are_flagged_as_confirmed(tmp_path):
    with Store(unpack_store("0007", tmp_path / "home")) as store, store.read() as db:
        archives = db.scalars(select(schema.read_photographs.c.lesions)).all()
        drafts = db.scalars(select(schema.drafts.c.content)).all()
    marks = [mark for archive in archives for mark in Candidates.from_bytes(archive)]
    assert {(mark.confirmed, mark.score == 1) for mark in marks} == {(True, True), (False, False)}
    assert all(mark["confirmed"] for draft in drafts for edits in draft["edits"] for mark in edits["added"])
