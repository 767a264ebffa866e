"""User accounts and password authentication.

Accounts are disabled instead of deleted, because signed readings refer to them.
"""

import hashlib
import math
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from typing import Any

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import ColumnElement, Connection, select

from redlesion.storage import audit, text
from redlesion.storage.errors import NotFoundError, RecordsError, SignInError
from redlesion.storage.schema import AnyRow, accounts, attempts, get_utc_now
from redlesion.storage.store import Store

MIN_PASSWORD_LENGTH = 10
_MIN_DISTINCT_CHARACTERS = 4
_UNTHROTTLED_ATTEMPTS = 5
_INITIAL_LOCKOUT, _MAX_LOCKOUT = timedelta(seconds=30), timedelta(minutes=15)
_ATTEMPT_RETENTION = timedelta(days=1)
_hasher = PasswordHasher()


class Role(StrEnum):
    """Roles in ascending order of privilege. Each includes the permissions of the previous one."""

    PHOTOGRAPHER = "photographer"
    GRADER = "grader"
    ADMINISTRATOR = "administrator"

    def includes(self, other: "Role") -> bool:
        return list(Role).index(self) >= list(Role).index(other)


@dataclass(frozen=True)
class Account:
    name: str
    full_name: str
    role: Role
    active: bool
    has_password: bool
    generation: int


def list_accounts(db: Connection, *conditions: ColumnElement[bool]) -> list[Account]:
    """Return the accounts that match all `conditions`, sorted by name."""
    rows = db.execute(select(accounts).where(*conditions).order_by(accounts.c.name))
    return [_build_account(row) for row in rows]


def find_account(db: Connection, name: str) -> Account | None:
    """Return the account called `name`, compared case-insensitively, or None."""
    return next(iter(list_accounts(db, accounts.c.name == text.fold_text(name))), None)


def has_any_account(db: Connection) -> bool:
    return db.scalar(select(accounts.c.id).limit(1)) is not None


def hash_password(password: str) -> str:
    """Validate `password` and return its Argon2 hash. This is slow: call it outside a transaction.

    Leading and trailing whitespace and invisible characters are stripped first.
    """
    password = text.clean_paragraph(password, "password", 1000)
    if len(password) < MIN_PASSWORD_LENGTH:
        raise RecordsError(f"A password needs at least {MIN_PASSWORD_LENGTH} characters.")
    if len(set(password)) < _MIN_DISTINCT_CHARACTERS:
        raise RecordsError(f"A password needs at least {_MIN_DISTINCT_CHARACTERS} different characters.")
    return _hasher.hash(password)


def add_account(db: Connection, name: str, role: Role, **values: str | None) -> str:
    """Insert an account with the column `values` and return its normalised name."""
    name = text.fold_text(text.clean_line(name, "account name"))
    if not name or " " in name:
        raise RecordsError("An account's name is one word, or an e-mail address.")
    if find_account(db, name):
        raise RecordsError(f"There is already an account named {name}.")
    _require_unique_subject(db, name, values.get("oidc_subject"))
    db.execute(accounts.insert().values(name=name, role=role.value, **values))
    _require_administrator(db, "The first account must be an administrator's.")
    return name


def update_account(db: Connection, name: str, *, end_sessions: bool = False, **values: Any) -> str:
    """Update an account's column `values` and return its normalised name.

    Changing the password or disabling the account always invalidates its sessions.
    """
    account = find_account(db, name)
    if account is None:
        raise NotFoundError(f"There is no account named {name}.")
    _require_unique_subject(db, account.name, values.get("oidc_subject"))
    if end_sessions or "password_hash" in values or values.get("active") is False:
        values["generation"] = account.generation + 1
        _clear_attempts(db, name)
    db.execute(accounts.update().where(accounts.c.name == account.name).values(**values))
    _require_administrator(db, "That would leave no administrator. Make another account one first.")
    return account.name


def authenticate_user(store: Store, name: str, password: str) -> Account:
    """Return the account for `name` and `password`, or raise SignInError.

    An unknown name has the same timing, throttling and error message as a wrong password.
    """
    name, password = name[:1000], text.sanitise_text(password[:1001])
    with store.write() as db:
        _count_attempt(db, name)  # before verification, so that concurrent attempts all count
        row = db.execute(select(accounts).where(accounts.c.name == text.fold_text(name))).first()
    accepted = _verify_password(row.password_hash if row else None, password) and bool(password)
    with store.write() as db:
        if row and row.active and accepted:
            _clear_attempts(db, name)
            audit.record_event(db, row.name, audit.Action.SIGNED_IN)
            return _build_account(row)
        audit.record_event(db, row.name if row else "(unknown name)", audit.Action.REFUSED)
    raise SignInError("The name or the password is wrong.")


def _build_account(row: AnyRow) -> Account:
    has_password = row.password_hash is not None
    return Account(
        row.name, row.full_name or row.name, Role(row.role), row.active, has_password, row.generation
    )


def _require_administrator(db: Connection, error_message: str) -> None:
    if not list_accounts(db, accounts.c.role == Role.ADMINISTRATOR.value, accounts.c.active.is_(True)):
        raise RecordsError(error_message)


def _require_unique_subject(db: Connection, name: str, subject: str | None) -> None:
    if subject and list_accounts(db, accounts.c.oidc_subject == subject, accounts.c.name != name):
        raise RecordsError("Another account already has that OIDC subject.")


def _verify_password(password_hash: str | None, password: str) -> bool:
    if password_hash is None:
        _hasher.hash(password)
        return False
    try:
        return _hasher.verify(password_hash, password)
    except VerificationError:
        return False


def _hash_name(name: str) -> str:
    """Hash a user name for storage, because users sometimes type a password into the name field."""
    return hashlib.sha256(text.fold_text(name).encode()).hexdigest()


def _clear_attempts(db: Connection, name: str) -> None:
    db.execute(attempts.delete().where(attempts.c.name_digest == _hash_name(name)))


def _count_attempt(db: Connection, name: str) -> None:
    db.execute(attempts.delete().where(attempts.c.last_at < get_utc_now() - _ATTEMPT_RETENTION))
    row = db.execute(select(attempts).where(attempts.c.name_digest == _hash_name(name))).first()
    if row and row.failures >= _UNTHROTTLED_ATTEMPTS:
        lockout = min(_INITIAL_LOCKOUT * 2 ** min(row.failures - _UNTHROTTLED_ATTEMPTS, 10), _MAX_LOCKOUT)
        if (seconds := math.ceil((row.last_at + lockout - get_utc_now()).total_seconds())) > 0:
            raise SignInError(f"Too many attempts. Try again in {seconds} seconds.")
    _clear_attempts(db, name)
    failures = row.failures + 1 if row else 1
    db.execute(
        attempts.insert().values(name_digest=_hash_name(name), failures=failures, last_at=get_utc_now())
    )
