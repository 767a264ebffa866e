"""Functions that run in a child process or on a Dask worker."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from redlesion.domain.analysis import Analysis
from redlesion.domain.grades import Eye
from redlesion.inference.errors import ModelError
from redlesion.storage.errors import RecordsError

if TYPE_CHECKING:
    from redlesion.imaging.photograph import Photograph, UnreadableError


class AnalysisError(Exception):
    """The analysis raised or its process died. The cause may be the file or the environment."""


class EngineError(RecordsError):
    """The hardware or installation is at fault, so the job stays queued."""


def load_engine() -> None:
    from redlesion.engine import get_shared_engine

    with _classify_errors():
        get_shared_engine()


def decode_photograph(data: bytes) -> "Photograph | UnreadableError":
    """Return the decoded pixels without metadata, or the UnreadableError that decoding raised."""
    from redlesion.imaging.fundus import DIAMETER
    from redlesion.imaging.loader import load_photograph
    from redlesion.imaging.photograph import UnreadableError

    with _classify_errors():
        try:
            return load_photograph(data, min_side=DIAMETER)
        except UnreadableError as error:
            return UnreadableError(str(error))


def analyse_photograph(source: "bytes | Photograph | UnreadableError", eye: Eye | None = None) -> Analysis:
    """Analyse a file's bytes or the result of `decode_photograph`. Both give the same analysis."""
    from redlesion.engine import get_shared_engine

    with _classify_errors():
        engine = get_shared_engine()
        return (
            engine.create_rejection(str(source))
            if isinstance(source, Exception)
            else engine.analyse(source, eye=eye)
        )


@contextmanager
def _classify_errors() -> Iterator[None]:
    """Convert exceptions to EngineError or AnalysisError, dropping messages that may hold patient data."""
    import cv2

    try:
        yield
    except ModelError as error:
        raise EngineError(str(error)) from None
    except Exception as error:
        in_opencv = isinstance(error, cv2.error) and error.code == cv2.Error.StsNoMem
        if in_opencv or isinstance(error, MemoryError):
            raise EngineError("The computer that analyses has too little free memory.") from None
        raise AnalysisError(f"the analysis failed ({type(error).__name__})") from None
