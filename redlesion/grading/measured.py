"""The stored evaluation of a labelled directory, from which its metrics and errors are displayed."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from redlesion.domain.analysis import Analysis
from redlesion.domain.lesions import Candidates, Lesion, LesionKind, Settings
from redlesion.grading.calibration import CameraSample, GradedEye
from redlesion.grading.selection import compute_nms_mask, select
from redlesion.imaging.fingerprint import Fingerprint

Box = Sequence[int]


def hash_relative_path(path: Path, directory: Path) -> str:
    """Return the key that is stored in place of a file name, which may contain a patient's name."""
    name = path.relative_to(directory) if path.is_relative_to(directory) else path
    return hashlib.sha256(name.as_posix().encode(errors="surrogateescape")).hexdigest()[:16]


@dataclass(frozen=True)
class MeasuredDirectory:
    """`graded` are the keys of the curves' photographs, in order. `skipped` says why a key was left out."""

    folder: Path
    model: str
    graded: tuple[str, ...]
    skipped: Mapping[str, str]
    samples: tuple[CameraSample, ...]

    def find_paths(self) -> dict[str, Path]:
        """Map the key of each existing file to its path."""
        return {hash_relative_path(path, self.folder): path for path in self.folder.rglob("*")}

    def list_skipped_files(self) -> list[tuple[str, str]]:
        """Return each skipped file's name and the reason."""
        paths = self.find_paths() if self.skipped else {}
        return [
            (paths[key].name if key in paths else "a file that has gone since", reason)
            for key, reason in self.skipped.items()
        ]

    def to_record(self) -> dict[str, Any]:
        return asdict(self) | {"folder": str(self.folder)}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "MeasuredDirectory":
        samples = tuple(
            CameraSample(
                Fingerprint(**each["camera"]),
                each["model"],
                each["source"],
                tuple(GradedEye(**eye) for eye in each["eyes"]),
            )
            for each in record["samples"]
        )
        return cls(
            Path(record["folder"]), record["model"], tuple(record["graded"]), record["skipped"], samples
        )


@dataclass(frozen=True)
class MeasuredFile:
    """With masks, `truths` holds each kind's lesion boxes and `hits` each candidate's 1-based match."""

    key: str
    analysis: Analysis
    hits: Sequence[int] = ()
    truths: Sequence[Sequence[Box]] = ()

    def apply_settings(self, settings: Settings) -> Analysis:
        """Return the analysis with its lesions selected at `settings`."""
        scene = self.analysis.scene
        if scene is None:
            return self.analysis
        return replace(
            self.analysis, lesions=select(self.analysis.candidates, settings, scene.field_diameter)
        )

    def find_errors(self, kind: LesionKind, settings: Settings) -> tuple[list[Box], list[Lesion]]:
        """Return the false negatives and false positives that the FROC curve counts at `settings`."""
        candidates, scene, hits = self.analysis.candidates, self.analysis.scene, np.array(self.hits, int)
        marked = (candidates.kinds == kind.channel) & (candidates.scores >= settings.theta[kind])
        if scene:
            marked &= compute_nms_mask(candidates, settings, scene.field_diameter)
        found = set(hits[marked].tolist())
        missed = [box for number, box in enumerate(self.truths[kind.channel], 1) if number not in found]
        return missed, list(candidates[marked & (hits == 0)])

    def to_record(self) -> dict[str, Any]:
        """All but the key and the candidates."""
        return {"analysis": self.analysis.to_record(), "hits": self.hits, "truths": self.truths}

    @classmethod
    def from_record(cls, key: str, record: Mapping[str, Any], candidates: Candidates) -> "MeasuredFile":
        analysis = Analysis.from_record(record["analysis"], candidates, Candidates.from_lesions())
        return cls(key, analysis, record["hits"], record["truths"])
