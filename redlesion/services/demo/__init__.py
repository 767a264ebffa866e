"""Populate a temporary store with a simulated year of a screening programme.

The real engine analyses the photographs and the real services process each signature. The patients,
the readers and the eye clinic are simulated.
"""

from collections.abc import Callable

from redlesion.services.demo import eyes, source_directory
from redlesion.services.demo.programme import ProgrammeSimulator
from redlesion.services.demo.source_directory import SourceDirectory as Folder
from redlesion.storage.store import Store

_ANALYSIS_TIME_FRACTION = 0.7


def populate_store(
    store: Store, *, source: Folder | None = None, progress: Callable[[int, int], None] | None = None
) -> None:
    """Populate an empty `store`.

    Args:
        source: Real photographs to import, once each, in place of the simulated year.
        progress: Called with (completed steps, total steps).

    Raises:
        ValueError: `source` contains no readable photograph.
    """

    def scale_progress(start: float, end: float) -> Callable[[float], None]:
        return lambda fraction: (
            progress(round(1000 * (start + fraction * (end - start))), 1000) if progress else None
        )

    simulator = ProgrammeSimulator(store)
    if source:
        simulator.import_pairs(
            source_directory.pair_photographs(source, scale_progress(0, _ANALYSIS_TIME_FRACTION))
        )
    else:
        simulator.simulate_year(
            eyes.analyse_scenarios(scale_progress(0, _ANALYSIS_TIME_FRACTION)),
            scale_progress(_ANALYSIS_TIME_FRACTION, 1),
        )
    scale_progress(1, 1)(1)
