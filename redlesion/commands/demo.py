"""`redlesion demo`. The clinic's own records are never opened."""

import argparse
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from redlesion.commands import CommandError, serve

if TYPE_CHECKING:
    from redlesion.services.demo import Folder

_HOST = "127.0.0.1"


def configure(parser: argparse.ArgumentParser) -> None:
    serve.add_port_argument(parser)
    parser.add_argument(
        "--from",
        dest="source",
        type=Path,
        metavar="DIR",
        help="use 40 real photographs from this folder, and their grades if it is a labelled folder",
    )


def run(arguments: argparse.Namespace) -> int:
    from tqdm import tqdm

    from redlesion.storage.errors import RecordsError
    from redlesion.web.server import site

    serve.require_free_port(_HOST, arguments.port)
    with closing(site.Site(None)) as demo:
        try:
            source = arguments.source and _read_source_directory(arguments.source)
            with tqdm(total=100, desc="Preparing the demo", bar_format="{l_bar}{bar}|", disable=None) as bar:
                demo.build_demo(source, lambda fraction, _: bar.update(round(100 * fraction) - bar.n))
        except (ValueError, RecordsError) as error:
            raise CommandError(str(error)) from error
        site.set_site(demo)
        return serve.start_server(_HOST, arguments.port)


def _read_source_directory(path: Path) -> "Folder":
    from redlesion.evaluation.labels import read_labels
    from redlesion.services.demo import Folder

    return Folder(path, {file: row.grade for file, row in read_labels(path).items() if row.grade is not None})
