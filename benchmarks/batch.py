"""Time `redlesion import` against the bare engine, and take its peak memory at two sizes of batch.

    python -m benchmarks.batch [--sizes 100 1000] [--from DIRECTORY]

Both sides are whole processes on the same files, start-up included. Each file is made unique by a
few bytes after the picture's end.
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import cycle
from pathlib import Path

import psutil
from PIL import Image

from redlesion.domain.grades import Grade
from redlesion.imaging import simulate

ENGINE_ONLY_SCRIPT = """
import pathlib, sys, redlesion
engine = redlesion.Engine()
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    engine.analyse(path)
"""


def load_samples(directory: Path | None) -> list[bytes]:
    """Return up to 20 JPEG files from `directory`, or simulated photographs of 8 megapixels."""
    if directory:
        return [path.read_bytes() for path in sorted(directory.rglob("*.jpg"))[:20]]
    buffers = [io.BytesIO() for _ in Grade]
    for grade, buffer in zip(Grade, buffers, strict=True):
        Image.fromarray(simulate.simulate_grade(grade).pixels).resize((2848, 2848)).save(
            buffer, "JPEG", quality=90
        )
    return [buffer.getvalue() for buffer in buffers]


def measure_process(*arguments: str, home: Path) -> tuple[float, float]:
    """Return the wall time in seconds, and the peak RSS in MB of the process tree."""
    environment = os.environ | {"REDLESION_HOME": str(home), "REDLESION_DATABASE_URL": ""}
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, *arguments], env=environment, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children())))
        time.sleep(0.1)
    if process.returncode:
        sys.exit(f"{arguments} ended with status {process.returncode}")
    return time.perf_counter() - start, peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 1000])
    parser.add_argument(
        "--from", dest="directory", type=Path, help="real photographs; default: simulated ones"
    )
    arguments = parser.parse_args()
    images = load_samples(arguments.directory)
    print(
        "| photographs | bare engine | import | fraction of the engine's throughput | import's peak memory |"
    )
    print("| --- | --- | --- | --- | --- |")
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory() as scratch:
            directory, home = Path(scratch, "photographs"), Path(scratch, "home")
            directory.mkdir()
            for number, image in zip(range(size), cycle(images)):
                (directory / f"{number:05}.jpg").write_bytes(image + str(number).encode())
            engine_seconds, _ = measure_process("-c", ENGINE_ONLY_SCRIPT, str(directory), home=home)
            import_seconds, peak_mb = measure_process("-m", "redlesion", "import", str(directory), home=home)
        print(
            f"| {size:,} | {engine_seconds:.1f} s | {import_seconds:.1f} s "
            f"| {engine_seconds / import_seconds:.0%} | {peak_mb:,.0f} MB |",
            flush=True,
        )


if __name__ == "__main__":
    main()
