"""Real photographs from a directory, paired as the eyes of simulated patients."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from redlesion.domain.analysis import Analysis
from redlesion.domain.grades import Eye, Grade
from redlesion.domain.rules import is_referable
from redlesion.domain.verdicts import Verdict
from redlesion.imaging import sources
from redlesion.imaging.loader import load_photograph
from redlesion.imaging.photograph import UnreadableError
from redlesion.services.demo.samples import DemoPhotograph, analyse_files

MAX_PHOTOGRAPHS = 40


@dataclass(frozen=True)
class SourceDirectory:
    """A directory of photographs. `grades` maps each labelled file to its grade."""

    path: Path
    grades: Mapping[Path, int] = field(default_factory=dict)


def pair_photographs(
    directory: SourceDirectory, report_progress: Callable[[float], None]
) -> list[tuple[DemoPhotograph, ...]]:
    """Pair right and left eyes of similar grade, most severe first. An unmatched eye is a 1-tuple."""
    files = list(itertools.islice(_iter_photographs(directory), MAX_PHOTOGRAPHS))
    if not files:
        raise ValueError(f"{directory.path} holds no readable photograph")
    analysed = analyse_files((data for _, data, _ in files), len(files), report_progress)
    samples = [
        DemoPhotograph(
            name,
            data,
            analysis,
            analysis.scene.eye if analysis.scene else None,
            _build_reference_verdict(grade, analysis),
        )
        for (name, _, grade), (data, analysis) in zip(files, analysed, strict=True)
    ]
    samples.sort(key=lambda sample: -((sample.truth or sample.analysis).grade or 0))
    right, left, unknown = (
        [each for each in samples if each.eye is eye] for eye in (Eye.RIGHT, Eye.LEFT, None)
    )
    return [*(tuple(filter(None, pair)) for pair in itertools.zip_longest(right, left)), *zip(unknown)]


def _iter_photographs(directory: SourceDirectory) -> Iterator[tuple[str, bytes, int | None]]:
    """Yield (name, data, grade), round-robin over the grades so that any prefix covers them all."""
    by_grade = [[path for path, label in directory.grades.items() if label == grade] for grade in Grade]
    labelled = [path for group in itertools.zip_longest(*by_grade) for path in group if path]
    for path in labelled or [directory.path]:
        for item in sources.iterate_items([path]):
            if item.data and _is_photograph(item.data):
                yield item.base_name, item.data, directory.grades.get(path)


def _is_photograph(data: bytes) -> bool:
    """Distinguish photographs from lesion masks, which have only a few distinct values."""
    try:
        return len(np.unique(load_photograph(data, min_side=1).pixels[::4, ::4, 1])) > 8
    except UnreadableError:
        return False


def _build_reference_verdict(grade: int | None, analysis: Analysis) -> Verdict | None:
    """Labels have no macular risk, so use the machine's where the labelled grade allows one."""
    if grade is None:
        return None
    risk = analysis.assessment and analysis.assessment.macular_risk
    return Verdict.from_findings(Grade(grade), (risk or 0) if is_referable(grade) else 0)
