"""In-memory sessions, keyed by cookie token. A restart signs everyone out."""

import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from redlesion.services.access import Actor

HANDSHAKE_TIMEOUT_SECONDS = 300.0
"""Time allowed to return from the identity provider."""


@dataclass
class Session:
    """`actor` is None until the identity provider has authenticated the browser.

    Tabs share a cookie, so the user can change while a tab is open. `tabs` holds the Streamlit session ids
    opened under this session, and only those may be resumed. Pages send the non-secret `id` with
    heartbeats. `nonce` is that of the session's OIDC authorisation request.
    """

    actor: Actor | None
    last_active: float = 0
    sent_to_provider: bool = False
    nonce: str | None = None
    in_demo: bool = False
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    tabs: set[str] = field(default_factory=set)


class SessionStore:
    """`get_idle_timeout` returns seconds. It is called on every lookup, so a change applies immediately."""

    def __init__(self, get_idle_timeout: Callable[[], float], clock: Callable[[], float] = time.time) -> None:
        # Use wall-clock time: the monotonic clock stops while the system is suspended.
        self._get_idle_timeout, self._clock = get_idle_timeout, clock
        self._sessions: dict[str, Session] = {}
        self._lock = threading.Lock()

    def create_session(self, actor: Actor | None) -> str:
        """Create a session and return its token."""
        token, idle_timeout = secrets.token_urlsafe(32), self._get_idle_timeout()
        with self._lock:
            self._sessions = {
                key: session
                for key, session in self._sessions.items()
                if self._is_live(session, idle_timeout)
            }
            self._sessions[token] = Session(actor, self._clock())
        return token

    def find_session(self, token: str | None) -> Session | None:
        session = self._sessions.get(token or "")
        if session and not self._is_live(session, self._get_idle_timeout()):
            self.end_session(token)
            return None
        return session

    def record_activity(self, session: Session) -> None:
        """Record keyboard or mouse input. Automatic page refreshes are not activity."""
        session.last_active = self._clock()

    def end_session(self, token: str | None) -> None:
        with self._lock:
            self._sessions.pop(token or "", None)

    def _is_live(self, session: Session, idle_timeout: float) -> bool:
        return self._clock() - session.last_active < (
            idle_timeout if session.actor else HANDSHAKE_TIMEOUT_SECONDS
        )
