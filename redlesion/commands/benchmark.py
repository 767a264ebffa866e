"""`redlesion benchmark`: time a whole analysis beside the open peer's network, and check a GPU."""

import argparse
from pathlib import Path

from redlesion.commands import CommandError, add_device_argument


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="*", type=Path, metavar="PATH", help="default: a simulated 12-megapixel JPEG"
    )
    parser.add_argument("--rounds", type=int, default=5, metavar="N", help="each figure is the median of N")
    add_device_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    from redlesion.evaluation.benchmark import run_benchmark, simulate_large_jpeg

    photographs = [path.read_bytes() for path in arguments.paths] or [simulate_large_jpeg()]
    try:
        for line in run_benchmark(photographs, max(1, arguments.rounds), arguments.device):
            print(line, flush=True)
    except ValueError as error:
        raise CommandError(error) from error
    return 0
