"""Set redlesion up in .venv, then open the dashboard, or run the tests.

python run.py [serve's options]    the dashboard
python run.py test [pytest's]      the tests
python run.py COMMAND ...          any other redlesion command
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install_dependencies(extras: str) -> None:
    """Install once, and again whenever the list of dependencies changes."""
    lists = b"".join((ROOT / name).read_bytes() for name in ("requirements.txt", "pyproject.toml"))
    stamp = ENVIRONMENT / f"installed{extras}-{hashlib.sha256(lists).hexdigest()[:12]}"
    if stamp.exists():
        return
    if not (ENVIRONMENT / "pyvenv.cfg").exists():
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    subprocess.run([PYTHON, "-m", "pip", "install", "--editable", f".{extras}"], cwd=ROOT, check=True)
    stamp.touch()


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("redlesion needs Python 3.11 or newer")
    if arguments[:1] == ["test"]:
        install_dependencies("[dev]")
        if not shutil.which("chromium"):
            subprocess.run([PYTHON, "-m", "playwright", "install", "chromium"], check=True)
        return subprocess.call([PYTHON, "-m", "pytest", *arguments[1:]], cwd=ROOT)
    install_dependencies("[train]" if arguments[:1] == ["train"] else "")
    if not arguments or arguments[0].startswith("-"):
        arguments = ["serve", *arguments]
    return subprocess.call([PYTHON, "-m", "redlesion", *arguments])


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except subprocess.CalledProcessError as error:
        sys.exit(f"Set-up failed with status {error.returncode}; the lines above say why.")
    except KeyboardInterrupt:
        sys.exit(130)
