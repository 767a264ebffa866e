"""Time the worklist's queries, without a browser, on a small store and a large one.

python -m benchmarks.worklist [--small 1000] [--large 100000]
"""

import argparse
import tempfile
import timeit
from collections.abc import Callable
from datetime import date, timedelta
from functools import partial
from pathlib import Path

from redlesion.services import access, patients
from redlesion.services.access import Actor
from redlesion.services.reading import worklist
from redlesion.services.reading.worklist import WorklistQuery, WorklistView
from redlesion.storage.store import Store
from tests.filler import populate_store

TASKS: dict[str, Callable[[Actor], object]] = {
    **{f"list: {view}": partial(worklist.get_page, query=WorklistQuery(view)) for view in WorklistView},
    "list: last week": partial(
        worklist.get_page, query=WorklistQuery(WorklistView.ALL, since=date.today() - timedelta(7))
    ),
    **{
        f"search {view}: {words}": partial(worklist.get_page, query=WorklistQuery(view, words))
        for view in (WorklistView.UNSIGNED, WorklistView.ALL)
        for words in ("SIM000123", "bad", "ba", "b", "sim", "nobody")
    },
    "counts": worklist.count_visits,
    "next case": partial(worklist.find_next_visit, query=WorklistQuery()),
    "find a patient": partial(patients.search_patients, words="ba"),
}


def time_tasks(photographs: int) -> dict[str, float]:
    """The best time of each task, in milliseconds."""
    with tempfile.TemporaryDirectory() as home, Store(Path(home)) as store:
        populate_store(store, photographs)
        actor = access.create_local_actor(store)
        return {
            name: 1000 * min(timeit.repeat(partial(task, actor), number=1, repeat=9))
            for name, task in TASKS.items()
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", type=int, default=1000)
    parser.add_argument("--large", type=int, default=100_000)
    arguments = parser.parse_args()
    small, large = time_tasks(arguments.small), time_tasks(arguments.large)
    print(
        f"| task | {arguments.small:,} photographs | {arguments.large:,} | ratio |\n| --- | --- | --- | --- |"
    )
    for name in TASKS:
        print(f"| {name} | {small[name]:.1f} ms | {large[name]:.1f} ms | {large[name] / small[name]:.2f} |")
    print(f"| all | | | {sum(large.values()) / sum(small.values()):.2f} |")


if __name__ == "__main__":
    main()
