"""Exceptions whose messages are shown to the user."""

from redlesion.domain.errors import RecordsError as RecordsError


class ForbiddenError(RecordsError):
    """The user's role lacks the required permission."""


class SignInError(ForbiddenError):
    """Authentication is required or has failed."""


class ConflictError(RecordsError):
    """The record was modified concurrently since it was read."""


class NotFoundError(RecordsError):
    """The record does not exist, or no longer does."""


class StoreError(RecordsError):
    """The database or the disk failed, or cannot be used by this release."""


class DamagedDatabaseError(StoreError):
    """The database is corrupt."""

    def __init__(self) -> None:
        super().__init__(
            "The database is damaged. `redlesion check` shows where. Keep the file, and restore a backup."
        )


class DamagedOriginalError(StoreError):
    """One photograph's stored file is missing or damaged. The rest of the store can be used."""
