"""Authentication and authorisation."""

import getpass
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection

from redlesion.storage import accounts, audit, identities, text
from redlesion.storage.accounts import Account, Role
from redlesion.storage.errors import ForbiddenError, SignInError
from redlesion.storage.store import Store


@dataclass(frozen=True)
class Actor:
    """A user of a store. The role is not cached: every call looks it up in the database.

    Create one with `sign_in`, `sign_in_oidc`, `create_local_actor` or `create_operator_actor`.
    """

    store: Store
    name: str
    full_name: str
    generation: int | None = None
    owns_files: bool = False

    def get_role(self) -> Role:
        """Return the current role. Raise SignInError if the account was disabled or its password changed."""
        with self.store.read() as db:
            return self.query_role(db)

    def query_role(self, db: Connection) -> Role:
        if self.owns_files or (self.generation is None and not accounts.has_any_account(db)):
            return Role.ADMINISTRATOR
        account = accounts.find_account(db, self.name)
        if account is None or account.generation != self.generation:
            raise SignInError("Sign in to go on.")
        return account.role

    @contextmanager
    def read(self, required_role: Role) -> Iterator[Connection]:
        """Open a read transaction after checking the actor's role."""
        with self.store.read() as db:
            self._authorise(db, required_role)
            yield db

    @contextmanager
    def write(self, required_role: Role, *, files: bool = False) -> Iterator[Connection]:
        """Open a write transaction after checking the actor's role. Set `files` to add or delete
        originals.
        """
        with self.store.write_files() if files else self.store.write() as db:
            self._authorise(db, required_role)
            yield db

    def _authorise(self, db: Connection, required_role: Role) -> None:
        """Check the role, and name the user for whom `reading.visits` blinds what this transaction loads."""
        self.require_role(db, required_role)
        db.execution_options(reader=None if self.owns_files else self.name)

    def require_role(self, db: Connection, needed: Role) -> None:
        if not self.query_role(db).includes(needed):
            raise ForbiddenError(f"That needs the {needed} role. Ask an administrator.")

    def record_event(self, db: Connection, action: audit.Action, detail: str = "", **ids: int | None) -> None:
        """Add an audit event by this actor. `ids` are any of `patient_id`, `visit_id` and `photograph_id`."""
        audit.record_event(db, self.name, action, detail, **ids)


def has_accounts(store: Store) -> bool:
    with store.read() as db:
        return accounts.has_any_account(db)


def create_local_actor(store: Store, name: str = "") -> Actor:
    """Return the user of a dashboard without accounts, who is an administrator until an account exists."""
    name = text.clean_line(name, "name") or _get_login_name()
    return Actor(store, f"{name} (local)", name)


def create_operator_actor(store: Store, name: str = "") -> Actor:
    """Return a command-line user, who has every permission because they can read the store's files."""
    return Actor(store, get_operator_name(name), name or _get_login_name(), owns_files=True)


def get_operator_name(name: str = "") -> str:
    return f"{name or _get_login_name()} (command line)"


def sign_in(store: Store, name: str, password: str) -> Actor:
    return _create_account_actor(store, accounts.authenticate_user(store, name, password))


def sign_in_oidc(store: Store, claims: Mapping[str, Any]) -> Actor:
    """Return the actor for the `claims` of an already verified OIDC ID token."""

    def get_claim(*names: str) -> str:
        return next((str(claims[name]) for name in names if claims.get(name)), "")

    def get_display_claim(*names: str) -> str:
        return text.clean_line(get_claim(*names)[:200], "name")

    address = get_display_claim(
        "email", "preferred_username", "upn"
    )  # Microsoft Entra often sends only the last two
    identity = identities.OidcIdentity(get_claim("iss"), get_claim("sub"), get_display_claim("name"), address)
    verified = claims.get("email_verified") in (True, "true") and address == get_claim("email")
    return _create_account_actor(
        store, identities.authenticate_identity(store, identity, address_verified=verified)
    )


def _create_account_actor(store: Store, account: Account) -> Actor:
    return Actor(store, account.name, account.full_name, account.generation)


def _get_login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "user"
