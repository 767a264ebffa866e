"""Locate the system programs that tests run."""

import os
import shutil

import pytest


def find_program(name):
    """Search the system directories first: pynetdicom installs scripts with the names of DCMTK's."""
    if not (path := shutil.which(name, path=os.pathsep.join(["/usr/bin", "/usr/sbin", "/usr/local/bin"]))):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {name}")
    return path
