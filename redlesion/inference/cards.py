"""Model cards. `NAME.json` describes `NAME.safetensors`, which holds plain arrays.

A network also has `NAME.onnx`, its int8 export for CPUs.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from redlesion.inference.errors import ModelError
from redlesion.paths import MODELS

CORE_MODELS = ("detector", "scorer", "image", "landmarks", "forest")
"""The models that contribute to a stored result."""

PIPELINE_VERSION = 5
"""Part of the model name. Increment it when a code change alters results; `tests/test_golden.py` checks."""

_REMEDY = "install redlesion again or, if this directory is your own, make it again with `redlesion train`"


@dataclass(frozen=True)
class Card:
    """`contract` holds the weights' assumptions: the names and order of inputs, and preprocessing."""

    name: str
    summary: str
    data: list[str]
    recipe: list[str]
    operating_point: dict[str, Any] = field(default_factory=dict)
    figures: dict[str, str] = field(default_factory=dict)
    limits: list[str] = field(default_factory=list)
    contract: dict[str, Any] = field(default_factory=dict)
    sha256: str = ""
    onnx_sha256: str = ""

    @classmethod
    def read(cls, name: str, directory: Path = MODELS, contract: Mapping[str, Any] | None = None) -> "Card":
        """Read the card `name`. Raises `ModelError` if it is unreadable or does not match `contract`."""
        path = directory / f"{name}.json"
        try:
            card = cls(**json.loads(path.read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise ModelError(f"the model card {path} is missing or damaged; {_REMEDY}") from error
        if differing := [key for key, value in (contract or {}).items() if card.contract.get(key) != value]:
            raise ModelError(
                f"{path} was made for another version of redlesion: it does not have the same "
                f"{' and '.join(differing)}; {_REMEDY}"
            )
        return card

    def write(self, directory: Path) -> None:
        text = json.dumps(asdict(self), indent=2, ensure_ascii=False)
        (directory / f"{self.name}.json").write_text(text + "\n", "utf-8")

    def load_weights(self, directory: Path = MODELS) -> dict[str, np.ndarray]:
        arrays = safetensors.numpy.load(_read_verified(directory / f"{self.name}.safetensors", self.sha256))
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise ModelError(f"the {self.name} in {directory} has non-finite weights; {_REMEDY}")
        return arrays

    def load_graph(self, directory: Path = MODELS) -> bytes:
        return _read_verified(directory / f"{self.name}.onnx", self.onnx_sha256)


def save_model(
    card: Card, weights: Mapping[str, np.ndarray], directory: Path, graph: bytes | None = None
) -> None:
    """Write the weights and the int8 graph, where there are any, and the card with their checksums."""
    directory.mkdir(parents=True, exist_ok=True)

    def write_file(suffix: str, data: bytes) -> str:
        (directory / f"{card.name}.{suffix}").write_bytes(data)
        return _compute_sha256(data)

    arrays = {name: np.array(array, order="C") for name, array in weights.items()}
    replace(
        card,
        sha256=write_file("safetensors", safetensors.numpy.save(arrays)) if arrays else "",
        onnx_sha256=write_file("onnx", graph) if graph else "",
    ).write(directory)


def read_all_cards(directory: Path = MODELS) -> list[Card]:
    others = sorted({path.stem for path in directory.glob("*.safetensors")} - set(CORE_MODELS))
    return [Card.read(name, directory) for name in (*CORE_MODELS, *others)]


def get_model_name(directory: Path = MODELS) -> str:
    """Return the model name: a hash of the core weights, their operating points and `PIPELINE_VERSION`."""
    cards = [Card.read(name, directory) for name in CORE_MODELS]
    parts = [(card.sha256, card.onnx_sha256, card.operating_point) for card in cards]
    identity = json.dumps([parts, PIPELINE_VERSION], sort_keys=True)
    return f"redlesion-{_compute_sha256(identity.encode())[:12]}"


def _read_verified(path: Path, checksum: str) -> bytes:
    if not path.is_file() or _compute_sha256(data := path.read_bytes()) != checksum:
        raise ModelError(f"{path} is missing or does not match the checksum on its card; {_REMEDY}")
    return data


def _compute_sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
