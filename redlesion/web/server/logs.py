"""Redact patient data from the server log.

An exception's message may quote a name, a file name or a row. Its type and traceback do not, and suffice
for debugging.
"""

import logging
import traceback
from typing import Any


def redact_exception_messages() -> None:
    """Make every logger in this process omit exception messages from tracebacks."""
    create_record = logging.getLogRecordFactory()

    def create_redacted_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = create_record(*args, **kwargs)
        if record.exc_info and record.exc_info[1]:
            record.exc_text, record.exc_info = _format_traceback(record.exc_info[1]), None
        return record

    logging.setLogRecordFactory(create_redacted_record)


def _format_traceback(error: BaseException) -> str:
    cause = f"{_format_traceback(error.__cause__)}\n\nwhich caused\n\n" if error.__cause__ else ""
    return (
        f"{cause}{''.join(traceback.format_tb(error.__traceback__))}{type(error).__name__} (message withheld)"
    )
