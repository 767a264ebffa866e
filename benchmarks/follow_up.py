"""Time the follow-up lists and the Overview, without a browser, on a small store and a large one.

python -m benchmarks.follow_up [--small 1000] [--large 100000]
"""

import argparse
import tempfile
import time
import timeit
from collections.abc import Callable
from contextlib import ExitStack
from datetime import date, timedelta
from functools import partial
from pathlib import Path

from sqlalchemy import event

from redlesion.domain.care import CareState
from redlesion.domain.follow_up import ReferralState
from redlesion.services import access
from redlesion.services.access import Actor
from redlesion.services.follow_up import letters, printing, recall, referrals
from redlesion.services.statistics import readers
from redlesion.services.statistics.overview import compute_overview, get_recent_period
from redlesion.storage.schema import patients
from redlesion.storage.store import Store
from tests.filler import populate_store

TODAY = date.today()
TASKS: dict[str, Callable[[Actor], object]] = {
    "open referrals, with their counts": lambda actor: (
        referrals.list_referrals(actor),
        referrals.count_referrals(actor),
    ),
    "referrals in a state that none has": partial(referrals.list_referrals, state=ReferralState.BOOKED),
    "due by today": partial(recall.list_patients, state=CareState.DUE_FOR_RECALL, since=None, until=TODAY),
    "due in the next six months": partial(
        recall.list_patients, state=CareState.DUE_FOR_RECALL, since=TODAY, until=TODAY + timedelta(182)
    ),
    "unsent letters": letters.list_unsent_letters,
    "readers": readers.compute_reader_statistics,
    "a reader's disagreements": partial(readers.list_disagreements, reader="simulated"),
    "Overview, all time": compute_overview,
    "Overview, 12 months": lambda actor: compute_overview(actor, *get_recent_period(365)),
    "Overview, 30 days": lambda actor: compute_overview(actor, *get_recent_period(30)),
}


def time_printing(actor: Actor) -> None:
    """Print every owed letter, and report the longest write transaction: the longest that others wait."""
    letters.set_stationery(actor, clinic="Simulated", contact="Simulated", eye_clinic="Simulated")
    with actor.store.write() as db:
        db.execute(patients.update().values(address="1 Example Road"))
    start_times, durations = [], []
    event.listen(actor.store.engine, "begin", lambda _: start_times.append(time.process_time()))
    event.listen(
        actor.store.engine, "commit", lambda _: durations.append(time.process_time() - start_times[-1])
    )
    printing.print_letters(actor)
    total_seconds = time.process_time() - start_times[0]
    letter_count = printing.list_recent_printings(actor)[0].letters
    print(f"Printing {letter_count:,} letters: {total_seconds:.1f} s; longest write: {max(durations):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", type=int, default=1000)
    parser.add_argument("--large", type=int, default=100_000)
    arguments = parser.parse_args()
    with ExitStack() as stack:
        actors = []
        for photographs in (arguments.small, arguments.large):
            store = stack.enter_context(Store(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
            populate_store(store, photographs)
            actors.append(access.create_local_actor(store))
            start = time.process_time()
            store.refresh_stale_visits()
            print(f"Refreshing {photographs:,} photographs: {time.process_time() - start:.1f} s")
        print(f"| task | {arguments.small:,} photographs | {arguments.large:,} | ratio |\n{'| --- ' * 4}|")
        for name, task in TASKS.items():
            small, large = (
                1000 * min(timeit.repeat(partial(task, actor), timer=time.process_time, number=1, repeat=25))
                for actor in actors
            )
            print(f"| {name} | {small:.1f} ms | {large:.1f} ms | {large / small:.2f} |")
        time_printing(actors[0])


if __name__ == "__main__":
    main()
