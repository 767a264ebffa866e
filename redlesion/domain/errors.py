"""The base class of the errors that are shown to users."""


class RecordsError(Exception):
    """A refused request. The message tells the user what went wrong and what to do."""
