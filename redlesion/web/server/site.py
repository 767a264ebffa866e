"""Process-wide dashboard state: the stores, their workers and the sessions."""

import secrets
import shutil
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

from redlesion.services import access, demo, preferences
from redlesion.services.access import Actor
from redlesion.services.jobs.worker import Worker
from redlesion.storage.errors import SignInError
from redlesion.storage.store import Store
from redlesion.web.background import BackgroundTask, ProgressCallback
from redlesion.web.server.sessions import Session, SessionStore


@dataclass
class Workspace:
    """A store and its worker.

    `demo_label` is shown on every page of a demo. `measurement_task` is the latest evaluation of a
    labelled directory.
    """

    name: str
    store: Store
    demo_label: str = ""
    measurement_task: BackgroundTask[None] | None = None

    def __post_init__(self) -> None:
        self.worker = Worker(self.store)


class Site:
    """If `store` is None, the site serves only the demo."""

    def __init__(self, store: Store | None) -> None:
        self.clinic = Workspace("clinic", store) if store else None
        self.demo: Workspace | None = None
        self.demo_task: BackgroundTask[None] | None = None
        self.sessions = SessionStore(
            lambda: 60 * preferences.get_idle_minutes(access.create_operator_actor(self.store))
        )
        self.link_token = secrets.token_urlsafe(32)
        self._local: Session | None = None
        self._temporary_directories: list[Path] = []
        self._workers: list[Worker] = []
        self._lock = threading.Lock()

    @property
    def store(self) -> Store:
        """The store whose accounts are used for authentication."""
        workspace = self.clinic or self.demo
        assert workspace
        return workspace.store

    @property
    def needs_link(self) -> bool:
        """Whether access requires the link token, which replaces sign-in while there are no accounts."""
        return bool(self.clinic) and not access.has_accounts(self.store)

    def is_link_token(self, token: str | None) -> bool:
        return secrets.compare_digest((token or "").encode(), self.link_token.encode())

    def get_session(self, token: str | None) -> Session | None:
        """Return the session for a cookie's `token`, or None if it or its account is no longer valid."""
        if not access.has_accounts(self.store):
            if self.clinic and not self.is_link_token(token):
                return None
            with self._lock:
                self._local = self._local or Session(
                    access.create_local_actor(self.store, "" if self.clinic else "Demo reader")
                )
            return self._local
        session = self.sessions.find_session(token)
        try:
            if session and session.actor:
                session.actor.get_role()
        except SignInError:
            self.sessions.end_session(token)
            return None
        return session

    def set_local_name(self, name: str) -> None:
        """Set the user's name while there are no accounts. This starts a new session in every tab."""
        in_demo = bool(self._local and self._local.in_demo)
        self._local = Session(access.create_local_actor(self.store, name), in_demo=in_demo)

    def resolve_workspace(self, actor: Actor, name: str) -> tuple[Workspace, Actor] | None:
        """Return the workspace called `name` and the actor to use in it. In the demo that is an
        administrator.
        """
        if self.clinic and name == self.clinic.name:
            return self.clinic, actor
        if self.demo and name == self.demo.name:
            return self.demo, access.create_local_actor(self.demo.store, actor.full_name)
        return None

    def start(self) -> None:
        if self.clinic:
            self._workers.append(self.clinic.worker.start())

    def build_demo(self, source: demo.Folder | None, progress: ProgressCallback) -> None:
        """Populate a temporary store. Raise ValueError if `source` contains no photograph."""
        self._temporary_directories.append(Path(tempfile.mkdtemp(prefix="redlesion-demo-")))
        store = Store(self._temporary_directories[-1])
        step = "Analysing the photographs…" if source else "Painting and analysing simulated photographs…"
        demo.populate_store(store, source=source, progress=lambda done, total: progress(done / total, step))
        label = "simulated patients, real photographs" if source else "simulated patients and photographs"
        self.demo = Workspace("demo", store, f"Demo: {label}")
        self._workers.append(self.demo.worker.start())

    def prepare_demo(self) -> None:
        """Build the demo in the background, unless it exists or is being built."""
        with self._lock:
            if not self.demo and not (self.demo_task and self.demo_task.running):
                self.demo_task = BackgroundTask(lambda progress: self.build_demo(None, progress), ValueError)

    def close(self) -> None:
        while self._workers:
            self._workers.pop().stop()
        for workspace in filter(None, (self.clinic, self.demo)):
            workspace.store.close()
        for directory in self._temporary_directories:
            shutil.rmtree(directory, ignore_errors=True)


_site: Site | None = None


def set_site(new: Site) -> None:
    """Set the site before the server starts. By default it uses the store that the environment names."""
    global _site
    _site = new


def get_site() -> Site:
    global _site
    _site = _site or Site(Store.open())
    return _site
