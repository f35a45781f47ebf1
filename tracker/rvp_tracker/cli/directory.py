"""`account`, `accounts` and `trail`."""

from typing import Annotated

import typer

from rvp_cli.output import JsonFlag, print_json, say
from rvp_cli.program import new_app
from rvp_cli.trail import print_trail
from rvp_protocol.errors import BadInput
from rvp_protocol.units import format_money, parse_money
from rvp_tracker.cli.options import DEFAULT_DIR, Dir, hint, print_listing
from rvp_tracker.config import load_config
from rvp_tracker.core.directory.events import ChangeAccount
from rvp_tracker.services import admin
from rvp_tracker.services.applying import apply

_accounts = new_app("List, disable and enable accounts, and choose the admins.")


def account(
    name: Annotated[str, typer.Argument(help="The tenant. A new name makes a new account.")],
    credit: Annotated[str, typer.Option(metavar="AMOUNT", help="Money to add.")] = "0",
    directory: Dir = DEFAULT_DIR,
    json: JsonFlag = False,
) -> None:
    """Create or credit a tenant, and print a new login for them. Earlier logins stay good."""
    if name in ("list", "ls"):
        raise BadInput(
            f"This would open an account named '{name}'. To list them: {hint('accounts list', directory)}"
        )
    login, available = admin.open_account(directory, name, parse_money(credit))
    currency = load_config(directory).currency
    if json:
        print_json(
            {"name": name, "login": str(login), "available": format_money(available), "currency": currency}
        )
        return
    say(f"{name} has {format_money(available)} {currency}. Their login, for `rvp login '…'`:")
    print(login)


@_accounts.command("list")
def listing(
    directory: Dir = DEFAULT_DIR,
    json: JsonFlag = False,
    cursor: Annotated[str, typer.Option(metavar="NEXT", help="Go on from an earlier page.")] = "",
) -> None:
    """List the accounts, each with the balance of its own project."""
    from rvp_tracker.services.directory import accounts

    rows, more = accounts.list_accounts(directory, cursor)
    print_listing("accounts", accounts.COLUMNS, rows, json, more)


@_accounts.command()
def disable(name: str, directory: Dir = DEFAULT_DIR) -> None:
    """Revoke an account's logins, tokens and keys, and let it make no more."""
    name = apply(directory, ChangeAccount(name, disabled=True), str)
    say(f"{name} is disabled. Its jobs go on: to stop a project's, use `rvp-tracker ban`.")


@_accounts.command()
def enable(name: str, directory: Dir = DEFAULT_DIR) -> None:
    """Let a disabled account log in again."""
    say(f"{apply(directory, ChangeAccount(name, disabled=False), str)} may log in again.")


@_accounts.command("admin")
def make_admin(
    name: str,
    remove: Annotated[bool, typer.Option("--remove", help="Make them an ordinary user again.")] = False,
    directory: Dir = DEFAULT_DIR,
) -> None:
    """Let an account run the region from the console, and see all money and the whole trail."""
    say(f"{apply(directory, ChangeAccount(name, admin=not remove), str)} is {'not ' * remove}an admin.")


def trail(
    project: Annotated[str | None, typer.Option(metavar="NAME", help="Only in this project.")] = None,
    user: Annotated[str | None, typer.Option(metavar="NAME", help="Only by this account.")] = None,
    directory: Dir = DEFAULT_DIR,
    json: JsonFlag = False,
    cursor: Annotated[
        int | None, typer.Option(metavar="NEXT", min=0, max=1 << 62, help="Go on from an earlier page.")
    ] = None,
) -> None:
    """Show who did what, newest first."""
    from rvp_tracker.services.directory import accounts

    print_trail(accounts.trail(directory, cursor, project, user), json)


def add_commands(app: typer.Typer) -> None:
    app.command()(account)
    app.command()(trail)
    app.add_typer(_accounts, name="accounts")
