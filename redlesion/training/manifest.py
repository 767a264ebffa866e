"""The manifest: every photograph's path, checksum, labels and split, one JSON object a line."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from redlesion.domain.grades import Eye
from redlesion.evaluation.samples import Sample, Split

MANIFEST_NAME = "manifest.jsonl"


def write_manifest(samples: Sequence[Sample], path: Path) -> None:
    lines = (json.dumps(vars(sample), default=str, ensure_ascii=False) + "\n" for sample in samples)
    path.write_text("".join(lines), "utf-8")


def read_manifest(path: Path) -> list[Sample]:
    """Read what `write_manifest` wrote to `path`."""
    return [_parse_sample(json.loads(line)) for line in path.read_text("utf-8").splitlines()]


def _parse_sample(record: dict[str, Any]) -> Sample:
    parsers: dict[str, Any] = {
        "path": Path,
        "vessels": Path,
        "split": Split,
        "eye": Eye,
        "disc": tuple,
        "fovea": tuple,
        "diagnoses": tuple,
        "masks": lambda masks: {code: Path(name) for code, name in masks.items()},
    }
    parsed = {key: parse(record[key]) for key, parse in parsers.items() if record[key] is not None}
    return Sample(**record | parsed)
