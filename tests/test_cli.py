import io
import re
import sys

import pytest

from redlesion.cli import main
from redlesion.paths import ROOT


def test_redirected_output_keeps_every_name_whatever_the_code_page(tmp_path, monkeypatch):
    for name in ("stdout", "stderr"):
        monkeypatch.setattr(sys, name, io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    (file := tmp_path / "Wałęsa 記録.jpg").touch()
    assert (main(["screen", str(file)]), main(["backup", f"{file}/"])) == (1, 2)
    for stream in (sys.stdout, sys.stderr):
        assert "Wałęsa 記録.jpg" in stream.buffer.getvalue().decode()


@pytest.mark.parametrize(("module", "target"), [("timm.layers", '".[train]"'), ("typst", ".")])
def test_missing_dependency_gives_the_install_command(module, target, monkeypatch, capsys):
    def import_missing_module(_):
        raise ModuleNotFoundError(name=module)

    monkeypatch.setattr("redlesion.commands.check.run", import_missing_module)
    assert main(["check"]) == 2
    assert capsys.readouterr().err.endswith(f"run: pip install {target}\n")


def test_version_is_the_latest_in_the_changelog(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    latest = re.findall(r"^## (.+)", (ROOT / "CHANGELOG.md").read_text(encoding="utf-8"), re.MULTILINE)[0]
    assert capsys.readouterr().out == f"redlesion {latest}\n"
