"""`redlesion restore`."""

import argparse
from functools import partial
from pathlib import Path

from redlesion.commands.check import report_faults


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="FILE", help="what `redlesion backup` wrote")


def run(arguments: argparse.Namespace) -> int:
    from tqdm import tqdm

    from redlesion.services.access import get_operator_name
    from redlesion.storage.backup import restore_backup
    from redlesion.storage.store import get_store_location

    home, url = get_store_location()
    result = restore_backup(
        arguments.source, home, url, get_operator_name(), partial(tqdm, unit="file", disable=None)
    )
    print(f"Restored the records and their photographs ({result.photographs:,}) to {home}")
    return report_faults(result.faults)
