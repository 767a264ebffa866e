import logging

from redlesion.web.server import logs


def test_traceback_keeps_location_and_type_and_omits_messages(caplog):
    name, before = "Zoë " + "Example", logging.getLogRecordFactory()
    logs.redact_exception_messages()
    try:
        try:
            int(name)
        except ValueError as error:
            raise LookupError(name) from error
    except LookupError:
        logging.getLogger("any library").exception("it failed")
    finally:
        logging.setLogRecordFactory(before)
    assert name not in caplog.text
    assert all(part in caplog.text for part in ("ValueError", "LookupError", "test_logs.py"))
