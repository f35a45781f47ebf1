"""`invite`, `provider` and `node`."""

from collections.abc import Iterable, Sequence
from typing import Annotated

import typer

from rvp_cli.output import JsonFlag, print_json, print_table, say, say_next
from rvp_protocol.api import PAGE_SIZE
from rvp_protocol.errors import BadInput
from rvp_protocol.ids import short
from rvp_protocol.trials import format_cpus
from rvp_protocol.units import counted, format_size
from rvp_tracker.cli.options import DEFAULT_DIR, Dir, hint
from rvp_tracker.config import load_config
from rvp_tracker.core.lending.events import LinkProvider
from rvp_tracker.core.vetting.events import ApproveProvider, OrderTrial, SuspendProvider
from rvp_tracker.services import admin
from rvp_tracker.services.applying import apply
from rvp_tracker.services.vetting import listing

Owner = Annotated[str, typer.Argument(metavar="NAME", help="As `provider list` shows it.")]
Cursor = Annotated[int, typer.Option(min=0, max=1 << 60, help="From the page before.")]

provider = typer.Typer(help="List, approve, suspend and link those who lend machines.", no_args_is_help=True)
node = typer.Typer(help="List, label, drain and try nodes.", no_args_is_help=True)


def invite(
    uses: Annotated[
        int, typer.Option(min=1, max=admin.MAX_USES, help="How many nodes may join with it.")
    ] = 1,
    owner: Annotated[str | None, typer.Option(help="Who earns from them. Default: a new provider.")] = None,
    account: Annotated[
        str | None, typer.Option(help="Who sees and steers that provider in the console.")
    ] = None,
    label: Annotated[list[str] | None, typer.Option(metavar="K=V", help="A label for those nodes.")] = None,
    keeper: Annotated[
        bool, typer.Option("--keeper", help="For an always-on node of your own, which holds data and relays.")
    ] = False,
    directory: Dir = DEFAULT_DIR,
    json: JsonFlag = False,
) -> None:
    """Print an invite for a provider."""
    code = admin.make_invite(directory, uses, owner, label or [], keeper, account)
    if json:
        print_json({"invite": str(code), "uses": uses})
        return
    say(f"Good for {counted(uses, 'node')}. The provider runs `rvp-node join` with it:")
    print(code)
    if not (keeper or load_config(directory).vetting.invite_approves):
        say(f"A new provider gets no work until you approve it. See `{hint('provider list', directory)}`.")


def _print_page(
    name: str,
    rest: Sequence[object],
    cursor: int,
    json: bool,
    head: Sequence[str],
    rows: Iterable[Sequence[object]],
) -> None:
    more = str(cursor + PAGE_SIZE) if rest[PAGE_SIZE:] else None
    if json:
        print_json({name: rest[:PAGE_SIZE], "next": more})
    elif rest:
        print_table(head, rows)
        say_next(more)
    else:
        say(f"There are no {name}.")


@provider.command("list")
def list_providers(cursor: Cursor = 0, directory: Dir = DEFAULT_DIR, json: JsonFlag = False) -> None:
    """List the providers, and whether they may work."""
    rest = listing.providers(directory)[cursor:]
    rows = (
        (each.name, each.account, each.state, each.since, each.nodes, each.reason)
        for each in rest[:PAGE_SIZE]
    )
    _print_page(
        "providers", rest, cursor, json, ("PROVIDER", "ACCOUNT", "STATE", "SINCE", "NODES", "REASON"), rows
    )


@provider.command()
def approve(name: Owner, directory: Dir = DEFAULT_DIR) -> None:
    """Let a provider's nodes work. It also ends a suspension."""
    count = apply(directory, ApproveProvider(name), int)
    say(f"Approved {name}, with {counted(count, 'node')}.")


@provider.command()
def suspend(
    name: Owner,
    reason: Annotated[str, typer.Option(help="The owner reads it.")],
    directory: Dir = DEFAULT_DIR,
) -> None:
    """Move all work and data away from a provider's nodes, and give them no more."""
    count = apply(directory, SuspendProvider(name, reason), int)
    say(f"Suspended {name}, with {counted(count, 'node')}. `provider approve` ends that.")


@provider.command()
def link(
    name: Owner,
    account: Annotated[str | None, typer.Argument(help="As `accounts list` shows it.")] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Take it from the account that has it.")] = False,
    directory: Dir = DEFAULT_DIR,
) -> None:
    """Let an account see and steer a provider's machines and earnings in the console."""
    if remove == (account is not None):
        raise BadInput("Give either an account or --remove.")
    linked = apply(directory, LinkProvider(name, account), str)
    say(f"{name} belongs to {linked or 'no account'}.")


def _node_cells(each: listing.NodeRow) -> Sequence[object]:
    offered = each.offered
    claim = "none yet: it has never been online"
    if offered:
        claim = f"{format_cpus(offered.millicpus)}, {format_size(offered.memory_bytes)}, {offered.gpus} GPUs"
    notes = (
        str(each.hardware or "claimed, not checked"),
        "a trial is due" * each.trial_due,
        "another node claims the same GPU" * bool(each.shared_gpus),
    )
    state = each.admission + ", drained" * each.drained
    labels = ", ".join([*map("=".join, each.labels.items()), *(f"taint {taint}" for taint in each.taints)])
    return short(each.id), each.provider, state, claim, labels, each.tried, "; ".join(filter(None, notes))


@node.command("list")
def list_nodes(cursor: Cursor = 0, directory: Dir = DEFAULT_DIR, json: JsonFlag = False) -> None:
    """List what each node claims, and what it has proved."""
    rest = listing.nodes(directory)[cursor:]
    head = "NODE", "PROVIDER", "STATE", "CLAIMS", "LABELS", "TRIED", "FINDINGS"
    _print_page("nodes", rest, cursor, json, head, map(_node_cells, rest[:PAGE_SIZE]))


@node.command()
def trial(
    name: Annotated[str, typer.Argument(metavar="NODE", help="Its id, or the start of it.")],
    directory: Dir = DEFAULT_DIR,
) -> None:
    """Try a node's hardware again. It gets no new work until then."""
    found = apply(directory, OrderTrial(name), str)
    say(f"Node {short(found)} is tried as soon as it is free. See `{hint('node list', directory)}`.")


def add_commands(app: typer.Typer) -> None:
    app.command()(invite)
    app.add_typer(provider, name="provider")
    app.add_typer(node, name="node")
