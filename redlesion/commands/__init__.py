"""One module per command, each with `configure(parser)` and `run(arguments) -> exit status`.

Expensive imports go inside `run`, to keep `--help` fast.
"""

import argparse
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager


class CommandError(Exception):
    """Shown to the user as one line, without a traceback. The exit status is 2."""


def add_device_argument(parser: argparse.ArgumentParser) -> None:
    """Add `--device`, which sets REDLESION_DEVICE so that child processes inherit it."""
    parser.add_argument(
        "--device",
        choices=("cpu", "cuda"),
        action=_SetDevice,
        help="where the networks run (default: REDLESION_DEVICE, or CUDA if it works)",
    )


@contextmanager
def log_to_stderr(log_format: str) -> Iterator[None]:
    """Show the package's log from the INFO level up, until the block ends."""
    logger, handler = logging.getLogger("redlesion"), logging.StreamHandler()
    previous_level = logger.level
    handler.setFormatter(logging.Formatter(log_format))
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)


class _SetDevice(argparse.Action):
    def __call__(self, parser: object, namespace: object, value: object, option: object = None) -> None:
        os.environ["REDLESION_DEVICE"] = str(value)
