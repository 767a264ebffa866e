"""Receive the numbered actions that assets/action-queue.js sends, and apply each exactly once."""

import secrets
import threading
from abc import ABC, abstractmethod
from typing import Any

import streamlit as st

from redlesion.web.components.components import load_component


class ActionReceiver(ABC):
    """The server side of one component instance.

    `key` is the component's widget key, and `revision` the number of the last applied action.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.remount()

    def remount(self) -> None:
        """Replace the component with a new instance. The old one's remaining actions are dropped."""
        self.revision, self.key = 0, f"viewer-{secrets.token_hex(4)}"

    @abstractmethod
    def apply_action(self, name: str, details: dict[str, Any]) -> None: ...

    def apply_pending_actions(self) -> None:
        """Apply the actions received since the last run. Call it before rendering anything."""
        key = self.key
        with self._lock:  # script runs of one session can overlap
            for action in st.session_state.get(key, {}).get("actions") or ():
                if key == self.key and action["number"] > self.revision:
                    self.revision = action["number"]
                    self.apply_action(action["name"], action["details"])

    def show_component(self, name: str, data: dict[str, Any]) -> None:
        data = data | {"revision": self.revision}
        load_component(name)(key=self.key, data=data, on_actions_change=lambda: None)
