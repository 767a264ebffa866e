"""Map OpenID Connect identities to accounts, and queue unknown identities for approval."""

import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, Connection, select

from redlesion.storage import accounts, audit, schema, text
from redlesion.storage.accounts import Account
from redlesion.storage.errors import NotFoundError, SignInError
from redlesion.storage.schema import applicants, get_utc_now
from redlesion.storage.store import Store

_APPLICANT_RETENTION = timedelta(days=30)
_MAX_APPLICANTS = 200
_CODE_LETTERS = "ACDEFHJKMNPRTWXY3479"  # no visually similar characters


@dataclass(frozen=True)
class OidcIdentity:
    """`issuer` and `subject` identify the user. `full_name` and `address` are often user-editable."""

    issuer: str
    subject: str
    full_name: str
    address: str


@dataclass(frozen=True)
class Applicant:
    """An identity without an account. `code` is shown only to that user and to administrators."""

    code: str
    identity: OidcIdentity
    last_at: datetime


def authenticate_identity(store: Store, identity: OidcIdentity, *, address_verified: bool) -> Account:
    """Return the account of `identity`.

    The first sign-in matches by subject, or by e-mail address if `address_verified`. The account is then
    bound to that issuer and subject, because an address can be reassigned.

    Raises:
        SignInError: If the account is disabled or absent. An unknown identity becomes an applicant.
    """
    refusal = "You have no account here. Ask an administrator to add one."
    with store.write() as db:
        account = _find_account(db, identity, address_verified)
        if account and account.active:
            accounts.update_account(
                db, account.name, oidc_issuer=identity.issuer, oidc_subject=identity.subject
            )
            db.execute(applicants.delete().where(*_build_identity_filter(identity)))
            audit.record_event(db, account.name, audit.Action.SIGNED_IN, "through OIDC")
            return account
        if account:
            refusal = "Your account here is disabled. Ask an administrator."
        elif identity.subject:
            code = _upsert_applicant(db, identity)
            refusal = f"You have no account here yet. To get one, give an administrator the code {code}."
        audit.record_event(
            db, account.name if account else "(unknown name)", audit.Action.REFUSED, "through OIDC"
        )
    raise SignInError(refusal)


def list_applicants(db: Connection) -> list[Applicant]:
    """Return the unexpired applicants, most recent first."""
    recent = select(applicants).where(applicants.c.last_at >= get_utc_now() - _APPLICANT_RETENTION)
    return [
        Applicant(row.code, OidcIdentity(row.issuer, row.subject, row.full_name, row.address), row.last_at)
        for row in db.execute(recent.order_by(applicants.c.id.desc()))
    ]


def pop_applicant(db: Connection, code: str) -> OidcIdentity:
    """Remove the applicant with the approval `code` and return its identity."""
    for applicant in list_applicants(db):
        if applicant.code == code.strip().upper():
            db.execute(applicants.delete().where(applicants.c.code == applicant.code))
            return applicant.identity
    raise NotFoundError(f"Nobody is waiting with the code {text.clean_line(code, 'code')}.")


def _find_account(db: Connection, identity: OidcIdentity, address_verified: bool) -> Account | None:
    if not identity.subject:
        return None
    column = schema.accounts.c
    same_issuer = column.oidc_issuer.is_(None) | (column.oidc_issuer == identity.issuer)
    if holders := accounts.list_accounts(db, column.oidc_subject == identity.subject):
        found = accounts.list_accounts(db, column.name == holders[0].name, same_issuer)
    elif address_verified:
        found = accounts.list_accounts(
            db, column.name == text.fold_text(identity.address), column.oidc_subject.is_(None)
        )
    else:
        found = []
    return found[0] if found else None


def _build_identity_filter(identity: OidcIdentity) -> list[ColumnElement[bool]]:
    return [applicants.c.issuer == identity.issuer, applicants.c.subject == identity.subject]


def _upsert_applicant(db: Connection, identity: OidcIdentity) -> str:
    """Record the sign-in attempt. Return the approval code, which is stable across attempts."""
    db.execute(applicants.delete().where(applicants.c.last_at < get_utc_now() - _APPLICANT_RETENTION))
    code = db.scalar(
        applicants.delete().where(*_build_identity_filter(identity)).returning(applicants.c.code)
    )
    code = code or "".join(secrets.choice(_CODE_LETTERS) for _ in range(8))
    db.execute(applicants.insert().values(code=code, last_at=get_utc_now(), **vars(identity)))
    latest = select(applicants.c.id).order_by(applicants.c.id.desc()).limit(_MAX_APPLICANTS)
    db.execute(applicants.delete().where(applicants.c.id.not_in(latest)))
    return code
