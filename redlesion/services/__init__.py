"""The use cases: intake, background jobs, reading, follow-up and statistics.

A public function takes an `access.Actor` first and checks that actor's role against the database.
It returns immutable values, and raises `RecordsError` to refuse a request.
"""

from sqlalchemy import Connection

from redlesion.storage import changes


def _refresh_derived_tables(db: Connection, changed: changes.Changes) -> None:
    from redlesion.services import derived  # deferred: it imports this package's subpackages

    derived.refresh_derived_tables(db, changed)


changes.register_handler(_refresh_derived_tables)
