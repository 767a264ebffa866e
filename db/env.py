"""Alembic's environment. `Store` passes its connection; the `alembic` command takes `-x scratch=FILE`."""

from typing import Any, Literal

from alembic import context
from sqlalchemy import Connection, create_engine

from redlesion.storage.schema import UtcDateTime, metadata


def render_item(kind: str, item: Any, _: object) -> str | Literal[False]:
    """Render custom column types as plain ones, so that migrations import no application code."""
    return "sa.DateTime()" if kind == "type" and isinstance(item, UtcDateTime) else False


def run_migrations(connection: Connection) -> None:
    context.configure(connection, target_metadata=metadata, render_as_batch=True, render_item=render_item)
    context.run_migrations()


if store_connection := context.config.attributes.get("connection"):
    run_migrations(store_connection)
else:
    with create_engine(f"sqlite:///{context.get_x_argument(as_dictionary=True)['scratch']}").begin() as db:
        run_migrations(db)
