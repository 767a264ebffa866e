"""Build the wheel, install it in a new environment outside the checkout, and use it there."""

import json
import os
import subprocess
import sys
import sysconfig
import tempfile
import venv
import zipfile
from pathlib import Path
from shutil import which

from playwright.sync_api import sync_playwright

from redlesion.imaging import simulate

ROOT = Path(__file__).resolve().parents[1]


def install_wheel(directory: Path) -> Path:
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", directory, ROOT], check=True)
    (wheel,) = directory.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        top_level_names = {name.split("/")[0] for name in archive.namelist() if ".dist-info/" not in name}
    assert top_level_names == {"redlesion"}, top_level_names

    venv.create(directory / "environment", with_pip=True)
    python = directory / "environment/bin/python"
    # The dependencies take gigabytes, so a .pth file reuses them. Python does not process the
    # .pth files in the directory that it adds, so the checkout is not importable.
    (packages,) = directory.glob("environment/lib/*/site-packages")
    subprocess.run([python, "-m", "pip", "install", "--no-deps", wheel], check=True)
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    module_path = subprocess.check_output(
        [python, "-c", "import redlesion; print(redlesion.__file__)"], cwd=directory
    )
    assert module_path.decode().startswith(str(directory)), module_path
    return python.with_name("redlesion")


def assert_page_opens(command: list[str | Path], directory: Path, text: str) -> None:
    """Follow the link that the server prints, as its user does."""
    environment = os.environ | {"REDLESION_HOME": str(directory / "home")}
    server = subprocess.Popen(
        [*command, "--port=0"], cwd=directory, env=environment, stdout=subprocess.PIPE, text=True
    )
    try:
        link = next((line.split()[3] for line in server.stdout if line.startswith("redlesion is at ")), None)
        assert link, "the server did not start"
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=which("chromium")).new_page()
            page.set_default_timeout(180_000)
            page.goto(link)
            page.get_by_text(text).first.wait_for()
    finally:
        server.terminate()
        server.wait()


os.environ.pop("PYTHONPATH", None)  # it could make the checkout importable
with tempfile.TemporaryDirectory() as name:
    directory = Path(name).resolve()
    redlesion = install_wheel(directory)
    (directory / "eye.jpg").write_bytes(simulate.simulate_grade(3).jpeg())
    result = json.loads(subprocess.check_output([redlesion, "screen", "--json", "eye.jpg"], cwd=directory))
    assert result["status"] == "graded" and result["lesions"], result
    assert_page_opens([redlesion, "serve"], directory, "Worklist")
    assert_page_opens([redlesion, "demo"], directory, "simulated")
    print("The wheel installs and works.")
