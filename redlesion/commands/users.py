"""`redlesion users`."""

import argparse
import getpass
import sys

from redlesion.commands import CommandError

_ROLES = ("photographer", "grader", "administrator")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "A password is asked for, or read from standard input if that is not a terminal."
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    actions.add_parser("list", help="show the accounts (the default)")

    def add_action(name: str, summary: str) -> argparse.ArgumentParser:
        command = actions.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        command.add_argument("name", metavar="NAME", help="the account's name")
        return command

    add = add_action("add", "make an account; from the first on, everyone signs in")
    add.add_argument("--role", choices=_ROLES, help="default: administrator for the first, then grader")
    add.add_argument("--full-name", default="", help="as reports show it")
    add.add_argument("--oidc", action="store_true", help="no password: NAME is the OIDC e-mail address")
    add.add_argument("--oidc-subject", help="no password: the OIDC provider's id for this person")
    add_action("password", "set a new password, and end the account's sessions")
    add_action("role", "change an account's role").add_argument("role", choices=_ROLES)
    add_action("disable", "stop an account from signing in, and end its sessions")
    add_action("enable", "let a disabled account sign in again")
    actions.add_parser("waiting", help="show who has come through single sign-on and has no account")
    approve = add_action("approve", "let someone who is waiting into an account")
    approve.add_argument("code", metavar="CODE", help="the code that the person was shown")
    approve.add_argument("--role", choices=_ROLES, help="makes a new account; without it, NAME must exist")
    approve.add_argument("--full-name", help="of a new account; default: as the provider gives it")


def run(arguments: argparse.Namespace) -> int:
    from redlesion.services import access, administration
    from redlesion.storage.accounts import Role
    from redlesion.storage.store import Store

    with Store.open() as store:
        actor = access.create_operator_actor(store)
        match arguments.action:
            case "add":
                default_role = Role.GRADER if access.has_accounts(store) else Role.ADMINISTRATOR
                administration.add_user(
                    actor,
                    arguments.name,
                    Role(arguments.role or default_role),
                    None if arguments.oidc or arguments.oidc_subject else _read_password(),
                    full_name=arguments.full_name,
                    oidc_subject=arguments.oidc_subject,
                )
            case "password":
                administration.update_user(actor, arguments.name, password=_read_password())
            case "role":
                administration.update_user(actor, arguments.name, role=Role(arguments.role))
            case "disable" | "enable":
                administration.update_user(actor, arguments.name, active=arguments.action == "enable")
            case "approve" if arguments.role:
                administration.approve_as_new_account(
                    actor, arguments.code, arguments.name, Role(arguments.role), full_name=arguments.full_name
                )
            case "approve":
                administration.approve_for_account(actor, arguments.code, arguments.name)
            case "waiting":
                lines = [
                    f"{applicant.code}  {applicant.identity.address}  {applicant.identity.full_name}"
                    for applicant in administration.list_applicants(actor)
                ]
                print("\n".join(lines) or "Nobody is waiting.")
                return 0
        accounts = administration.list_users(actor)
    width = max((len(account.name) for account in accounts), default=0)
    for account in accounts:
        sign_in_method = "disabled" if not account.active else "password" if account.has_password else "OIDC"
        print(f"{account.name:{width}}  {account.role:13}  {sign_in_method:8}  {account.full_name}")
    if not accounts:
        print("There are no accounts. Make one with: redlesion users add NAME")
    return 0


def _read_password() -> str:
    if not sys.stdin.isatty():
        return sys.stdin.readline().rstrip("\r\n")
    password = getpass.getpass("Password: ")
    if password != getpass.getpass("Again: "):
        raise CommandError("The two passwords differ.")
    return password
