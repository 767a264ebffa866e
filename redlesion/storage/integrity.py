"""Check a store's database and original photographs, without modifying or migrating them."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence

from sqlalchemy import func, select

from redlesion.storage import database_check, job_queue, scratch, snapshots
from redlesion.storage.database_check import PAGE_SIZE
from redlesion.storage.errors import DamagedDatabaseError, DamagedOriginalError
from redlesion.storage.schema import photographs, sightings
from redlesion.storage.store import Store

ProgressWrapper = Callable[[Sequence[str]], Iterable[str]]
"""Wraps the list of digests to report progress, as `tqdm` does."""


def check_store(store: Store, progress: ProgressWrapper = iter) -> list[str]:
    """Return one sentence per fault of the database and the originals. Concurrent writes are allowed."""
    faults = check_database(store)
    try:
        damaged = [sha256 for sha256 in progress(store.list_digests()) if not is_intact(store, sha256)]
        return (
            faults
            + describe_lost_originals(store, damaged)
            + describe_orphaned_files(store)
            + _describe_failed_jobs(store)
            + _describe_pending_regrading(store)
        )
    except DamagedDatabaseError:
        return [*faults, "The photographs were not checked, since their list is damaged."]


def check_database(store: Store) -> list[str]:
    """Return the database's faults. The rows of an earlier format are checked in a migrated copy."""
    if store.is_current():
        return list(database_check.find_database_faults(store))
    if faults := list(database_check.find_structure_faults(store)):
        return faults
    with scratch.create_temporary_directory(store.home, store.home) as work_directory:
        snapshots.copy_database(store, work_directory)
        with Store(work_directory, as_found=True) as copy:
            try:
                copy.upgrade(snapshot=False)
            except database_check.DESERIALIZATION_ERRORS:
                return ["The database holds a damaged value, so this release cannot upgrade it."]
            return list(database_check.find_database_faults(copy))


def is_intact(store: Store, sha256: str) -> bool:
    try:
        store.originals.read(sha256)
    except DamagedOriginalError:
        return False
    return True


def describe_lost_originals(store: Store, digests: Collection[str]) -> list[str]:
    """Return a sentence for each photograph whose file is among `digests`."""
    ordered, rows = sorted(digests), []
    for start in range(0, len(ordered), PAGE_SIZE):
        with store.read() as db:
            rows += database_check.query_photographs(
                db, photographs.c.sha256.in_(ordered[start : start + PAGE_SIZE])
            )
    return [f"{database_check.describe_photograph(row)} is missing or damaged." for row in sorted(rows)]


def describe_orphaned_files(store: Store) -> list[str]:
    """Return a warning if the store's directory has files that no row references."""
    if orphan_count := len(store.originals.find_orphans(store.list_digests)):
        return [
            f"The database does not know {orphan_count:,} of the files in {store.originals.directory}. "
            "It may be an old copy, or another clinic's."
        ]
    return []


def _describe_failed_jobs(store: Store) -> list[str]:
    if not store.is_current():
        return []
    with store.read() as db:
        counts = Counter((job.kind, job.error) for job in job_queue.list_jobs(db) if job.error)
    return [
        f"{count:,} {kind} job(s) failed and will be retried. {error}"
        for (kind, error), count in counts.items()
    ]


def _describe_pending_regrading(store: Store) -> list[str]:
    if not store.is_current():
        return []
    with store.read() as db:
        count = db.scalar(select(func.count()).where(sightings.c.stale))
    message = (
        f"Unsigned photographs that await regrading with their camera's settings: {count:,}. "
        "`redlesion calibrate` or a running dashboard finishes that."
    )
    return [message] if count else []
