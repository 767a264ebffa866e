"""Account management, and approval of single sign-on applicants."""

from typing import Any

from sqlalchemy import Connection

from redlesion.services import access
from redlesion.services.access import Actor
from redlesion.storage import accounts, identities, text
from redlesion.storage.accounts import Account, Role
from redlesion.storage.audit import Action
from redlesion.storage.errors import RecordsError
from redlesion.storage.identities import Applicant


def list_users(actor: Actor) -> list[Account]:
    with actor.read(Role.ADMINISTRATOR) as db:
        return accounts.list_accounts(db)


def add_user(
    actor: Actor,
    name: str,
    role: Role,
    password: str | None,
    *,
    full_name: str = "",
    oidc_subject: str | None = None,
) -> None:
    """Create an account. If `password` is None it signs in through OIDC, matched by subject or e-mail."""
    if password is None and not oidc_subject and "@" not in name:
        raise RecordsError("An account without a password needs an e-mail address as its name.")
    values = {
        "password_hash": None if password is None else accounts.hash_password(password),
        "full_name": text.clean_line(full_name, "full name"),
        "oidc_subject": text.clean_line(oidc_subject or "", "OIDC subject", 255) or None,
    }
    with actor.write(Role.ADMINISTRATOR) as db:
        name = accounts.add_account(db, name, role, **values)
        actor.record_event(db, Action.CONFIGURED, f"account {name}: added as {role}")


def update_user(
    actor: Actor,
    name: str,
    *,
    role: Role | None = None,
    active: bool | None = None,
    password: str | None = None,
) -> None:
    """Apply the arguments that are not None in one transaction.

    A new `password` also invalidates the account's sessions and clears its lockout.
    """
    changes: dict[str, dict[str, Any]] = {}
    if role is not None:
        changes[f"made {role}"] = {"role": role.value}
    if active is not None:
        changes["enabled" if active else "disabled"] = {"active": active}
    if password is not None:
        changes["new password"] = {"password_hash": accounts.hash_password(password)}
    with actor.write(Role.ADMINISTRATOR) as db:
        for description, values in changes.items():
            _update_and_audit(actor, db, name, description, **values)


def change_own_password(actor: Actor, old: str, new: str) -> Actor:
    """Change the actor's password, invalidate all their sessions and return a new, valid actor."""
    password_hash = accounts.hash_password(new)
    access.sign_in(actor.store, actor.name, old)
    with actor.write(Role.PHOTOGRAPHER) as db:
        _update_and_audit(actor, db, actor.name, "new password", password_hash=password_hash)
    return access.sign_in(actor.store, actor.name, new)


def list_applicants(actor: Actor) -> list[Applicant]:
    with actor.read(Role.ADMINISTRATOR) as db:
        return identities.list_applicants(db)


def approve_as_new_account(
    actor: Actor, code: str, name: str, role: Role, *, full_name: str | None = None
) -> None:
    """Create an account for the applicant with `code`. `full_name` defaults to the provider's value."""
    with actor.write(Role.ADMINISTRATOR) as db:
        identity = identities.pop_applicant(db, code)
        name = accounts.add_account(
            db,
            name,
            role,
            full_name=text.clean_line(identity.full_name if full_name is None else full_name, "full name"),
            oidc_issuer=identity.issuer,
            oidc_subject=identity.subject,
        )
        actor.record_event(
            db, Action.CONFIGURED, f"account {name}: added as {role}, for an approved identity"
        )


def approve_for_account(actor: Actor, code: str, name: str) -> None:
    """Bind the applicant's identity to the existing account `name`, and invalidate its sessions."""
    with actor.write(Role.ADMINISTRATOR) as db:
        identity = identities.pop_applicant(db, code)
        values = {"oidc_issuer": identity.issuer, "oidc_subject": identity.subject}
        _update_and_audit(actor, db, name, "identity approved", end_sessions=True, **values)


def reject_applicant(actor: Actor, code: str) -> None:
    with actor.write(Role.ADMINISTRATOR) as db:
        identities.pop_applicant(db, code)
        actor.record_event(db, Action.CONFIGURED, "an identity was turned down")


def _update_and_audit(actor: Actor, db: Connection, name: str, description: str, **values: Any) -> None:
    actor.record_event(
        db, Action.CONFIGURED, f"account {accounts.update_account(db, name, **values)}: {description}"
    )
