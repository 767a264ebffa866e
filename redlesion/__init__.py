"""Diabetic-retinopathy screening: `redlesion.Engine().analyse(path_or_bytes)`."""

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from redlesion.engine import Engine

__all__ = ["Engine", "__version__"]
__version__ = "0.3.0"

# ONNX Runtime reports its use to its maker unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def __getattr__(name: str) -> Any:
    # The engine's libraries take time to import, which `redlesion --help` should not pay.
    if name == "Engine":
        from redlesion.engine import Engine

        return Engine
    raise AttributeError(f"module 'redlesion' has no attribute {name!r}")
