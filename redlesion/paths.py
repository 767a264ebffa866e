"""Locations of the bundled files: beside the package in a checkout, inside it in a wheel."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent

ROOT = _PACKAGE if (_PACKAGE / "app.py").exists() else _PACKAGE.parent
"""The directory that contains app.py, pages/, db/ and models/."""

MODELS = Path(os.environ.get("REDLESION_MODELS") or ROOT / "models")
"""The active model directory: the shipped weights, or a directory that `redlesion train` wrote."""

ASSETS = _PACKAGE / "web" / "assets"
"""The dashboard's HTML, CSS and JavaScript."""
