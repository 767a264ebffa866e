"""Each session's latest photograph that was analysed but not stored. It exists only in memory."""

import secrets
import weakref
from dataclasses import dataclass, field

from redlesion.domain.analysis import Analysis
from redlesion.web.server.sessions import Session


@dataclass(frozen=True)
class UnsavedPhotograph:
    name: str
    data: bytes = field(repr=False)
    analysis: Analysis = field(repr=False)
    id: int = field(default_factory=lambda: 1 + secrets.randbelow(10**8))


_by_session_id: dict[str, UnsavedPhotograph] = {}


def hold_photograph(session: Session, photograph: UnsavedPhotograph) -> None:
    """Keep `photograph` until it is replaced or discarded, or `session` is garbage-collected."""
    _by_session_id[session.id] = photograph
    weakref.finalize(session, _by_session_id.pop, session.id, None)


def find_photograph(session: Session, photograph_id: int) -> UnsavedPhotograph | None:
    photograph = _by_session_id.get(session.id)
    return photograph if photograph and photograph.id == photograph_id else None


def discard_photograph(session: Session) -> None:
    _by_session_id.pop(session.id, None)
