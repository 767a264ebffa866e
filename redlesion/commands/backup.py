"""`redlesion backup`."""

import argparse
import os
from datetime import datetime
from functools import partial
from pathlib import Path

from redlesion.commands import CommandError
from redlesion.commands.check import open_existing_store, report_faults


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="PATH", help="a new .zip file, or a folder to put a dated one in")


def run(arguments: argparse.Namespace) -> int:
    from tqdm import tqdm

    from redlesion.services.access import get_operator_name
    from redlesion.storage.backup import create_backup

    target = Path(arguments.target)
    # Do not mistake the mount point of an absent drive for a file name.
    if target.is_dir() or not target.suffix or arguments.target.endswith(("/", os.sep)):
        target /= f"redlesion-{datetime.now():%Y-%m-%d-%H%M%S}.zip"
    if not target.parent.is_dir():
        raise CommandError(f"There is no folder {target.parent}. Name one that exists, or a new .zip file.")
    with open_existing_store() as store:
        result = create_backup(store, target, get_operator_name(), partial(tqdm, unit="file", disable=None))
    print(f"Backed up the records and their photographs ({result.photographs:,}) to {target}")
    return report_faults(result.faults)
