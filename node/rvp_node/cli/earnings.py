"""`earnings` and `payouts`. They ask the tracker with the node's key, whether or not the node is running."""

from pathlib import Path
from typing import Annotated, TypeVar

import typer

from rvp_cli.output import JsonFlag, print_json, print_table, printable, say
from rvp_data.home import stored_identity
from rvp_node.cli.options import DEFAULT_DIR, Dir
from rvp_node.policy.file import policy_path
from rvp_node.region import load_membership
from rvp_protocol import payments
from rvp_protocol.units import counted

T = TypeVar("T")
TIMEOUT_S = 40.0


def _ask(directory: Path, service: str, request: object, reply: type[T]) -> T:
    policy_path(directory)
    tracker, identity = load_membership(directory).tracker, stored_identity(directory)
    import trio

    from rvp_net.host import open_host

    async def call() -> T:
        async with open_host(identity) as host:
            return await host.call(tracker, service, request, reply, timeout_s=TIMEOUT_S)

    return trio.run(call)


def earnings(directory: Dir = DEFAULT_DIR, json: JsonFlag = False) -> None:
    """Show what this node's owner has earned on all of their nodes, and what was paid."""
    found = _ask(directory, payments.EARNINGS, payments.AskEarnings(), payments.Earnings)
    if json:
        print_json(found)
        return
    rate, unit = found.success_rate, found.currency
    rows = [
        ("owner", found.owner),
        ("hours", f"{found.hours:,.3f}"),
        ("success rate", None if rate is None else f"{rate:.1%} of {counted(found.tasks, 'task')}"),
        ("pending", f"{found.pending} {unit}"),
        ("- held", f"{found.held} {unit}"),
        ("- payable", f"{found.payable} {unit}"),
        ("- on its way", f"{found.on_its_way} {unit}"),
        ("paid", f"{found.paid} {unit}"),
        ("destination", found.destination),
        ("next round", found.next_round),
    ]
    print_table((), [*rows, ("waiting because", found.waiting_because)] if found.waiting_because else rows)
    if found.payouts:
        print()
        print_table(
            ("PAYOUT", "AT", unit, "STATE", "NOTE"),
            ((each.id, each.at, each.amount, each.state, each.note or None) for each in found.payouts),
        )
    if found.next_round and not found.destination:
        say("To be paid, ask the region's admin for a payout code, and run `rvp-node payouts`.")


def payouts(
    to: Annotated[str | None, typer.Option(help="Your bank details, where the admin pays by hand.")] = None,
    code: Annotated[str | None, typer.Option(help="From the region's admin. Default: ask for it.")] = None,
    directory: Dir = DEFAULT_DIR,
) -> None:
    """Set where the owner's payouts go. With Stripe, print the page on which to give your details."""
    policy_path(directory)
    code = code or typer.prompt("Your payout code, from the region's admin", hide_input=True, err=True)
    chosen = _ask(directory, payments.DESTINATION, payments.ChooseDestination(code, to), payments.Destination)
    if chosen.url:
        say("Give Stripe your details on this page. The link works once, for a few minutes:")
        print(printable(chosen.url))
    else:
        say(f"Payouts go to: {chosen.destination}")


def add_commands(app: typer.Typer) -> None:
    app.command()(earnings)
    app.command()(payouts)
