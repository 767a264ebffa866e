"""Audit events for backups and exports, which must work when the database is full or read-only.

An event that cannot be inserted is spooled to the user's state directory, and inserted later with its
original timestamp. Like every audit event, it contains ids only.
"""

import json
import logging
import uuid
import weakref
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import platformdirs
from sqlalchemy import Connection, select

from redlesion.storage import audit, originals, schema
from redlesion.storage.database import Database
from redlesion.storage.errors import StoreError

_log = logging.getLogger(__name__)
_warned: weakref.WeakSet[Database] = weakref.WeakSet()


def record_export(
    database: Database,
    who: str,
    purpose: str,
    subjects: Iterable[Mapping[str, int | None]],
    *,
    or_refuse: bool,
) -> None:
    """Record one export event for each of `subjects`, which map audit columns to ids.

    If the events can be neither inserted nor spooled, raise StoreError if `or_refuse`, else log a warning.
    """
    event = {
        "at": schema.get_utc_now().isoformat(),
        "who": who,
        "detail": purpose,
        "subjects": list(subjects),
    }
    try:
        with database.write() as db:
            _insert_event(db, event)
    except StoreError as error:
        try:
            _spool_event(database, event)
            status_message = "The audit entry is kept aside, and goes in once the database can take it."
        except OSError:
            if or_refuse:
                raise error from None
            status_message = "The audit entry could not be kept anywhere."
        if database not in _warned:
            _warned.add(database)
            _log.warning("%s %s", error, status_message)
    else:
        flush_events(database)


def flush_events(database: Database) -> None:
    """Move spooled events into the database, if it is writable."""
    with suppress(StoreError, OSError):
        with database.read() as db:
            if not any(_get_spool_directory(db).glob("*.json")):
                return
        with database.write() as db:
            inserted_paths = insert_spooled_events(db)
        for path in inserted_paths:
            path.unlink(missing_ok=True)


def insert_spooled_events(db: Connection) -> list[Path]:
    """Insert each spooled event that `db` lacks, and return the spool files."""
    paths = sorted(_get_spool_directory(db).glob("*.json"))
    for path in paths:
        with suppress(FileNotFoundError, json.JSONDecodeError):  # already flushed, or truncated
            event = json.loads(path.read_bytes())
            identity = {"at": datetime.fromisoformat(event["at"]), "who": event["who"]}
            if not db.scalar(select(schema.audit.c.id).filter_by(**identity).limit(1)):
                _insert_event(db, event)
    return paths


def _insert_event(db: Connection, event: Mapping[str, Any]) -> None:
    for ids in event["subjects"]:
        columns = {**ids, "at": datetime.fromisoformat(event["at"])}
        audit.record_event(db, event["who"], audit.Action.EXPORTED, event["detail"], **columns)


def _spool_event(database: Database, event: Mapping[str, Any]) -> None:
    with database.read() as db:
        directory = _get_spool_directory(db)
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    partial = directory / f"{schema.get_utc_now():%Y%m%d%H%M%S%f}-{uuid.uuid4().hex}"
    partial.write_text(json.dumps(event))
    partial.replace(partial.with_suffix(".json"))


def _get_spool_directory(db: Connection) -> Path:
    """Return the spool directory. It is keyed by the store's secret, so it survives moving the store."""
    secret = db.scalar(select(schema.preferences.c.value).filter_by(name="secret"))
    name = originals.compute_sha256(f"audit {secret}".encode())[:16]
    return platformdirs.user_state_path("redlesion", appauthor=False) / "audit" / name
