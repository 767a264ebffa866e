"""The `redlesion` command."""

import argparse
import importlib
import io
import sys
from collections.abc import Sequence

from redlesion import __version__
from redlesion.commands import CommandError
from redlesion.storage.errors import RecordsError

COMMANDS = {
    "serve": ("serve", "open the dashboard"),
    "demo": ("demo", "open the dashboard on throwaway, simulated patients"),
    "screen": ("screen", "analyse photographs and store nothing"),
    "import": ("import_", "store and analyse photographs"),
    "receive": ("receive", "store and analyse what cameras send over the network"),
    "export": ("export", "write reports and results"),
    "users": ("users", "manage accounts"),
    "check": ("check", "verify the database and every stored photograph"),
    "backup": ("backup", "copy the records and photographs to one file"),
    "restore": ("restore", "rebuild the records from a backup"),
    "calibrate": ("calibrate", "propose a referral threshold for each camera"),
    "evaluate": ("evaluate", "measure accuracy on labelled photographs"),
    "train": ("train", "rebuild the models"),
    "benchmark": ("benchmark", "time an analysis beside the open peer's network"),
}

_EXTRAS = {
    "psycopg": "postgres",
    **dict.fromkeys(("dask", "distributed"), "dask"),
    **dict.fromkeys(("onnx", "onnxscript", "timm"), "train"),
    "segmentation_models_pytorch": "dev",
}
"""The extra that provides each optional package."""


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Redirected output defaults to the locale's code page, which cannot encode all names.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    parser = argparse.ArgumentParser(prog="redlesion", description="Diabetic-retinopathy screening.")
    parser.add_argument("--version", action="version", version=f"redlesion {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, (module_name, summary) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        if name in argv[:1]:
            module = importlib.import_module(f"redlesion.commands.{module_name}")
            module.configure(command)
            command.set_defaults(run=module.run)
    arguments = parser.parse_args(argv)
    try:
        return arguments.run(arguments)
    except BrokenPipeError:  # the consumer closed the pipe, as `head` does
        return 1
    except (CommandError, RecordsError, OSError) as error:
        print(f"redlesion: {error}", file=sys.stderr)
        return 2
    except ModuleNotFoundError as error:
        print(f"redlesion: {_describe_missing_module(error)}", file=sys.stderr)
        return 2
    except MemoryError:
        print("redlesion: This computer has run out of memory.", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _describe_missing_module(error: ModuleNotFoundError) -> str:
    package = (error.name or str(error)).partition(".")[0]
    target = f'".[{_EXTRAS[package]}]"' if package in _EXTRAS else "."
    return (
        f"This needs {package}, which is not installed. In redlesion's directory, run: pip install {target}"
    )
