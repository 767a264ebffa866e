"""An analysed photograph for the demo."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from redlesion.domain.analysis import Analysis
from redlesion.domain.grades import Eye
from redlesion.domain.verdicts import Verdict


@dataclass(frozen=True)
class DemoPhotograph:
    """`truth` is the simulated or labelled verdict; None for a real photograph without a label."""

    name: str
    data: bytes
    analysis: Analysis
    eye: Eye | None
    truth: Verdict | None


def analyse_files(
    files: Iterable[bytes], file_count: int, report_progress: Callable[[float], None]
) -> Iterator[tuple[bytes, Analysis]]:
    """Yield (data, analysis). `files` is consumed lazily, so rendering overlaps with inference."""
    from redlesion.engine import get_shared_engine

    buffered: list[bytes] = []

    def buffer_files() -> Iterator[bytes]:
        for data in files:
            buffered.append(data)
            yield data

    for index, analysis in enumerate(get_shared_engine().analyse_many(buffer_files())):
        report_progress((index + 1) / file_count)
        yield buffered[index], analysis
