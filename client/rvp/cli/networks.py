"""`rvp login`, and `rvp local up` and `down`."""

import os
from typing import Annotated

import typer

from rvp_cli.output import JsonFlag, print_json, print_table, say
from rvp_protocol.ids import short


def login(
    url: Annotated[
        str, typer.Argument(metavar="URL", help="The login string that the admin gave you, or a URL.")
    ],
    token: Annotated[str | None, typer.Option(metavar="TOKEN", help="If the URL holds none.")] = None,
    profile: Annotated[str | None, typer.Option(metavar="NAME", help="Store it under this name.")] = None,
) -> None:
    """Check a login, store it, and make it the current profile."""
    from rvp import network

    name = network.DEFAULT_PROFILE if profile is None else profile
    project = network.login(url, token=token, profile=name)
    say(f"Logged in to project '{project}'. Profile '{name}' is now the current one.")
    _warn_of_variables()


def up(
    nodes: Annotated[
        int | None, typer.Option(metavar="N", help="At least this many nodes. Default: 2.")
    ] = None,
    cpus: Annotated[
        int | None,
        typer.Option(metavar="N", help="CPUs and slots of each new node. Default: a share of the cores."),
    ] = None,
    regions: Annotated[str | None, typer.Option(metavar="NAME", help="The region's name.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Start a network on loopback, in the background, logged in and funded.

    Run again, it restarts what died and adds nodes.
    """
    from rvp.local.network import PROFILE, local_up

    network = local_up(nodes, cpus, regions)
    if as_json:
        print_json(network)
    else:
        rows = [("tracker", tracker.url, tracker.pid, tracker.dir) for tracker in network.trackers]
        rows += [("node", short(node.id), node.pid, node.dir) for node in network.nodes]
        print_table(("ROLE", "AT", "PID", "FOLDER"), rows)
        say(f"The network is up, and '{PROFILE}' is the current profile. Try: rvp run -- echo hello")
    _warn_of_variables()


def down() -> None:
    """Stop the local network. Its data stays."""
    from rvp.local.network import local_down

    say("The local network is stopped. Its data stays." if local_down() else "No local network is running.")


def _warn_of_variables() -> None:
    for name in ("RVP_TRACKER", "RVP_TOKEN"):
        if os.environ.get(name):
            say(f"${name} is set, and wins over the current profile. Unset it to use the profile.")
