"""`redlesion check`, and fault reporting shared with other commands."""

import argparse
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from redlesion.commands import CommandError

if TYPE_CHECKING:
    from redlesion.storage.store import Store


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It exits with 0 if all is sound, and with 1 if anything is damaged or missing."


def run(arguments: argparse.Namespace) -> int:
    from tqdm import tqdm

    from redlesion.storage import integrity
    from redlesion.storage.errors import DamagedDatabaseError

    try:
        with open_existing_store() as store:
            if faults := integrity.check_store(store, partial(tqdm, unit="file", disable=None)):
                print(*faults, sep="\n")
                print("Import a lost photograph again to mend it. For a damaged database, restore a backup.")
                return 1
            if store.is_current() and _report_follow_up(store):
                return 1
            print(f"The database and its photographs ({len(store.list_digests()):,}) are sound.")
            return 0
    except DamagedDatabaseError:
        print("The database is too damaged to be opened. Keep the file, and restore a backup.")
        return 1


def _report_follow_up(store: "Store") -> bool:
    """Print the patients who await review and those who are on no list. Return whether any is on no list."""
    from redlesion.services.follow_up import checks

    with store.read() as db:
        alerts = checks.load_alerts(db)
    for alert in alerts:
        print(f"Review patient {alert.patient.full_code} on the Follow-up page. {alert.message}")
    if faults := list(checks.find_care_faults(store)):
        print(*faults, sep="\n")
        print("Save each such patient's status on their Follow-up tab, which lists them again.")
    return bool(faults)


@contextmanager
def open_existing_store() -> Iterator["Store"]:
    """Open the configured store without migrating it. Raise CommandError if it does not exist."""
    from redlesion.storage import migrate
    from redlesion.storage.database import DATABASE_FILENAME
    from redlesion.storage.store import Store, get_store_location

    home, url = get_store_location()
    not_found_error = CommandError(
        f"There are no records in {'that database' if url else home}. "
        "Are REDLESION_HOME and REDLESION_DATABASE_URL set as for the dashboard?"
    )
    if not url and not any(home.glob(DATABASE_FILENAME)) and not any(home.glob("photographs/*")):
        raise not_found_error
    with Store(home, url, as_found=True) as store:
        store.is_current()
        store.require_database()
        with store.read() as db:
            if not migrate.get_revision(db):
                raise not_found_error
        yield store


def report_faults(faults: Collection[str]) -> int:
    """Print `faults` to stderr, and return the exit status: 1 if there are any."""
    for fault in faults:
        print(f"redlesion: {fault}", file=sys.stderr)
    return 1 if faults else 0


def report_lost_originals(store: "Store") -> int:
    """Report the damaged originals that this process has encountered, and return the exit status."""
    from redlesion.storage import integrity

    return report_faults(integrity.describe_lost_originals(store, store.originals.damaged_digests))
