"""Stores written by earlier releases, from simulated photographs. Never regenerate these files.

store-0001.zip and store-0007.zip are backups. released-exports.zip holds what release 0.2.0 exported
from each. In store-0007.zip every password is `tests.stores.PASSWORD`, one camera has a threshold of
0.3, patient 014 was erased, and patient 015 has no visit. Its visits are:

    1, 2    patient 001, signed in two years            10      awaits a blinded second reading
    3       corrected to moderate; referral to send     11      disputed; referral to send
    4       second reading agrees; referral booked      12, 13  merged from two patient records
    5       third reading; seen, under hospital care    14      the patient has moved away
    6       new vessels, edited marks; referral sent    15      unsigned, with a draft
    7       corrected to none; referral to cancel       16      unassigned
    8, 9    referrals declined and not attended         18      queued for analysis

Letters were printed for visits 2, 4, 6 and 7.
"""

import zipfile
from pathlib import Path

from redlesion.storage.database import DATABASE_FILENAME

REVISIONS = ("0001", "0007")


def get_backup_path(revision):
    return Path(__file__).with_name(f"store-{revision}.zip")


def unpack_store(revision, home):
    """Create the store in `home` as the earlier release left it, without migrating it. Return `home`."""
    with zipfile.ZipFile(get_backup_path(revision)) as archive:
        archive.extract(DATABASE_FILENAME, home)
        for name in archive.namelist():
            if name.startswith("photographs/"):
                sha256 = name.removeprefix("photographs/")
                (directory := home / "photographs" / sha256[:2]).mkdir(parents=True, exist_ok=True)
                (directory / sha256).write_bytes(archive.read(name))
    return home


def read_released_export(revision, name):
    with zipfile.ZipFile(Path(__file__).with_name("released-exports.zip")) as archive:
        return archive.read(f"{revision}/{name}").decode("utf-8-sig")
