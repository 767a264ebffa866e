"""Stop the tests' own PostgreSQL server for a while."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.stores import _start_postgres


@contextmanager
def stop_postgresql():
    folder = Path(_start_postgres())
    server = Path((folder / "data" / "postmaster.opts").read_text().split()[0])
    owner = folder.stat().st_uid

    def control(*arguments):
        command = [server.with_name("pg_ctl"), "-D", "data", "-w", "-l", "log", *arguments]
        subprocess.run(command, cwd=folder, user=owner, check=True, capture_output=True)

    control("stop", "-m", "fast")
    try:
        yield
    finally:
        control("restart")  # unlike `start`, it keeps the server's options
