"""Entry point of `ChildProcess`: run pickled tasks from stdin and write the results to stdout."""

import os
import pickle
import signal
import sys
from contextlib import suppress

from redlesion.services.jobs.tasks import AnalysisError, EngineError


def serve_tasks() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl+C
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # redirect stdout, so that prints cannot corrupt the replies
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError), replies:
        while True:
            task, arguments = pickle.load(sys.stdin.buffer)
            reply: tuple[object, Exception | None]
            try:
                reply = task(*arguments), None
            except (AnalysisError, EngineError) as error:
                reply = None, error
            pickle.dump(reply, replies)
            replies.flush()


if __name__ == "__main__":
    serve_tasks()
